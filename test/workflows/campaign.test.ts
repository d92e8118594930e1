import { NO_ITEMS } from '../../src/core/batch-progress';
import { whyNoMoreRounds } from '../../src/core/campaign';
import { heldUntil, next, spendOf, useFakeBatches } from './batches';

const { start } = useFakeBatches();

const survey = { findings: 9, maxRounds: 10 };
const steps = (log) => log.map(({ name }) => name).filter((name) => !/^(planBatch|listItems|notify)/.test(name));

test('a campaign checks and surveys its branch after each round, and goes on with the items that the survey adds', async () => {
  const batch = await start(
    { total: 1, survey, checksBranch: true },
    {
      advanceItem: (step) => next(step, 'ready'),
      checkBranch: () => ({ counts: { ...NO_ITEMS, merged: batch.calls('mergeItems').length }, repairs: [] }),
      surveyBranch: ({ round }) => (round === 2 ? { remaining: 4, total: 2 } : { remaining: 0 }),
    },
  );
  await batch.workflow.result();

  const round = ['advanceItem', 'mergeItems', 'checkBranch', 'surveyBranch'];
  expect(steps(batch.log)).toEqual([...round, ...round, 'finishBatch']);
  expect(batch.started()).toEqual([0, 1]);
  expect(await batch.status()).toMatchObject({
    total: 2,
    remaining: 0,
    rounds: [
      { findings: 9, merged: 1 },
      { findings: 4, merged: 1 },
    ],
  });
});

test('lessons are paid for out of the budget, and then the failed items are tried again before the end', async () => {
  const batch = await start(
    { maxBudgetUsd: 3 },
    {
      advanceItem: (step) => next(step, step.seq === 0 ? 'failed' : 'done', { hasLesson: step.seq === 0 }),
      learnFromItems: () => spendOf(0.25),
      sendBackFailures: () => ({ counts: NO_ITEMS, repairs: [{ index: 0, seq: 2, standing: 'repair' }] }),
    },
  );

  expect(await batch.workflow.result()).toMatchObject({ costUsd: 0.25 });
  expect(steps(batch.log)).toEqual(['advanceItem', 'learnFromItems', 'sendBackFailures', 'advanceItem', 'finishBatch']);
  expect(batch.calls('learnFromItems')).toMatchObject([{ items: [{ index: 0, seq: 1 }], budgetLeftUsd: 3 }]);
});

test('items that failed in an earlier round too do not halt a campaign', async () => {
  const batch = await start(
    { total: 25, survey },
    { advanceItem: (step) => next(step, 'failed', { isRepeat: true }), surveyBranch: () => ({ remaining: 9 }) },
  );
  await batch.workflow.result();

  expect(batch.started()).toHaveLength(25);
});

test('guidance is stored before the next item starts, also while paused, and too much of it is refused', async () => {
  let release;
  const released = new Promise((resolve) => (release = resolve));
  const batch = await start(
    { total: 2, concurrency: 1 },
    { advanceItem: (step) => heldUntil(released).then(() => next(step, 'done')), guideBatch: () => undefined },
  );
  await batch.called('advanceItem');
  await batch.workflow.signal('pause');
  await batch.workflow.signal('message', { text: 'x'.repeat(20_001) });
  await batch.workflow.signal('message', { text: 'Mind the gap.' });
  await batch.called('guideBatch');
  release();
  await batch.workflow.signal('resume');
  await batch.workflow.result();

  expect(batch.calls('guideBatch')).toMatchObject([{ texts: ['Mind the gap.'] }]);
  expect((await batch.status()).refusedSignals).toEqual(['message: is over 20,000 characters']);
});

test.each([
  [['a'], 'b', 3, undefined],
  [['a', 'b'], 'b', 3, 'Round 2 made no progress.'],
  [['a', 'b'], 'a', 3, 'Round 2 brought back the findings that round 1 began with.'],
  [['a', 'b', 'c'], 'd', 3, 'It has had the 3 rounds that `rounds` allows.'],
  [['a'], 'b', 0, 'Every item that is left has failed in 2 rounds.'],
])('after the rounds %j, with the findings %s in %i items: %s', (digests, digest, items, why) => {
  expect(whyNoMoreRounds({ digests, digest, items, maxRounds: 3 })).toBe(why);
});
