import type { Git } from '../../platform/git/git';
import type { ObjectStore } from './object-store';

export interface Freed {
  readonly count: number;
  readonly bytes: number;
}

export interface Pruning {
  /** The pin names of the sessions that there are. It is asked once no snapshot can add one. */
  readonly pinners: () => Promise<Set<string>>;
  /** Takes a store in which nothing is wanted. */
  readonly discard: (folder: string) => Promise<void>;
  readonly isDryRun: boolean;
}

/** Removes every object that no checkpoint of a remaining session holds. Undefined if the store is in use. */
export function pruneStore(store: ObjectStore, pruning: Pruning): Promise<Freed | undefined> {
  return pruning.isDryRun ? prune(store, pruning) : store.alone(() => prune(store, pruning));
}

async function prune(store: ObjectStore, { pinners, discard, isDryRun }: Pruning): Promise<Freed> {
  const [pins, wanted] = [await store.pins(), await pinners()];
  const trees = pins.flatMap(({ session, tree }) => (wanted.has(session) ? tree : []));
  if (trees.length === 0) {
    await discard(store.folder);
    return { count: 0, bytes: 0 };
  }
  // The next snapshot trusts the index, so what that names must stay too.
  const git = store.git.with({ GIT_INDEX_FILE: store.lastIndex });
  const freed = await unreachable(git, store.folder, trees);
  if (isDryRun) return freed;

  for (const { session } of pins) if (!wanted.has(session)) await store.unpin(session);
  if (freed.count > 0) {
    await git.run(store.folder, ['repack', '-a', '-d', '-n', '--quiet', '--no-write-bitmap-index']);
    await git.run(store.folder, ['prune', '--expire=now']);
  }
  return freed;
}

async function unreachable(git: Git, folder: string, trees: readonly string[]): Promise<Freed> {
  const lines = async (args: string[], input = ''): Promise<string[]> =>
    String(await git.run(folder, args, Buffer.from(input)))
      .split('\n')
      .filter(Boolean);
  const walk = ['rev-list', '--objects', '--no-object-names', '--indexed-objects', '--stdin'];
  const reachable = new Set(await lines(walk, `${trees.join('\n')}\n`));
  const all = await lines(['cat-file', '--batch-all-objects', '--batch-check=%(objectname) %(objectsize:disk)']);
  const sizes = all
    .map((line) => line.split(' '))
    .flatMap(([id = '', size]) => (reachable.has(id) ? [] : Number(size)));
  return { count: sizes.length, bytes: sizes.reduce((sum, size) => sum + size, 0) };
}
