import { scratch } from '../../support/scratch';
import { shellIn } from './shell';

function setUp() {
  const folder = scratch({ '.bashrc': 'echo start-up file' });
  return shellIn(folder.path('state'), { cwd: folder.dir }, { HOME: folder.dir, KEPT: 'kept' });
}

test('a command reads its input to the end, by name too', async () => {
  const { output } = await setUp().run('cat /dev/stdin', { stdin: '$(text) é' });
  expect(output).toBe('$(text) é');
});

test('a command need not read its input', async () => {
  expect(await setUp().run('echo done', { stdin: 'x'.repeat(5_000_000) })).toMatchObject({ code: 0, output: 'done' });
});

test("a command's variables are added to the session's", async () => {
  expect((await setUp().run('echo $KEPT $ADDED', { env: { ADDED: 'added' } })).output).toBe('kept added');
});

test('stderr is part of the output unless it is kept apart', async () => {
  const { run } = setUp();
  const script = 'echo one; echo two > /dev/stderr; echo three > /dev/stdout';
  expect(await run(script)).toMatchObject({ output: 'one\ntwo\nthree', stderr: '' });
  expect(await run(script, { keepsStderrApart: true })).toMatchObject({ output: 'one\nthree', stderr: 'two' });
});

test('each stream keeps its start and its end within the cap, and the command runs on', async () => {
  const { output, stderr, ...exit } = await setUp().run('seq 99999; seq 99999 >&2', {
    keepsStderrApart: true,
    maxOutputBytes: 1000,
  });
  expect(output).toMatch(/^1\n2\n[^]{900,1100}\n99999\n\n\[.* dropped\.\]$/);
  expect(stderr).toBe(output);
  expect(exit).toMatchObject({ kind: 'exited', code: 0 });
});

describe('a command that is to stop at its limit', () => {
  const limited = { maxOutputBytes: 1000, stopsAtLimit: true, keepsStderrApart: true } as const;

  test.each(['yes', 'while seq 200 >&2; do sleep 0.01; done', 'head -c 1001 /dev/zero'])(
    'is ended once it passes it: %s',
    async (script) => expect(await setUp().run(script, limited)).toMatchObject({ kind: 'over_limit' }),
  );

  test('keeps an output of just that size whole', async () => {
    const exit = await setUp().run("head -c 1000 /dev/zero | tr '\\0' a", limited);
    expect(exit).toMatchObject({ code: 0, output: 'a'.repeat(1000) });
  });
});
