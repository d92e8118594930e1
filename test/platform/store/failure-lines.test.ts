import { abridged } from '../../../src/platform/store/failure-lines';
import { Outputs, PREVIEW_CHARS } from '../../../src/platform/store/outputs';
import { scratch } from '../../support/scratch';

const lines = (count: number, line: (at: number) => string) => Array.from({ length: count }, (_, at) => line(at + 1));
const filler = lines(3000, (at) => `step ${at} of the build`);
const around = (...middle: string[]) => [...filler, ...middle, ...filler, 'THE END'].join('\n');

test.each([
  ['TAP', 'not ok 7 - adds\n  ---\n  error: 3 !== 4'],
  ['Jest', '  ● cart › adds\n\n    Expected: 3\n    Received: 4'],
  ['Mocha', '  1) cart\n       adds:\n     3 is not 4'],
  ['pytest', '>       assert add(1, 2) == 4\nE       assert 3 == 4'],
  ['Python', 'Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 3'],
  ['Go', '    cart_test.go:9: got 3, want 4\n--- FAIL: TestAdds (0.00s)'],
  ['Cargo', "thread 'adds' panicked at src/lib.rs:9:5:\n  left: 3\n right: 4"],
  ['tsc', "src/a.ts(1,7): error TS2322: Type 'string' is not assignable"],
  ['gcc', 'a.c:3:1: error: unknown type name\n    3 | nt main()'],
  ['ESLint', "/src/a.js\n  1:7  error  'a' is never used  no-unused-vars"],
  ['Maven', '[ERROR] CartTest.adds:9 3 is not 4'],
  ['a script', 'the upload failed after 3 tries'],
])('a failure of %s is shown with its detail, between the two ends', (_, failure) => {
  const shown = abridged(around(failure), 3000);
  expect(shown).toContain(failure);
  expect(shown).toMatch(/^step 1 of[^]*THE END$/);
  expect(shown.length).toBeLessThanOrEqual(3000);
});

test("each of ten failures keeps what was expected, ahead of the libraries' stack frames and the titles of tests", () => {
  const names = Array.from('abcdefghij');
  const failures = names.flatMap((name) => [
    `# throws an error for ${name}`,
    `not ok 1 parses ${name}`,
    `    expected: '${name}'`,
    '    stack: |-',
    '      Error: should be equal',
    ...lines(12, (at) => `        at Test.run (/work/node_modules/tape/lib/test.js:${at}:1)`),
    'ok 2 passes',
  ]);
  const shown = abridged(around(...failures), 4000);
  for (const name of names) expect(shown).toContain(`not ok 1 parses ${name}\n    expected: '${name}'`);
  expect(shown).not.toContain('node_modules');
  expect(abridged(around('# throws an error', 'ok 1 passes'), 3000)).not.toContain('went wrong');
});

test('neither passing tests nor a flood of like errors crowd out a failure', () => {
  const noise = [
    ...lines(500, (at) => `ok ${at} - throws an Error: FAIL ${'x'.repeat(at % 40)}`),
    ...lines(5000, (at) => `ERROR retry ${at}`),
    ...lines(500, (at) => `FAILED to connect to port ${at}`),
  ];
  const shown = abridged(around(...noise, 'not ok 501 - the one'), 3000);
  expect(shown).toContain('not ok 501 - the one');
  expect(shown).not.toContain('throws an Error');
  expect(shown).toMatch(/\[And 5,\d+ more such lines\.\]/);
  expect(shown.length).toBeLessThanOrEqual(3000);
});

test('a stored output names the line of each failure, and one without any stays short', async () => {
  const outputs = new Outputs(scratch().dir);
  await outputs.keep('failing', around('not ok 1 - adds'));
  await outputs.keep('passing', around('0 failed'));

  const [excerpt, log] = [await outputs.excerpt('failing', 30_000), await outputs.log('failing', 6000)];
  for (const shown of [excerpt, log]) expect(shown).toMatch(/\[Line 2998\]\n(?:step.*\n){3}not ok 1 - adds\n/);
  expect([excerpt, log].map((shown) => shown.includes(outputs.folder))).toEqual([true, false]);
  // As when a round is over its budget.
  expect(await outputs.fit('failing', excerpt, PREVIEW_CHARS)).toContain('not ok 1 - adds');
  expect((await outputs.excerpt('passing', 30_000)).length).toBeLessThanOrEqual(PREVIEW_CHARS);
});

test('a failure near the end of a long output is shown', async () => {
  const text = [...filler, 'not ok 1 - adds', ...filler.slice(0, 90)].join('\n');
  expect(await new Outputs(scratch().dir).fit('near', text, 30_000)).toContain('not ok 1 - adds');
});
