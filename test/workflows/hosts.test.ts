import { activityInfo } from '@temporalio/activity';
import { ApplicationFailure } from '@temporalio/common';
import { SHARED_TASK_QUEUE } from '../../src/core/session-api';
import { latch } from '../support/runtime';
import { heldUntil, JOB, next, spendOf, useFakeBatches } from './batches';

const { start } = useFakeBatches();

// The shared queue stands in for a third host's.
const [NEAR, A, B] = [SHARED_TASK_QUEUE, 'a', 'b'];
const queues = [NEAR, A, B];
const here = () => activityInfo().taskQueue;
const refusal = (why: string) => Promise.reject(ApplicationFailure.nonRetryable(why));

describe('a batch of a folder is planned', () => {
  /** By host, what it has. One that is left out does not answer. */
  const among = (has: Record<string, 'nothing' | 'workspace' | 'all'>, listed = queues) =>
    start(
      { total: 0, taskQueue: A },
      {
        listHosts: () => listed,
        offer: (_, queue = here()) =>
          has[queue]
            ? { queue, hasWorkspace: has[queue] !== 'nothing', isBest: has[queue] === 'all' }
            : refusal('Away.'),
      },
      { queues },
    );

  test.each([
    ['by the nearest host, if that has all that it needs', { [NEAR]: 'all', a: 'all' }, queues, NEAR],
    ["by the host that also has the caller's environment", { [NEAR]: 'workspace', a: 'nothing', b: 'all' }, queues, B],
    ['or else by any that has the folder', { [NEAR]: 'nothing', a: 'workspace' }, queues, A],
    ['by a host that is alone, which can say what is wrong', { [NEAR]: 'nothing' }, [NEAR], NEAR],
  ])('%s', async (_, has, listed, planner) => {
    const batch = await among(has, listed);
    await batch.workflow.result();

    expect(batch.calls('planBatch')).toMatchObject([{ queue: planner }]);
  });

  test('by none, if none has the folder', async () => {
    const { workflow } = await among({ [NEAR]: 'nothing', a: 'nothing' });

    await expect(workflow.result()).rejects.toMatchObject({
      cause: { message: 'No host has the folder /repo (2 hosts answered, and 1 did not). Start a worker where it is.' },
    });
  });
});

describe('a batch of a repo', () => {
  /** Its lead is A, which is lost when the test says so. */
  async function spread(plan: object, fakes: object) {
    const lost = latch();
    const batch = await start(
      { taskQueue: A, hostTimeoutMs: 600_000, ...plan },
      {
        listHosts: () => queues,
        newHosts: () => heldUntil(),
        joinBatch: () => undefined,
        attend: () => heldUntil(here() === A ? lost.opened : undefined).then(() => refusal('Lost.')),
        takeOverItem: ({ index, seq }) => ({ index, seq: seq + 1, spend: spendOf(1) }),
        leaveBatch: () => undefined,
        ...fakes,
      },
      { queues, args: () => [{ ...JOB, repo: '/remote.git' }] },
    );
    return { ...batch, loseLead: lost.open };
  }
  const queuesOf = (calls) => calls.map(({ queue }) => queue).sort();

  test('spreads evenly over three hosts, and when the lead is lost, the others take its items and its merging', async () => {
    const released = latch();
    const advanceItem = (step) => heldUntil(here() === A ? undefined : released.opened).then(() => next(step, 'ready'));
    const batch = await spread({ total: 6, concurrency: 6 }, { advanceItem });
    await batch.called('advanceItem', 6);
    expect(queuesOf(batch.calls('advanceItem'))).toEqual([A, A, B, B, NEAR, NEAR]);
    const orphans = batch
      .calls('advanceItem')
      .flatMap(({ queue, index }) => (queue === A ? `${batch.id}-item-${index + 1}` : []));

    batch.loseLead();
    await batch.called('takeOverItem', 2);
    released.open();

    expect(await batch.workflow.result()).toMatchObject({ isSuccess: true, costUsd: 2 });
    expect(queuesOf(batch.calls('takeOverItem'))).toEqual([B, NEAR]);
    const terminated: string[] = batch.calls('takeOverItem').flatMap((takeover) => takeover.orphans);
    expect(terminated.sort()).toEqual(orphans.sort());
    expect(new Set(batch.calls('mergeItems').map(({ term }) => term))).toEqual(new Set([1]));
    expect(queuesOf([...batch.calls('leaveBatch'), ...batch.calls('finishBatch')])).toEqual([B, NEAR]);
    expect(await batch.status()).toMatchObject({ hosts: 2, counts: { merged: 6 } });
  });

  test('waits for a new host once it has lost all, and does not repeat an item that was finished', async () => {
    const arrived = latch();
    const batch = await spread(
      {},
      {
        listHosts: () => [A],
        newHosts: (dismissed) => heldUntil(dismissed[B] ? undefined : arrived.opened).then(() => [B]),
        advanceItem: () => heldUntil(),
        takeOverItem: (takeover) => next(takeover, 'ready', { spend: spendOf(0) }),
      },
    );
    await batch.called('advanceItem');
    batch.loseLead();
    await batch.when('no host', ({ hosts }) => hosts === 0);
    arrived.open();

    expect(await batch.workflow.result()).toMatchObject({ isSuccess: true });
    expect([batch.calls('advanceItem'), batch.calls('mergeItems')].map(queuesOf)).toEqual([[A], [B]]);
  });

  test('gives up a lead that takes no task in time, and leaves out a host that cannot join', async () => {
    const batch = await spread(
      { taskQueue: 'gone', hostTimeoutMs: 3000 },
      { listHosts: () => [A, B], joinBatch: () => (here() === A ? refusal('It may only read.') : undefined) },
    );

    expect(await batch.workflow.result()).toMatchObject({ isSuccess: true });
    expect(batch.calls('finishBatch')).toMatchObject([{ queue: B, term: 1 }]);
    expect(queuesOf(batch.calls('advanceItem'))).toEqual([B]);
  });

  test('that is cancelled stops the items of a lost host, and counts what they spent', async () => {
    const batch = await spread({}, { listHosts: () => [A, B], advanceItem: () => heldUntil() });
    await Promise.all([batch.called('advanceItem'), batch.called('attend', 2)]);
    await batch.workflow.signal('pause');
    batch.loseLead();
    await batch.when('the loss', ({ hosts }) => hosts === 1);

    await batch.workflow.cancel();

    expect(await batch.workflow.result()).toMatchObject({ problem: 'The batch was cancelled.', costUsd: 1 });
    expect(batch.calls('takeOverItem')).toMatchObject([
      { queue: B, isCancelled: true, orphans: [`${batch.id}-item-1`] },
    ]);
  });
});
