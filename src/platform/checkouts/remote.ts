import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { ignoring, StoreError, UserError } from '../../core/errors';
import { removeTree } from '../files/file-programs';
import { textOf } from '../files/raw-names';
import { isAncestor, listTree, readBlob, readCommit, resolve, type CommitRange, writeCommit } from '../git/commits';
import { complaintOf, Git, PLAIN_FETCH, PLAIN_PUSH } from '../git/git';
import { findLayout, type RepoLayout } from '../git/layout';
import { HEADS, updateRef } from '../git/refs';
import { overwrite } from '../store/files';
import { slug, type CheckoutHost } from './pool';

const TRANSFER_LIMIT_MS = 30 * 60_000;
/** Tells the remote what this clone has, so that a fetch brings only the rest. */
const FETCHED = 'refs/longhaul/fetched';
const NO_CREDENTIALS =
  /could not read (Username|Password)|Authentication failed|error: 40[13]|' not found|Permission denied|Host key verification/;

/** Gives git other credentials than the user's own, if there are any for this remote. */
type Authorize = (git: Git) => Promise<Git | undefined>;

/** The remote cannot be reached. As with the store, that fails no item: the step is tried again. */
export class RemoteError extends StoreError {}

/** A ref's new commit, or none to delete it, and where it must be now: `''` for absent, and undefined for anywhere. */
type RefUpdate = readonly [ref: string, to: string, from?: string];

/** A repository that hosts share, with this host's clone of it. Its refs are named within `scope`. */
export class Remote {
  /** Hears of each failure that will be tried again. */
  onFault: (fault: RemoteError) => void = () => undefined;
  private readonly published = new Map<string, string>();

  private constructor(
    readonly url: string,
    readonly folder: string,
    private readonly scope: string,
    private readonly layout: RepoLayout,
    private readonly authorize?: Authorize,
  ) {}

  /** Clones, unless this host has done so before. */
  static async open(url: string, scope: string, { home, env }: CheckoutHost, authorize?: Authorize): Promise<Remote> {
    const folder = path.join(home, 'clones', slug(url));
    if (!(await fs.stat(folder).catch(ignoring('ENOENT')))) {
      await fs.mkdir(path.dirname(folder), { recursive: true, mode: 0o700 });
      const draft = await fs.mkdtemp(`${folder}.draft-`);
      try {
        await transfer(env, draft, ['clone', '--quiet', '--no-checkout', '--no-local', '--', url, '.'], authorize);
        await fs.rename(draft, folder).catch(ignoring('ENOTEMPTY', 'EEXIST'));
      } finally {
        await removeTree(draft);
      }
    }
    return new Remote(url, folder, scope, await findLayout(folder, env), authorize);
  }

  /** The commit of a branch or a tag, or of the default branch. */
  async commitOf(name = 'HEAD'): Promise<string | undefined> {
    const refs = [name, HEADS + name, `refs/tags/${name}`];
    const listed = await this.list(refs);
    const [id = /^[0-9a-f]{40,64}$/.test(name) ? name : undefined] = refs.flatMap((ref) => listed.get(ref) ?? []);
    if (id) await this.obtain(id);
    return id && resolve(this.layout.git, `${id}^{commit}`);
  }

  /** Git reads `merge=` attributes from a checkout, and the clone has no other files. */
  async checkOutAttributes(commit: string): Promise<void> {
    const { git, top } = this.layout;
    for (const { id, path: name } of await listTree(git, commit, ['-r'])) {
      if (path.basename(name) !== '.gitattributes') continue;
      const file = path.join(top, textOf(name));
      await fs.mkdir(path.dirname(file), { recursive: true });
      await overwrite(file, await readBlob(git, id));
    }
  }

  async tipOf(branch: string): Promise<string | undefined> {
    const tip = await this.fetch(HEADS + branch);
    if (tip) await updateRef(this.layout, FETCHED, tip);
    return tip;
  }

  async obtain(...commits: string[]): Promise<void> {
    if (commits.length > 0) await this.run(['fetch', ...PLAIN_FETCH, '--', this.url, ...commits]);
  }

  /** A remote that anyone may read asks for credentials only on a push, and by then an item's work has been paid for. */
  async assertWritable(commit: string): Promise<void> {
    await this.run(['push', '--dry-run', ...PLAIN_PUSH, '--', this.url, `${commit}:${this.refOf('probe')}`]);
  }

  /** Puts work where every host can get it. Its commit is made anew on its base, so that one ref holds both. */
  async publish(name: string, { base, commit }: CommitRange): Promise<{ ref: string; work: CommitRange }> {
    const ref = this.refOf(name);
    const { git } = this.layout;
    const whole = await writeCommit(git, await readCommit(git, commit), base, `Work of ${name}`);
    if (this.published.get(name) !== whole) await this.push([ref, whole]);
    this.published.set(name, whole);
    return { ref, work: { base, commit: whole } };
  }

