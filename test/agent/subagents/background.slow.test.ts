import { identify } from '../../../src/platform/processes/process-identity';
import { bash, call, rounds, text } from '../../support/rig/script';
import { awaitFile, latch, useRuntime } from '../../support/runtime';
import { until } from '../../support/scratch';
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
