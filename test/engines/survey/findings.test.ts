import { spawnSync } from 'node:child_process';
import path from 'node:path';
import { type Finding, readFindings, type SurveyRun } from '../../../src/engines/survey/findings';
import { formsOf } from '../../../src/platform/secrets/redaction';
import { scratch } from '../../support/scratch';

const BIN = path.resolve(__dirname, '../../../node_modules/.bin');

function outcomeOf(code: number | null) {
  return { code: code ?? undefined, failure: code === 0 ? undefined : `exited with code ${code}` };
}

/** `$CWD` stands for the folder that the survey ran in. */
function read(output: string, code = 1, files: Record<string, string> = {}, more: Partial<SurveyRun> = {}) {
  const folder = scratch(files);
  folder.write('output', output.replaceAll('$CWD', folder.dir));
  return readFindings({ outputFile: folder.path('output'), cwd: folder.dir, ...outcomeOf(code), ...more });
}

function survey(command: string, files: Record<string, string>) {
  const folder = scratch(files);
  const env = { PATH: `${BIN}:${process.env.PATH}` };
  const { status } = spawnSync('bash', ['-c', `{ ${command}; } >output 2>&1`], { cwd: folder.dir, env });
  return readFindings({ outputFile: folder.path('output'), cwd: folder.dir, ...outcomeOf(status) });
}

async function brief(reading: ReturnType<typeof readFindings>) {
  const result = await reading;
  const lineOf = ({ file, line, column, kind, isFatal }: Finding) =>
    `${[file, line, column].filter(Boolean).join(':')} ${kind}${isFatal ? '!' : ''}`;
  return 'error' in result ? result.error : result.findings.map(lineOf);
}

const eslintFile = (name: string, messages: object[]) => ({ filePath: `$CWD/${name}`, messages, source: '"}]\\' });
const NO_VAR = { ruleId: 'no-var', message: 'Unexpected var.', line: 2, column: 3 };
const ESLINT = JSON.stringify([eslintFile('a b.js', [NO_VAR]), eslintFile('clean.js', [])]);
const sarif = (run: object) => JSON.stringify({ version: '2.1.0', runs: [run] }, null, 2);
const at = (artifactLocation: object) => ({
  message: { text: 'Bad.' },
  locations: [{ physicalLocation: { artifactLocation, region: { startLine: 4 } } }],
});

describe('real tools', () => {
  test.each(['', '--pretty'])('tsc %s', async (flag) => {
    const files = {
      'tsconfig.json': '{ "compilerOptions": { "strict": true, "noEmit": true, "types": [], "lib": ["es5"] } }',
      'my dir/a.ts': 'export const f = (x) => x;\nexport const g: (a: string) => void = (a: number) => {};\n',
    };

    expect(await survey(`tsc ${flag}`, files)).toMatchObject({
      findings: [
        {
          file: 'my dir/a.ts',
          line: 1,
          column: 19,
          rule: 'TS7006',
          message: "Parameter 'x' implicitly has an 'any' type.",
        },
        {
          line: 2,
          kind: 'TS2322',
          message: expect.stringMatching(/\n +Type 'string' is not assignable to type 'number'\.$/),
        },
      ],
    });
  });

  test.each(['default', 'unix', 'stylish', 'json', 'sarif', 'junit'])('oxlint as %s', async (format) => {
    expect(await brief(survey(`oxlint -f ${format} .`, { 'my dir/a.js': '\n  debugger;\n' }))).toEqual([
      'my dir/a.js:2:3 eslint(no-debugger)',
    ]);
  });

  test.each(['tap', 'junit', 'spec'])("Node's tests as %s", async (format) => {
    const source =
      "const t = require('node:test'); t('good', () => {}); t.describe('sums', () => t.it('add', () => { throw new Error('no'); }));";

    expect(await survey(`node --test --test-reporter=${format}`, { 'a.test.js': source })).toMatchObject({
      findings: [{ file: 'a.test.js', kind: 'sums > add', message: 'sums > add: no', isTest: true }],
    });
  });

  test.each([
    ['tsc', /^could not start: error TS18003/],
    ['eslnit . || true', /eslnit: command not found/],
    ['node -e "console.log(\'a.js:1:1: bad\'); null.x"', /^crashed: TypeError/],
    ['node -e "throw \'up\'" || true', /^crashed/],
    ['echo a.js:1:1: bad; sh -c "kill -9 \\$\\$"', /^exited with code 137/],
  ])('%s is an error', async (command, why) => {
    expect(await brief(survey(command, { 'tsconfig.json': '{}' }))).toMatch(why);
  });
});

