import type { WorkflowHandle } from '@temporalio/client';
import type { BatchStatus } from '../../src/core/batch-api';
import type { Activities } from '../../src/core/ports';
import { NO_SPEND } from '../../src/core/spend';
import { latch } from '../support/runtime';
import { until } from '../support/scratch';
import { TEST_QUEUE } from '../support/workflows';
import { JOB, LISTING, next } from './batches';
import { answers, calling, DEFAULT_FAKES, finish, held, reportOf, spendOf, useFakeSessions } from './fake-sessions';

const { workflows, start } = useFakeSessions();

const DRY = { kind: 'account_refused', why: 'There is no credit.', attempts: 2 } as const;
const ON_HOLD = { phase: 'paused', why: expect.stringContaining('no credit') };
const alertsOf = (session) => session.argsOf('notifyOfSession').map(([, { kind }]) => kind);

/** A report that is still on its way at `resume` would be told of as a new hold. */
const untilTwoReports = (handle: WorkflowHandle) =>
  until('both reports', async () => {
    const { events } = await handle.fetchHistory();
    const inputs = events.flatMap((event) => event.workflowExecutionSignaledEventAttributes?.input?.payloads ?? []);
    return inputs.filter(({ data }) => Buffer.from(data).includes(DRY.why)).length >= 2;
  });

/** The server suggests a new run only as a workflow task starts, and a signal that came during one counts a task later. */
async function lengthenHistoryAtRest(session: Awaited<ReturnType<typeof start>>) {
  await session.lengthenHistory();
  await session.status();
  await session.signal('prepare');
}

test('a session holds with a timer of three minutes, says why, and takes the same step again at `resume`', async () => {
  const session = await start(answers(calling(['read']), DRY, DRY));
  await session.untilCalled('notifyOfSession');
  const { events } = await session.handle.fetchHistory();
  const timers = events.flatMap((event) => event.timerStartedEventAttributes?.startToFireTimeout ?? []);
  expect(timers.map(({ seconds }) => Number(seconds))).toEqual([180]);
  expect(await session.status()).toMatchObject(ON_HOLD);
  expect(await session.handle.query('__temporal_workflow_metadata')).toMatchObject({
    currentDetails: expect.stringMatching(/On hold.*no credit/s),
  });

  await session.signal('resume');
  await session.untilCalled('notifyOfSession', 2);
  await session.signal('resume');

  expect((await session.result()).transitions).toEqual({ next_turn: 1, completed: 1 });
  const [, first, ...again] = session.steps();
  expect(again).toEqual([first, first].map((step) => ({ ...step, earlierAttempts: 2 })));
});

test('a hold outlasts continue-as-new, is told of once, and loses neither the transcript nor the cost', async () => {
  const third = held();
  const abandonStep = async () => ({ kind: 'abandoned', head: 'told', spend: spendOf(1) }) as const;
  const session = await start((nth, step) => (nth < 2 ? DRY : third(nth, step)), { fakes: { abandonStep } });
  await session.untilCalled('notifyOfSession');

  await lengthenHistoryAtRest(session);
  await session.untilCalled('callModel', 2);
  expect([await session.hasContinuedAsNew(), await session.status()]).toMatchObject([true, ON_HOLD]);
  await session.signal('resume');
  third.release();

  expect(await session.result()).toMatchObject({ reason: 'completed', costUsd: 1 });
  expect(session.steps()[1]).toMatchObject({ head: 'told', step: 1 });
  expect(alertsOf(session)).toEqual(['account_hold']);
});

test('a hold at the judge keeps its step and its run, however long the history is', async () => {
  const refusals = [DRY];
  const checkWork = async (...args: Parameters<Activities['checkWork']>) =>
    refusals.shift() ?? DEFAULT_FAKES.checkWork(...args);
  const session = await start(answers(finish({ needsCheck: true })), { fakes: { checkWork } });
  await session.untilCalled('notifyOfSession');

  await lengthenHistoryAtRest(session);
  await session.signal('resume');

  expect((await session.result()).reason).toBe('completed');
  expect(session.argsOf('checkWork').map(([{ step }]) => step)).toEqual([1, 1]);
});

test('a message does not end the hold of a session that is paused', async () => {
  const session = await start(answers(DRY));
  await session.untilPhase('paused');

  await session.signal('pause');
  await session.send('Also this.');

  expect([await session.status(), session.steps().length]).toMatchObject([ON_HOLD, 1]);
  await session.signal('resume');
  expect((await session.result()).reason).toBe('completed');
});

