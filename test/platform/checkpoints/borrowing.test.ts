import fs from 'node:fs';
import type { SnapshotLimits } from '../../../src/platform/checkpoints/limits';
import { COMMIT, covered, workspace } from './workspace';

/** Lets the clock tick, so that the user's index is newer than every file. */
const SETTLE = 'sleep 0.03; git update-index -q --refresh --force-write-index || true';

/** A repository that `script` has made, with checkpoints that borrow from it however small it is. */
function repository(files: Parameters<typeof workspace>[0], script: string, limits: Partial<SnapshotLimits> = {}) {
  const space = workspace(files);
  space.sh(`${script}; ${SETTLE}`);
  const open = (root = space.dir) => space.open({ root, limits: { borrowFromFiles: 1, ...limits } });
  return {
    ...space,
    open,
    checkpoints: open(),
    /** Takes a first snapshot, expects the tree that reading every file gives, and names the files that it borrowed. */
    borrowed: async (root = space.dir) => {
      const reading = { home: space.outside.path('other'), root, limits: { ...limits, borrowFromFiles: Infinity } };
      const tree = await open(root).take();
      expect(tree).toBe(await space.open(reading).take());
      const listing = space.sh(`export GIT_DIR=${space.store()}; git fsck --strict >&2; git ls-tree -r -z ${tree}`);
      // So few files are read that each gets an object file of its own.
      return [...listing.matchAll(/ (\w\w)(\w{38})\t([^\0]+)/g)]
        .filter(([, folder, file]) => !fs.existsSync(`${space.store()}/objects/${folder}/${file}`))
        .map(([, , , name]) => name);
    },
  };
}

test.each([
  ['loose objects', 'true'],
  ['packed objects', 'git gc -q'],
  ['a version 4 index', 'git update-index --index-version 4'],
  ['a split index', 'git update-index --split-index; git rm -q --cached a; git add a'],
  ['alternates', 'mv .git/objects ~/o; mkdir -p .git/objects/info; echo ~/o > .git/objects/info/alternates'],
  ['no commit', 'git update-ref -d HEAD'],
])('with %s, only changed and untracked files are read', async (_, script) => {
  const files = { a: '1', 'deep/né b': '2', edited: '3', gone: '4', run: '5', staged: '6' };
  const setUp = `chmod +x run; ln -s a link; ${COMMIT}; ${script}; echo 7 > staged; git add staged`;
  const { borrowed, sh } = repository(files, setUp);
  sh('printf 8 > edited; rm gone; echo 9 > untracked');
  expect(await borrowed()).toEqual(['a', 'deep/né b', 'link', 'run', 'staged']);
});

test('a subfolder and a linked worktree borrow their own files', async () => {
  const files = { a: 'top', 'app/a': 'inner', 'app/b': '$Id$', '.gitattributes': 'app/b ident' };
  const inner = repository(files, COMMIT);
  expect(await inner.borrowed(inner.path('app'))).toEqual(['a']);

  const linked = repository(files, `${COMMIT}; git worktree add -q ~/linked; cd ~/linked; echo own > a; git add a`);
  expect(await linked.borrowed(linked.outside.path('linked'))).toEqual(['.gitattributes', 'a', 'app/a']);
});

test('a sparse index lends the files that are checked out, and expanding it adds no object', async () => {
  const script = `${COMMIT}; git sparse-checkout set --sparse-index in; echo 4 > in/b; git add in/b`;
  const { borrowed, sh } = repository({ a: '1', 'in/b': '2', 'out/c': '3' }, script);
  const before = sh('find .git -type f | sort | xargs cksum');
  expect(await borrowed()).toEqual(['a', 'in/b']);
  expect(sh('find .git -type f | sort | xargs cksum')).toBe(before);
});

test('a repository whose path has a colon and quotes lends its files', async () => {
  const { borrowed, path } = repository({ 'a:"é"/b': '1' }, `cd a*; ${COMMIT}`);
  expect(await borrowed(path('a:"é"'))).toEqual(['b']);
});

const ROT13 = `git config filter.rot.clean 'tr a-z n-za-m'`;

