import { notYet } from '../../activities/attempt';
import { NO_ITEMS } from '../../src/core/batch-progress';
import { deliveryProgressOf } from '../../src/core/delivery';
import { TEST_QUEUE } from '../support/workflows';
import { JOB, LISTING, next, spendOf, useFakeBatches } from './batches';

const { start } = useFakeBatches(['limit.historyCount.suggestContinueAsNew=150']);
const ITEMS = 2;

/** Each repository has two items, whose one turn costs $1. A part that `delivers` then follows for ever. */
async function startRepos(count: number, facts: object, { usdPerItem = 0, delivers = false, standing = 'done' } = {}) {
  const id = `repos-${Math.random()}`;
  const parts = Array.from({ length: count }, (_, at) => ({ repo: `/r${at}`, batchId: `${id}-${at}` }));
  const counts = { ...NO_ITEMS, [standing]: ITEMS };
  const load = { now: 0, most: 0 };
  const closed = new Map<string, string>();
  const plan = { concurrency: 2, canary: 0, gathers: false, taskQueue: TEST_QUEUE, listing: LISTING };
  const repos = { parts, job: { ...JOB, cwd: undefined }, taskQueue: TEST_QUEUE, usdPerItem };
  const batch = await start(
    {},
    {
      planBatch: ({ input }) =>
        input.partOf ? { ...plan, total: ITEMS, isPart: true, delivers } : { ...plan, total: 0, repos, ...facts },
      advanceItem(step) {
        const reason = closed.get(`${step.batchId}/${step.index}/${step.seq}`);
        if (reason) return next(step, reason === 'completed' ? standing : 'held');
        return { sessionId: `${step.batchId}/${step.index}/${step.seq + 1}`, seq: step.seq + 1, limits: {} };
      },
      openSession: () => ({ head: 'h', earlierTurns: 0, limits: {}, listing: LISTING }),
      callModel() {
        load.most = Math.max(load.most, (load.now += 1));
        return { kind: 'finished', head: 'h', preview: '', todos: 'none', spend: spendOf(1) };
      },
      abandonStep: () => ({ kind: 'abandoned', head: 'h', spend: spendOf(0) }),
      closeSession({ sessionId, transition: { reason } }) {
        load.now -= Number(reason === 'completed');
        closed.set(sessionId, reason);
        return { head: 'h', lastWords: 'Done.', permissionDenials: [] };
      },
      releaseSession: () => undefined,
      finishBatch: ({ spend }) => ({ ...spend, counts, isSuccess: standing === 'done' }),
      openDelivery: ({ result }) => ({ spend: spendOf(result.costUsd), counts, followMs: 3_600_000, listing: LISTING }),
      advanceDelivery({ known }) {
        if (known) throw notYet('Nothing is new.', 1000);
        const progress = deliveryProgressOf([{ url: '/1', title: '', items: ['one'], state: 'open' }]);
        return { progress, isBusy: false, isOver: false, fixes: [], digest: 'open' };
      },
      closeDelivery: ({ spend }) => ({ ...spend, counts, isSuccess: true }),
      endRepo: () => undefined,
      finishRepos: ({ spend }) => ({ ...spend, isSuccess: true }),
    },
  );
  return { ...batch, load };
}

test('repositories share one budget and one concurrency, of which those that only follow hold nothing', async () => {
  const { id, workflow, when, calls, load } = await startRepos(4, { maxBudgetUsd: 5 }, { delivers: true });

  const paused = await when('the pause', ({ why }) => why);
  expect(paused.why).toMatch(/^It has spent \$[56].00 of a budget of \$5\.$/);
  await workflow.signal('setLimits', { maxBudgetUsd: 20 });
  const following = await when('all four', ({ delivery }) => delivery?.counts.open === 4);
  expect(following).toMatchObject({ phase: 'delivering', total: 8, counts: { done: 8 }, costUsd: 8 });

  await workflow.cancel();
  expect(await workflow.result()).toMatchObject({ costUsd: 8 });
  const alerts = calls('notifyOfBatch').filter(({ batchId }) => batchId === id);
  expect([load.most <= 2, calls('endRepo').length, alerts.length]).toEqual([true, 4, 1]);
});

test('the default budget grows with the items, and three repositories in vain pause the rest', async () => {
  const facts = { maxBudgetUsd: 1, concurrency: 1 };
  const { workflow, when, calls } = await startRepos(4, facts, { usdPerItem: 2, standing: 'failed' });

  const { why } = await when('the pause', (status) => status.why?.startsWith('No item'));
  expect([why, calls('planBatch').length]).toEqual(['No item succeeded in 3 repositories in a row.', 4]);

  await workflow.signal('resume');
  expect(await workflow.result()).toMatchObject({ costUsd: 8 });
});
