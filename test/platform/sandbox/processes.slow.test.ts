import fs from 'node:fs';
import { discardSandboxIn } from '../../../src/platform/sandbox/sandbox';
import { until } from '../../support/scratch';
import { awaitFile, machine, onLinux } from './confined';

/** A child that leaves the group, drops its environment and ignores SIGTERM. Its argument finds it from outside. */
const stubborn = (mark: string) =>
  `setsid env -i sh -c 'trap "" TERM; touch begun; while sleep 1; do :; done' ${mark} &`;

function isAlive(mark: string) {
  return fs.readdirSync('/proc').some((pid) => {
    try {
      return fs.readFileSync(`/proc/${pid}/cmdline`, 'utf8').endsWith(`\0${mark}\0`);
    } catch {
      return false;
    }
  });
}

onLinux('a confined command', () => {
  test.each([[[]], [['allowed.test']]])(
    'has its input, output, exit code and last folder (domains: %j)',
    async (allowedDomains) => {
      const m = machine({ 'repo/sub/x': '' });
      const { run } = await m.confine({ allowedDomains });
      const script = 'cat /dev/stdin; echo $ADDED $NODE_CHANNEL_FD > /dev/stderr; cd sub; exit 7';

      expect(await run(script, { stdin: 'input', env: { ADDED: 'added' }, keepsStderrApart: true })).toEqual({
        kind: 'exited',
        code: 7,
        cwd: m.path('repo/sub'),
        output: 'input',
        stderr: 'added',
      });
      expect(await run('kill -9 $$')).toMatchObject({ code: 137 });
    },
  );

  test('sees no process of the host, and holds no capability and no descriptor but its own', async () => {
    const { run, possible } = await machine().confine({ allowedDomains: ['allowed.test'] });

    expect((await run('find /proc/$$/fd -type l ! -lname "pipe:*" -printf "%f "; true')).output).toBe('0 97');
    expect(await possible(`test -e /proc/${process.pid}`, 'test -w /proc/sys/kernel/core_pattern')).toEqual([]);
    expect((await run('grep -E "^(CapPrm|CapEff|NoNewPrivs)" /proc/self/status')).output).toMatch(
      /\t0+\n.*\t0+\n.*\t1$/,
    );
  });

  test('returns at once when it leaves a child, which runs until the session ends', async () => {
    const m = machine();
    const { run, commands, store } = await m.confine();

    expect(await run(`${stubborn(m.dir)} ${awaitFile('begun')}; echo ok`)).toMatchObject({ code: 0, output: 'ok' });
    expect(isAlive(m.dir)).toBe(true);
    await commands.endAll();
    await discardSandboxIn(store.folder);
    expect(isAlive(m.dir)).toBe(false);
  });

  test('is ended with all its children when it times out', async () => {
    const m = machine();
    const { run } = await m.confine();

    expect(await run(`${stubborn(m.dir)} sleep 600`, { timeoutMs: 2000 })).toMatchObject({ kind: 'timed_out' });
    expect([m.exists('repo/begun'), isAlive(m.dir)]).toEqual([true, false]);
  });

  test('may clean up when it is stopped', async () => {
    const m = machine();
    const { run, commands } = await m.confine();
    const exit = run('trap "echo cleaned; exit" TERM; touch begun; sleep 600 & wait', {}, 'key');
    await until('the command', () => m.exists('repo/begun'));
    await commands.stop('key', 'user');

    expect(await exit).toMatchObject({ kind: 'stopped', output: 'cleaned' });
  });

  test('is not started when its sandbox cannot be set up, and says why', async () => {
    const m = machine({ 'home/.ssh/sub/x': '' });
    const { run } = await m.confine();

    expect(await run('true', { cwd: m.path('gone') })).toMatchObject({ kind: 'not_started' });
    expect(await run('true', { cwd: m.path('home/.ssh/sub') })).toMatchObject({
      kind: 'not_started',
      output: expect.stringContaining('bwrap: '),
    });
    expect(await run('true', { env: { A: 'a\0--share-net' } })).toMatchObject({ kind: 'not_started' });
    await until('the placeholders to go', () => m.list().join() === '.git,a.txt');
  });

  test('runs beside many others', async () => {
    const m = machine();
    const shells = [await m.confine(), await m.confineApart()];
    const exits = await Promise.all(Array.from({ length: 24 }, (_, n) => shells[n % 2].run('! touch .claude/x')));

    expect(exits).toMatchObject(exits.map(() => ({ code: 0 })));
    await until('the placeholders to go', () => m.list().join() === '.git,a.txt');
  });
});
