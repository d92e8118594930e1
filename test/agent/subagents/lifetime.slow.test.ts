import path from 'node:path';
import { identify } from '../../../src/platform/processes/process-table';
import { Program } from '../../support/rig/program';
import { bash, call, rounds, type Script, text } from '../../support/rig/script';
import { awaitFile, latch, useRuntime } from '../../support/runtime';
import { afterTest, scratch, until } from '../../support/scratch';
import { costing, PRICED, spending } from '../../support/spending';
import { agent, cast, failed, inBackground, ok, requestsOf, resultsOf, ROOT, silence } from './cast';

const runtime = useRuntime();

const handleOf = (id: string) => runtime.rig.temporal.workflow.getHandle(id);
const untilWaiting = (workflow) =>
  until('the parent to wait', async () => {
    const status = await workflow.query('status');
    return status.phase === 'waiting' && status;
  });

test('a background agent can be messaged by name, waited for and stopped', async () => {
  const sent = latch();
  const parent = rounds(
    [inBackground('listener'), inBackground('endless'), inBackground('listener')],
    [
      call('SendMessage', { to: 'listener', message: 'PASSWORD' }),
      call('SendMessage', { to: 'nobody', message: 'Hello.' }),
      call('TaskWait', { task_id: 'endless', timeout: 1 }),
    ],
    [call('TaskWait', { task_id: 'listener' }), call('TaskStop', { task_id: 'endless' })],
    [call('SendMessage', { to: 'listener', message: 'Still there?' })],
  );
  const script = cast({
    [ROOT]: async (asked) => {
      // Had the listener ended before this step began, it would be announced and no longer be a task.
      if (asked.round === 2) sent.open();
      return parent(asked);
    },
    listener: ({ shown }) => sent.opened.then(() => [text(shown.includes('PASSWORD') ? 'I heard it.' : 'Nothing.')]),
    endless: silence,
  });
  const { model, result } = await runtime.run(script);

  expect(result.reason).toBe('completed');
  expect(resultsOf(model, ROOT)).toEqual([
    ok('Started task t'),
    ok('Started task t'),
    failed('Another agent is named listener'),
    ok('Sent.'),
    failed('no agent nobody'),
    ok('still running'),
    ok('I heard it.'),
    ok('(cancelled)'),
    failed('Not sent'),
  ]);
  expect(requestsOf(model, ROOT).at(-1).shown).not.toContain('It reports');
});

test('a message that reaches an agent as it closes is reported as unread, and does not restart it', async () => {
  const lingering = `trap 'touch closing' TERM; touch ready; while :; do sleep 0.05; done`;
  const isKnown = latch();
  const closer = rounds([bash(lingering, { run_in_background: true }), bash(awaitFile('ready'))]);
  const script = cast({
    [ROOT]: rounds([inBackground('closer')]),
    closer: (asked) => isKnown.opened.then(() => closer(asked)),
  });
  const { repo, workflow, model, result } = await runtime.start(script, { sandbox: false });
  const [child] = (await untilWaiting(workflow)).children;
  isKnown.open();
  await until('the child to close', () => repo.exists('closing'));
  // The command's second of grace could run out before a slow test had sent anything.
  runtime.rig.worker.child.kill('SIGSTOP');
  await handleOf(child)
    .signal('message', { text: 'One more thing.' })
    .finally(() => runtime.rig.worker.child.kill('SIGCONT'));
  await result();

  expect(requestsOf(model, 'closer')).toHaveLength(2);
  expect(requestsOf(model, ROOT).at(-1).shown).toContain('before it had read the last message');
});

