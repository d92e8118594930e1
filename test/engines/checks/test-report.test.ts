import { spawnSync } from 'node:child_process';
import fs from 'node:fs';
import { readTests, removeReport } from '../../../src/engines/checks/test-report';
import { scratch } from '../../support/scratch';

const NODE_SUITE = {
  'test/a.test.js': `const { test, describe, it } = require('node:test');
    test('adds # one', () => { console.log('ok 7 noise'); require('assert').equal(1, 2); });
    test('later', { skip: true }, () => {});
    describe('group', () => { it('same', () => {}); it('same', () => {}); });`,
  'test/broken.test.js': "require('nowhere');",
  'test/plain.test.js': '',
};
const hasPytest = spawnSync('pytest', ['--version']).status === 0;

function testsOf(command: string, cwd: string, report?: string) {
  const outputFile = scratch().path('output');
  spawnSync('bash', ['-c', `{ ${command}; } > ${outputFile} 2>&1`], { cwd });
  return readTests({ outputFile, report, cwd });
}
const inOutput = (output: string) => readTests({ outputFile: scratch({ output }).path('output'), cwd: scratch().dir });
const inReport = (files, report: string) => readTests({ outputFile: '/dev/null', report, cwd: scratch(files).dir });
const outline = (tests) => tests?.map(({ name, status }) => `${status} ${name}`);
const junit = (name: string) => `<?xml version="1.0"?><testsuite><testcase name="${name}"/></testsuite>`;

test.each([
  ['node --test', undefined],
  ['node --test --test-reporter=spec', undefined],
  ['node --test --test-reporter=tap', undefined],
  ['node --test --test-reporter=junit > out.xml', 'out.xml'],
  ['node --test --test-reporter=tap > out.tap', '*.tap'],
])('`%s` gives each test, by a name that holds no trace of the folder', async (command, report) => {
  expect(await testsOf(command, scratch(NODE_SUITE).dir, report)).toEqual(
    expect.arrayContaining([
      expect.objectContaining({ name: 'adds # one', status: 'failed', message: '1 == 2' }),
      expect.objectContaining({ name: 'later', status: 'skipped' }),
      expect.objectContaining({ name: 'group > same', status: 'passed' }),
      expect.objectContaining({ name: 'test/broken.test.js', status: 'failed', isLoadError: true }),
      { name: 'test/plain.test.js', file: 'test/plain.test.js', status: 'passed' },
    ]),
  );
});

test('a file above the working directory is named from there', async () => {
  const repo = scratch({ '.git/HEAD': '', 'app/x': '', 'shared.test.js': '' });

  const tests = await testsOf('node --test --test-reporter=tap ../shared.test.js', repo.path('app'));

  expect(outline(tests)).toEqual(['passed ../shared.test.js']);
});

(hasPytest ? describe : describe.skip)('pytest', () => {
  test('its report gives files, messages and collection errors', async () => {
    const { dir } = scratch({
      'tests/test_a.py':
        'import pytest\ndef test_a(): assert 1 < 0\nclass TestB:\n  @pytest.mark.skip\n  def test_b(self): pass\n',
      'tests/test_c.py': 'import nowhere\n',
    });

    expect(await testsOf('pytest --continue-on-collection-errors --junitxml=r.xml', dir, 'r.xml')).toEqual([
      {
        name: 'tests.test_c',
        file: 'tests/test_c.py',
        status: 'failed',
        isLoadError: true,
        message: expect.stringContaining('nowhere'),
      },
      { name: 'tests.test_a > test_a', file: 'tests/test_a.py', status: 'failed', message: 'assert 1 < 0' },
      { name: 'tests.test_a.TestB > test_b', file: 'tests/test_a.py', status: 'skipped' },
    ]);
  });
});

test.each([
  [
    'amid noise',
    '> npm test\nok so far\nTAP version 13\nok 1 a\nwarning\nnot ok 2 b\n1..2\nok bye\n',
    ['passed a', 'failed b'],
  ],
  [
    'in several streams',
    'TAP version 14\nok 1 a\n1..1\n1..1\nok 1 a\nok 1 b # TODO\n1..1\n',
    ['passed a', 'passed a', 'skipped b'],
  ],
  ['with colours and CRLF', '1..1\r\n\u001b[32mok 1 a\u001b[0m\r\n', ['passed a']],
  ['that breaks off', 'TAP version 13\nok 1 a\n', ['passed a']],
  ['after a stream that bailed out', '1..2\nBail out!\nTAP version 13\nok 1 a\n1..1\n', ['passed a']],
  [
    'with labels',
    'a test: TAP version 13\nb test: TAP version 13\nb test: ok 1 y\na test: ok 1 x\n',
    ['passed x', 'passed y'],
  ],
  [
    'whose parent fails by itself',
    '1..1\n# Subtest: p\n    ok 1 - c\n    1..1\nnot ok 1 - p\n',
    ['passed p > c', 'failed p'],
  ],
  ['is not seen in the output of Go', 'ok  \texample.com/a\t0.01s\nok 200\n', undefined],
])('TAP %s', async (_, output, expected) => {
  expect(outline(await inOutput(output))).toEqual(expected);
});

test.each(['a/target', '*/target/TEST-*.xml', '**/TEST-*.xml'])('%s may stand for several reports', async (report) => {
  const files = {
    'a/target/TEST-1.xml': junit('one'),
    'a/target/TEST-2.xml': junit('two'),
    'a/target/pom.xml': '<project/>',
  };

  expect(outline(await inReport(files, report))).toEqual(['passed one', 'passed two']);
});

test('entities that a report defines are not expanded, and the standard ones are', async () => {
  const xml = '<!DOCTYPE t [<!ENTITY big "BIG">]><testsuite><testcase name="&big; &lt;&#65;&#x42;"/></testsuite>';

  expect(outline(await inReport({ 'r.xml': xml }, 'r.xml'))).toEqual(['passed &big; <AB']);
});

test('a report that is missing, cut off or a pipe holds no tests', async () => {
  const { dir } = scratch({ 'cut.xml': '<testsuite><testcase name="a' });
  spawnSync('mkfifo', ['pipe.xml'], { cwd: dir });

  for (const report of ['none.xml', 'cut.xml', 'pipe.xml'])
    expect(await readTests({ outputFile: '/dev/null', report, cwd: dir })).toBeUndefined();
});

test('only reports are removed, whatever the option names', async () => {
  const { dir } = scratch({
    'pom.xml': '<project/>',
    'r.xml': junit('a'),
    'r.tap': '1..0\n',
    'notes.md': 'We write TAP version 13.\n1..2\n',
  });

  for (const report of ['pom.xml', 'notes.md', '.', '**']) await removeReport(report, dir);

  expect(fs.readdirSync(dir)).toEqual(['notes.md', 'pom.xml']);
});

test('what cargo test prints is a report, whatever else shares its lines', async () => {
  const output = `     Running unittests src/lib.rs (target/debug/deps/a-de22c1bda0609b20)

running 4 tests
test tests::good ... noise
ok
test tests::later ... ignored, slow
more noise.test tests::bad ... FAILED
test tests::panics - should panic ... ok

test result: FAILED. 2 passed; 1 failed; 1 ignored; 0 measured; 0 filtered out; finished in 0.75s

running 1 test
test src/lib.rs - a (line 1) ... ok
`;

  expect(outline(await inOutput(output))).toEqual([
    'passed tests::good',
    'skipped tests::later',
    'failed tests::bad',
    'passed tests::panics - should panic',
    'passed src/lib.rs - a',
  ]);
  expect(await inOutput('test a ... ok\n')).toBeUndefined();
});