test.each([
  [
    'mypy',
    'm.py:3: note: Revealed type\nm.py:4: error: Name "z" is not defined  [name-defined]\nFound 1 error in 1 file',
    ['m.py:4 name-defined'],
  ],
  [
    'mypy --pretty',
    'm.py:4:2: error: Bad\nvalue  [return-value]\n    return x\n           ^\nm.py:5:1: error: Bad  [syntax]',
    ['m.py:4:2 return-value', 'm.py:5:1 syntax!'],
  ],
  [
    'ruff',
    'F401 [*] `os` unused\n --> m.py:1:8\n  |\n1 | import os\nm.py:3:5: F821 Undefined `z`\nFound 2 errors.',
    ['m.py:1:8 F401', 'm.py:3:5 F821'],
  ],
  [
    'rustc',
    'error[E0308]: mismatched types\n --> r.rs:1:36\nnote: defined here\n --> r.rs:2:4\nr.rs:2:8: warning: unused `a`',
    ['r.rs:1:36 E0308', 'r.rs:2:8 unused _'],
  ],
  [
    'go',
    '# pkg\n./a.go:3:2: too many arguments\n\thave (int)\nvet: ./b.go:1:9: syntax error: x',
    ['a.go:3:2 too many arguments', 'b.go:1:9 syntax error: x!'],
  ],
  [
    'gcc',
    'In file included from c.c:1:\nh.h: In function ‘f’:\nh.h:1:2: warning: unused ‘p’ [-Wunused]\n    1 | x.c:1:1: y\nh.h:1:3: note: here',
    ['h.h:1:2 -Wunused'],
  ],
  [
    'CRLF, colours and duplicates',
    '\uFEFF\x1b[31m$CWD/a.js\x1b[0m:1:2: over 80 in "f"\r\na.js:1:2: over 80 in "f"\r\n12:30:45: done\r\n',
    ['a.js:1:2 over _ in _'],
  ],
  [
    'source that looks like a summary',
    'a.ts:12:1 - error TS2304: No name.\n\n12 errors.push(1);',
    ['a.ts:12:1 TS2304'],
  ],
  ['a label', '[lint] a b.js:1:2: bad', ['a b.js:1:2 bad']],
  [
    'stylish',
    '\n$CWD/a b.js\n  1:1  error  Parsing error: x\n  2:7  warning  Use  ===  eqeqeq\n\n✖ 2 problems (1 error, 1 warning)',
    ['a b.js:1:1 Parsing error: x!', 'a b.js:2:7 eqeqeq'],
  ],
  [
    "ESLint's JSON among npm's words",
    `\n> app@1.0.0 lint\n> eslint .\n\n${ESLINT}npm error code 1\n`,
    ['a b.js:2:3 no-var'],
  ],
  [
    'SARIF',
    sarif({
      results: [
        { ruleId: 'a', ...at({ uri: 'file://$CWD/a%20b.c' }) },
        { ruleIndex: 0, ...at({ uri: 'b.c', uriBaseId: 'SRC' }) },
        { ruleId: 'c', ...at({ index: 0 }) },
        { ruleId: 'suppressed', suppressions: [{ kind: 'inSource' }], ...at({ uri: 'a.c' }) },
        { ruleId: 'passed', kind: 'pass', ...at({ uri: 'a.c' }) },
      ],
      tool: { driver: { rules: [{ id: 'b' }] } },
      originalUriBaseIds: { SRC: { uri: 'file://$CWD/src/' } },
      artifacts: [{ location: { uri: 'c.c' } }],
    }),
    ['a b.c:4 a', 'src/b.c:4 b', 'c.c:4 c'],
  ],
])('reads %s', async (_, output, findings) => {
  expect(await brief(read(output, 1, { 'a b.js': '' }))).toEqual(findings);
});

test.each([
  '',
  '[]',
  'All checks passed!',
  '> error-utils@1.0.0 lint',
  'Found 0 errors.',
  sarif({ results: [] }),
  '<testsuites/>',
  '1..1\nok 1',
])('%j is zero', async (output) => {
  expect(await brief(read(output, 0))).toEqual([]);
});

