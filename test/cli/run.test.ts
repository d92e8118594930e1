import fs from 'node:fs';
import path from 'node:path';
import { LonghaulClient } from '../../src/client/client';
import { temporalTarget } from '../../src/platform/configuration/temporal';
import { Program } from '../support/rig/program';
import { bash, rounds, text, thinking } from '../support/rig/script';
import { SCRIPTED_KEY } from '../support/rig/scripted-model';
import { awaitFile, useRuntime } from '../support/runtime';
import { scratch, until } from '../support/scratch';

const runtime = useRuntime();
const JSON_OUTPUT = ['--output-format', 'json'];

function run(script, args: string[], options = {}) {
  runtime.rig.model.play(script);
  return runtime.rig.longhaul(['run', ...args], { cwd: scratch().dir, ...options });
}

test('text output keeps the result for stdout, and lets no escape sequence through', async () => {
  const script = rounds(
    [thinking('A note \u001b[2J'), text('Look \u001b[2J'), bash("printf '\\033]0;x\\007'; false")],
    [text('All \u009b31m well.')],
  );

  const { code, stdout, stderr } = await run(script, ['Go.', '--allowedTools', 'Bash']).ended;

  expect({ code, stdout }).toEqual({ code: 0, stdout: 'All \uFFFD31m well.\n' });
  expect(stderr).toMatch(/A note.*Look.*→ Bash printf.*✗ Bash.*Exit code 1.*completed after 3 turns, \$0\.\d+/s);
  expect(stderr).not.toMatch(/[^\P{Cc}\n]/u);
});

test('json output is one line, and the exit code is 0 only for a completed session', async () => {
  const { code, stdout } = await run(
    () => [bash('touch made')],
    [...JSON_OUTPUT, '--max-turns', '1', '--session-id', 'piped'],
    { stdin: 'From stdin.' },
  ).ended;

  expect(code).toBe(1);
  expect(runtime.rig.model.requests[0].shown).toContain('From stdin.');
  expect(JSON.parse(stdout)).toEqual({
    type: 'result',
    subtype: 'error_max_turns',
    is_error: true,
    result: 'Stopped after 1 turn.',
    errors: ['Stopped after 1 turn.'],
    session_id: 'piped',
    uuid: expect.any(String),
    duration_ms: expect.any(Number),
    duration_api_ms: expect.any(Number),
    stop_reason: 'tool_use',
    modelUsage: {
      [runtime.rig.model.requests[0].body.model]: expect.objectContaining({
        outputTokens: runtime.rig.model.billed.output_tokens,
      }),
    },
    num_turns: 1,
    total_cost_usd: expect.any(Number),
    usage: runtime.rig.model.billed,
    permission_denials: [
      {
        tool_name: 'Bash',
        tool_use_id: expect.any(String),
        tool_input: { command: 'touch made' },
        explanation:
          'Bash(touch made) was denied, since nobody could be asked. To allow it, add Bash(touch *) to allowedTools.',
      },
    ],
    terminal_reason: 'max_turns',
  });
});

test.each([
  [['Go.', '--max-turns', 'many'], {}, /maxTurns/],
  [['Go.', '--no-such-flag'], {}, /--no-such-flag/],
  [[], {}, /No task was given/],
  [['Go.'], { TEMPORAL_ADDRESS: undefined, ANTHROPIC_API_KEY: undefined }, /Set ANTHROPIC_API_KEY/],
])('a mistake in %j comes as a result line and on stderr', async (args, env, cause) => {
  const { code, stdout, stderr } = await run(rounds(), [...args, ...JSON_OUTPUT], { env }).ended;

  expect(code).toBe(1);
  expect(JSON.parse(stdout)).toMatchObject({ type: 'result', is_error: true, result: expect.stringMatching(cause) });
  expect(stderr).toMatch(cause);
});

test("commands get the caller's environment without its key, and no file keeps either", async () => {
  const env = { VIRTUAL_ENV: '/the/venv', COPY_OF_KEY: SCRIPTED_KEY };

  await run(rounds([bash('echo "$VIRTUAL_ENV $COPY_OF_KEY $ANTHROPIC_API_KEY."')]), ['Go.', '--allowedTools', 'Bash'], {
    env,
  }).ended;

  expect(runtime.rig.model.resultOf(0).text).toBe('/the/venv  .');
  expect(fs.readdirSync(path.join(runtime.rig.home, 'environments'))).toEqual([]);
  const search = new Program('grep', ['-rl', SCRIPTED_KEY, '.'], {
    cwd: runtime.rig.dir,
    env: { PATH: process.env.PATH },
  });
  expect(await search.ended).toMatchObject({ code: 1, stdout: '' });
});

test('a session outlives Ctrl-C, and its id cannot be taken while it runs', async () => {
  const repo = scratch();
  const args = ['Go.', '--session-id', 'kept', '--allowedTools', 'Bash'];
  const first = run(rounds([bash(`touch begun; ${awaitFile('go')}`)]), args, { cwd: repo.dir });
  await until('the command', () => first.output.stderr.includes('→ Bash'));

  first.child.kill('SIGINT');

  expect(await first.ended).toMatchObject({ code: 130, stderr: expect.stringContaining('still running') });
  expect((await runtime.rig.longhaul(['run', ...args]).ended).stderr).toContain('already is a session kept');
  repo.write('go', '');
  expect(await runtime.rig.temporal.workflow.result('kept')).toMatchObject({ reason: 'completed' });
});

test('a detached run prints the id of a session that goes on', async () => {
  const { stdout } = await run(rounds(), ['Go.', '--detach']).ended;

  expect(await runtime.rig.temporal.workflow.result(stdout.trim())).toMatchObject({ reason: 'completed' });
});

// It leaves no server, so it comes last.
test('a call that is to be retried when its client closes fails, and does not bring the process down', async () => {
  const { rig } = runtime;
  const client = await LonghaulClient.connect(temporalTarget(rig.address, {}), rig.env);
  await rig.server.kill();
  const retried = client.describe('any').catch((error) => error.cause);
  await new Promise((resolve) => setImmediate(resolve));

  await client.close();

  expect(await retried).toMatchObject({ details: 'Channel has been shut down' });
  await expect(client.describe('any')).rejects.toThrow('Failed to describe');
});
