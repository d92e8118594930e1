import fs from 'node:fs';
import { until } from '../../support/scratch';
import { contents, covered, workspace } from './workspace';

test('sessions that start together on one workspace all get the same tree', async () => {
  const { open, home, write, sh, store } = workspace({ a: 'one' });
  for (const content of ['two', 'three']) {
    write('b', content);
    const sessions = Array.from({ length: 6 }, (_, at) => open({ sessionFolder: `${home}/sessions/${at}` }));
    expect(new Set(await Promise.all(sessions.map((session) => session.take()))).size).toBe(1);
  }
  expect(sh(`git --git-dir=${store()} fsck --strict`)).toBe('');
});

test('a second session reads no file that the first has stored', async () => {
  const { checkpoints, interrupted, sh, outside } = workspace({ a: 'one' });
  sh('touch -t 202001010000 a');
  const tree = await checkpoints.take();
  expect(await interrupted('update-index', 'true').take()).toBe(tree);
  expect(outside.exists('fired')).toBe(false);
});

test('a git that is killed with the index locked does not fail the snapshot', async () => {
  const killed = workspace({ a: 'one' }).interrupted('update-index', 'touch "$GIT_INDEX_FILE.lock"; kill -9 $$');
  expect(await covered(killed)).toEqual(['a']);
});

test('a stalled snapshot neither blocks a later one nor misleads the next when it ends', async () => {
  const { checkpoints, interrupted, outside, write } = workspace({ a: 'one\n' });
  const wait = `for i in $(seq 600); do [ -e ${outside.path('go')} ] || sleep 0.05; done`;
  const stalled = interrupted('write-tree', wait).take();
  await until('the stall', () => outside.exists('fired'));
  write('a', 'two\n');
  expect(await contents(checkpoints)).toContain('+two\n');
  outside.write('go', '');
  await stalled;
  expect(await contents(checkpoints)).toContain('+two\n');
});

test('a damaged cache or a half-made store is mended', async () => {
  const { checkpoints, sh, store } = workspace({ a: 'one' });
  const tree = await checkpoints.take();
  for (const damage of ['echo rubbish > last-index', 'rm -r HEAD refs', 'rm -rf objects/??']) {
    sh(`cd ${store()}; ${damage}`);
    expect(await checkpoints.take()).toBe(tree);
    expect(await contents(checkpoints)).toContain('+one');
  }
});

test('what a dead worker left is swept away later', async () => {
  const { checkpoints, sh, store } = workspace({ a: 'one' });
  await checkpoints.take();
  sh(`cd ${store()}/scratch; mkdir old recent; touch old/index.lock recent/index.lock; touch -t 202001010000 old`);
  await checkpoints.take();
  expect(fs.readdirSync(`${store()}/scratch`)).toEqual(['recent']);
});

test('an aborted snapshot stops its git and gives the reason', async () => {
  const { interrupted, outside } = workspace({ a: 'one' });
  const controller = new AbortController();
  const taking = interrupted('update-index', 'exec sleep 600').take(controller.signal);
  await until('the stall', () => outside.exists('fired'));
  controller.abort(new Error('cancelled'));
  await expect(taking).rejects.toThrow('cancelled');
});
