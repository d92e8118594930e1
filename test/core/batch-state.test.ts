import {
  type BatchView,
  fixedShareUsd,
  MAX_AWAITING_APPROVAL,
  MAX_MERGE_GROUP,
  MAX_READY,
  MIN_SHARE_USD,
  nextAction,
} from '../../src/core/batch-actions';
import { project } from '../../src/core/batch-progress';
import { type BatchState, type ItemState, NEW_BATCH, type PlanFacts } from '../../src/core/batch-state';
import { afterHostLoss, afterItem } from '../../src/core/batch-transitions';
import { NO_SPEND } from '../../src/core/spend';

const PLAN: PlanFacts = { total: 100, concurrency: 4, canary: 0, gathers: false, taskQueue: 'host' };
const DIME = { ...NO_SPEND, costUsd: 0.1 };

const times = (count: number, standing: ItemState) => Array.from({ length: count }, () => standing);

const started = (...indexes: number[]) => indexes.map((index) => ({ index, seq: 0 }));
const many = (count: number) => started(...Array(count).keys());

const viewOf = (state: Partial<BatchState>, more: Partial<BatchView> = {}): BatchView => ({
  plan: PLAN,
  state: { ...NEW_BATCH, ...state },
  listed: [],
  running: [],
  awaitingApproval: 0,
  merging: [],
  isClosingRound: false,
  limits: {},
  isPastDeadline: false,
  leftUsd: Infinity,
  hostWithRoom: 'host',
  ...more,
});

function after(standings: ItemState[], plan: Partial<PlanFacts> = {}, from: BatchState = NEW_BATCH) {
  return standings.reduce((state, standing) => {
    const next = { ...state, cursor: state.cursor + 1 };
    return afterItem(next, { index: state.cursor, seq: 1, standing }, { ...PLAN, ...plan }, DIME);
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
        plan,
        DIME,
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
    nextAction(viewOf({ again }, { running: [{ index: 9, seq: 2, contends: files }] })).item.index;

  expect([next('c'), next('log'), next('a', 'b')]).toEqual([0, 1, 2]);
});

test('nothing halts once every item has started', () => {
  expect(after(times(20, 'failed'), { total: 20 }).halt).toBeUndefined();
});

test('the state of ten thousand ended items is as small as that of a hundred', () => {
  const sizeAfter = (count: number) => JSON.stringify(after(times(count, 'merged'), { total: 20_000 })).length;

  expect(sizeAfter(10_000) - sizeAfter(100)).toBeLessThan(20);
});

describe('the next item', () => {
  const mayStart = (state: Partial<BatchState>, more: Partial<BatchView> = {}, waitsFor: number[] | 'all' = [0]) => {
    const listed = [{ index: 2, summary: 'c', after: waitsFor }];
    return nextAction(viewOf({ ...state, cursor: 2 }, { listed, ...more }))?.kind === 'start';
  };

  test('waits for what it depends on', () => {
    expect(mayStart({}, { running: started(1) })).toBe(true);
    expect(mayStart({}, { running: started(0) })).toBe(false);
    expect(mayStart({}, { merging: started(0) })).toBe(false);
    expect(mayStart({}, { running: started(1) }, 'all')).toBe(false);
  });

  test('waits for the canary, and for a full merge queue', () => {
    const plan = { ...PLAN, canary: 2 };

    expect(mayStart(after(['merged']), { plan, running: started(1) })).toBe(false);
    expect(mayStart(after(['merged', 'merged']), { plan })).toBe(true);
    expect(mayStart({ ready: many(MAX_READY - 1) }, { merging: started(1) }, [])).toBe(true);
    expect(mayStart({ ready: many(MAX_READY) }, { merging: started(1) }, [])).toBe(false);
  });

  test('may have the slot of one that waits for approval, up to a limit', () => {
    const beside = (waiting: number) => mayStart({}, { running: many(waiting + 3), awaitingApproval: waiting }, []);

    expect([beside(MAX_AWAITING_APPROVAL), beside(MAX_AWAITING_APPROVAL + 1)]).toEqual([true, false]);
  });

  test('needs money and a host, and a parent that is not paused', () => {
    const lacks = [
      { leftUsd: MIN_SHARE_USD / 2 },
      { hostWithRoom: undefined },
      { limits: { grant: { isPaused: true } } },
    ];

    expect(lacks.map((lack) => mayStart({}, lack))).toEqual([false, false, false]);
  });
});

test('a long merge queue is merged a group at a time', () => {
  expect(nextAction(viewOf({ ready: many(MAX_MERGE_GROUP + 1) }))).toMatchObject({
    items: many(MAX_MERGE_GROUP),
    state: { ready: started(MAX_MERGE_GROUP) },
  });
});

test('the items of a lost host go first, and one that waited for it may go on elsewhere', () => {
  const again = ['lost', 'other'].map((host, index) => ({ index, seq: 2, host }));
  const running = { index: 2, seq: 0, host: 'lost', orphans: ['first'] };

  expect(afterHostLoss({ ...NEW_BATCH, again }, 'lost', [['second', running]]).again).toEqual([
    { index: 2, seq: 0, orphans: ['first', 'second'] },
    { index: 0, seq: 2, orphans: [] },
    again[1],
  ]);
});

test('a full window leaves money for the items that take over its slots, and the last item may have it all', () => {
  const share = (leftUsd: number, busy = 0, cursor = 0) =>
    fixedShareUsd(viewOf({ cursor }, { leftUsd, running: many(busy) }), PLAN);

  expect([0, 1, 2, 3].reduce((left, busy) => left - share(left, busy), 8)).toBeCloseTo(4);
  expect(share(8, 0, 99)).toBe(8);
  expect(share(2 * MIN_SHARE_USD)).toBe(MIN_SHARE_USD);
  expect(share(MIN_SHARE_USD / 2)).toBe(MIN_SHARE_USD / 2);
});

test('cost and finish time are projected from the items that have ended', () => {
  expect(project(NEW_BATCH, PLAN, 0, 0)).toBeUndefined();
  expect(project(after(times(4, 'merged')), PLAN, 4000, 500)).toEqual({
    costUsd: expect.closeTo(10),
    finishAt: 24_500,
  });
});
