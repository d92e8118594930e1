// Reads the results of tests from JUnit's XML, from TAP and from Cargo's output.
import { setImmediate } from 'node:timers/promises';
import { stripVTControlCharacters } from 'node:util';
import type { Parser, Result } from 'tap-parser' with { 'resolution-mode': 'import' };
import { z } from 'zod';
import { tryOrUndefined } from '../../core/errors';

export interface TestResult {
  /** With the names of its suites before it. Several tests may have one name. */
  readonly name: string;
  /** From the check's working directory. */
  readonly file?: string;
  readonly status: 'passed' | 'failed' | 'skipped';
  readonly message?: string;
  /** It stands for a file or suite that could not be loaded or set up, and goes away once that is mended. */
  readonly isLoadError?: boolean;
  /** The first file of the project in its stack trace. */
  readonly thrownIn?: string;
  /** Linters write JUnit too, with a suite for each file and a test for each finding. */
  readonly lint?: { readonly file: string; readonly line: number; readonly column: number; readonly rule: string };
}

/** Between a suite's name and a test's. */
export const NAME_SEPARATOR = ' > ';

// JUnit's XML

/** What pytest, Jest, JUnit, Go and Mocha report in place of tests that they could not get to. */
const LOAD_ERROR =
  /^collection failure$|Test suite failed to run|initializationError$|\[(build|setup) failed\]|"(before|after) (all|each)" hook/;
