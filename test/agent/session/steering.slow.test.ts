import fs from 'node:fs';
import { taskIdOf } from '../../../src/agent/tools/tasks';
import { MAX_OUTPUT_BYTES } from '../../../src/platform/store/outputs';
import { processIn } from '../../support/processes';
import { bash, breakOff, call, rounds, text, wait } from '../../support/rig/script';
import { awaitFile, latch, useRuntime } from '../../support/runtime';
import { until } from '../../support/scratch';
import { layersIn, musing, playing, requestsFor } from '../context/long-session';
import { eventsOf } from '../pipeline/support';
import { inOrder, inPhase } from './support';

const runtime = useRuntime();

const HELD = bash(`touch begun; ${awaitFile('go')}`);

const send = (workflow, words: string) => workflow.signal('message', { text: words });
const consumed = (events) => events.filter(({ type }) => type === 'message_consumed').map(({ text: said }) => said);

async function duringCommand(script = rounds([HELD]), scenario = {}) {
  const session = await runtime.start(script, scenario);
  await until('the command', () => session.repo.exists('begun'));
  return { ...session, release: () => session.repo.write('go', '') };
}

describe('a message', () => {
  test('follows the results of the round that it arrived in, in order, with one event however often the call is retried', async () => {
    const script = ({ round, nth }) => (round === 0 ? [HELD] : nth === 1 ? [breakOff('close')] : [text('Done.')]);
    const { workflow, release, result, model, events } = await duringCommand(script);

    await send(workflow, 'First.');
    await send(workflow, 'Second.');
    expect(await workflow.query('status')).toMatchObject({ queuedMessages: 2 });
    release();

    expect(await result()).toMatchObject({ reason: 'completed', turns: 2 });
    expect(model.requests[2].body.messages.at(-1).content).toMatchObject([
      { type: 'tool_result' },
      { text: 'First.' },
      { text: 'Second.' },
    ]);
    expect(consumed(events)).toEqual(['First.', 'Second.']);
  });

  test('that arrives while the session closes opens it again', async () => {
    const lingering = `trap 'touch closing; ${awaitFile('go')}; exit' TERM; touch begun; sleep 600 & wait`;
    const script = ({ shown, round }) =>
      round === 0
        ? [bash(lingering, { run_in_background: true }), bash(awaitFile('begun'))]
        : [text(shown.includes('Wait!') ? 'Still here.' : 'Done.')];
    const { workflow, repo, result } = await runtime.start(script);
    await until('the closing', () => repo.exists('closing'));

    await send(workflow, 'Wait!');
    repo.write('go', '');

    expect(await result()).toMatchObject({ result: 'Still here.', transitions: { user_message: 1, completed: 1 } });
  });

  test('that comes after the last allowed turn is not called consumed, and is seen on a resume', async () => {
    const { id, repo, workflow, release, result, events } = await duringCommand(rounds([HELD]), { maxTurns: 1 });

    await send(workflow, 'Too late.');
    release();

    expect(await result()).toMatchObject({ reason: 'max_turns', unansweredMessages: 1 });
    const { model } = await runtime.run(rounds(), { repo, resume: id, prompt: undefined });
    expect(model.requests[0].shown.match(/Too late/g)).toHaveLength(1);
    expect(consumed(events)).toEqual([]);
  });
});

