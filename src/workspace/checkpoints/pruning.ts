import type { Git } from './git';
import type { ObjectStore } from './object-store';

export interface Freed {
  readonly count: number;
  readonly bytes: number;
}

/**
 * Removes the checkpoints of sessions that are gone, and every object that no other checkpoint holds. `pinners` gives
 * the pin names of the sessions that there are. Undefined if the store is in use.
 */
export function pruneStore(
  store: ObjectStore,
  pinners: () => Promise<Set<string>>,
  isDryRun: boolean,
): Promise<Freed | undefined> {
  const prune = async (): Promise<Freed> => {
    const [pins, wanted] = [await store.pins(), await pinners()];
    const trees = [...pins].flatMap(([session, own]) => (wanted.has(session) ? own : []));
    // The next snapshot trusts the index, so what that names must stay too.
    const git = store.git.with({ GIT_INDEX_FILE: store.lastIndex });
    const freed = await unreachable(git, store.folder, trees).catch((error: unknown) => {
      // What a killed removal leaves is no longer a repository.
      if (trees.length > 0) throw error;
      return { count: 0, bytes: 0 };
    });
    if (isDryRun) return freed;

    for (const session of pins.keys()) if (!wanted.has(session)) await store.unpin(session);
    if (trees.length === 0) await store.remove();
    else if (freed.count > 0) {
      await git.run(store.folder, ['repack', '-a', '-d', '-n', '--quiet', '--no-write-bitmap-index']);
      await git.run(store.folder, ['prune', '--expire=now']);
    }
    return freed;
  };
  return isDryRun ? prune() : store.alone(prune);
}

async function unreachable(git: Git, folder: string, trees: readonly string[]): Promise<Freed> {
  const lines = async (args: string[], input = ''): Promise<string[]> =>
    String(await git.run(folder, args, Buffer.from(input)))
      .split('\n')
      .filter(Boolean);
  const walk = ['rev-list', '--objects', '--no-object-names', '--indexed-objects', '--stdin'];
  const reachable = new Set(trees.length > 0 ? await lines(walk, `${trees.join('\n')}\n`) : []);
  const all = await lines(['cat-file', '--batch-all-objects', '--batch-check=%(objectname) %(objectsize:disk)']);
  const sizes = all
    .map((line) => line.split(' '))
    .flatMap(([id = '', size]) => (reachable.has(id) ? [] : Number(size)));
  return { count: sizes.length, bytes: sizes.reduce((sum, size) => sum + size, 0) };
}
