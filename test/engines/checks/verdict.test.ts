import { type CheckRun, failureOf, type CheckRuns } from '../../../src/engines/checks/verdict';

const passed = (name: string, more = {}) => ({ name, status: 'passed' as const, ...more });
const failed = (name: string, more = {}) => ({ name, status: 'failed' as const, ...more });
const skipped = (name: string) => ({ name, status: 'skipped' as const });
const ok = (...tests): CheckRun => ({ log: 'OUTPUT', tests: tests.length > 0 ? tests : undefined });
const notOk = (...tests): CheckRun => ({ ...ok(...tests), failure: 'exited with code 1', code: 1 });

async function judged(
  runs: { baseline?: CheckRun; work: CheckRun; originals?: CheckRun },
  more: Partial<CheckRuns> = {},
) {
  const asked: string[] = [];
  const run = (name: string) => async () => (asked.push(name), runs[name]);
  const objection = await failureOf({
    name: 'verify',
    touched: runs.originals ? ['test/a.js'] : [],
    edited: [],
    mayEdit: () => false,
    onWork: run('work'),
    withOriginals: run('originals'),
    baseline: run('baseline'),
    ...more,
  });
  return { objection, asked };
}

test('a plain pass costs one run', async () => {
  expect(await judged({ work: ok() })).toEqual({ objection: undefined, asked: ['work'] });
});

test('a failure names the failing tests, new ones first, and says which failed before', async () => {
  const work = notOk(failed('old', { message: 'still' }), failed('new', { message: '1 == 2' }));

  expect((await judged({ baseline: notOk(failed('old'), passed('new')), work })).objection).toEqual({
    reason: 'verify exited with code 1',
    baseline: 'failing',
    log: 'The check was already failing before any work.\nFailing tests:\n- new: 1 == 2\n- old (failed before any change too): still\nOUTPUT',
  });
});

test.each([
  ['a new failure behind exit code 0', ok(passed('a')), ok(failed('a')), /^verify reports 1 failing test: a$/],
  ['a missing test', ok(passed('a'), passed('b')), ok(passed('b')), /no longer runs 1 test: a.*mayEditChecks/],
  ['a skipped test', notOk(failed('a')), ok(skipped('a')), /no longer runs 1 test: a/],
  ['the loss of one of two of a name', ok(passed('a'), passed('a')), ok(passed('a')), /no longer runs 1 test/],
  ['a report that has vanished', ok(passed('a')), ok(), /no longer runs 1 test/],
])('%s fails the work', async (_, baseline, work, reason) => {
  expect((await judged({ baseline, work }, { expectsTests: true })).objection?.reason).toMatch(reason);
});

test.each([
  ['an old failure behind exit code 0', ok(failed('a')), ok(failed('a')), {}],
  ['a new test', ok(passed('a')), ok(passed('a'), passed('b')), {}],
  ['a skipped test that is gone', ok(skipped('a'), passed('b')), ok(passed('b')), {}],
  ['a load error that is gone', notOk(failed('a.js', { isLoadError: true })), ok(passed('a')), {}],
  ['a test that now gets to its subtests', notOk(failed('a')), ok(passed('a > b')), {}],
  [
    'a lost test in a file that may change',
    ok(passed('a', { file: 'f' })),
    ok(passed('b')),
    { mayEdit: (file) => file === 'f' },
  ],
  ['a lost test of no known file, where one was edited', ok(passed('a')), ok(passed('b')), { edited: ['f'] }],
])('%s passes', async (_, baseline, work, more) => {
  expect((await judged({ baseline, work }, more)).objection).toBeUndefined();
});

test('leave to edit one file does not excuse the tests of another', async () => {
  const runs = { baseline: ok(passed('a', { file: 'other' })), work: ok(passed('b')) };

  const { objection } = await judged(runs, { edited: ['f'], mayEdit: (file) => file === 'f' });

  expect(objection?.log).toContain('- a (missing)');
});

test.each([notOk(failed('a')), ok(skipped('a'))])('work must pass with the original files too', async (originals) => {
  const { objection, asked } = await judged({ baseline: ok(passed('a')), work: ok(passed('a')), originals });

  for (const text of [objection?.reason, objection?.log]) expect(text).toMatch(/test\/a\.js.*--may-edit-checks/s);
  expect(asked).toEqual(['work', 'baseline', 'originals']);
});

test('the feedback is bounded', async () => {
  const tests = Array.from({ length: 50_000 }, (_, i) =>
    failed(`${'n'.repeat(500)}${i}`, { message: 'm'.repeat(999) }),
  );

  const { objection } = await judged({ work: notOk(...tests) });

  expect(objection?.log).toContain('and 49980 more');
  expect(objection?.log.length).toBeLessThan(15_000);
});
