import {
  contextSettingsSchema,
  type CompactionTrigger,
  type ContextItem,
  type CompactionLayer,
  planContext,
} from '../../../src/core/context-plan';

const WINDOW = 100_000;
const ALL: CompactionLayer[] = ['snip', 'microcompact', 'collapse', 'autocompact'];

const item = (kind: ContextItem['kind'], tokens: number, more: Partial<ContextItem> = {}): ContextItem => ({
  kind,
  turn: 0,
  tokens,
  estimate: tokens,
  clearable: 0,
  isSpent: false,
  ...more,
});
const rounds = (count: number, tokens: number, more?: Partial<ContextItem>) =>
  Array.from({ length: count }, (_, index) => item('round', tokens, { turn: index + 1, ...more }));
const range = (from: number, to: number) => Array.from({ length: to - from }, (_, index) => from + index);

/** `tokens` is the whole request. What the items leave of it stands for the system prompt. */
function plan(
  items: ContextItem[],
  tokens: number,
  more: { settings?: object; layers?: CompactionLayer[]; demand?: CompactionTrigger } = {},
) {
  const settings = contextSettingsSchema.parse(more.settings ?? {});
  return planContext({ items, tokens, window: WINDOW, rewriteFactor: 12 }, settings, more.layers ?? ALL, more.demand);
}

test.each([
  ['snip', 70_000, 'snipAt', rounds(60, 1000, { isSpent: true })],
  ['microcompact', 80_000, 'microcompactAt', rounds(60, 1000, { clearable: 900 })],
  ['collapse', 90_000, 'collapseAt', rounds(60, 1000)],
  ['autocompact', 93_000, 'autocompactAt', rounds(15, 4000)],
])('%s is due at %d of 100,000 tokens, unless %s moves it', (layer, tokens, setting, items) => {
  expect(plan(items, tokens - 1)).toBeUndefined();
  expect(plan(items, tokens)?.layer).toBe(layer);
  expect(plan(items, 65_000, { settings: { [setting]: 0.65 } })?.layer).toBe(layer);
});

test('of the layers that are due and allowed, the cheapest is planned', () => {
  const items = rounds(90, 1000, { isSpent: true, clearable: 900 });
  expect(ALL.map((_, index) => plan(items, 94_000, { layers: ALL.slice(index) })?.layer)).toEqual(ALL);
});

test('a layer that would free little is passed over, since it would cost the cache', () => {
  const items = [...rounds(9, 1000, { isSpent: true, clearable: 900 }), ...rounds(70, 1000)];
  expect(plan(items, 89_000)).toBeUndefined();
});

test('snip takes the spent rounds, but none of the newest nine', () => {
  const items = rounds(40, 1000).map((round, index) => ({ ...round, isSpent: index % 2 === 0 }));
  expect(plan(items, 70_000)?.groups).toEqual([range(0, 31).filter((index) => index % 2 === 0)]);
});

test('over 500 messages, snip is due however empty the window is', () => {
  expect(plan(rounds(250, 10, { isSpent: true }), 5000)).toBeUndefined();
  expect(plan(rounds(251, 10, { isSpent: true }), 5000)).toEqual({ layer: 'snip', groups: [range(0, 242)] });
});

test('a long context with few spent rounds is not snipped again on every turn', () => {
  expect(plan([...rounds(5, 10, { isSpent: true }), ...rounds(300, 10)], 5000)).toBeUndefined();
});

test('microcompact keeps fewer recent rounds when they are large, and always the last', () => {
  expect(plan(rounds(8, 10_000, { clearable: 9000 }), 85_000)?.groups).toEqual([range(0, 5)]);
  expect(plan(rounds(2, 40_000, { clearable: 39_000 }), 85_000)?.groups).toEqual([[0]]);
});

test('results stay while there is room, however long they have been carried', () => {
  expect(plan(rounds(79, 1000, { clearable: 900 }), 79_999)).toBeUndefined();
});

test('microcompact leaves a fifth of the window to the results that were used last', () => {
  const items = rounds(40, 2000, { clearable: 2000 });
  expect(plan(items, 80_000)?.groups).toEqual([range(0, 30)]);
  expect(plan(items.with(2, { ...items[2], usedAt: 38 }), 80_000)?.groups).toEqual([[0, 1, ...range(3, 31)]]);
});

