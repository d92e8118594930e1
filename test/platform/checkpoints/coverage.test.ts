import fs from 'node:fs';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { CheckpointsUnavailable } from '../../../src/platform/checkpoints/limits';
import { COMMIT, contents, covered, workspace } from './workspace';

test('the changes between two checkpoints come as a list, a patch or a summary', async () => {
  const { checkpoints, sh } = workspace({ 'a.txt': 'one\n', 'gone.txt': 'old\n', 'same.txt': '' });
  const before = await checkpoints.take();
  expect(await checkpoints.take()).toBe(before);
  sh('echo two > a.txt; rm gone.txt; echo new > né.txt');
  const after = await checkpoints.take();

  expect(await checkpoints.changes(before, after)).toEqual([
    { path: 'a.txt', kind: 'modified' },
    { path: 'gone.txt', kind: 'deleted' },
    { path: 'né.txt', kind: 'added' },
  ]);
  expect(await text(checkpoints.diff(before, after))).toContain('-one\n+two\n');
  expect(await text(checkpoints.diff(before, after, { stat: true }))).toMatch(/né\.txt.*\n 3 files changed/);
});

test('a checkpoint gives one file as it was, and names what it left out', async () => {
  const { checkpoints, sh } = workspace({ '.gitignore': 'out/', 'out/a': '', 'bin/né*': 'one', 'bin/név': '' });
  sh('chmod +x bin/*; ln -s bin link');
  const tree = await checkpoints.take();
  sh('rm -r bin');

  expect(await checkpoints.read(tree, 'bin/né*')).toEqual({ content: Buffer.from('one'), mode: '100755' });
  expect(await checkpoints.read(tree, 'link')).toEqual({ content: Buffer.from('bin'), mode: '120000' });
  for (const path of ['bin', 'out/a', '../a', '/a', '']) expect(await checkpoints.read(tree, path)).toBeUndefined();
  expect(await checkpoints.leftOut(tree)).toEqual(['out']);
});

test('an empty folder has a checkpoint', async () => {
  expect(await covered(workspace().checkpoints)).toEqual([]);
});

test('ignored files are left out unless they are tracked', async () => {
  const { checkpoints, sh } = workspace({ '.gitignore': '*.log\n', 'kept.log': '', 'other.log': '' });
  expect(await covered(checkpoints)).toEqual(['.gitignore']);
  sh(`${COMMIT}; git add -f kept.log; echo local >> .git/info/exclude; touch local personal untracked`);
  sh('mkdir -p ~/.config/git; echo personal > ~/.config/git/ignore');
  expect(await covered(checkpoints)).toEqual(['.gitignore', 'kept.log', 'untracked']);
});

test('a subfolder of a repository follows the rules above it and covers only itself', async () => {
  const { open, path, sh } = workspace({ '.gitignore': '*.log\n', top: '', 'app/a': '', 'app/b.log': '' });
  sh(COMMIT);
  expect(await covered(open({ root: path('app') }))).toEqual(['a']);
});

test.each(['*', 'work/', '/work'])(
  'a folder that the repository around it ignores with %s is covered',
  async (rule) => {
    const { open, path, sh } = workspace({ '.gitignore': rule, 'work/a': '', 'work/deep/b': '' });
    sh('git init -q');
    expect(await covered(open({ root: path('work') }))).toEqual(['a', 'deep/b']);
    expect(await covered(open({ root: path('work/deep') }))).toEqual(['b']);
  },
);

test('a linked worktree follows the exclusions of its repository', async () => {
  const { open, outside, sh } = workspace({ a: '' });
  sh(`${COMMIT}; echo local >> .git/info/exclude; git worktree add -q ~/linked; touch ~/linked/local ~/linked/b`);
  expect(await covered(open({ root: outside.path('linked') }))).toEqual(['a', 'b']);
});

test('the files of submodules and nested repositories are covered and restored', async () => {
  const { checkpoints, sh, read } = workspace({ a: '' });
  sh(`mkdir ~/library; cd ~/library; echo one > code; echo '*.o' > .gitignore; ${COMMIT}`);
  sh(`${COMMIT}; git -c protocol.file.allow=always submodule -q add ~/library sub; touch sub/code.o`);
  sh('git init -q nested; echo one > nested/draft');
  expect(await covered(checkpoints)).toEqual(['.gitmodules', 'a', 'nested/draft', 'sub/.gitignore', 'sub/code']);

  const before = await checkpoints.take();
  sh('echo two > sub/code; rm nested/draft');
  await checkpoints.restore(before);
  expect([read('sub/code'), read('nested/draft')]).toEqual(['one\n', 'one\n']);
});

test('a repository that git cannot read is treated as a plain folder', async () => {
  const { checkpoints, sh } = workspace({ a: '' });
  sh(`${COMMIT}; echo rubbish > .git/index`);
  expect(await covered(checkpoints)).toEqual(['a']);
});