test('a file is read if its entry in the index may not stand for its bytes', async () => {
  const asAdded = ['filter', 'macro', 'assume-unchanged', 'skip-worktree', 'missing-blob', 'overlooked-edit', 'plain'];
  const files = {
    ...Object.fromEntries([...asAdded, 'intent-to-add', 'overlooked-mode'].map((name) => [name, name])),
    'line-ends': 'a\r\n',
    'past-line-ends': 'b\r\n',
    ident: `$Id: ${'0'.repeat(40)} $\n`,
    encoding: Buffer.from('a\0\xac ', 'latin1'),
  };
  // The filter and the encoding keep the size.
  const { borrowed } = repository(
    files,
    `git init -q; echo base > conflict; git add conflict; git commit -qm 1
    echo a > conflict; git stash -q; echo b > conflict; git commit -qam 2; git stash pop || true
    printf '%s\\n' 'filter filter=rot' '[attr]m filter=rot' 'macro m' 'line-ends text' 'ident ident' \\
      'encoding working-tree-encoding=UTF-16LE' > .git/info/attributes
    ${ROT13}; git config core.fileMode false; git config core.trustctime false
    chmod +x overlooked-mode; touch -t 202001010000 overlooked-edit past-line-ends
    git add ${asAdded.join(' ')} overlooked-mode line-ends ident encoding
    git -c core.autocrlf=true add past-line-ends; git add -N intent-to-add
    git update-index --assume-unchanged assume-unchanged; git update-index --skip-worktree skip-worktree
    rm -f .git/objects/$(git rev-parse :missing-blob | sed "s|..|&/|")
    sleep 0.03; printf OVERLOOKED-EDIT > overlooked-edit; touch -t 202001010000 overlooked-edit`,
  );
  expect(await borrowed()).toEqual(['plain']);
});

test('a rule for line ends does not stop the borrowing of a file that it leaves as it is', async () => {
  const { borrowed } = repository({ '.gitattributes': '* text=auto\n', crlf: 'a\r\n', lf: 'b\n' }, COMMIT);
  expect(await borrowed()).toEqual(['.gitattributes', 'lf']);
});

test('a file that is as new as the index is read', async () => {
  const { borrowed, sh } = repository({ old: '1' }, `sleep 0.03; echo 2 > racy; ${COMMIT}`);
  sh('touch -r racy .git/index');
  expect(await borrowed()).toEqual(['old']);
});

test('the files of a submodule are read', async () => {
  const library = `mkdir ~/library; (cd ~/library; echo 2 > code; ${COMMIT})`;
  const script = `${library}; ${COMMIT}; git -c protocol.file.allow=always submodule -q add ~/library sub`;
  expect(await repository({ a: '1' }, script).borrowed()).toEqual(['.gitmodules', 'a']);
});

test.each([
  ['SHA-256 ids', 'git init -q --object-format=sha256; git add .'],
  [
    'a filter that its files have lost',
    `git init -q; ${ROT13}; echo 'odd filter=rot' > .git/info/attributes; touch -t 202001010000 odd; git add .; rm .git/info/attributes`,
  ],
  [
    'a damaged object',
    `${COMMIT}; truncate() { chmod u+w $1; head -c 25 $1 > ~/t; cat ~/t > $1; }; truncate .git/objects/$(git rev-parse :odd | sed "s|..|&/|")`,
  ],
])('a repository with %s is read in full', async (_, script) => {
  expect(await repository({ odd: 'some words of a file', plain: 'plain' }, script).borrowed()).toEqual([]);
});

test('a file behind a folder that has become a link is not covered', async () => {
  const { checkpoints } = repository({ 'was/a': '1' }, `${COMMIT}; mv was ~/moved; ln -s ~/moved was`);
  expect(await covered(checkpoints)).toEqual(['was']);
});

test('a borrowed file keeps to the size limit, stays private, and is seen to change', async () => {
  const files = { big: 'more than ten bytes', edited: 'one', key: 'secret' };
  const { borrowed, checkpoints, sh, mode, read } = repository(files, `chmod 600 key; ${COMMIT}`, { fileBytes: 10 });
  expect(await borrowed()).toEqual(['edited', 'key']);
  const start = await checkpoints.take();
  expect(await checkpoints.leftOut(start)).toEqual(['big']);
  sh('rm key; printf two > edited');
  await checkpoints.restore(start);
  expect([mode('key'), read('edited')]).toEqual([0o600, 'one']);
});