test('a snip that is not worth the cache by itself goes along with a microcompact', () => {
  const items = [...rounds(20, 100, { isSpent: true }), ...rounds(60, 1000, { clearable: 900 })];
  expect(plan(items, 79_000)).toBeUndefined();
  expect(plan(items, 80_000)).toEqual({ layer: 'snip', groups: [range(0, 20)] });
});

test('with microcompactEarly, it comes once carrying old results has cost as much as rewriting the cache would', () => {
  const after = (count: number, microcompactEarly = true) =>
    plan(rounds(count, 2000, { clearable: 1900 }), count * 2000, { settings: { microcompactEarly } })?.layer;
  expect(after(18)).toBeUndefined();
  expect(after(26)).toBe('microcompact');
  expect(after(26, false)).toBeUndefined();
});

test('collapse takes segments of 20 messages, and leaves the last two and what follows them', () => {
  expect(plan(rounds(55, 1000), 90_000)?.groups).toEqual([range(0, 10), range(10, 20), range(20, 30)]);
});

test('collapse is due over 800 messages too, if they are worth summarising', () => {
  expect(plan(rounds(400, 100), 42_000)).toBeUndefined();
  expect(plan(rounds(401, 100), 42_000)?.layer).toBe('collapse');
  expect(plan(rounds(401, 20), 10_000)).toBeUndefined();
});

test("collapse starts after the last summary, and steps over the user's messages", () => {
  const items = [item('summary', 500), ...rounds(5, 2000), item('pinned', 50), ...rounds(25, 2000)];
  expect(plan(items, 90_000)?.groups).toEqual([[...range(1, 6), ...range(7, 12)]]);
});

test("segments stay as they were staged while the context grows and the API's counts drift", () => {
  const staged = plan(rounds(400, 200), 85_000, { layers: ['collapse'], demand: { kind: 'drain' } });
  const due = plan(rounds(450, 196, { estimate: 200 }), 90_000);
  expect(staged?.groups).toHaveLength(14);
  expect(due?.groups.slice(0, 14)).toEqual(staged?.groups);
});

test('autocompact takes earlier summaries and notes too, and leaves what is pinned and a short tail', () => {
  const items = [item('pinned', 100), item('summary', 2000), item('note', 50), ...rounds(15, 4000), item('note', 50)];
  expect(plan(items, 93_000)).toEqual({ layer: 'autocompact', groups: [range(1, 16)] });
});

test('autocompact gives up the tail when the rest of the window is full of instructions', () => {
  expect(plan(rounds(9, 1000), 94_000)?.groups).toEqual([range(0, 8)]);
});

test('results that the model has not seen are summarised only when they would end the session', () => {
  expect(plan(rounds(1, 24_000), 94_000)).toBeUndefined();
  expect(plan(rounds(1, 24_000), 96_000)?.groups).toEqual([[0]]);
  expect(plan(rounds(2, 24_000), 96_000)?.groups).toEqual([[0]]);
});

test('after an overflow the thresholds no longer count', () => {
  const items = rounds(30, 1000, { clearable: 900 });
  expect(plan(items, 30_000)).toBeUndefined();
  expect(plan(items, 30_000, { demand: { kind: 'drain' } })?.layer).toBe('microcompact');
});

test.each([
  [{}, [1, 2, 3, 4, 5]],
  [{ from: 4 }, [4, 5]],
  [{ to: 2 }, [1, 2]],
  [{ from: 2, to: 3 }, [2, 3]],
  [{ from: 9 }, undefined],
])('compaction by hand of %j takes the turns %j, however small', (turns, taken) => {
  const items = [item('pinned', 10), ...rounds(5, 10)];
  expect(plan(items, 60, { layers: ['autocompact'], demand: { kind: 'manual', ...turns } })?.groups[0]).toEqual(taken);
});

test('settings that would stop a session before it may be summarised are refused', () => {
  expect(() => contextSettingsSchema.parse({ stopAt: 0.9 })).toThrow('autocompactAt must not be above stopAt');
});
