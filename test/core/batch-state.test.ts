import {
  afterItem,
  type BatchState,
  MAX_READY,
  mayStart,
  MIN_SHARE_USD,
  NEW_BATCH,
  nextAgain,
  type PlanFacts,
  project,
  shareOf,
  type Standing,
} from '../../src/core/batch-state';
import { NO_SPEND } from '../../src/core/spend';

const PLAN: PlanFacts = { total: 100, concurrency: 4, canary: 0, gathers: false, taskQueue: 'host' };
const DIME = { ...NO_SPEND, costUsd: 0.1 };

const times = (count: number, standing: Standing) => Array.from({ length: count }, () => standing);

function after(standings: Standing[], plan: Partial<PlanFacts> = {}, from: BatchState = NEW_BATCH) {
  return standings.reduce((state, standing) => {
    const started = { ...state, cursor: state.cursor + 1 };
    return afterItem(started, { index: state.cursor, seq: 1, standing }, DIME, { ...PLAN, ...plan });
  }, from);
}

test('an item is counted only once it has ended, but its cost at once', () => {
  const state = after(['ready', 'repair', 'held', 'merged']);

  expect(state.ready).toEqual([{ index: 0, seq: 1 }]);
  expect(state.again.map(({ index }) => index)).toEqual([1, 2]);
  expect(state.counts).toEqual({ ...NEW_BATCH.counts, merged: 1 });
  expect(state.spend.costUsd).toBeCloseTo(0.4);
});

test('the gathering stage costs money and is no item', () => {
  const state = after(['done', 'failed'], { total: 1, gathers: true });

  expect(state.counts).toEqual({ ...NEW_BATCH.counts, done: 1 });
  expect(state.spend.costUsd).toBeCloseTo(0.2);
});

test('a canary halts the batch when half of it has failed, and only once all of it has ended', () => {
  expect(after(['failed', 'conflict', 'merged'], { canary: 4 }).halt).toBeUndefined();
  expect(after(['failed', 'conflict', 'merged', 'merged'], { canary: 4 }).halt).toBe(
    "2 of the canary's 4 items failed.",
  );
  expect(after(['failed', 'merged', 'merged', 'merged'], { canary: 4 }).halt).toBeUndefined();
});

test('a spike is half of the last twenty items, however well the earlier ones went', () => {
  expect(after(times(19, 'failed')).halt).toBeUndefined();
  expect(after([...times(50, 'merged'), ...times(9, 'failed')]).halt).toBeUndefined();
  expect(after([...times(50, 'merged'), ...times(10, 'failed')]).halt).toBe('10 of the last 20 items failed.');
});

test('skipped items neither make a spike nor hide one', () => {
  expect(after(['failed', ...times(30, 'skipped')]).halt).toBeUndefined();
  expect(after([...times(10, 'failed'), ...times(30, 'skipped'), ...times(10, 'done')]).halt).toBeDefined();
});

test('a batch that is resumed does not halt again for the same failures', () => {
  const resumed = { ...after(times(20, 'failed')), halt: undefined };

  expect(after(times(19, 'failed'), {}, resumed).halt).toBeUndefined();
  expect(after(times(20, 'failed'), {}, resumed).halt).toBeDefined();
});

describe('failures of one kind', () => {
  const ending = (kinds: string, from = NEW_BATCH, plan = PLAN) =>
    kinds.split('').reduce((state, kind) => {
      const standing = { '+': 'done', '>': 'ready', '-': 'skipped' }[kind] ?? 'failed';
      const likeness = standing === 'failed' ? { digest: kind, reason: `Because of ${kind}.` } : undefined;
      return afterItem(
        { ...state, cursor: state.cursor + 1 },
        { index: state.cursor, seq: 1, standing, likeness },
        DIME,
        plan,
      );
    }, from);

  test.each([
    ['aaa', '3 items in a row failed alike: Because of a.'],
    ['a-a-a', '3 items in a row failed alike: Because of a.'],
    ['aabaa', undefined],
    ['aa>aaaa', undefined],
    ['+aaaa', undefined],
    ['+aaaaa', '5 items in a row failed alike: Because of a.'],
  ])('after %s the batch halts with %s, even if it is small', (kinds, halt) => {
    expect(ending(kinds, NEW_BATCH, { ...PLAN, total: 8 }).halt).toBe(halt);
  });

  test('halt it once, though another kind does so again', () => {
    const resumed = { ...ending('aaa'), halt: undefined };

    expect(ending('aaaaaa', resumed).halt).toBeUndefined();
    expect(ending('bbb', resumed).halt).toMatch(/Because of b/);
  });
});

test('repairs take turns only if they conflicted in the same file', () => {
  const again = [['log', 'a'], ['b'], undefined].map((contends, index) => ({ index, seq: 2, contends }));
  const next = (...files: string[]) =>
    nextAgain({ ...NEW_BATCH, again }, [{ index: 9, seq: 2, contends: files }]).index;

  expect([next('c'), next('log'), next('a', 'b')]).toEqual([0, 1, 2]);
});

test('nothing halts once every item has started', () => {
  expect(after(times(20, 'failed'), { total: 20 }).halt).toBeUndefined();
});

test('the state of ten thousand ended items is as small as that of a hundred', () => {
  const sizeAfter = (count: number) => JSON.stringify(after(times(count, 'merged'), { total: 20_000 })).length;

  expect(sizeAfter(10_000) - sizeAfter(100)).toBeLessThan(20);
});

test('an item waits for the canary, for what it depends on, and for a full merge queue', () => {
  const item = { index: 2, summary: 'c', after: [0] };

  expect(mayStart(item, [1], NEW_BATCH, PLAN)).toBe(true);
  expect(mayStart(item, [0], NEW_BATCH, PLAN)).toBe(false);
  expect(mayStart({ ...item, after: 'all' }, [1], NEW_BATCH, PLAN)).toBe(false);
  expect(mayStart(item, [1], after(['merged']), { ...PLAN, canary: 2 })).toBe(false);
  expect(mayStart(item, [], after(['merged', 'merged']), { ...PLAN, canary: 2 })).toBe(true);
  expect(mayStart(item, [], after(times(MAX_READY, 'ready')), PLAN)).toBe(false);
});

test('a full window leaves money for the items that take over its slots, and the last item may have it all', () => {
  const leftUsd = [4, 3, 2, 1].reduce((left, free) => left - shareOf(left, free, NEW_BATCH, PLAN), 8);

  expect(leftUsd).toBeCloseTo(4);
  expect(shareOf(8, 4, { ...NEW_BATCH, cursor: 99 }, PLAN)).toBe(8);
  expect(shareOf(2 * MIN_SHARE_USD, 4, NEW_BATCH, PLAN)).toBe(MIN_SHARE_USD);
  expect(shareOf(MIN_SHARE_USD / 2, 4, NEW_BATCH, PLAN)).toBe(MIN_SHARE_USD / 2);
});

test('cost and finish time are projected from the items that have ended', () => {
  expect(project(NEW_BATCH, PLAN, 0, 0)).toBeUndefined();
  expect(project(after(times(4, 'merged')), PLAN, 4000, 500)).toEqual({
    costUsd: expect.closeTo(10),
    finishAt: 24_500,
  });
});