test.each(['true', COMMIT])('a home inside the workspace is left out (after `%s`)', async (setUp) => {
  const { open, path, sh } = workspace({ a: '', 'state [1]/secret': '', 'state [1].txt': '' });
  sh(setUp);
  const checkpoints = open({ home: path('state [1]') });
  await checkpoints.take();
  expect(await covered(checkpoints)).toEqual(['a', 'state [1].txt']);
});

test('so are the checkouts beside a hidden home', async () => {
  const { open, path } = workspace({ a: '', '.state/secret': '', 'state-checkouts/worktrees/one/files/a': '' });
  expect(await covered(open({ home: path('.state') }))).toEqual(['a']);
});

test('a file that turns into a pipe or grows too large drops out', async () => {
  const { open, sh } = workspace({ a: '', grows: '', pipe: '' });
  const checkpoints = open({ limits: { fileBytes: 10 } });
  sh(COMMIT);
  await checkpoints.take();
  sh('rm pipe; mkfifo pipe other; echo more than ten bytes > grows');
  expect(await covered(checkpoints)).toEqual(['a']);
});

test('an unreadable file or folder does not fail a snapshot', async () => {
  const { checkpoints, sh } = workspace({ a: '', locked: 'x', 'shut/b': '' });
  sh(`${COMMIT}; chmod 000 locked shut`);
  const names = await covered(checkpoints).finally(() => sh('chmod 700 shut'));
  const readsAnything = sh('test -r locked && echo yes || true') !== '';
  expect(names).toEqual(readsAnything ? ['a', 'locked', 'shut/b'] : ['a']);
});

test.each(['rm b', 'rm b; mkfifo b'])('a file that goes mid-snapshot (`%s`) does not fail it', async (script) => {
  expect(await covered(workspace({ a: '', b: '' }).interrupted('update-index', script))).toEqual(['a']);
});

test('a file that is never still enough to read is left out', async () => {
  const { interrupted, outside } = workspace({ a: '', busy: '' });
  // A file from the millisecond in which the snapshot starts would count as still being written.
  await sleep(5);
  const everyTime = `rmdir ${outside.path('fired')}`;
  const script = `${everyTime}; rm busy; mkfifo busy; $GIT "$@"; status=$?; rm busy; touch busy; exit $status`;
  expect(await covered(interrupted('update-index', script))).toEqual(['a']);
});

test('an edit of the same size in the same second is seen', async () => {
  const { checkpoints, write } = workspace();
  for (let value = 0; value < 5; value += 1) {
    write('a', `${value}\n`);
    expect(await contents(checkpoints)).toContain(`+${value}\n`);
  }
});

test('such an edit made during a slow snapshot is seen by the next', async () => {
  const { checkpoints, interrupted, write } = workspace();
  const slow = interrupted('write-tree', 'echo two > a; sleep 1.1; touch "$GIT_INDEX_FILE"');
  write('a', 'one\n');
  await slow.take();
  expect(await contents(checkpoints)).toContain('+two\n');
});

test.each([
  ['too_many_files', { limits: { files: 1 } }],
  ['too_many_bytes', { limits: { snapshotBytes: 5 } }],
  ['too_slow', { limits: { listingMs: 0 } }],
  ['no_git', { env: { PATH: '/nowhere' } }],
  ['no_workspace', { root: '/nowhere' }],
])('checkpoints are unavailable with %s, and nothing is copied', async (obstacle, options) => {
  const { open, home } = workspace({ a: 'four', b: 'more' });
  const taking = open(options).take();
  await expect(taking).rejects.toBeInstanceOf(CheckpointsUnavailable);
  await expect(taking).rejects.toMatchObject({ obstacle, message: expect.stringContaining('unavailable, because') });
  const made = fs.existsSync(home) ? fs.readdirSync(home, { recursive: true }).join('\n') : '';
  expect(made).not.toMatch(/objects\/(pack|[0-9a-f]{2})\//);
});

test('a repository, and a folder that has a checkpoint, get longer to be listed', async () => {
  const hasty = { limits: { listingMs: 0 } };
  const [repository, folder] = [workspace({ a: '' }), workspace({ a: '' })];
  repository.sh(COMMIT);
  await folder.checkpoints.take();
  for (const { open } of [repository, folder]) expect(await covered(open(hasty))).toEqual(['a']);
  const taking = repository.open({ limits: { projectListingMs: 0 } }).take();
  await expect(taking).rejects.toMatchObject({ obstacle: 'too_slow' });
});

test.each(['--output=x', 'f'.repeat(40)])('%s is refused as a checkpoint', async (id) => {
  const { checkpoints } = workspace({ a: '' });
  const tree = await checkpoints.take();
  await expect(checkpoints.restore(id)).rejects.toThrow('has no checkpoint');
  await expect(checkpoints.changes(id, tree)).rejects.toThrow('has no checkpoint');
  await expect(text(checkpoints.diff(tree, id))).rejects.toThrow('has no checkpoint');
});
