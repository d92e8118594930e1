import fc from 'fast-check';
import { formatListing } from '../../../../src/engines/extensions/listing';

const many = (count: number) =>
  Array.from({ length: count }, (_, index) => ({ name: `skill-${index}`, description: '说明😀 '.repeat(50) }));

test('entries that fit are listed whole, one to a line', () => {
  const entries = [
    { name: 'a', description: 'One\ntwo' },
    { name: 'b', description: '' },
  ];
  expect(formatListing(entries, 16)).toBe('- a: One two\n- b');
});

test('long descriptions are shortened evenly, and short ones are kept', () => {
  const entries = ['x'.repeat(500), 'y'.repeat(200), 'short'].map((description) => ({ name: 'n', description }));
  expect(formatListing(entries, 82)).toBe(`- n: ${'x'.repeat(27)}…\n- n: ${'y'.repeat(27)}…\n- n: short`);
});

test('descriptions go before any name does', () => {
  expect(formatListing(many(200), 3000).split('\n')).toEqual(many(200).map(({ name }) => `- ${name}`));
});

test('the entries that are left out are counted', () => {
  const lines = formatListing(many(2000), 3000).split('\n');
  expect(lines.length).toBeGreaterThan(200);
  expect(lines.at(-1)).toBe(`(${2000 - (lines.length - 1)} more not listed)`);
});

test('no listing is over its budget or splits a character', () => {
  fc.assert(
    fc.property(fc.nat(60), fc.nat(8000), (count, budget) => {
      const text = formatListing(many(count), budget);
      expect(Buffer.byteLength(text)).toBeLessThanOrEqual(budget);
      expect(text).toBe(text.toWellFormed());
    }),
  );
});