describe('an interrupt', () => {
  test('leaves each call with one result, in order, and the session waiting for a message', async () => {
    const sleep = bash('echo $$ > pid; echo so far; touch begun; sleep 600');
    const script = rounds([call('Read', { file_path: 'a' }), sleep, call('Write', { file_path: 'b', content: '' })]);
    const { workflow, repo, result, model } = await duringCommand(script, { files: { a: 'REAL' } });

    await workflow.signal('interrupt');
    await inPhase(workflow, 'interrupted');
    expect([await processIn(repo.dir, repo.read('pid')), model.requests.length]).toEqual([undefined, 1]);
    await send(workflow, 'go on');

    expect((await result()).reason).toBe('completed');
    expect(model.requests[1].body.messages.at(-1).content).toMatchObject([
      { content: expect.stringContaining('REAL') },
      { content: expect.stringMatching(/^so far\n.*the user stopped it/), is_error: true },
      { content: expect.stringContaining('It changed nothing'), is_error: true },
      { text: 'go on' },
    ]);
    expect(repo.exists('b')).toBe(false);
  });

  test('during an answer retracts its text, runs none of its calls, and counts its cost', async () => {
    const { workflow, repo, result, model, events } = await runtime.start(({ nth }) =>
      nth === 1 ? [bash('touch made'), text('Half a thought'), breakOff('pings')] : [text('Done.')],
    );
    const { attempt } = await until('the stream', () => events.find(({ type }) => type === 'text'));

    await workflow.signal('interrupt');
    await inPhase(workflow, 'interrupted');
    expect((await workflow.query('status')).costUsd).toBeGreaterThan(0);
    await workflow.signal('resume');

    expect(await result()).toMatchObject({ turns: 1, transitions: { interrupted: 1, completed: 1 } });
    expect(model.requests[1].shown).toContain('The user interrupted you');
    expect([model.requests[1].shown.includes('Half a thought'), repo.exists('made')]).toEqual([false, false]);
    expect(events).toContainEqual({ type: 'tombstone', attempt });
  });
});

describe('a deadline', () => {
  const expire = (workflow) => workflow.signal('setLimits', { deadline: '50ms' });

  test('ends a command, and each call is told why', async () => {
    const { result, repo, workflow, events } = await runtime.start(
      rounds([bash('echo $$ > pid; sleep 600'), bash('touch later')]),
      {
        deadline: '8h',
      },
    );
    const pid = await until('the command', () => Number(repo.lines('pid')[0]));

    await expire(workflow);

    expect((await result()).reason).toBe('deadline');
    expect([await processIn(repo.dir, pid), repo.exists('later')]).toEqual([undefined, false]);
    expect(events.find(({ type }) => type === 'tool_end').output).toContain('the deadline passed');
  });

  test('ends the wait for a retry', async () => {
    const { result, workflow, events, model } = await runtime.start(() => ({
      status: 503,
      message: 'Later',
      headers: { 'retry-after': '3600' },
    }));
    await until('the wait', () => events.some(({ type }) => type === 'retry'));

    await expire(workflow);

    expect([(await result()).reason, model.requests.length]).toEqual(['deadline', 1]);
  });
});

const idle = (session, times = 1) =>
  until('idleness', () => eventsOf(session, 'waiting').filter(({ phase }) => phase === 'idle').length >= times);

test('a compaction that is due is done while the user types, and not again once the message comes', async () => {
  const script = playing(9, (turn) => (turn < 8 ? musing(turn) : [musing(turn, 16_000)[0]]));
  const api = { described: { max_input_tokens: 40_000, max_tokens: 8000 } };
  const session = await runtime.start(script, { idleTimeout: '1h', api, model: 'small' });
  await idle(session);
  expect(layersIn(session.events)).toEqual([]);

  await session.workflow.signal('prepare');
  await idle(session, 2);
  const layers = layersIn(session.events);
  expect(layers).not.toEqual([]);
  expect(requestsFor(session.model, 'turn')).toHaveLength(9);
  await session.workflow.signal('message', { text: 'More.' });
  await idle(session, 3);

  expect(layersIn(session.events)).toEqual(layers);
  expect(eventsOf(session, 'step').filter(({ reason }) => reason === 'awaiting_user')).toHaveLength(2);
  expect(requestsFor(session.model, 'turn')).toHaveLength(10);
});

const CALL_ID = 'toolu_0_0_task';
const task_id = taskIdOf('bash', CALL_ID);
const SERVER = 'sleep 600 & echo $! > child; echo listening; echo $$ > shell; wait';
const SERVER_IS_UP = bash('until [ -s shell ]; do sleep 0.02; done');

const inBackground = (command: string, more = {}) =>
  call('Bash', { command, run_in_background: true, ...more }, CALL_ID);
const taskWait = (more = {}) => call('TaskWait', { task_id, ...more });
const alive = async (repo) =>
  (await Promise.all(['shell', 'child'].map((name) => processIn(repo.dir, repo.read(name))))).filter(Boolean).length;

