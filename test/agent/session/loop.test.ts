import fs from 'node:fs';
import { processIn } from '../../support/processes';
import { withoutBreakpoints } from '../../support/rig/api-rules';
import { bash, breakOff, call, rounds, text, thinking } from '../../support/rig/script';
import { SCRIPTED_KEY } from '../../support/rig/scripted-model';
import { awaitFile, useRuntime } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';

const runtime = useRuntime();

const BROKEN = {
  'double.js': 'module.exports = (n) => n + 2;\n',
  'test.js': "require('assert').equal(require('./double')(5), 10); console.log('passed');\n",
};
const FIX = rounds(
  [thinking('Look.'), { kind: 'redacted_thinking', text: 'opaque' }, call('Read', { file_path: 'double.js' })],
  [thinking(''), text(' \n'), call('Edit', { file_path: 'double.js', old_string: 'n + 2', new_string: 'n * 2' })],
  [text('Checking.'), bash('node test.js')],
);

test('an agent fixes a failing test, and its turns, tokens and cost are counted', async () => {
  const { result, repo, model } = await runtime.run(FIX, { files: BROKEN });

  expect(model.resultOf(2)).toEqual({ text: 'passed', isError: false });
  expect(fs.readdirSync(repo.dir)).toEqual(['double.js', 'test.js']);
  expect(result).toMatchObject({ reason: 'completed', result: 'Done.', turns: 4, usage: model.billed });
  expect(result.transitions).toEqual({ next_turn: 3, completed: 1 });
  const { cache_creation_input_tokens: written, cache_read_input_tokens: read, output_tokens: output } = model.billed;
  expect(result.costUsd).toBeCloseTo((written * 5 + read * 0.2 + output * 20) / 1e6, 9);
});

test('each request extends the one before, with every block replayed and the tools in order of name', async () => {
  const { model } = await runtime.run(FIX, { files: BROKEN, effort: 'high', appendSystemPrompt: 'Be kind.' });

  const bodies = model.requests.map(({ body }) => body);
  for (const [index, body] of bodies.slice(1).entries()) {
    const before = bodies[index];
    expect(withoutBreakpoints({ ...body, messages: body.messages.slice(0, -2) })).toBe(withoutBreakpoints(before));
  }
  const last = bodies[3];
  expect(last.messages[1].content).toMatchObject([{ thinking: 'Look.' }, { data: 'opaque' }, { name: 'Read' }]);
  expect(last.messages[3].content).toMatchObject([{ type: 'thinking', thinking: '' }, { name: 'Edit' }]);
  const names = last.tools.map((tool) => tool.name);
  expect(names).toEqual(expect.arrayContaining(['Bash', 'Edit', 'Glob', 'Grep', 'Read', 'TodoWrite', 'Write']));
  expect(names).toEqual(names.toSorted((a, b) => (a < b ? -1 : 1)));
  expect(last.system).toMatchObject([
    { cache_control: {} },
    { text: expect.stringContaining('Be kind.'), cache_control: {} },
  ]);
  expect(last.messages.flatMap((message, index) => (message.content.at(-1).cache_control ? index : []))).toEqual([
    4, 6,
  ]);
  expect(last.output_config).toEqual({ effort: 'high' });
  expect(model.requests.map(({ purpose }) => purpose)).toEqual(['turn', 'turn', 'turn', 'turn']);
});

test('history holds summaries and previews, but neither whole results, nor the key, nor the environment', async () => {
  const script = rounds([call('Read', { file_path: 'long.txt' }), bash('touch marker')]);
  const { workflow } = await runtime.run(script, { files: { 'long.txt': `FIRST\n${'filler\n'.repeat(900)}LAST\n` } });

  const payloads: string[] = [];
  JSON.stringify((await workflow.fetchHistory()).events, (key, value) => {
    if (key === 'data' && typeof value === 'string') payloads.push(Buffer.from(value, 'base64').toString());
    return value;
  });
  expect(payloads).toEqual(expect.arrayContaining([expect.stringContaining('"Read long.txt"'), '"Bash touch marker"']));
  expect(payloads.join()).toContain('FIRST');
  for (const absent of ['LAST', SCRIPTED_KEY, process.env.PATH]) expect(payloads.join()).not.toContain(absent);
});

test('the limit on turns ends the session after the last round has run', async () => {
  const { result, repo } = await runtime.run(({ round }) => [bash(`echo ${round} >> ledger`)], { maxTurns: 3 });

  expect(result).toMatchObject({ reason: 'max_turns', turns: 3, result: 'Stopped after 3 turns.' });
  expect(repo.lines('ledger')).toEqual(['0', '1', '2']);
});

test('an empty answer completes the session', async () => {
  expect((await runtime.run(() => [])).result).toMatchObject({ reason: 'completed', result: '' });
});

