import fs from 'node:fs';
import type { CheckpointSpan } from '../../../src/platform/checkpoints/checkpoint-log';
import { workspace } from './workspace';

const LINES = 'one\ntwo\nthree\nfour\nfive\n';

/** A workspace in which `work` runs a script as the session, and `sh` as the user. */
function shared(files = {}) {
  const place = workspace(files);
  const spans: CheckpointSpan[] = [];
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

test('a collision of any kind is named, and changes nothing', async () => {
  const cases = [
    ['same-line', 'sed -i s/one/ONE/ same-line', 'sed -i s/ONE/mine/ same-line'],
    ['made', 'echo x > made', 'echo mine >> made'],
    ['deleted-by-user', 'echo x >> deleted-by-user', 'rm deleted-by-user'],
    ['made-again', 'rm made-again', 'echo mine > made-again'],
    ['now-folder', 'rm now-folder', 'mkdir now-folder; echo mine > now-folder/b'],
    ['now-file/c', 'rm -r now-file', 'echo mine > now-file'],
    ['binary', "printf '\\0' >> binary", 'sed -i s/one/mine/ binary'],
    ['link', 'ln -s binary link', 'ln -sf same-line link'],
  ];
  const names = cases.map(([name]) => name);
  const files = names.filter((name) => !['made', 'link'].includes(name)).map((name) => [name, LINES]);
  const { work, sh, revert, checkpoints } = shared(Object.fromEntries(files));
  await work(`${cases.map(([, session]) => session).join('\n')}; touch other`);
  sh(cases.map(([, , user]) => user).join('\n'));
  const before = await checkpoints.take();

  const { collisions, changes } = await revert();

  expect([collisions.toSorted(), changes]).toEqual([names.toSorted(), []]);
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