const OWN_FRAME = /^[ \t]*at (?!.*node_modules)(?:[^(\n]*\()?((?:file:\/\/)?\/[^:\n]+):\d+:\d+/m;
const ENTITIES: Readonly<Record<string, string>> = { lt: '<', gt: '>', amp: '&', quot: '"', apos: "'" };
const LISTS = new Set(['testsuites', 'testsuite', 'testcase', 'failure', 'error', 'skipped']);

const xmlText = z.string().transform(unescaped).optional();
const problems = z.array(z.object({ '@_message': xmlText, '#text': xmlText })).default([]);
const named = z.object({ '@_name': xmlText, '@_file': xmlText });
const caseSchema = named.extend({
  '@_classname': xmlText,
  '@_status': xmlText,
  failure: problems,
  error: problems,
  skipped: problems,
});
const suites = z.array(z.unknown()).default([]);
const suiteSchema = named.extend({ testsuites: suites, testsuite: suites, testcase: z.array(caseSchema).default([]) });

export const isJUnit = (content: string): boolean => /^\s*</.test(content) && /<testsuites?[\s/>]/.test(content);

/** Undefined if it cannot be parsed. Entities that the file defines are left as they are. */
export async function testsInJUnit(xml: string): Promise<TestResult[] | undefined> {
  const { XMLParser } = await import('fast-xml-parser');
  const parser = new XMLParser({
    ignoreAttributes: false,
    processEntities: false,
    parseTagValue: false,
    alwaysCreateTextNode: true,
    isArray: (name) => LISTS.has(name),
  });
  return tryOrUndefined(() => testsIn(suiteSchema.parse(parser.parse(xml)), []));
}

function testsIn(suite: z.output<typeof suiteSchema>, outer: readonly string[]): TestResult[] {
  const own = suite.testcase.map((test): TestResult => {
    // Node gives every test the class `test`.
    const className = test['@_classname'] === 'test' ? undefined : test['@_classname'];
    const name = [...new Set([...outer, className, test['@_name']])].filter(Boolean).join(NAME_SEPARATOR);
    const file = test['@_file'] ?? suite['@_file'];
    if (test.skipped.length > 0 || /^(notrun|skipped|disabled)$/.test(test['@_status'] ?? ''))
      return { name, file, status: 'skipped' };
    const [problem] = [...test.failure, ...test.error];
    if (!problem) return { name, file, status: 'passed' };
    const { '@_message': summary = '', '#text': detail = '' } = problem;
    const [, line, column] = /^line (\d+), col(?:umn)? (\d+), /.exec(detail) ?? [];
    if (line) {
      const rule = test['@_name']?.replace(/^org\.\w+\.(unknown$)?/, '') ?? '';
      const lint = { file: suite['@_name'] ?? '', line: Number(line), column: Number(column), rule };
      return { name, file, status: 'failed', message: summary || detail, lint };
    }
    const isLoadError = !test['@_name'] || LOAD_ERROR.test(name) || LOAD_ERROR.test(summary);
    const message = isLoadError ? detail || summary : summary || detail;
    return { name, file, status: 'failed', message, isLoadError, thrownIn: OWN_FRAME.exec(detail)?.[1] };
  });
  const groups = suite.testsuites.flatMap((inner) => testsIn(suiteSchema.parse(inner), outer));
  const nested = suite.testsuite.flatMap((element) => {
    const inner = suiteSchema.parse(element);
    // pytest puts all tests in one suite, under its own name.
    return testsIn(inner, inner['@_name'] === 'pytest' ? outer : [...outer, inner['@_name'] ?? '']);
  });
  return [...own, ...groups, ...nested];
}

function unescaped(xml: string): string {
  return xml.replace(/&(?:(lt|gt|amp|quot|apos)|#(\d{1,6}|x[\da-fA-F]{1,5}));/g, (all, name?: string, code?: string) =>
    name ? (ENTITIES[name] ?? all) : String.fromCodePoint(Number(`0${code}`)),
  );
}

// TAP

const MAX_LINE_CHARS = 2000;
/** Parsing takes the worker's only thread, which has heartbeats to send. */
const LINES_BETWEEN_PAUSES = 2000;

const TAP_VERSION = /^TAP version \d+$/;
const TAP_PLAN = /^1\.\.(\d+)(?: *#.*)?$/;
/** Not Go's `ok  \tpackage`. */
const TEST_POINT = /^(?:not )?ok(?: \S|$)/;
/** As pnpm, turbo and concurrently label the lines of commands that run side by side. */
const LABELLED_VERSION = /^([^\s#].*: |\[.+\] )TAP version \d+$/;

const yamlText = z.string().optional().catch(undefined);
const diagnosticsSchema = z
  .object({
    error: yamlText,
    message: yamlText,
    type: yamlText,
    location: yamlText,
    expected: z.unknown().optional(),
    actual: z.unknown().optional(),
  })
  .catch({});

/** Finds every TAP stream among whatever else a command printed. */
export async function testsInTap(output: string): Promise<TestResult[] | undefined> {
  const plain = stripVTControlCharacters(output);
  if (!/TAP version \d+|^1\.\.\d+/m.test(plain)) return undefined;
  const lines = plain.split(/\r\n|[\r\n\u2028\u2029]/).map((line) => line.slice(0, MAX_LINE_CHARS));
  const streams = byLabel(lines).flatMap(streamsIn);
  if (streams.length === 0) return undefined;

  const { Parser } = await import('tap-parser');
  const tests: TestResult[] = [];
  let count = 0;
  for (const stream of streams) {
    const parser = new Parser();
    const found = collect(parser);
    for (const line of stream) {
      parser.parse(`${line}\n`);
      if (++count % LINES_BETWEEN_PAUSES === 0) await setImmediate();
    }
    parser.end();
    for (const test of found) tests.push(test);
  }
  return tests;
}

function byLabel(lines: string[]): string[][] {
  const labels = new Set(lines.flatMap((line) => LABELLED_VERSION.exec(line)?.[1] ?? []));
  const labelled = [...labels].map((label) =>
    lines.filter((line) => line.startsWith(label)).map((line) => line.slice(label.length)),
  );
  return [lines, ...labelled];
}

/** A stream has a version line or a plan. The plan comes before its test points or after them. */
function streamsIn(lines: string[]): string[][] {
  const streams: string[][] = [];
  let stream: { lines: string[]; points: number; planned?: number; isTap?: boolean } = { lines: [], points: 0 };
  function begin(next: Partial<typeof stream> = {}): void {
    if (stream.isTap) streams.push(stream.lines);
    stream = { lines: [], points: 0, ...next };
  }

  for (const line of lines) {
    const plan = TAP_PLAN.exec(line);
    if (TAP_VERSION.test(line)) begin({ isTap: true });
    else if (plan) {
      const planned = Number(plan[1]);
      const isLast = stream.planned === undefined && stream.points > 0 && (stream.isTap || stream.points === planned);
      if (isLast) stream.isTap = true;
      begin(isLast ? {} : { isTap: true, planned });
    } else if (TEST_POINT.test(line)) {
      if (stream.points === stream.planned) begin();
      stream.points++;
      stream.lines.push(line);
    } else if (!line.startsWith('ok')) stream.lines.push(line);
  }
  begin();
  return streams;
}

/** The list fills as the parser is fed. A test with subtests counts only if it failed by itself. */
function collect(parser: Parser): TestResult[] {
  const tests: TestResult[] = [];
  let subtests: TestResult[] = [];
  parser.on('child', (child: Parser) => (subtests = collect(child)));
  parser.on('assert', (point: Result) => {
    const test = resultOf(point);
    for (const one of subtests) tests.push({ ...one, name: `${test.name}${NAME_SEPARATOR}${one.name}` });
    const isOwnFailure = test.status === 'failed' && !subtests.some(({ status }) => status === 'failed');
    const isSuite = subtests.length > 0 || diagnosticsSchema.parse(point.diag).type === 'suite';
    if (isOwnFailure || !isSuite) tests.push(test);
    subtests = [];
  });
  return tests;
}

function resultOf({ name, ok, skip, todo, diag }: Result): TestResult {
  if (skip || todo) return { name, status: 'skipped' };
  if (ok) return { name, status: 'passed' };
  const { error, message, location, expected, actual } = diagnosticsSchema.parse(diag);
  const isPlain = [expected, actual].every((value) => value !== undefined && typeof value !== 'object');
  return {
    name,
    status: 'failed',
    file: location?.replace(/(:\d+)+$/, ''),
    message: error ?? message ?? (isPlain ? `expected ${String(expected)}, got ${String(actual)}` : undefined),
  };
}

// What `cargo test` prints. Rust keeps its tests in source files, where only their names can guard them.

const LIBTEST_HEADING = /^running \d+ tests?\r?$/m;
/** A test's own output may share the line, on either side. */
const LIBTEST_LINE = /\btest (\S.{0,500}?) \.\.\. (FAILED|ignored)?/g;
/** The name of a test in a comment changes with every line that is added above it. */
const LINE_NUMBER = / \(line \d+\)/;

export function testsInLibtest(output: string): TestResult[] | undefined {
  const plain = stripVTControlCharacters(output);
  if (!LIBTEST_HEADING.test(plain)) return undefined;
  return [...plain.matchAll(LIBTEST_LINE)].map(([, name = '', outcome]) => ({
    name: name.replace(LINE_NUMBER, ''),
    status: outcome === 'FAILED' ? 'failed' : outcome === 'ignored' ? 'skipped' : 'passed',
  }));
}