  async publishedAs(name: string): Promise<{ ref: string; work: CommitRange } | undefined> {
    const ref = this.refOf(name);
    const commit = await this.fetch(ref);
    if (!commit) return undefined;
    return { ref, work: { base: await this.layout.git.text(['rev-parse', `${commit}^`]), commit } };
  }

  async drop(names: readonly string[]): Promise<void> {
    if (names.length === 0) return;
    const found = await this.list(names.map((name) => this.refOf(name)));
    if (found.size === 0) return;
    await this.push(...[...found.keys()].map((ref): RefUpdate => [ref, ''])).catch((error: unknown) => {
      // On a remote that lets no ref be deleted they stay, which harms nothing.
      if (!(error instanceof UserError)) throw error;
    });
  }

  /**
   * Takes the right to move the branch, which a ref records. Each move changes that ref too, in one atomic push, so the
   * remote itself refuses a host that has been replaced, however late its push arrives.
   */
  async lead(term: number, at: string): Promise<void> {
    const lease = await this.leaseFor(term);
    if (lease.term < term) await this.push(await this.renewal(lease.commit, term, at));
  }

  /** Moves a branch if it is still at `from`, or absent if that is empty. True if it has been at `to`, now or earlier. */
  async moveBranch(branch: string, from: string, to: string, term: number): Promise<boolean> {
    const { commit } = await this.leaseFor(term);
    try {
      await this.push([HEADS + branch, to, from], await this.renewal(commit, term, to));
      return true;
    } catch (error) {
      await this.leaseFor(term);
      const tip = (await this.tipOf(branch)) ?? '';
      if (tip === from) throw error;
      return tip !== '' && isAncestor(this.layout.git, to, tip);
    }
  }

  /** The ref stays if a lead was lost, since that one may yet come back. */
  async resign(term: number): Promise<void> {
    if (term === 0) await this.drop(['lead']);
  }

  private async leaseFor(wanted: number): Promise<{ commit: string; term: number }> {
    const commit = await this.fetch(this.refOf('lead'));
    if (!commit) return { commit: '', term: -1 };
    const term = Number(await this.layout.git.text(['log', '-1', '--format=%s', commit]));
    if (term > wanted) throw new UserError('Another host has taken over the merging.');
    return { commit, term };
  }

  private async renewal(lease: string, term: number, at: string): Promise<RefUpdate> {
    const commit = await writeCommit(this.layout.git, await readCommit(this.layout.git, at), at, String(term));
    return [this.refOf('lead'), commit, lease];
  }

  private refOf(name: string): string {
    return `refs/longhaul/${slug(name, this.scope)}`;
  }

  private async fetch(ref: string): Promise<string | undefined> {
    const commit = (await this.list([ref])).get(ref);
    if (commit) await this.obtain(commit);
    return commit;
  }

  private async list(refs: readonly string[]): Promise<Map<string, string>> {
    const lines = (await this.run(['ls-remote', '--', this.url, ...refs])).split('\n');
    const pairs = lines.map((line) => line.split('\t').reverse() as [string, string]);
    return new Map(pairs.filter(([ref]) => refs.includes(ref)));
  }

  private async push(...updates: RefUpdate[]): Promise<void> {
    const leases = updates.flatMap(([ref, , from]) => (from === undefined ? [] : `--force-with-lease=${ref}:${from}`));
    const specs = updates.map(([ref, to, from]) => `${from === undefined ? '+' : ''}${to}:${ref}`);
    // LFS would send its files from a hook.
    const commits = updates.flatMap(([, to]) => to || []);
    if (commits.length > 0 && existsSync(path.join(this.layout.common, 'lfs', 'objects')))
      await this.run(['lfs', 'push', 'origin', ...commits]);
    await this.run(['push', ...PLAIN_PUSH, ...leases, '--', this.url, ...specs]);
  }

  private run(args: string[]): Promise<string> {
    return transfer(this.layout.env, this.folder, args, this.authorize).catch((error: unknown) => {
      if (error instanceof RemoteError) this.onFault(error);
      throw error;
    });
  }
}

async function transfer(env: Environment, folder: string, args: string[], authorize?: Authorize): Promise<string> {
  try {
    const git = Git.asUser(env, folder).within(TRANSFER_LIMIT_MS);
    return await git.text(args).catch(async (error: unknown) => {
      const authorized = NO_CREDENTIALS.test(complaintOf(error)) && (await authorize?.(git));
      if (!authorized) throw error;
      return authorized.text(args);
    });
  } catch (error) {
    if (error instanceof StoreError) throw error;
    const complaint = complaintOf(error);
    if (error instanceof UserError || /\[remote rejected\].*(declined|deny|prohibited|checked out)/.test(complaint))
      throw new UserError(`git ${args[0]} was refused: ${complaint}`);
    throw new RemoteError(`git ${args[0]} failed: ${complaint}`);
  }
}