test('the status query tells the phase, the turn and the cost', async () => {
  const { workflow, repo, result } = await runtime.start(
    rounds([bash('true')], [bash(`touch begun; ${awaitFile('go')}`)]),
  );
  await until('the command', () => repo.exists('begun'));

  const status = await workflow.query('status');

  expect(status).toMatchObject({ phase: 'tools', turn: 1, recentTransitions: ['next_turn'], pendingApprovals: [] });
  expect(status.costUsd).toBeGreaterThan(0);
  repo.write('go', '');
  await result();
});

test('cancelling ends the running command with its tree, starts nothing more, and answers every call', async () => {
  const tree = `echo so far; env -i perl -e 'setpgrp; sleep 600' & echo $! > child; echo $$ > shell; wait`;
  const script = rounds([call('Read', { file_path: 'a' }), bash(tree), bash('touch later')]);
  const { workflow, repo, result, events } = await runtime.start(script, { files: { a: 'text' } });
  await until('the command', () => repo.lines('shell').length > 0);

  await workflow.cancel();

  expect((await result()).reason).toBe('cancelled');
  for (const name of ['child', 'shell']) expect(await processIn(repo.dir, repo.read(name))).toBeUndefined();
  expect(repo.exists('later')).toBe(false);
  const ends = new Map(events.filter(({ type }) => type === 'tool_end').map((event) => [event.toolUseId, event]));
  expect([...ends.values()]).toMatchObject([
    { status: 'ok' },
    { status: 'interrupted', output: expect.stringMatching(/^so far\n.*the user stopped it/s) },
    { status: 'interrupted', output: expect.stringContaining('It changed nothing') },
  ]);
});

test('cancelling during an answer drops the stream, and still counts what it cost', async () => {
  const { workflow, result, events, model } = await runtime.start(() => [text('Thinking aloud'), breakOff('silence')]);
  await until('the stream', () => events.some(({ type }) => type === 'text'));

  await workflow.cancel();

  const { reason, usage, turns } = await result();
  expect({ reason, turns }).toEqual({ reason: 'cancelled', turns: 0 });
  expect(usage.cache_creation_input_tokens).toBe(model.billed.cache_creation_input_tokens);
});

test('an id that a session has had is refused, however the new one is started, and the old one stays', async () => {
  const sessionId = '../Odd id ☃';
  const { repo, store } = await runtime.run(() => [text('Done.')], { sessionId });
  const other = await runtime.run(() => [text('Done.')], { repo });
  const head = await store.latest.get();
  const { client, temporal } = runtime.rig;
  const input = { prompt: 'Again.', cwd: repo.dir };
  const job = { ...input, items: ['one'], isolation: 'none' } as const;
  const directly = (type: string, given: object) =>
    temporal.workflow
      .execute(type, { workflowId: sessionId, taskQueue: 'longhaul', args: [given] })
      .catch((error) => Promise.reject(error.cause));

  for (const start of [
    () => client.start(input, sessionId),
    () => client.start({ resume: other.id }, sessionId),
    () => client.batch(job, sessionId),
    () => directly('agentSession', input),
    () => directly('agentBatch', job),
  ])
    await expect(start()).rejects.toThrow(`There already is a session ${sessionId}.`);

  expect(await store.latest.get()).toBe(head);
});

describe('started from the Temporal CLI', () => {
  const execute = (input: unknown) =>
    runtime.rig.temporalCommand([
      'workflow',
      'execute',
      '--type=agentSession',
      '--task-queue=longhaul',
      '-o=json',
      `--input=${JSON.stringify(input)}`,
    ]).ended;

  test('a session moves to the queue of its host and completes', async () => {
    const repo = scratch(BROKEN);
    runtime.rig.model.play(FIX);

    const { workflowId, result } = JSON.parse(
      (await execute({ prompt: 'Fix it.', cwd: repo.dir, allowedTools: ['Bash', 'Edit'] })).stdout,
    );

    expect(result).toMatchObject({ reason: 'completed', result: 'Done.' });
    expect(repo.read('double.js')).toContain('n * 2');
    expect((await runtime.rig.temporal.workflow.getHandle(workflowId).describe()).taskQueue).toMatch(/^longhaul-host-/);
  });

  test.each([
    [{ promt: 'Typo.', cwd: '/' }, /"promt".*prompt: is missing/],
    [{ prompt: 'x', cwd: 'relative' }, /cwd: must be an absolute path/],
    [{ prompt: 'x', cwd: '/', maxTurns: 0 }, /maxTurns/],
    [{ prompt: 'x', cwd: '/no/such/folder' }, /cwd: \/no\/such\/folder is not a folder/],
    ['just text', /expected object/],
  ])('the input %j fails the workflow and names the field', async (input, cause) => {
    const { code, stdout } = await execute(input);

    expect(code).toBe(1);
    expect(JSON.parse(stdout).closeEvent.workflowExecutionFailedEventAttributes.failure.message).toMatch(cause);
  });
});
