import fs from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { Git } from '../../src/platform/git/git';
import { ObjectStore, pinNameOf } from '../../src/workspace/checkpoints/object-store';
import { pruneStore } from '../../src/workspace/checkpoints/pruning';
import { workspace } from '../checkpoints/workspace';

const prune = (store: ObjectStore, pinners: () => Promise<Set<string>>) =>
  pruneStore(store, { pinners, discard: (folder) => fs.rm(folder, { recursive: true }), isDryRun: false });

async function storeWithOneCheckpoint() {
  const { checkpoints, home, dir, env } = workspace({ 'a.txt': 'needed\n' });
  const tree = await checkpoints.take();
  return { checkpoints, tree, store: ObjectStore.of(home, dir, Git.on(env)) };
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
  expect(String(await store.git.run(store.folder, ['cat-file', 'blob', `${tree}:a.txt`]))).toBe('needed\n');
});

test('pins count even after git has packed them', async () => {
  const { checkpoints, tree, store } = await storeWithOneCheckpoint();
  await store.git.run(store.folder, ['pack-refs', '--all']);

  await prune(store, async () => new Set([pinNameOf('sessions/one')]));

  expect(await checkpoints.changes(tree, tree)).toEqual([]);
});
