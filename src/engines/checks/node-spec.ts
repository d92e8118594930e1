// Reads what `node --test` prints. From Node 23 on, that is its `spec` report even when no terminal is there.
import { stripVTControlCharacters } from 'node:util';
import { NAME_SEPARATOR, type TestResult } from './test-formats';

export const SPEC_SUMMARY = /^ℹ tests \d+\r?$/m;

const HEADING = /^( *)▶ (.+)$/;
/** What follows `#` is why it was skipped, or is yet to do. The duration tells it from a test's own output. */
const RESULT = /^( *)([✔✖﹣⚠▶]) (.{1,2000}) \([\d.e-]+ms\)( # .*)?$/;
/** After the summary, each failure is repeated below its place, with its error. */
const FAILURE = /^test at (.+):\d+:\d+\n[✖⚠] (.+) \([\d.e-]+ms\).*\n((?: {2}.*\n)*)/gm;
const STACK_TRACE = /^ +at [^]*/m;
const ERROR_CLASS = /^ *\w*Error(?: \[\w+\])?: /;
const INDENT = 2;

interface OpenSuite {
  readonly name: string;
  hasFailure?: boolean;
}

export function testsInNodeSpec(output: string): TestResult[] | undefined {
  const plain = stripVTControlCharacters(output).replaceAll('\r\n', '\n');
  if (!SPEC_SUMMARY.test(plain)) return undefined;
  const errors = new Map<string, Pick<TestResult, 'file' | 'message'>[]>();
  for (const [, file, name = '', error = ''] of plain.matchAll(FAILURE)) {
    const message = error.replace(ERROR_CLASS, '').replace(STACK_TRACE, '').replaceAll(/^ {2}/gm, '').trim();
    errors.set(name, [...(errors.get(name) ?? []), { file, message }]);
  }

  const tests: TestResult[] = [];
  const open: OpenSuite[] = [];
  for (const line of plain.replaceAll(FAILURE, '').split('\n')) {
    const [, indent = '', mark, name, note] = RESULT.exec(line) ?? [];
    if (name === undefined) {
      const [, spaces = '', heading] = HEADING.exec(line) ?? [];
      if (heading && spaces.length === open.length * INDENT) open.push({ name: heading });
    } else if (indent.length <= open.length * INDENT) {
      const [suite] = open.splice(indent.length / INDENT);
      const status = note !== undefined || mark === '﹣' ? 'skipped' : mark === '✖' ? 'failed' : 'passed';
      if (status === 'failed') for (const outer of open) outer.hasFailure = true;
      // A test with subtests counts only if it failed by itself.
      if (suite && (status !== 'failed' || suite.hasFailure)) continue;
      const whole = [...open.map((outer) => outer.name), name].join(NAME_SEPARATOR);
      tests.push({ name: whole, status, ...(status === 'failed' && errors.get(name)?.shift()) });
    }
  }
  return tests;
}
