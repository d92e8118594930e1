import type { Git } from '../git/git';
import type { ObjectStore } from './object-store';

export interface Freed {
  readonly count: number;
  readonly bytes: number;
}

interface PruneOptions {
  /** The pin names of the sessions that there are. It is asked once no snapshot can add one. */
  readonly pinners: () => Promise<Set<string>>;
  /** Takes a store in which nothing is wanted. */
  readonly discard: (folder: string) => Promise<void>;
  readonly isDryRun: boolean;
}

/** Removes every object that no checkpoint of a remaining session holds. Undefined if the store is in use. */
export function pruneStore(store: ObjectStore, options: PruneOptions): Promise<Freed | undefined> {
  return options.isDryRun ? prune(store, options) : store.exclusively(() => prune(store, options));
}

async function prune(store: ObjectStore, { pinners, discard, isDryRun }: PruneOptions): Promise<Freed> {
  const [pins, wanted] = [await store.pins(), await pinners()];
  const trees = pins.flatMap(({ session, tree }) => (wanted.has(session) ? tree : []));
  if (trees.length === 0) {
    await discard(store.folder);
    return { count: 0, bytes: 0 };
  }
  // The next snapshot trusts the index, so what that names must stay too.
  const git = store.git.with({ GIT_INDEX_FILE: store.lastIndex });
  const freed = await unreachable(git, trees);
  if (isDryRun) return freed;

  for (const { session } of pins) if (!wanted.has(session)) await store.unpin(session);
  if (freed.count > 0) await git.run(['repack', '-a', '-d', '-n', '--quiet', '--no-write-bitmap-index']);
  // This also removes the unfinished pack of a snapshot that was killed.
  await git.run(['prune', '--expire=now']);
  return freed;
}

async function unreachable(git: Git, trees: readonly string[]): Promise<Freed> {
  const sizes = ['cat-file', '--buffer', '--batch-check=%(objectsize:disk)'];
  const walk = ['rev-list', '--objects', '--no-object-names', '--indexed-objects', '--stdin'];
  const reachable = await git.run(walk, Buffer.from(`${trees.join('\n')}\n`));
  const kept = totalOf(await git.run(sizes, reachable));
  const all = totalOf(await git.run([...sizes, '--batch-all-objects']));
  return { count: all.count - kept.count, bytes: all.bytes - kept.bytes };
}

function totalOf(listing: Buffer): Freed {
  const sizes = String(listing).split('\n').slice(0, -1);
  return { count: sizes.length, bytes: sizes.reduce((sum, size) => sum + Number(size), 0) };
}
