import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { messageOf, succeeds, UserError } from '../../core/errors';
import { clip } from '../../core/text';
import {
  changesBetween,
  mergeTrees,
  MOVED_ASIDE,
  readCommit,
  type TreeChange,
  type Version,
  withVersions,
  type Work,
  writeCommit,
} from '../git/commits';
import { isLocal, isTrue, withoutFilters } from '../git/config';
import { configured } from '../git/folder-git';
import { findLayout, fromCwd, fromTop, type RepoLayout } from '../git/layout';
import { assertNotCheckedOut, assertUsableName, branchTips, swapBranch, updateRef } from '../git/refs';
import { Checkout } from './checkout';
import { Pool, type Surroundings } from './pool';
import { slug } from './slug';

/** `tree` has markers in the files that conflict. */
export type Landing = { commit: string } | { conflicts: string[]; tree: string } | { isEmpty: true };

export interface LoggedCommit {
  readonly id: string;
  readonly parent: string;
  readonly message: string;
}

const MOST_BYTES_A_CHARACTER = 4;

/**
 * The user's repository, as one batch or subagent uses it. Nothing is written there but the refs that are named here,
 * and the objects that they need. Paths are from the working directory.
 */
export class Repository {
  readonly layout: RepoLayout;

  private constructor(readonly pool: Pool) {
    this.layout = pool.layout;
  }

  static async at(cwd: string, { home, env }: Surroundings, owner: string): Promise<Repository> {
    await fs.mkdir(home, { recursive: true, mode: 0o700 });
    const repository = new Repository(new Pool(await findLayout(cwd, env), await fs.realpath(home), owner));
    await repository.head();
    await repository.pool.create();
    return repository;
  }

  async head(): Promise<string> {
    const head = await this.layout.git.ask(['rev-parse', '--quiet', '--verify', 'HEAD^{commit}']);
    if (!head) throw new UserError(`The repository ${this.layout.common} has no commit to start from. Make one first.`);
    return head;
  }

  /** The branch that the user is on. */
  currentBranch(): Promise<string | undefined> {
    return this.layout.git.ask(['symbolic-ref', '--quiet', '--short', 'HEAD']);
  }

  commitOf(revision: string): Promise<string | undefined> {
    return this.layout.git.ask(['rev-parse', '--quiet', '--verify', '--end-of-options', `${revision}^{commit}`]);
  }

  /** Whether the checkout has anything that `head` lacks, untracked files included. */
  async isDirty(): Promise<boolean> {
    const git = this.layout.git.with(configured(withoutFilters(this.layout.config)));
    return (await git.text(['status', '--porcelain', '--untracked-files=normal', '--ignore-submodules=dirty'])) !== '';
  }

  async tipOf(branch: string): Promise<string | undefined> {
    return (await branchTips(this.layout)).get(branch);
  }

  async assertMovable(branch: string): Promise<void> {
    await assertUsableName(this.layout, branch);
    await assertNotCheckedOut(this.layout, branch);
  }

  /** `parent` is a commit below it that the user has. */
  async createBranch(branch: string, commit: string, parent = commit): Promise<void> {
    await assertUsableName(this.layout, branch);
    await this.publishing({ base: parent, commit }, () => swapBranch(this.layout, branch, '', commit));
    if ((await this.tipOf(branch)) !== commit)
      throw new UserError(`There is already a branch ${branch}, at another commit. Delete it, or choose another name.`);
  }

  /** Moves a branch if it is still at `from`. False if someone else moved it first, and true on a retry. */
  moveBranch(branch: string, from: string, to: string): Promise<boolean> {
    return this.publishing({ base: from, commit: to }, () => swapBranch(this.layout, branch, from, to));
  }

  /** For an agent. Its name gives its path, whichever folder of the pool it gets. */
  checkout(name: string): Checkout {
    return new Checkout(this.pool, path.join(this.pool.home, 'worktrees', slug(name, this.layout.common)));
  }

  /** For a command whose files nobody wants afterwards. It goes with the pool. */
  scratchCheckout(name: string): Checkout {
    return new Checkout(this.pool, path.join(this.pool.folder, slug(name, this.pool.folder)));
  }

