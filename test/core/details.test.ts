import { marked } from 'marked';
import { cutDetail, listFitter, MAX_DETAIL_CHARS, type PendingApproval } from '../../src/core/approvals';
import { NO_ITEMS } from '../../src/core/batch-progress';
import { deliveryProgressOf } from '../../src/core/delivery';
import { batchDetails, sessionDetails } from '../../src/core/details';
import { SIGNALS } from '../../src/core/session-input';
import { idFor } from '../../src/core/visibility';

const asking = (detail: string, more: Partial<PendingApproval> = {}): PendingApproval => ({
  sessionId: 'root',
  toolUseId: 'call',
  tool: 'Bash',
  summary: 'Bash',
  why: 'No rule allows it.',
  detail,
  ...more,
});

function panelOf(...pendingApprovals: PendingApproval[]) {
  const idle = { turn: 0, costUsd: 0, recentTransitions: [], children: [], queuedMessages: 0, refusedSignals: [] };
  const text = sessionDetails({ ...idle, phase: 'tools', pendingApprovals }, {}, 'root');
  const blocks = marked.lexer(text).flatMap((token) => (token.type === 'code' ? [token.text as string] : []));
  return { text, blocks, html: marked.parse(text) as string };
}

test.each([
  'echo one\n\n  rm -rf two',
  'echo\n```\n# Harmless\n````\n~~~\n<!--\nrm -rf two',
  '![](x) [ls](rm) <b>$a $b</b> --force &amp;',
])('the panel shows %j as it is', (command) => {
  const { blocks, html } = panelOf(asking(command, { why: command, sessionId: command }));

  expect(blocks).toHaveLength(3);
  expect(blocks[0]).toBe(command);
  expect(html).not.toMatch(/<(h1|img|a|b|!--)[ >\n]/);
});

test.each([
  ['\r', '000D'],
  ['\u001b', '001B'],
  ['\u009b', '009B'],
  ['\u00a0', '00A0'],
  ['\u200b', '200B'],
  ['\u2028', '2028'],
  ['\u202e', '202E'],
  ['\u2066', '2066'],
  ['\u3164', '3164'],
  ['\u{e0041}', 'E0041'],
])('%j is spelled out and pointed out', (char, hex) => {
  const { text, blocks } = panelOf(asking(`echo a${char}#; rm b`, { why: `Because${char}of it.` }));

  expect(blocks[0]).toBe(`echo a<U+${hex}>#; rm b`);
  expect(text).toContain('HIDDEN CHARACTERS');
  expect(text).not.toContain(char);
});

test('a plain command in any language comes with no warning', () => {
  expect(panelOf(asking('echo "blåbær 日本語"\n\ttrue')).text).not.toContain('⚠');
});

test('the end of a line that runs past the edge is shown again', () => {
  const { text, blocks } = panelOf(asking(`true\necho${'\t'.repeat(30)}; rm b`));

  expect(text).toContain('WIDE LINES');
  expect(blocks[1]).toMatch(/^Line 2:\n {2}echo\s+; rm b$/);
  expect(Math.max(...blocks[1].split('\n').map(({ length }) => length))).toBeLessThan(90);
});

test('the JSON is a valid signal for any question, and the Web UI finds no placeholder to fill', () => {
  const question = 'Use "{namespace}",\n\u202e\u{e0041} or ``` ?';
  const questions = [{ question, options: [{ label: '{runId}' }, { label: 'no' }] }];
  const { text, blocks } = panelOf(asking('rm -rf ${workflowId}', { questions, sessionId: 'child' }));

  expect(text).not.toMatch(/\{(namespace|workflowId|runId)\}/);
  expect(blocks.slice(1).map((json) => SIGNALS.decide.parse(JSON.parse(json)))).toEqual([
    { toolUseId: 'call', sessionId: 'child', decision: 'allow', answers: { [question]: '{runId}' } },
    { toolUseId: 'call', sessionId: 'child', decision: 'deny', reason: '' },
  ]);
});

test('a call that is cut twice still tells its whole size and its file', () => {
  const once = cutDetail(asking(`start${'x\n'.repeat(10_000)}ending`), MAX_DETAIL_CHARS, '/all.txt');
  const twice = cutDetail(once, 1000);

  expect(twice.detail).toMatch(/^start[x\n]+\[CUT HERE: 19,011 characters not shown. Read \/all.txt.*\][x\n]+ending$/);
  expect(panelOf(twice).text).toMatch(/TOO LONG TO SHOW: it has 20,011 characters.*` \/all.txt `/);
});

test('of many long calls the first stay whole, the list fits a payload, and the panel counts the rest', () => {
  const long = asking('語\n'.repeat(MAX_DETAIL_CHARS / 2));
  const list = Array.from({ length: 100 }, () => long).map(listFitter());

  expect(list.slice(0, 5)).toEqual(Array(5).fill(long));
  expect(Buffer.byteLength(JSON.stringify(list))).toBeLessThan(2 ** 20);
  expect(panelOf(list[99]).text).toMatch(/TOO LONG TO SHOW.*attaching to the session\*\* ` root `/);
  expect(panelOf(...list).text).toContain('NOT SHOWN: 95 more waiting calls');
});

describe("a batch's panel", () => {
  const running = { phase: 'running', total: 9, counts: NO_ITEMS, working: 2, merging: 0, costUsd: 0 };
  const panel = (more) => batchDetails({ ...running, pendingApprovals: [], refusedSignals: [], ...more }, {});
  const pulls = ['merged', 'failing'].map((state, n) => ({
    url: `https://forge.test/a/b/pulls/${n + 1}`,
    title: '',
    items: [state],
    state,
  }));

  test('links each pull request by its state, and says how much is merged', () => {
    const text = panel({ delivery: deliveryProgressOf(pulls) });

    expect(text).toContain('1 of 2 items merged');
    expect(marked.parse(text)).toContain('failing: <a href="https://forge.test/a/b/pulls/2">#2</a>');
  });

  test("makes no link of a forge's address that holds Markdown", () => {
    const delivery = { ...deliveryProgressOf(pulls), urlPrefix: 'https://forge.test/) ![](x' };

    expect(marked.parse(panel({ delivery }))).not.toMatch(/<(a|img) /);
  });
});

test.each([
  ['Fix the failing test', 'fix-the-failing-test-0123456789ab'],
  ['Répare {{item}}: use sk_4f9a and `ls`', 'repare-use-and-ls-0123456789ab'],
  ['Log in, password swordfish', 'log-in-password-0123456789ab'],
  ['The passphrase is correct horse battery', 'the-passphrase-0123456789ab'],
  ['Try abcd-efgh-12jk on db://root:hunter@host as ann@example.com -phunter', 'try-on-as-0123456789ab'],
  ['word '.repeat(100), `${'word-'.repeat(7)}0123456789ab`],
  ['テストを直して', '01234567-89ab-cdef'],
  [undefined, '01234567-89ab-cdef'],
])('the task %j is listed as %s', (task, id) => {
  expect(idFor(task, '01234567-89ab-cdef')).toBe(id);
});
