import { pageOf } from './overnight';

const captured = (html: string, pattern: RegExp) => [...html.matchAll(pattern)].map(([, text]) => text);

test('a failed final check heads the page, whose bar is not green, and its log has no colour codes', () => {
  const problem = 'finalCheck exited with code 1.\n\x1b[31m2 failing\x1b[0m';
  const page = pageOf([{ status: 'merged' }, { status: 'merged', item: 'b' }], { problem });

  expect(captured(page, /<h1>([^<]*)/g)).toEqual(['Not done: finalCheck exited with code 1.']);
  expect(page).toMatch(/class="bar rejected".*<pre>2 failing<\/pre>.*<\/header>/s);
});

test('a rehearsal in which every item passed is not headed as done', () => {
  expect(pageOf([{ status: 'merged' }], { isRehearsal: true })).toContain('<h1>Only rehearsed: 1 of 1 item succeeded');
});

const open = (status) => ({
  kind: 'open',
  status: { phase: 'running', working: 2, merging: 0, pendingApprovals: [], ...status },
});

test.each([
  ['Running', open({}), /2 items under way.*longhaul attach b/],
  ['Pausing', open({ pausing: 'It was paused.' }), /It was paused.*2 items under way.*longhaul resume b/],
  ['Paused', open({ why: 'The deadline has passed.' }), /deadline has passed.*longhaul limits b/],
  ['On hold', open({ why: 'No credit.', isHeld: true }), /No credit.*longhaul resume b/],
  ['Waiting for approval', open({ pendingApprovals: [{ summary: 'Bash rm a' }] }), /longhaul attach b.*Bash rm a/s],
  ['Waiting for a worker', { kind: 'no_worker' }, /longhaul up/],
  ['State unknown', { kind: 'no_server' }, /cannot tell whether it is open, paused or terminated/],
  ['Terminated', { kind: 'closed', how: 'terminated', why: 'Wrong job' }, /Wrong job.*longhaul batch --retry b/s],
  ['Stopped', { kind: 'closed' }, /no longer has its workflow/],
])('a batch that has not ended is headed "%s", with why, what to do, and when that was', (label, workflow, advice) => {
  const page = pageOf([{ status: 'merged' }], { batchId: 'b', hasEnded: false, workflow });

  expect(captured(page, /<h1>([^<]*)/g)).toEqual([`${label}: 1 of 1 item succeeded`]);
  expect(captured(page, /<header>(.*)<\/header>/gs)[0]).toMatch(advice);
  expect(page).toContain('<time datetime="2026-01-02T07:00:00.000Z">');
});

test.each([
  ['merged', 'Done'],
  ['failing', 'In review'],
  ['closed', 'Not all delivered'],
])('work whose pull request is %s is headed "%s"', (state, label) => {
  const pullRequests = [{ url: null, title: 'Renew a', items: ['a'], state }];

  expect(pageOf([{ status: 'merged' }], { pullRequests })).toContain(`<h1>${label}: 1 of 1 item succeeded`);
});

test('a chart of 50,000 payments stays small', () => {
  const overTime = Array.from({ length: 50_000 }, (_, n) => [n * 1000, n / 100] as const);
  const [drawing] = captured(pageOf([], { spending: { byModel: [], overTime } }), /(<svg.*<\/svg>)/g);

  expect(drawing).toContain('Cost over time, from $0.00 to $499.99');
  expect(drawing.length).toBeLessThan(20_000);
});

test('a diff is coloured by what each line does, even one that looks like a header', () => {
  const diff =
    '--- a/x.sql\n+++ b/x.sql\n@@ -1,2 +1,2 @@\n--- old\n+++ new\n same\n--- a/y\n+++ b/y\n@@ -1 +0,0 @@\n-gone\n';
  const page = pageOf([{ diff }]);
  expect(captured(page, /class="removed">([^<]*)/g)).toEqual(['--- old\n', '-gone\n']);
  expect(captured(page, /class="added">([^<]*)/g)).toEqual(['+++ new\n']);
});

test('marks that would reorder text are shown instead of obeyed', () => {
  expect(captured(pageOf([{ item: 'a\u202Eb' }]), /class="name">([^<]*)/g)).toEqual(['a\uFFFDb']);
});

test('only an http or https address becomes a link', () => {
  const others = ['javascript:ran=1', ' JAVA\nSCRIPT:ran=1', 'data:text/html,a', 'file:///a', '//localhost'];
  const items = [...others, 'https://localhost/a'].map((link) => ({ link }));
  expect(captured(pageOf(items, { link: others[0] }), /class="web" href="([^"]*)/g)).toEqual(['https://localhost/a']);
});
