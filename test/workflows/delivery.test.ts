import { notYet } from '../../activities/attempt';
import { NO_ITEMS } from '../../src/core/batch-progress';
import { deliveryProgressOf } from '../../src/core/delivery';
import { until } from '../support/scratch';
import { LISTING, next, spendOf, useFakeBatches } from './batches';

const { start } = useFakeBatches();
const FIX = { id: 'fix-1', pull: 0, summary: 'Fix' };

/** A batch that has spent $1 of $2, and whose delivery has the news that the test sets. */
async function deliver(fakes = {}, maxBudgetUsd = 2) {
  const forge = { polls: 0, news: { fixes: [], isOver: false } };
  const batch = await start(
    { delivers: true, maxBudgetUsd },
    {
      finishBatch: () => ({ ...spendOf(1), counts: NO_ITEMS, isSuccess: true }),
      openDelivery: ({ result }) => ({
        spend: spendOf(1),
        counts: result.counts,
        followMs: 3_600_000,
        listing: LISTING,
      }),
      advanceDelivery({ known }) {
        forge.polls += 1;
        const digest = JSON.stringify(forge.news);
        if (digest === known) throw notYet('Nothing is new.', 20);
        return { progress: deliveryProgressOf([]), isBusy: false, ...forge.news, digest };
      },
      advanceItem: (step) => next(step, step.batchId === FIX.id ? 'ready' : 'done'),
      finishFix: () => void (forge.news = { fixes: [], isOver: true }),
      closeDelivery: ({ spend, problem }) => ({ ...spend, counts: NO_ITEMS, isSuccess: !problem, problem }),
      ...fakes,
    },
  );
  await batch.when('the delivery', ({ delivery }) => delivery);
  return { ...batch, forge };
}

test('polls that find nothing add nothing to history', async () => {
  const { forge, workflow } = await deliver();
  await until('a poll', () => forge.polls > 2);
  const { historyLength, type } = await workflow.describe();
  await until('more polls', () => forge.polls > 12);

  expect([type, (await workflow.describe()).historyLength]).toEqual(['batchDelivery', historyLength]);
  await workflow.cancel();
  expect(await workflow.result()).toMatchObject({ isSuccess: true, costUsd: 1 });
});

test("a fix waits while the batch's budget is spent, and runs once when that is raised", async () => {
  const { forge, workflow, when, calls } = await deliver({}, 1);
  const steps = () => calls('advanceItem').filter(({ batchId }) => batchId === FIX.id);
  forge.news = { fixes: [FIX], isOver: false };

  expect(await when('the pause', ({ why }) => why)).toMatchObject({
    phase: 'paused',
    why: expect.stringMatching(/spent \$1.00/),
  });
  expect(steps()).toEqual([]);
  await workflow.signal('setLimits', { maxBudgetUsd: 3 });
  await workflow.result();
  expect([steps().length, calls('finishFix').length, calls('notifyOfBatch').length]).toEqual([1, 1, 1]);
});

test('a fix without money is given up when the following ends', async () => {
  const { forge, workflow, when, calls } = await deliver({}, 1);
  forge.news = { fixes: [FIX], isOver: false };
  await when('the pause', ({ why }) => why);
  await workflow.signal('setLimits', { deadline: '1ms' });

  await workflow.result();
  expect(calls('finishFix')).toMatchObject([{ fix: FIX }]);
  expect(calls('advanceItem').filter(({ batchId }) => batchId === FIX.id)).toEqual([]);
});

test('a fix without money is dropped once the news no longer name it, and the following goes on', async () => {
  const { forge, workflow, when, calls } = await deliver({ finishFix: () => undefined }, 1);
  forge.news = { fixes: [FIX], isOver: false };
  await when('the pause', ({ why }) => why);
  forge.news = { fixes: [], isOver: false };

  await when('the end of the pause', ({ phase }) => phase === 'delivering');
  await workflow.cancel();
  await workflow.result();
  expect(calls('finishFix')).toMatchObject([{ fix: FIX }]);
  expect(calls('advanceItem').filter(({ batchId }) => batchId === FIX.id)).toEqual([]);
});
