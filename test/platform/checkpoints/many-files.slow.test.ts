import { workspace } from './workspace';

/** More than are borrowed in one batch, or read into one pack. */
const FILES = 21_000;

test('borrowing and reading many files both give the tree that git does', async () => {
  const { checkpoints, open, outside, sh, store } = workspace();
  sh(`for folder in a a-b a.b; do mkdir $folder; seq ${FILES / 3} | sed "s/^/$folder/" | split -l 1 -a 3 - $folder/; done
    git init -q; git add .`);
  const tree = sh('git write-tree').trim();

  expect(await open({ limits: { snapshotBytes: 100 } }).take()).toBe(tree);
  expect(await open({ home: outside.path('other'), limits: { borrowFromFiles: Infinity } }).take()).toBe(tree);

  sh(`rm -rf .git a/aab; echo more >> a.b/aaa; echo new > a-b/new; git --git-dir=${store()} fsck --strict`);
  expect(await checkpoints.changes(tree, await checkpoints.take())).toEqual([
    { path: 'a-b/new', kind: 'added' },
    { path: 'a.b/aaa', kind: 'modified' },
    { path: 'a/aab', kind: 'deleted' },
  ]);
});
