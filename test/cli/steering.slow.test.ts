import { bash, rounds, text } from '../support/rig/script';
import { awaitFile, useRuntime } from '../support/runtime';
import { scratch, until } from '../support/scratch';

const runtime = useRuntime();

const QUIET_SUCCESS = { code: 0, stdout: '', stderr: '' };

const longhaul = (...args: string[]) => runtime.rig.longhaul(args).ended;
const inPhase = (workflow, phase: string) => until(phase, async () => (await workflow.query('status')).phase === phase);

async function duringCommand(script = rounds([bash('touch begun; sleep 600')])) {
  const session = await runtime.start(script);
  await until('the command', () => session.repo.exists('begun'));
  return session;
}

test('interrupt stops a command, and send lets the session go on', async () => {
  const { id, workflow, result, model } = await duringCommand();

  expect(await longhaul('interrupt', id)).toEqual(QUIET_SUCCESS);
  await inPhase(workflow, 'interrupted');
  expect(await longhaul('send', id, '--', '--force is not wanted ☃')).toEqual(QUIET_SUCCESS);

  expect((await result()).reason).toBe('completed');
  expect(model.requests[1].shown).toContain('--force is not wanted ☃');
});

test('pause holds a session, compact works on it meanwhile, and resume lets it go on', async () => {
  const work = rounds([bash('echo EARLY')], [bash(`touch begun; ${awaitFile('go')}; echo LATE`)]);
  const { id, repo, workflow, result, model, events } = await duringCommand((asked) =>
    asked.purpose === 'summary' ? [text('<summary>THE GIST</summary>')] : work(asked),
  );

  expect(await longhaul('pause', id)).toEqual(QUIET_SUCCESS);
  repo.write('go', '');
  expect(await longhaul('compact', id, '--to', '1', '--instructions', 'Keep the port.')).toEqual(QUIET_SUCCESS);
  await until('the compaction', () => events.some(({ type }) => type === 'compacted'));
  await inPhase(workflow, 'paused');
  expect(await longhaul('resume', id)).toEqual(QUIET_SUCCESS);

  expect((await result()).reason).toBe('completed');
  const [summary, last] = model.requests.slice(2);
  expect(summary.shown).toContain('Keep the port.');
  expect(last.shown).toMatch(/THE GIST.*LATE/);
  expect(last.shown).not.toContain('EARLY');
});

test('cancel ends a session, and says so if it has already ended', async () => {
  const { id, result } = await duringCommand();

  expect(await longhaul('cancel', id)).toEqual(QUIET_SUCCESS);

  expect((await result()).reason).toBe('cancelled');
  const refusal = { code: 1, stderr: expect.stringMatching(/^No session .* is running.*--resume/) };
  expect(await Promise.all([longhaul('send', id, 'Hello?'), longhaul('cancel', id)])).toMatchObject([refusal, refusal]);
});

test.each([
  ...['interrupt', 'pause', 'resume', 'compact', 'cancel'].map((name) => [
    [name, 'nobody'],
    /^No session nobody is running/,
  ]),
  [['pause', ''], /session id is empty/],
  [['send', 'nobody'], /missing required argument 'text'/],
  [['send', 'nobody', ' '], /text: is empty/],
  [['compact', 'nobody', '--from', 'first'], /from: /],
  [['compact', 'nobody', '--from', '5', '--to', '2'], /from must not be after to/],
])('the command line %j fails with one line that says why', async (args, why) => {
  const { code, stderr } = await longhaul(...args);

  expect([code, stderr.trimEnd().split('\n')]).toEqual([1, [expect.stringMatching(why)]]);
});

test('run takes the checks as flags, and --resume needs no prompt', async () => {
  const { dir: cwd } = scratch({ a: '', b: '' });
  const run = async (script, ...args: string[]) => {
    runtime.rig.model.play(script);
    const { code, stdout } = await runtime.rig.longhaul(['run', ...args, '--output-format', 'json'], { cwd }).ended;
    return { code, ...JSON.parse(stdout) };
  };
  const checks = ['--protect', 'a', '--protect', 'b', '--verify', 'test -e c', '--json-schema', '{"type":"array"}'];
  const answer = [text('[1]')];

  const first = await run(
    rounds([bash('mv a c')], answer),
    'Go.',
    ...checks,
    '--verify-attempts=1',
    '--allowedTools=Bash',
  );
  const second = await run(rounds([], [bash('touch a')], answer), '--resume', first.session_id);

  expect(first).toMatchObject({
    code: 1,
    terminal_reason: 'verification_failed',
    result: expect.stringContaining('a (deleted)'),
  });
  expect(second).toMatchObject({ code: 0, session_id: first.session_id, structured_output: [1] });
});
