import fs from 'node:fs';
import { text } from 'node:stream/consumers';
import { COMMIT, covered, workspace } from './workspace';

test('nothing in the user’s repository is written', async () => {
  const { checkpoints, sh } = workspace({ a: 'one\n' });
  sh(`${COMMIT}; echo stashed > a; git stash -q; echo staged > a; git add a`);
  const fingerprint = () => sh('ls -liR .git; find .git -type f | sort | xargs cksum');
  const before = fingerprint();
  const start = await checkpoints.take();
  sh('echo two > a; touch b');
  await checkpoints.restore(start);
  expect(fingerprint()).toBe(before);
});

test('a checkpoint outlives the user’s repository and a collection of its own store', async () => {
  const { checkpoints, sh, read, store } = workspace({ a: 'one\n' });
  sh(COMMIT);
  const start = await checkpoints.take();
  sh('rm -rf .git a');
  await checkpoints.take();
  sh(`export GIT_DIR=${store()}; git gc -q --prune=now; git fsck --strict`);
  await checkpoints.restore(start);
  expect(read('a')).toBe('one\n');
});

test('bytes come back exactly, and no program that a config names is run', async () => {
  const files = {
    'crlf.txt': Buffer.from('one\r\ntwo\n$Id: kept $\r\n'),
    'wide.utf16': Buffer.from('\ufeffwide', 'utf16le'),
    'model.bin': Buffer.from([0, 255, 13, 10]),
  };
  const { checkpoints, sh, write, path, outside } = workspace(files);
  sh(COMMIT);
  write('.gitattributes', '* text eol=crlf ident filter=spy diff=spy\n*.utf16 working-tree-encoding=UTF-16\n');
  outside.write('spy', `#!/bin/sh\ntouch ${outside.path('ran')}\n`);
  sh(`chmod +x ~/spy; mkdir ~/hooks
    for hook in post-index-change post-checkout reference-transaction; do cp ~/spy ~/hooks/$hook; done
    for scope in --local --global; do
      for key in core.fsmonitor filter.spy.clean filter.spy.smudge diff.spy.textconv diff.external core.pager; do
        git config $scope $key ~/spy
      done
      git config $scope core.hooksPath ~/hooks; git config $scope core.autocrlf true
    done`);

  const start = await checkpoints.take();
  for (const name of Object.keys(files)) write(name, 'changed\n');
  const { undo } = await checkpoints.restore(start);
  expect(await text(checkpoints.diff(start, undo))).toContain('+changed\n');
  for (const [name, bytes] of Object.entries(files)) expect(fs.readFileSync(path(name))).toEqual(bytes);
  expect(outside.exists('ran')).toBe(false);
});

test('GIT_ variables change nothing', async () => {
  const { open, env, outside, checkpoints } = workspace({ a: 'one' });
  const names = ['GIT_DIR', 'GIT_WORK_TREE', 'GIT_INDEX_FILE', 'GIT_OBJECT_DIRECTORY', 'GIT_TRACE', 'GIT_CONFIG_COUNT'];
  const variables = Object.fromEntries(names.map((name) => [name, outside.path('stray')]));
  expect(await open({ env: { ...env, ...variables } }).take()).toBe(await checkpoints.take());
  expect(outside.exists('stray')).toBe(false);
});

test('a git in the workspace is not found through a relative PATH entry', async () => {
  const { open, env, sh } = workspace({ git: '#!/bin/sh\nexit 1\n' });
  sh('chmod +x git');
  expect(await covered(open({ env: { PATH: `.:${env.PATH}` } }))).toEqual(['git']);
});