test("background agents outlive their parent's continue-as-new, with their questions, and are waited for", async () => {
  const script = cast({
    [ROOT]: rounds([inBackground('asker'), inBackground('doomed')]),
    asker: rounds([bash('echo x >> n.txt')], [text('The line is written.')]),
    doomed: silence,
  });
  const { repo, workflow, model, result } = await runtime.start(script, {
    allowedTools: [],
    approvalTimeout: '1h',
    sandbox: false,
  });
  const { children } = await untilWaiting(workflow);
  const question = await until('the question', async () => (await workflow.query('status')).pendingApprovals[0]);
  const { runId } = await workflow.describe();

  // The server suggests continuing as new at 4 MB of history.
  for (let signals = 0; signals < 3; signals += 1) await workflow.signal('resume', 'x'.repeat(1_500_000));
  await workflow.signal('message', { text: 'How is it going?' });
  await until('a new run', async () => (await workflow.describe()).runId !== runId);
  expect(await untilWaiting(workflow)).toMatchObject({ children, pendingApprovals: [question] });
  await handleOf(children.find((id) => id !== question.sessionId)).terminate();
  await workflow.signal('decide', { toolUseId: question.toolUseId, decision: 'allow' });

  expect(await result()).toMatchObject({ reason: 'completed', usage: model.billed });
  expect(repo.lines('n.txt')).toEqual(['x']);
  const { shown } = requestsOf(model, ROOT).at(-1);
  expect(shown.match(/The line is written/g)).toHaveLength(1);
  expect(shown.match(/ended from outside/g)).toHaveLength(1);
});

test.each(['cancel', 'terminate'] as const)('to %s the root ends every descendant and its command', async (end) => {
  const sleeper = rounds([bash('echo $$ >> pids; exec sleep 600')]);
  const script = cast({
    [ROOT]: rounds([inBackground('behind'), agent('middle')]),
    middle: rounds([agent('deep')]),
    behind: sleeper,
    deep: sleeper,
  });
  const { repo, workflow } = await runtime.start(script, { sandbox: false });
  await until('both commands', () => repo.lines('pids').length === 2);
  const { children } = await workflow.query('status');
  const below = await Promise.all(children.map(async (id) => (await handleOf(id).query('status')).children));
  const running = async () => (await Promise.all(repo.lines('pids').map(Number).map(identify))).filter(Boolean);
  expect(await running()).toHaveLength(2);

  await workflow[end]();

  const ends = await Promise.all([...children, ...below.flat()].map((id) => handleOf(id).result()));
  expect(ends.map(({ reason }) => reason)).toEqual(['cancelled', 'cancelled', 'cancelled']);
  expect(await running()).toEqual([]);
});

const statusOf = (id: string) => handleOf(id).query('status');

/** Holds back the first answer of a script. */
function held(script: Script) {
  const { open, opened } = latch();
  return { open, script: (asked) => opened.then(() => script(asked)) };
}

test('subagents stop once the whole budget is spent, and pass it by no more than a request each', async () => {
  const script = cast({
    [ROOT]: rounds([inBackground('one'), agent('two'), agent('middle')]),
    middle: rounds([agent('three')]),
    ...Object.fromEntries(['one', 'two', 'three'].map((name) => [name, spending(1)])),
  });
  const { model, result } = await runtime.run(script, { maxBudgetUsd: 4, settings: PRICED });

  expect(result).toMatchObject({ reason: 'max_budget', usage: model.billed });
  expect(result.costUsd).toBeGreaterThanOrEqual(4);
  expect(result.costUsd).toBeLessThan(4 + 3.3);
});

test('the cost includes a subagent that was terminated, with its own that have ended and that still ran', async () => {
  const script = cast({
    [ROOT]: rounds([agent('doomed')]),
    doomed: rounds([...costing(1, 0), agent('finished')], [agent('orphan')]),
    finished: spending(1, 1),
    orphan: (asked) => (asked.round === 0 ? costing(1, 0) : silence(asked)),
  });
  const { id, model, result } = await runtime.start(script, { settings: PRICED });
  await until('the orphan to wait', () => requestsOf(model, 'orphan').length === 2);

  await handleOf((await statusOf(id)).children[0]).terminate();

  expect(await result()).toMatchObject({ reason: 'completed', usage: model.billed });
  expect((await result()).costUsd).toBeGreaterThan(3);
});

