import { deliveryProgressOf, deliveryTotalsOf } from '../../src/core/delivery';
import { splitItems } from '../../src/core/delivery-split';

const items = (...files: string[]) => files.map((list) => ({ name: list, files: list.split(' '), owners: [] }));
const shape = (groups) =>
  groups.map(({ items: own, after }) => `${own.join('+')}${after.map((at) => `<${at}`).join('')}`);

test('folders are told apart where the files first part ways', () => {
  const groups = splitItems(items('src/a/x', 'src/b/y lock', 'src/a/deep/z', 'README'), [], { splitBy: 'folder' });
  expect(groups).toMatchObject([
    { label: 'src/a', items: [0, 2] },
    { label: '., src/b', items: [1] },
    { label: '.', items: [3] },
  ]);
});

test('maxFiles counts a shared file once, and never parts an item', () => {
  expect(shape(splitItems(items('a lock', 'b lock', 'c', 'd e f g', 'h'), [], { maxFiles: 3 }))).toEqual([
    '0+1',
    '2',
    '3',
    '4',
  ]);
});

test.each([
  ['waits while it is followed', { follow: '1d' }, ['1', '0<0', '2']],
  ['goes with it otherwise', {}, ['0+1', '2']],
  ['waits if the two do not fit', { maxFiles: 1 }, ['1', '0<0', '2']],
])('an item that needs another %s', (_, options, expected) => {
  expect(shape(splitItems(items('a', 'b', 'c'), [[0, 1]], { splitBy: 'item', ...options }))).toEqual(expected);
});

test('groups that need each other go together, whatever maxFiles says', () => {
  const needs = [
    [1, 0],
    [2, 1],
    [3, 2],
  ] as const;
  const groups = splitItems(items('web/a', 'api/b', 'web/c', 'docs/d'), needs, {
    splitBy: 'folder',
    follow: '1d',
    maxFiles: 2,
  });
  expect(shape(groups)).toEqual(['0+1+2', '3<0']);
});

test('the totals say how much is merged', () => {
  const progress = deliveryProgressOf([
    { url: 'https://example.com/pull/7', title: '', items: ['a', 'b'], state: 'merged' },
    { url: 'https://example.com/pull/9', title: '', items: ['c'], state: 'failing' },
    { url: null, title: '', items: ['d'], state: 'waiting' },
  ]);
  expect(progress).toMatchObject({
    urlPrefix: 'https://example.com/pull/',
    pulls: [
      [9, 'failing'],
      [7, 'merged'],
    ],
  });
  expect(deliveryTotalsOf(progress)).toBe('3 pull requests (1 merged, 1 failing, 1 waiting), 2 of 4 items merged');
});