test('borrowed content has a limit of its own', async () => {
  const files = { a: 'four', b: 'more' };
  expect(await repository(files, COMMIT, { snapshotBytes: 1 }).checkpoints.take()).toMatch(/^[0-9a-f]{40}$/);
  for (const [obstacle, limits] of Object.entries({
    too_many_bytes: { borrowedBytes: 5 },
    too_many_files: { files: 1 },
  })) {
    const { checkpoints, store } = repository(files, COMMIT, limits);
    await expect(checkpoints.take()).rejects.toMatchObject({ obstacle });
    expect(fs.readdirSync(`${store()}/objects`)).toEqual(['info']);
  }
});

test.each([
  'rm -rf .git',
  'git rm -q a; git commit -q --amend --allow-empty -m other; git reflog expire --expire=now --all; git gc -q --prune=now',
  'for pack in .git/objects/pack/*; do chmod u+w $pack; : > $pack; done',
])('a borrowed file comes back after `%s`', async (accident) => {
  const { borrowed, checkpoints, sh, read } = repository({ a: 'one' }, `${COMMIT}; git gc -q`);
  expect(await borrowed()).toEqual(['a']);
  const start = await checkpoints.take();
  sh(`${accident}; rm -f a`);
  await checkpoints.restore(start);
  expect(read('a')).toBe('one');
});

test('none of the history is copied, and every file of the repository is left untouched', async () => {
  const script = `${COMMIT}; echo two > a; git commit -qam second; git gc -q`;
  const { borrowed, sh, path, store } = repository({ a: 'one', 'in/b': '2' }, script);
  const fingerprint = () =>
    sh('find .git')
      .split('\n')
      .map((name) => [name, fs.statSync(path(name)).ctimeMs]);
  const before = fingerprint();

  expect(await borrowed()).toEqual(['a', 'in/b']);

  expect(fingerprint()).toEqual(before);
  const types = sh(`git --git-dir=${store()} cat-file --batch-all-objects --batch-check='%(objecttype)' | sort`);
  expect(types).toBe('blob\nblob\ntree\ntree\n');
});

test('no program is run, not even to fetch what a partial clone lacks', async () => {
  const { borrowed, sh, outside } = repository({ lacking: '1', filtered: '2', plain: '3' }, COMMIT);
  outside.write('spy', `#!/bin/sh\ntouch ${outside.path('ran')}\n`);
  sh(`chmod +x ~/spy; echo 'filtered filter=spy' > .git/info/attributes
    rm -f .git/objects/$(git rev-parse :lacking | sed "s|..|&/|")
    git config remote.origin.url ~/nowhere; git config remote.origin.promisor true
    for key in core.fsmonitor filter.spy.clean remote.origin.uploadpack core.alternateRefsCommand; do
      git config $key ~/spy
    done`);
  expect(await borrowed()).toEqual(['plain']);
  expect(outside.exists('ran')).toBe(false);
});

test('borrowing and reading many files, in several batches, both give the tree that git does', async () => {
  const batches = { borrowFromFiles: 1, borrowBatch: 300, filesInPack: 400 };
  const { checkpoints, open, outside, sh, store } = workspace();
  sh(`for folder in a a-b a.b; do mkdir $folder; seq 300 | sed "s/^/$folder/" | split -l 1 -a 3 - $folder/; done
    git init -q; git add .; ${SETTLE}`);
  const tree = sh('git write-tree').trim();

  expect(await open({ limits: { ...batches, snapshotBytes: 100 } }).take()).toBe(tree);
  expect(await open({ home: outside.path('other'), limits: { ...batches, borrowFromFiles: Infinity } }).take()).toBe(
    tree,
  );

  sh(`rm -rf .git a/aab; echo more >> a.b/aaa; echo new > a-b/new; git --git-dir=${store()} fsck --strict`);
  expect(await checkpoints.changes(tree, await checkpoints.take())).toEqual([
    { path: 'a-b/new', kind: 'added' },
    { path: 'a.b/aaa', kind: 'modified' },
    { path: 'a/aab', kind: 'deleted' },
  ]);
});
