import { activityInfo } from '@temporalio/activity';
import { until } from '../support/scratch';
import { answers, calling, type FakeModel, finish, held, never, spendOf, useFakeSessions } from './fake-sessions';

const { start } = useFakeSessions();
const SOON = { refreshMs: 50, ttlMs: 300_000 };
const LATE = { refreshMs: 3_300_000, ttlMs: 3_600_000 };
const asking = (cache: object) => ({ ...calling(['ask']), head: 'answer', cache });
const refreshing = (cache: object) => ({ refreshCache: async () => ({ spend: spendOf(1), cache }) });
const ALLOW = { toolUseId: 'ask', decision: 'allow' };

test('a long wait has the last answer refreshed eight times at most, and the session pays for that', async () => {
  const session = await start(answers(asking(SOON)), { approvalTimeout: '1h', fakes: refreshing(SOON) });
  await session.untilCalled('refreshCache', 8);
  await session.untilApprovals(1);
  await session.signal('decide', ALLOW);

  expect(await session.result()).toMatchObject({ reason: 'completed', costUsd: 8 });
  expect(session.argsOf('refreshCache').map(([{ head }]) => head)).toEqual(Array(8).fill('answer'));
});

test.each([
  ['is not due', LATE],
  ['has expired', { refreshMs: 0, ttlMs: 0 }],
])('an entry that %s is not refreshed', async (_, cache) => {
  const session = await start(answers(asking(cache)), { approvalTimeout: '1h', fakes: refreshing(SOON) });
  await session.untilApprovals(1);
  await session.signal('decide', ALLOW);

  expect(await session.result()).toMatchObject({ reason: 'completed', costUsd: 0 });
});

test('a long answer is a wait too, also in the next run of the workflow', async () => {
  const slow = held();
  const cache = { ...SOON, refreshMs: 1500 };
  const runs = new Set<string>();
  // A refresh that is running puts off the next run, so there are turns for as long as that takes.
  const model: FakeModel = (nth, step) => {
    runs.add(activityInfo().workflowExecution.runId);
    if (runs.size > 1) return slow(nth, step);
    return nth === 0 ? asking(cache) : { ...calling([`read ${nth}`]), cache };
  };
  const session = await start(model, { approvalTimeout: '1h', fakes: refreshing(cache) });
  await session.untilApprovals(1);
  await session.lengthenHistory();
  await session.signal('decide', ALLOW);
  await until('the next run', () => runs.size > 1);
  await session.untilCalled('refreshCache', session.argsOf('refreshCache').length + 1);
  slow.release();

  expect(await session.result()).toMatchObject({ reason: 'completed' });
  expect(await session.hasContinuedAsNew()).toBe(true);
});

test('a refresh that hangs does not keep the session from closing', async () => {
  const session = await start(answers(asking(SOON), finish()), {
    approvalTimeout: '1h',
    fakes: { refreshCache: never },
  });
  await session.untilCalled('refreshCache');
  await session.untilApprovals(1);
  await session.signal('decide', ALLOW);

  expect(await session.result()).toMatchObject({ reason: 'completed' });
});
