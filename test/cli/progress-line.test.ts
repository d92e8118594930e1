import { progressLine } from '../../src/cli/view/progress-line';
import type { BatchStatus } from '../../src/core/batch-api';

const now = 1_000_000;
const none = { merged: 0, done: 0, unchanged: 0, failed: 0, conflict: 0, skipped: 0 };
const busy: BatchStatus = {
  phase: 'running',
  total: 400,
  counts: { ...none, merged: 190, unchanged: 3, failed: 7 },
  working: 8,
  merging: 2,
  costUsd: 31.416,
  projection: { costUsd: 63, finishAt: now + 80 * 60_000 },
  pendingApprovals: [{ toolUseId: 'a', tool: 'Bash', summary: '', why: '', detail: '' }],
  refusedSignals: [],
};

const line = (columns: number, changes: Partial<BatchStatus> = {}) =>
  progressLine({ ...busy, ...changes }, { columns, now });

test('a wide terminal shows everything but the counts that are zero', () => {
  expect(line(200)).toBe(
    '████████████░░░░░░░░░░░░ 200/400 · 190 merged · 3 unchanged · 7 failed · 8 working · 2 merging · 1 to approve · $31.42 · 1h 20m left',
  );
});

test('a narrow terminal keeps what matters most', () => {
  expect([80, 45, 25, 10].map((columns) => line(columns))).toEqual([
    '█████░░░░░ 200/400 · 190 merged · 7 failed · 1 to approve · $31.42 · 1h 20m left',
    '200/400 · 7 failed · 1 to approve · $31.42',
    '200/400 · 1 to approve',
    '200/400',
  ]);
});

test('the line fits at every width', () => {
  const widths = Array.from({ length: 200 }, (_, columns) => columns);
  expect(widths.filter((columns) => line(columns).length > columns)).toEqual([]);
});

test('the bar is full only when every item has ended', () => {
  expect(line(200, { counts: { ...none, merged: 399 } })).toContain('█░ 399/400');
  expect(line(200, { counts: { ...none, merged: 400 } })).toMatch(/^█+ 400\/400/);
});

test('a batch that has no items yet shows an empty bar', () => {
  expect(line(200, { phase: 'planning', total: 0, counts: none })).toMatch(/^░+ 0\/0 · planning/);
});

test('a paused batch says so, and promises no time', () => {
  expect(line(200, { phase: 'paused' })).toMatch(/200\/400 · paused .*\$31\.42$/);
});

test.each([
  [-5, '$31.42'],
  [42, '42s left'],
  [600, '10m left'],
  [3599, '1h 0m left'],
])('with %d seconds to go the line ends in %s', (seconds, ending) => {
  const projection = { costUsd: 63, finishAt: now + seconds * 1000 };
  expect(line(200, { projection }).split(' · ').at(-1)).toBe(ending);
});

test('a campaign shows its findings, how far they are down from their peak, and the time left of its round', () => {
  const rounds = [100, 200].map((findings) => ({ findings, merged: 0, costUsd: 0 }));
  expect(line(200, { rounds, remaining: 50 })).toMatch(
    /^█{18}░{6} 50 findings left · round 2 · 200\/400 .*\$31\.42 · 1h 20m left in the round$/,
  );
  expect(line(20, { rounds, remaining: 50 })).toBe('50 findings left');
});

test('a pause shows while items still run', () => {
  expect(line(200, { pausing: 'It was paused.' })).toMatch(/ · pausing · .*8 working.*\$31\.42$/);
});