  async changes({ base, commit }: Work): Promise<TreeChange[]> {
    const changes = await changesBetween(this.pool.git, base, commit);
    return changes.map((change) => ({ ...change, path: fromCwd(this.layout, change.path) }));
  }

  async treeOf(commit: string): Promise<string> {
    return (await readCommit(this.pool.git, commit)).tree;
  }

  readBlob(id: string): Promise<Buffer> {
    return this.pool.git.run(['cat-file', 'blob', id]);
  }

  writeBlob(content: Buffer): Promise<string> {
    return this.pool.git.text(['hash-object', '-w', '--stdin'], content);
  }

  /** The files in or at `name`. Without one, the entries at the top of the repository. */
  async list(commit: string, name?: string): Promise<(Version & { path: string })[]> {
    const scope = name === undefined ? [commit] : ['-r', commit, '--', fromTop(this.layout, name)];
    const listing = await this.pool.git.with({ GIT_LITERAL_PATHSPECS: '1' }).text(['ls-tree', '-z', ...scope]);
    return [...listing.matchAll(/(\d+) \w+ (\w+)\t([^\0]*)\0/g)].map(([, mode = '', id = '', file = '']) => ({
      mode,
      id,
      path: fromCwd(this.layout, file),
    }));
  }

  /** `work` with other versions of some files. Its commit may be just a tree. */
  async amend({ base, commit }: Work, versions: readonly (Version & { path: string })[]): Promise<Work> {
    const { git, folder } = this.pool;
    const located = versions.map((version) => ({ ...version, path: fromTop(this.layout, version.path) }));
    const [tree, parent] = await Promise.all([withVersions(git, folder, commit, located), readCommit(git, base)]);
    if (tree === parent.tree) return { base, commit: base };
    return { base, commit: await writeCommit(git, { tree, date: parent.date }, base, 'Work that is not merged') };
  }