test('a task gives its id at once, survives its worker, and TaskWait gets its real end', async () => {
  const work = inBackground(`echo x >> ledger; echo FIRST; ${awaitFile('go')}; echo LAST; exit 7`);
  const { repo, result, model, events } = await runtime.start(inOrder([work], [taskWait()]));
  await until('the wait', () => events.some(({ summary }) => summary?.startsWith('TaskWait')));

  await runtime.rig.replaceWorker();
  repo.write('go', '');

  expect((await result()).transitions).toEqual({ next_turn: 2, completed: 1 });
  expect(model.resultOf(0).text).toMatch(/^Started task b[0-9a-f]{8}\./);
  expect(model.resultOf(1).text).toMatch(/exited with code 7.*FIRST\nLAST$/s);
  expect(model.requests[2].shown.match(/exited with code/g)).toHaveLength(1);
  expect(repo.lines('ledger')).toEqual(['x']);
});

test('a task that ends during the last answer is reported once, and the model gets another turn', async () => {
  const ended = latch();
  const script = inOrder(
    [inBackground(`${awaitFile('go')}; echo BUILT`)],
    [wait(() => ended.opened), text('Done.')],
    [breakOff('close')],
  );
  const { repo, result, model, events, records } = await runtime.start(script);
  await until('the last answer', () => model.requests.length === 2);

  repo.write('go', '');
  await until('the exit', () => records('journal', /exit/).length > 0);
  ended.open();

  expect((await result()).transitions).toEqual({ next_turn: 1, task_notification: 1, completed: 1 });
  expect(model.requests.at(-1).shown.match(/exited with code 0.*?BUILT/g)).toHaveLength(1);
  expect(events.filter(({ type }) => type === 'task_ended')).toMatchObject([{ taskId: task_id }]);
});

test('TaskWait gives up after its timeout, TaskStop ends the whole tree, and then the id is unknown', async () => {
  const checked = latch();
  const taskStop = call('TaskStop', { task_id });
  const script = inOrder(
    [inBackground(SERVER), SERVER_IS_UP],
    [taskWait({ timeout: 1 })],
    [taskStop],
    [wait(() => checked.opened), taskStop],
  );
  const { repo, result, model } = await runtime.start(script, { allowedTools: ['Bash'] });
  await until('the stop', () => model.requests.length === 4);

  expect(await alive(repo)).toBe(0);
  checked.open();

  await result();
  expect(model.resultOf(1).text).toContain('is still running');
  expect(model.resultOf(2).text).toMatch(/TaskStop was called.*listening/s);
  expect(model.resultOf(3)).toEqual({ text: `No task ${task_id} is running. Running: none.`, isError: true });
});

test('an interrupt ends the wait and leaves the task, which ends when the session is cancelled', async () => {
  const { repo, result, workflow, events } = await runtime.start(
    inOrder([inBackground(SERVER), SERVER_IS_UP, taskWait()]),
  );
  await until('the wait', () => events.some(({ summary }) => summary?.startsWith('TaskWait')));

  await workflow.signal('interrupt');
  await inPhase(workflow, 'interrupted');
  expect(await alive(repo)).toBe(2);
  await workflow.cancel();

  expect([(await result()).reason, await alive(repo)]).toEqual(['cancelled', 0]);
});

test('the output of a task is bounded on disk and in the request, and the model is told that it was cut', async () => {
  const { model, store } = await runtime.run(inOrder([inBackground('yes | head -c 200000000; echo LAST'), taskWait()]));

  expect(model.resultOf(0, 1).text).toMatch(/LAST\s+\[[\d,]+ bytes of output did not fit/);
  expect(model.requests[1].shown.length).toBeLessThan(5000);
  expect(fs.statSync(store.outputs.fileOf(CALL_ID)).size).toBeLessThan(MAX_OUTPUT_BYTES + 1000);
});

test('a task is ended by a timeout of its own, or else with the session', async () => {
  const timed = call('Bash', { command: 'sleep 600', run_in_background: true, timeout: 50 }, 'toolu_0_2_timed');
  const waitForIt = taskWait({ task_id: taskIdOf('bash', 'toolu_0_2_timed') });

  const { repo, result, model } = await runtime.run(inOrder([inBackground(SERVER), SERVER_IS_UP, timed, waitForIt]));

  expect(model.resultOf(0, 3).text).toContain('timed out');
  expect([result.reason, await alive(repo)]).toEqual(['completed', 0]);
});
