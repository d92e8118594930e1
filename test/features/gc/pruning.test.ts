import fs from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { ObjectStore, pinNameOf } from '../../../src/platform/checkpoints/object-store';
import { pruneStore } from '../../../src/platform/checkpoints/pruning';
import { COMMIT, workspace } from '../../platform/checkpoints/workspace';

const prune = (store: ObjectStore, pinners: () => Promise<Set<string>>) =>
  pruneStore(store, { pinners, discard: (folder) => fs.rm(folder, { recursive: true }), isDryRun: false });

async function storeWithOneCheckpoint() {
  const { checkpoints, home, dir, env } = workspace({ 'a.txt': 'needed\n' });
  const tree = await checkpoints.take();
  return { checkpoints, tree, store: ObjectStore.of(home, dir, env) };
}

test('a store is left alone while a snapshot is under way', async () => {
  const { checkpoints, tree, store } = await storeWithOneCheckpoint();

  expect(await store.withScratch(() => prune(store, async () => new Set()))).toBeUndefined();

  expect(await checkpoints.changes(tree, tree)).toEqual([]);
});

test('a snapshot that begins during a pruning waits for it, and is whole', async () => {
  const { checkpoints, tree, store } = await storeWithOneCheckpoint();
  let taking: Promise<string> | undefined;
  const noSessions = async () => {
    taking = checkpoints.take();
    await Promise.race([taking, sleep(500)]);
    return new Set<string>();
  };

  expect(await prune(store, noSessions)).toBeDefined();

  expect(await taking).toBe(tree);
  expect(String(await store.git.run(['cat-file', 'blob', `${tree}:a.txt`]))).toBe('needed\n');
});

test('borrowed objects go with the last checkpoint that holds them, and are counted', async () => {
  const { open, home, dir, env, sh } = workspace({ kept: 'kept', old: 'old' });
  sh(`sleep 0.03; ${COMMIT}; git gc -q`);
  const session = (name: string) => open({ sessionFolder: name, limits: { borrowFromFiles: 1 } });
  await session('first').take();
  sh('rm old');
  const tree = await session('second').take();
  const store = ObjectStore.of(home, dir, env);
  const unfinished = `${store.folder}/objects/pack/tmp_pack_killed`;
  const second = async () => new Set([pinNameOf('second')]);

  expect(await prune(store, second)).toMatchObject({ count: 2 });
  await fs.writeFile(unfinished, '');
  expect(await prune(store, second)).toEqual({ count: 0, bytes: 0 });

  await expect(fs.access(unfinished)).rejects.toThrow('ENOENT');
  expect(String((await session('second').read(tree, 'kept'))?.content)).toBe('kept');
  expect(sh('git fsck --strict; git show HEAD:old')).toBe('old');
});

test('pins count even after git has packed them', async () => {
  const { checkpoints, tree, store } = await storeWithOneCheckpoint();
  await store.git.run(['pack-refs', '--all']);

  await prune(store, async () => new Set([pinNameOf('sessions/one')]));

  expect(await checkpoints.changes(tree, tree)).toEqual([]);
});