  /** A patch with paths from the top of the repository. It ends in an ellipsis if it was cut. */
  async diff({ base, commit }: Work, maxChars: number): Promise<string> {
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of this.pool.git.stream(['diff-tree', '--patch', '--find-renames', base, commit, '--'])) {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > maxChars * MOST_BYTES_A_CHARACTER) break;
    }
    return maxChars > 0 ? clip(Buffer.concat(chunks).toString(), maxChars) : '';
  }

  /** Along the first parents, oldest first. */
  async log({ base, commit }: Work): Promise<LoggedCommit[]> {
    const args = ['log', '-z', '--first-parent', '--reverse', '--format=%H %P%n%B', `${base}..${commit}`, '--'];
    return (await this.pool.git.text(args)).split('\0').flatMap((entry) => {
      const [, id, parent = '', message = ''] = /^(\w+) (\w*).*\n([^]*)$/.exec(entry) ?? [];
      return id ? { id, parent, message } : [];
    });
  }

  async keep(refName: string, work: Work): Promise<string> {
    const ref = keptRef(refName);
    await this.publishing(work, () => updateRef(this.layout, ref, [ref, work.commit]));
    return ref;
  }

  async drop(refNames: readonly string[]): Promise<void> {
    const present = (await this.layout.git.text(['for-each-ref', '--format=%(refname)', 'refs/longhaul'])).split('\n');
    for (const ref of refNames.map(keptRef)) if (present.includes(ref)) await updateRef(this.layout, ref, ['-d', ref]);
  }

  /** Applies `work` to `onto`, as one commit, which is not signed. */
  async land(work: Work, onto: string, message: string): Promise<Landing> {
    const { git } = this.pool;
    const [base, changed, parent] = await Promise.all([
      this.treeOf(work.base),
      this.treeOf(work.commit),
      this.treeOf(onto),
    ]);
    const { tree, conflicts } = await mergeTrees(git, base, changed, parent);
    if (conflicts)
      return {
        tree,
        conflicts: [...new Set(conflicts.map((file) => fromCwd(this.layout, file.replace(MOVED_ASIDE, ''))))],
      };
    return tree === parent ? { isEmpty: true } : { commit: await writeCommit(git, { tree }, onto, message) };
  }

  /** The commits of `work`, oldest first, made again with signatures if the user's git signs. */
  async signed(work: Work): Promise<string[]> {
    const commits = await this.log(work);
    if (!isTrue(this.layout.config.all['commit.gpgsign'])) return commits.map(({ id }) => id);
    const signed: string[] = [];
    for (const { id, message } of commits) {
      const writing = writeCommit(
        this.pool.git,
        { tree: await this.treeOf(id), isSigned: true },
        signed.at(-1) ?? work.base,
        message,
      );
      signed.push(await writing.catch(cannotSign));
    }
    return signed;
  }

  async assertCanSign(commit: string): Promise<void> {
    const trial = await writeCommit(this.pool.git, { tree: await this.treeOf(commit) }, commit, 'Trial');
    await this.signed({ base: commit, commit: trial });
  }

  /** How many commits of `other` the branch at `tip` lacks, and the files in which the two conflict. */
  async divergence(tip: string, other: string): Promise<{ behind: number; conflicts?: string[] }> {
    const { git } = this.pool;
    const behind = Number(await git.text(['rev-list', '--count', `${tip}..${other}`, '--']));
    if (behind === 0) return { behind };
    const args = [
      'merge-tree',
      '--write-tree',
      '--name-only',
      '--no-messages',
      '--allow-unrelated-histories',
      '-z',
      tip,
      other,
    ];
    const { output, isYes } = await git.answer(args);
    return { behind, conflicts: isYes ? undefined : output.toString().split('\0').slice(1).filter(Boolean) };
  }

  /** The folder of the user's hooks, and those of `names` that are there to be run. `isGlobal` if it serves all their repositories. */
  async hooks<Name extends string>(
    names: readonly Name[],
  ): Promise<{ folder: string; names: Name[]; isGlobal: boolean }> {
    const { config, common, top, env } = this.layout;
    const given = config.all['core.hookspath']?.replace(/^~(?=\/)/, env.HOME ?? '~');
    const folder = given ? path.resolve(top, given) : path.join(common, 'hooks');
    const present = await Promise.all(
      names.map((name) => succeeds(fs.access(path.join(folder, name), fs.constants.X_OK))),
    );
    const isChosenHere = config.entries.some((entry) => entry.key === 'core.hookspath' && isLocal(entry));
    const isGlobal = given !== undefined && path.isAbsolute(given) && !isChosenHere;
    return { folder, names: names.filter((_, at) => present[at]), isGlobal };
  }

  /** Gives the user's repository the objects of `work`, and has `refer` point a ref at them. */
  private async publishing<T>({ base, commit }: Work, refer: () => Promise<T>): Promise<T> {
    const { git, common } = this.layout;
    if (this.pool.isOfClone || base === commit) return refer();
    const pack = await this.pool.git.run(
      ['pack-objects', '--revs', '--stdout', '-q'],
      Buffer.from(`${commit}\n^${base}\n`),
    );
    await git.run(['unpack-objects', '-q'], pack);
    // A `git gc --prune=now` that began before the ref was there removes loose objects, but spares a new pack.
    const asPack = (): Promise<unknown> => git.run(['index-pack', '--stdin'], pack);
    const result = await refer().catch(async (error: unknown) => {
      if (await succeeds(git.run(['cat-file', '-e', commit]))) throw error;
      return asPack().then(refer);
    });
    const isAtRisk = existsSync(path.join(common, 'gc.pid'));
    if (isAtRisk || !(await succeeds(git.run(['rev-list', '--objects', '--quiet', commit, `^${base}`]))))
      await asPack();
    return result;
  }
}

function keptRef(refName: string): string {
  return `refs/longhaul/${slug(refName)}`;
}

function cannotSign(error: unknown): never {
  const cause = messageOf(error).replace(/^git .*? failed: /s, '');
  throw new UserError(`Your git signs its commits (commit.gpgSign), and could not sign one: ${cause}`);
}
