import { causeLine, failureSignatureOf, groupAlike } from '../../../src/features/batch/checks/failure-groups';
import type { ReportItem } from '../../../src/features/batch/report/items';

function failed(item: string, reason: string, log?: string): ReportItem {
  return { item, status: 'failed', reason, log, costUsd: 0 };
}

const members = (...items: ReportItem[]) => groupAlike(items).map((group) => group.items.map(({ item }) => item));

test.each([
  ['the item', 'c++ (old) broke.', 'pkg/web broke.'],
  ['the last part of the item', 'No script in c++ (old).', 'No script in web.'],
  ['paths', 'It changed /tmp/x/a.js.', 'It changed main.py.'],
  ['how many paths they list', 'Conflict in a/b, c.ts and d/e.', 'Conflict in f/g.'],
  ['numbers and hashes', 'Took 1,200ms at 9be04d1.', 'Took 3.5s at a3f1c2aa.'],
])('failures that differ only in %s are alike', (_, one, other) => {
  expect(members(failed('c++ (old)', one), failed('pkg/web', other))).toEqual([['c++ (old)', 'pkg/web']]);
});

test.each([
  ['TypeError: list.map is not a function', 'TypeError: list.sort is not a function'],
  ['a.ts(1,1): error TS2304: No.', 'a.ts(1,1): error TS2322: No.'],
])('the same reason makes two groups when one log says %s and the other %s', (one, other) => {
  expect(members(failed('x', 'The check failed.', one), failed('y', 'The check failed.', other))).toHaveLength(2);
});

test('an item named after a word of the reason stays with its like', () => {
  const items = ['check', 'e', 'web', ''].map((item) => failed(item, 'The check failed.'));
  expect(members(...items)).toEqual([['check', 'e', 'web', '']]);
});

test('failures come largest group first, then what was left undone, and nothing else is grouped', () => {
  const others = (['skipped', 'skipped', 'skipped', 'merged', 'done', 'pending'] as const).map((status, n) => ({
    ...failed(`${n}`, 'Common.'),
    status,
  }));
  expect(members(...others, failed('a', 'Rare.'), failed('b', 'Common.'), failed('c', 'Common.'))).toEqual([
    ['b', 'c'],
    ['a'],
    ['0', '1', '2'],
  ]);
});

test('a group is described by what its members share', () => {
  const items = ['a', 'b', 'c'].map((item) => failed(item, `Code 1 from ${item}/test.js.`, `Error: no ${item}`));
  expect(groupAlike(items)).toMatchObject([{ reason: 'Code 1 from …/test.js.', line: 'Error: no …' }]);
});

test.each([
  [
    'node',
    "  throw new Error('no');\n  ^\n",
    'AssertionError [ERR_ASSERTION]: 1 == 2',
    '  at f (a.js:1:1)\nNode.js v20',
  ],
  ['jest', 'FAIL a.test.js\n ✓ reports an Error: well', '● cart › adds up', 'Expected: 1\nTests: 1 failed'],
  ['python', 'Traceback (most recent call last):\n  raise KeyError(k)', "KeyError: 'id'", 'FAILED (errors=1)'],
  ['cargo', 'Compiling error-chain v0.1', 'error[E0308]: mismatched types', 'error: could not compile'],
  ['a plain script', '> test\nLooking around', 'var is still used', '\nnpm error Lifecycle script failed'],
])('the line with the cause is found in a log of %s', (_, before, line, after) => {
  expect(causeLine(`${before}\n  \x1b[31m${line}\x1b[0m\n${after}\n`)).toBe(line);
});

test('a log in which everything passed names no cause', () => {
  expect(causeLine('✓ survives an error\n1 passed\n')).toBeUndefined();
});

test('items that failed alike have one likeness, and one that failed otherwise has another', () => {
  const likeness = (item: string, error: string) =>
    failureSignatureOf(failed(item, `The check of ${item} failed after 3 s.`, `${item}/a.js:7\nTypeError: ${error}`));

  expect(likeness('pkg/web', 'x is not a function')).toBe(likeness('api', 'x is not a function'));
  expect(likeness('pkg/web', 'x is not a function')).not.toBe(likeness('api', 'x is not iterable'));
});
