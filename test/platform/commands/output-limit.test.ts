import { scratch } from '../../support/scratch';
import { shellIn } from './shell';

function shell() {
  const { dir } = scratch();
  return shellIn(dir, { cwd: dir, maxOutputBytes: 1000, stopsAtLimit: true, keepsStderrApart: true });
}

test.each(['yes', 'yes >&2', 'head -c 1001 /dev/zero'])(
  '`%s` passes the limit at which it is to stop',
  async (script) => {
    expect(await shell().run(script)).toMatchObject({ kind: 'over_limit' });
  },
);

test('an output of just that size is kept whole', async () => {
  expect(await shell().run("head -c 1000 /dev/zero | tr '\\0' a")).toMatchObject({ code: 0, output: 'a'.repeat(1000) });
});

test('any other command runs on past its limit', async () => {
  expect(await shell().run('seq 10000', { stopsAtLimit: undefined })).toMatchObject({ kind: 'exited', code: 0 });
});
