import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { succeeds, UserError } from '../../core/errors';
import { clip } from '../../core/text';
import { nameOf, textOf } from '../files/raw-names';
import { worktreeFolder } from '../git/checkout-folders';
import {
  applyWork,
  commitOn,
  diffTrees,
  editTree,
  findCommit,
  isAncestor,
  listTree,
  mergeTree,
  MOVED_ASIDE,
  readBlob,
  readCommit,
  type TreeChange,
  type TreeEntry,
  type CommitRange,
  writeBlob,
  writeCommit,
} from '../git/commits';
import { isLocal, isTrue, withoutFilters } from '../git/config';
import { complaintOf, type Git } from '../git/git';
import { findLayout, fromCwd, fromTop, type RepoLayout } from '../git/layout';
import { assertNotCheckedOut, assertUsableName, branchTips, swapBranch, updateRef } from '../git/refs';
import { Checkout } from './checkout';
import { Pool, slug, type CheckoutHost } from './pool';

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

  static async at(cwd: string, { home, env }: CheckoutHost, owner: string): Promise<Repository> {
    await fs.mkdir(home, { recursive: true, mode: 0o700 });
    const repository = new Repository(new Pool(await findLayout(cwd, env), await fs.realpath(home), owner));
    await repository.head();
    await repository.pool.create();
    return repository;
  }

  async head(): Promise<string> {
    const head = await this.commitOf('HEAD');
    if (!head) throw new UserError(`The repository ${this.layout.common} has no commit to start from. Make one first.`);
    return head;
  }

  /** The branch that the user is on. */
  currentBranch(): Promise<string | undefined> {
    return this.layout.git.ask(['symbolic-ref', '--quiet', '--short', 'HEAD']);
  }

  commitOf(revision: string): Promise<string | undefined> {
    return findCommit(this.layout.git, revision);
  }

  /** Whether the checkout has anything that `head` lacks, untracked files included. */
  async uncommittedPaths(): Promise<string[]> {
    const git = this.layout.git.withSettings(withoutFilters(this.layout.config));
    const flags = ['--porcelain', '-z', '--no-renames', '--untracked-files=normal', '--ignore-submodules=dirty'];
    const entries = (await git.text(['status', ...flags])).split('\0').filter(Boolean);
    return entries.map((entry) => entry.replace(/^ ?\S+ +/, ''));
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
    return new Checkout(this.pool, worktreeFolder(this.pool.home, slug(name, this.layout.common)));
  }

  /** For a command whose files nobody wants afterwards. It goes with the pool. */
  scratchCheckout(name: string): Checkout {
    return new Checkout(this.pool, path.join(this.pool.folder, slug(name, this.pool.folder)));
  }

  /** Adds up to `count` checkouts to the pool, one at a time. It begins none once `work` has ended. */
  stockPoolDuring(work: Promise<unknown>, count: number, commit: string, scope: { hasInstalls: boolean }): void {
    let hasEnded = false;
    void succeeds(work).then(() => (hasEnded = true));
    const spare = this.scratchCheckout('spare');
    async function add(): Promise<void> {
      // With a folder of its own, it takes none from the pool.
      await fs.mkdir(spare.folder, { recursive: true });
      await spare.reset(commit, scope);
      await spare.release();
    }
    this.pool.inBackground(async () => {
      for (let added = 0; added < count; added += 1) if (!hasEnded) await spare.alone(add);
    });
  }

  async changes({ base, commit }: CommitRange): Promise<TreeChange[]> {
    return this.fromCwd(await diffTrees(this.pool.git, base, commit));
  }

  async treeOf(commit: string): Promise<string> {
    return (await readCommit(this.pool.git, commit)).tree;
  }

  readBlob(id: string): Promise<Buffer> {
    return readBlob(this.pool.git, id);
  }

  writeBlob(content: Buffer): Promise<string> {
    return writeBlob(this.pool.git, content);
  }

  /** The files in or at `name`. Without one, the entries at the top of the repository. */
  async list(commit: string, name?: string): Promise<TreeEntry[]> {
    const file = name === undefined ? undefined : fromTop(this.layout, name);
    return this.fromCwd(await listTree(this.pool.git, commit, file === undefined ? [] : ['-r'], file));
  }

  /** `work` with other versions of some files. Its commit may be just a tree. */
  async amend({ base, commit }: CommitRange, versions: readonly TreeEntry[]): Promise<CommitRange> {
    const { git, folder } = this.pool;
    const entries = versions.map((version) => ({ ...version, path: nameOf(fromTop(this.layout, version.path)) }));
    return { base, commit: await commitOn(git, base, await editTree(git, folder, commit, entries)) };
  }

  /** A patch with paths from the top of the repository. It ends in an ellipsis if it was cut. */
  async diff({ base, commit }: CommitRange, maxChars: number): Promise<string> {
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
  async log({ base, commit }: CommitRange): Promise<LoggedCommit[]> {
    const args = ['log', '-z', '--first-parent', '--reverse', '--format=%H %P%n%B', `${base}..${commit}`, '--'];
    return (await this.pool.git.text(args)).split('\0').flatMap((entry) => {
      const [, id, parent = '', message = ''] = /^(\w+) (\w*).*\n([^]*)$/.exec(entry) ?? [];
      return id ? { id, parent, message } : [];
    });
  }

  async keep(refName: string, work: CommitRange): Promise<string> {
    const ref = keptRef(refName);
    await this.publishing(work, () => updateRef(this.layout, ref, work.commit));
    return ref;
  }

  async drop(refNames: readonly string[]): Promise<void> {
    const present = (await this.layout.git.text(['for-each-ref', '--format=%(refname)', 'refs/longhaul'])).split('\n');
    for (const ref of refNames.map(keptRef)) if (present.includes(ref)) await updateRef(this.layout, ref);
  }

  /** Applies `work` to `onto`, as one commit, which is not signed. */
  async land(work: CommitRange, onto: string, message: string): Promise<Landing> {
    const { git, layout } = this.pool;
    const { tree, conflicts } = await applyWork(git, work, onto);
    const paths = conflicts?.map((file) => fromCwd(layout, file.replace(MOVED_ASIDE, '')));
    if (paths) return { tree, conflicts: [...new Set(paths)] };
    return tree === (await this.treeOf(onto))
      ? { isEmpty: true }
      : { commit: await writeCommit(git, { tree }, onto, message) };
  }

  /** The commits of `work`, oldest first, made again with signatures if the user's git signs. */
  async signed(work: CommitRange): Promise<string[]> {
    const commits = await this.log(work);
    if (!isTrue(this.layout.config.all['commit.gpgsign'])) return commits.map(({ id }) => id);
    const signed: string[] = [];
    for (const { id, message } of commits) {
      const [tree, parent] = [await this.treeOf(id), signed.at(-1) ?? work.base];
      signed.push(await writeCommit(this.pool.git, { tree, isSigned: true }, parent, message).catch(cannotSign));
    }
    return signed;
  }

  /** A merge of `other` into `tip` that has the files of `result`. It is signed if the user's git signs. */
  async merge(tip: string, other: string, result: string, message: string): Promise<string> {
    const signing = isTrue(this.layout.config.all['commit.gpgsign']) ? '-S' : '--no-gpg-sign';
    const args = ['commit-tree', signing, '-p', tip, '-p', other, await this.treeOf(result)];
    return this.pool.git.text(args, Buffer.from(`${message}\n`));
  }

  async assertCanSign(commit: string): Promise<void> {
    const trial = await writeCommit(this.pool.git, { tree: await this.treeOf(commit) }, commit, 'Trial');
    await this.signed({ base: commit, commit: trial });
  }

  contains(tip: string, commit: string): Promise<boolean> {
    return isAncestor(this.pool.git, commit, tip);
  }

  /** The newest commit that both have. */
  forkOf(tip: string, other: string): Promise<string | undefined> {
    return this.pool.git.ask(['merge-base', tip, other]);
  }

  /** How many commits of `other` the branch at `tip` lacks, and the files in which the two conflict. */
  async divergence(tip: string, other: string): Promise<{ behind: number; conflicts?: string[] }> {
    const { git } = this.pool;
    const behind = Number(await git.text(['rev-list', '--count', `${tip}..${other}`, '--']));
    if (behind === 0) return { behind };
    return { behind, conflicts: (await mergeTree(git, ['--allow-unrelated-histories', tip, other])).conflicts };
  }

  /** The folder of the user's hooks, and those of `names` that are there to be run. `isGlobal` if it serves all their repositories. */
  async hooks<Name extends string>(
    names: readonly Name[],
  ): Promise<{ folder: string; names: Name[]; isGlobal: boolean }> {
    const { config, common, top, env } = this.layout;
    const given = config.all['core.hookspath']?.replace(/^~(?=\/)/, env.HOME ?? '~');
    const folder = given ? path.resolve(top, given) : path.join(common, 'hooks');
    const isRunnable = (name: Name): Promise<boolean> =>
      succeeds(fs.access(path.join(folder, name), fs.constants.X_OK));
    const present = await Promise.all(names.map(isRunnable));
    const isChosenHere = config.entries.some((entry) => entry.key === 'core.hookspath' && isLocal(entry));
    const isGlobal = given !== undefined && path.isAbsolute(given) && !isChosenHere;
    return { folder, names: names.filter((_, at) => present[at]), isGlobal };
  }

  private fromCwd<T extends { path: string }>(entries: T[]): T[] {
    return entries.map((entry) => ({ ...entry, path: fromCwd(this.layout, textOf(entry.path)) }));
  }

  /** Gives the user's repository the objects of `work`, and has `refer` point a ref at them. */
  private async publishing<T>({ base, commit }: CommitRange, refer: () => Promise<T>): Promise<T> {
    const { git, common } = this.layout;
    if (this.pool.isOfClone || base === commit) return refer();
    const range = Buffer.from(`${commit}\n^${base}\n`);
    const packBy = (one: Git): Promise<Buffer> => one.run(['pack-objects', '--revs', '--stdout', '-q'], range);
    const pack = await packBy(this.pool.git);
    await git.run(['unpack-objects', '-q'], pack);
    // A `git gc --prune=now` that began before the ref was there removes loose objects, but spares a new pack.
    const asPack = (): Promise<unknown> => git.run(['index-pack', '--stdin'], pack);
    const result = await refer().catch(async (error: unknown) => {
      if (await succeeds(git.run(['cat-file', '-e', commit]))) throw error;
      return asPack().then(refer);
    });
    const isAtRisk = existsSync(path.join(common, 'gc.pid'));
    // Packing them shows that all are there, and unlike `rev-list`, does not walk the trees that have not changed.
    if (isAtRisk || !(await succeeds(packBy(git)))) await asPack();
    return result;
  }
}

function keptRef(refName: string): string {
  return `refs/longhaul/${slug(refName)}`;
}

function cannotSign(error: unknown): never {
  throw new UserError(`Your git signs its commits (commit.gpgSign), and could not sign one: ${complaintOf(error)}`);
}