test.each([
  [ESLINT.slice(0, -40), 1, /JSON that is cut short/],
  ['[', 0, /JSON that is cut short/],
  ['{"issues": [{"where": "a.js"}]}', 0, /neither SARIF nor/],
  [sarif({ results: [], invocations: [{ executionSuccessful: false }] }), 0, /did not finish/],
  [sarif({}), 0, /without results/],
  ['<testsuites><testsuite name="a"><testcase name="b"/>', 0, /XML that is cut short/],
  ['TAP version 13\nok 1 - a\n', 0, /stopped after 1 test/],
  ['1..3\nnot ok 1 - a\n', 1, /stopped after 1 test/],
  ['1..2\nnot ok 1\nBail out! No database', 1, /No database/],
  ['a.py:1: error: x  [misc]\nFound 2 errors in 1 file', 1, /counts 2 findings, but 1 could/],
  ['a.py:1: error: x  [misc]\nTraceback (most recent call last):\n  File "m.py"', 2, /^crashed/],
  ['a.js:1:1: x\nfatal: out of memory', 2, /^crashed: fatal/],
  ['a.js:1:1: x\n\n[9,000 bytes of output did not fit and were dropped.]\n', 1, /printed too much/],
  ['7:var a;', 0, /cannot be read as findings: 7:var/],
  ['ERROR in the third file', 0, /cannot be read as findings: ERROR in/],
  ['No settings here', 1, /^exited with code 1, and no finding could be read: No settings here/],
])('%j is an error, and not zero', async (output, code, why) => {
  expect(await brief(read(output, code))).toMatch(why);
});

test('a survey that timed out is an error, whatever it had printed', async () => {
  expect(await read('a.js:1:1: x', 1, {}, { code: undefined, failure: 'timed out' })).toEqual({ error: 'timed out' });
});

test('a report takes the place of the output, and its secrets are masked', async () => {
  const files = { 'found.txt': 'a.js:1:1: holds hunter2-hunter2' };
  const secrets = formsOf('KEY', 'hunter2-hunter2');

  expect(await read('b.js:1:1: x', 1, files, { report: 'found.txt', secrets })).toMatchObject({
    findings: [{ file: 'a.js', message: expect.stringMatching(/^holds .*KEY/) }],
  });
  expect(await brief(read('', 0, {}, { report: 'found.json' }))).toBe('did not write found.json');
  expect(await brief(read('', 0, { 'r/a.xml': '<testsuite/>', 'r/b.xml': '' }, { report: 'r' }))).toBe(
    'left b.xml empty',
  );
});

test('a document of many pieces loses no finding', async () => {
  const files = Array.from({ length: 3000 }, (_, index) => eslintFile(`é${index}.js`, [NO_VAR]));

  expect(await brief(read(JSON.stringify(files, null, 1)))).toEqual(files.map((_, index) => `é${index}.js:2:3 no-var`));
});

test('more findings than the limit are refused', async () => {
  const lines = Array.from({ length: 200_001 }, (_, index) => `a.js:${index + 1}: x`);

  expect(await brief(read(lines.join('\n')))).toMatch(/^has over 200,000 findings/);
});

describe('a survey without findings', () => {
  const UNCLEAR = expect.stringContaining('left neither a finding that can be read, nor word that there is none');

  test.each([
    ['a.js | line 3 | uses var\n', UNCLEAR],
    ['Could not load the config, so nothing was checked\n', UNCLEAR],
    ['\n> app@1.0.0 lint\n> eslint .\n\n', []],
    ['Checking 5 files\nSuccess: no issues found in 5 source files\n', []],
  ])('that exits with 0 after %j', async (output, expected) => {
    expect(await brief(read(output, 0))).toEqual(expected);
  });

  test('may say what it said beside its findings, and nothing else', async () => {
    const { chatter: usualChatter } = await read('Linting 12 files\na.js:1:1: bad\n');

    expect(await brief(read('Linting 9 files\n', 0, {}, { usualChatter }))).toEqual([]);
    expect(await brief(read('Linting 9 files\n%%% lost\n', 0, {}, { usualChatter }))).toEqual(UNCLEAR);
  });

  test('must have a report that can be read', async () => {
    expect(await brief(read('', 0, { 'r.sarif': 'this is not a report\n' }, { report: 'r.sarif' }))).toEqual(UNCLEAR);
  });

  test('may exit with 1 only if it ends in a grep that found nothing', async () => {
    expect(await brief(read('', 1, {}, { command: "git grep -nE 'a|b' src" }))).toEqual([]);
    expect(await brief(read('', 1, {}, { command: 'grep -q a b && lint' }))).toMatch(/exited with code 1/);
  });
});

test('findings of a low severity count, and so do those that follow passing tests', async () => {
  expect(await brief(read('a.js:3:1: info: prefer const\n', 0))).toEqual(['a.js:3:1 info: prefer const']);
  const mixed = await read('1..1\nok 1 - adds\nsrc/a.ts(1,1): error TS7006: Implicit any.\n', 0);
  expect(mixed).toMatchObject({ passed: ['adds'], findings: [{ file: 'src/a.ts', rule: 'TS7006' }] });
});