test('the root holds for its subagents, tells of them once, and `resume` reaches them all', async () => {
  const children = { a: answers(DRY), b: answers(calling(['agent c'])), c: answers(DRY) };
  const session = await start(answers(calling(['agent a', 'agent b'])), { children });
  await Promise.all(['a', 'b'].map((name) => session.child(name).untilPhase('paused')));
  await session.untilCalled('notifyOfSession');
  await untilTwoReports(session.handle);
  expect(await session.status()).toMatchObject(ON_HOLD);

  await session.signal('resume');

  expect((await session.result()).reason).toBe('completed');
  expect([session, ...['a', 'b', 'c'].map(session.child)].map(alertsOf)).toEqual([['account_hold'], [], [], []]);
});

test.each(['cancel', 'wait'] as const)(
  'an interrupt ends the hold of a call whose way is to %s',
  async (onInterrupt) => {
    const session = await start(answers(calling([{ toolUseId: 'judged', onInterrupt }])), {
      fakes: { runTool: async () => DRY, stopTool: async () => reportOf('interrupted') },
    });
    await session.untilPhase('paused');

    await session.signal('interrupt');

    await session.untilPhase('interrupted');
    expect([(await session.status()).why, session.argsOf('stopTool').length]).toEqual([undefined, 1]);
  },
);

test('the deadline ends a session that holds', async () => {
  const session = await start(() => DRY);
  await session.untilPhase('paused');

  await session.signal('setLimits', { deadline: '0s' });

  expect((await session.result()).reason).toBe('deadline');
  expect((await session.status()).why).toBeUndefined();
});

test('a pause is told of once, by the root, whatever is done during it', async () => {
  const first = held(answers(calling(['read'])));
  const compact = async () =>
    ({ kind: 'compacted', head: 'head', spend: NO_SPEND, layers: [], freedTokens: 0, filler: '' }) as const;
  const session = await start(first, { fakes: { compact } });
  await session.untilCalled('callModel');
  await session.signal('pause');
  first.release();
  await session.untilPhase('paused');
  await session.untilCalled('notifyOfSession');
  await session.signal('compact');
  await session.untilCalled('compact');
  await session.untilPhase('paused');
  await session.signal('resume');

  expect([(await session.result()).reason, alertsOf(session)]).toEqual(['completed', ['pause']]);
});

test('a batch on hold starts no item and fails none, and tells of it once', async () => {
  let isDry = true;
  const [asked, alerts] = [[], []];
  const slow = latch();
  await workflows.serve({
    ...DEFAULT_FAKES,
    planBatch: async () => ({
      total: 5,
      concurrency: 3,
      canary: 0,
      gathers: false,
      taskQueue: TEST_QUEUE,
      listing: LISTING,
    }),
    listItems: async () => [0, 1, 2, 3, 4].map((index) => ({ index, summary: 'An item', after: [] })),
    async advanceItem(step) {
      if (step.index === 0) await slow.opened;
      const needsSession = step.index > 0 && step.seq === 0;
      return needsSession ? { sessionId: `${step.batchId}/${step.index}`, seq: 1, limits: {} } : next(step, 'done');
    },
    callModel: async ({ sessionId }) => (asked.push(sessionId), isDry ? DRY : finish()),
    notifyOfBatch: async (_, { kind, why }) => void alerts.push(`${kind}: ${why}`),
    finishBatch: async ({ spend }) => ({ ...spend, isSuccess: true }),
  });
  const batch = await workflows.start('agentBatch', [JOB]);
  const when = (holds: (now: BatchStatus) => boolean) =>
    until('the batch', () => batch.query<BatchStatus>('status').then((now) => holds(now) && now));
  await when(({ why }) => why !== undefined && asked.length === 2 && alerts.length > 0);
  await untilTwoReports(batch);

  slow.open();
  expect(await when(({ counts }) => counts.done === 1)).toMatchObject({ ...ON_HOLD, working: 2 });
  isDry = false;
  await batch.signal('resume');
  await batch.result();

  expect(await batch.query('status')).toMatchObject({ counts: { done: 5, failed: 0 } });
  expect(alerts).toEqual([expect.stringMatching(/^account_hold: There is no credit/)]);
});