test("a session's batch is held by its pause, and draws on its whole budget without restarting an item", async () => {
  const first = held(spending(15, 3));
  const job = { prompt: '{{item}}', items: ['first', 'second'], isolation: 'none', concurrency: 1 };
  const script = cast({ [ROOT]: rounds([call('Batch', job)]), first: first.script });
  const { id, workflow, model, result } = await runtime.start(script, { allowedTools: ['Batch'], settings: PRICED });
  await until('the first item', () => requestsOf(model, 'first').length, 60_000);
  const [batchId] = (await statusOf(id)).children;
  const itemsSession = `${batchId}-item-1-session-1`;
  const counts = () => ['first', 'second'].map((name) => requestsOf(model, name).length);

  await workflow.signal('pause');
  await until('the pause to reach the item', async () =>
    (await handleOf(itemsSession).fetchHistory()).events.some(
      ({ workflowExecutionSignaledEventAttributes: signal }) =>
        signal && Buffer.from(signal.input.payloads[0].data).includes('"isPaused":true'),
    ),
  );
  first.open();
  await until('the item to be paused', async () => (await statusOf(itemsSession)).phase === 'paused');
  expect([(await statusOf(id)).phase, ...counts()]).toEqual(['paused', 1, 0]);

  await workflow.signal('resume');
  expect(await result()).toMatchObject({ reason: 'completed', usage: model.billed });
  expect([resultsOf(model, ROOT), ...counts()]).toEqual([[ok('2 done')], 4, 1]);
  expect(requestsOf(model, 'first').at(-1).shown).not.toContain('resumed');
});

const WORKER = `
  const { NativeConnection, Worker } = require('@temporalio/worker');
  NativeConnection.connect({ address: process.env.TEMPORAL_ADDRESS })
    .then((connection) => Worker.create({ connection, taskQueue: 'own', workflowsPath: process.argv[1] }))
    .then((worker) => worker.run());`;

test("a workflow on the user's own worker pipes items through agents, no item waits for another, and they can share a budget", async () => {
  const { model, temporal, env } = runtime.rig;
  const overtaken = latch();
  model.play(
    cast({
      'draft slow': () => overtaken.opened.then(() => [text('A late draft.')]),
      'draft rejected': () => ({ status: 400, message: 'not this one' }),
      'review quick': () => {
        overtaken.open();
        return [text('Reviewed first.')];
      },
    }),
  );
  const worker = new Program(process.execPath, ['-e', WORKER, path.join(__dirname, 'own-workflow.ts')], {
    cwd: __dirname,
    env,
  });
  afterTest(() => worker.kill());

  const result = await Promise.race([
    temporal.workflow.execute('survey', { workflowId: 'survey', taskQueue: 'own', args: [scratch().dir] }),
    worker.ended,
  ]);

  expect(result).toEqual({
    piped: ['review slow is done.', 'Error: model_error', 'Reviewed first.'],
    doubled: [2, 4, 6, 8, 10],
    most: 2,
    refusal: expect.stringContaining('concurrency must be at least 1'),
  });
  expect(requestsOf(model, 'review slow')[0].shown).toContain('A late draft.');
  expect(requestsOf(model, 'review rejected')).toEqual([]);

  runtime.rig.configure(PRICED);
  model.play(cast({ hungry: spending(3.5, 2), capped: spending(1), endless: spending(1) }));
  const options = { workflowId: 'shared', taskQueue: 'own', args: [scratch().dir] };
  const { reasons, spentUsd, nested } = await temporal.workflow.execute('shareBudget', options);

  expect(reasons).toEqual(['completed', 'completed', 'max_budget', 'max_budget', 'max_budget']);
  expect([requestsOf(model, 'capped').length, requestsOf(model, 'late').length]).toEqual([1, 0]);
  expect(spentUsd).toBeCloseTo(model.billed.output_tokens / 1000);
  expect(spentUsd).toBeGreaterThanOrEqual(12);
  expect(spentUsd).toBeLessThan(14.2);
  expect(nested).toContain('inside another');
});
