// What `cargo test` prints. Rust keeps its tests in source files, where only their names can guard them.
import { stripVTControlCharacters } from 'node:util';
import type { TestResult } from './test-result';

const HEADING = /^running \d+ tests?\r?$/m;
/** A test's own output may share the line, on either side. */
const TEST_LINE = /\btest (\S.{0,500}?) \.\.\. (FAILED|ignored)?/g;
/** The name of a test in a comment changes with every line that is added above it. */
const LINE_NUMBER = / \(line \d+\)/;

export function testsInLibtest(output: string): TestResult[] | undefined {
  const plain = stripVTControlCharacters(output);
  if (!HEADING.test(plain)) return undefined;
  return [...plain.matchAll(TEST_LINE)].map(([, name = '', outcome]) => ({
    name: name.replace(LINE_NUMBER, ''),
    status: outcome === 'FAILED' ? 'failed' : outcome === 'ignored' ? 'skipped' : 'passed',
  }));
}
