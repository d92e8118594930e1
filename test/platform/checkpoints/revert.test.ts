import fs from 'node:fs';
import type { Span } from '../../../src/platform/checkpoints/checkpoint-log';
import { workspace } from './workspace';

const LINES = 'one\ntwo\nthree\nfour\nfive\n';

/** A workspace in which `work` runs a script as the session, and `sh` as the user. */
function shared(files = {}) {
  const place = workspace(files);
  const spans: Span[] = [];
  async function work(script: string) {
    const from = await place.checkpoints.takeState();
    place.sh(script);
    spans.push({ from, to: await place.checkpoints.takeState() });
  }
  return { ...place, spans, work, revert: () => place.checkpoints.restore(spans) };
}

test("the user's changes stay, in the same file too, whether they came between the session's or after", async () => {
  const { work, sh, revert, read, exists, mode } = shared({ a: LINES, gone: 'kept\n', script: 'run\n' });
  await work('sed -i s/one/ONE/ a; rm gone; mkdir new; echo x > new/made; chmod +x script');
  sh('sed -i s/three/between/ a; echo mine > new/mine');
  await work('sed -i s/five/FIVE/ a');
  sh('sed -i s/between/after/ a; chmod +x a; echo more >> script');

  expect(await revert()).toMatchObject({ collisions: [], skipped: [] });

  expect(['a', 'gone', 'script', 'new/mine'].map(read)).toEqual([
    'one\ntwo\nafter\nfour\nfive\n',
    'kept\n',
    'run\nmore\n',
    'mine\n',
  ]);
  expect([exists('new/made'), mode('a') & 0o100, mode('script') & 0o100]).toEqual([false, 0o100, 0]);
});

test.each([
  ['the same line', 'sed -i s/one/ONE/ a', 'sed -i s/ONE/mine/ a', 'a'],
  ['a file that the session made', 'echo x > b', 'echo mine >> b', 'b'],
  ['a changed file that the user deleted', 'echo x >> a', 'rm a', 'a'],
  ['a new file where one was deleted', 'rm a', 'echo mine > a', 'a'],
  ['a folder where a file was deleted', 'rm a', 'mkdir a; echo mine > a/b', 'a'],
  ['a file where a folder was deleted', 'rm -r dir', 'echo mine > dir', 'dir/c'],
  ['a binary file', "printf '\\0' >> a", 'sed -i s/one/mine/ a', 'a'],
  ['a link', 'ln -s a link', 'ln -sf dir/c link', 'link'],
])('a collision in %s changes nothing', async (_, session, user, name) => {
  const { work, sh, revert, checkpoints } = shared({ a: LINES, 'dir/c': 'c' });
  await work(`${session}; touch other`);
  sh(user);
  const before = await checkpoints.take();

  expect(await revert()).toMatchObject({ collisions: [name], changes: [] });
  expect(await checkpoints.take()).toBe(before);
});

test('what the user has already taken back is no collision, and a name need not be UTF-8', async () => {
  const { work, sh, revert, dir, read } = shared({ a: LINES });
  await work(`sed -i 's/one/ONE/; s/five/FIVE/' a; touch made "$(printf 'odd\\377\\tname')"`);
  sh('sed -i s/ONE/one/ a; rm made');

  expect((await revert()).collisions).toEqual([]);
  expect([fs.readdirSync(dir), read('a')]).toEqual([['a'], LINES]);
});

test('a change to the ignore rules makes no file new or deleted', async () => {
  const { work, sh, revert, read } = shared({ '.gitignore': 'secret\n', secret: 'mine', a: 'a', b: 'b' });
  await work("printf 'a\\nb\\n' > .gitignore; echo changed > a");
  sh('echo mine > b');

  expect((await revert()).skipped).toEqual([
    { path: 'b', reason: 'not_covered' },
    { path: 'secret', reason: 'not_covered' },
  ]);
  expect(['.gitignore', 'secret', 'a', 'b'].map(read)).toEqual(['secret\n', 'mine', 'a', 'mine\n']);
});

test("the ignored files that the session changed are named, and not the user's", async () => {
  const given = ['.env', '.env.gone', '.env.mine', 'out/changed', 'out/mine', 'out/same', 'out/lost/file'];
  const files = { '.gitignore': '.env*\nout\nmany\n', ...Object.fromEntries(given.map((name) => [name, ''])) };
  const { work, sh, checkpoints, spans } = shared(files);
  await checkpoints.take();
  await work(
    'echo x | tee .env .env.brief out/changed; rm .env.gone out/lost/file; mkdir many; cd many; touch $(seq 11)',
  );
  await work('rm .env.brief');
  sh('echo mine | tee -a .env .env.mine out/mine');

  expect(await checkpoints.leftOutChanges(spans)).toEqual(['.env', '.env.gone', 'many/', 'out/changed', 'out/lost/']);
});
