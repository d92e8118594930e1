import { setImmediate } from 'node:timers/promises';
import { stripVTControlCharacters } from 'node:util';
import type { Parser, Result } from 'tap-parser' with { 'resolution-mode': 'import' };
import { z } from 'zod';
import { NAME_SEPARATOR, type TestResult } from './test-result';

const MAX_LINE_CHARS = 2000;
/** Parsing takes the worker's only thread, which has heartbeats to send. */
const LINES_BETWEEN_PAUSES = 2000;

const VERSION = /^TAP version \d+$/;
const PLAN = /^1\.\.(\d+)(?: *#.*)?$/;
/** Not Go's `ok  \tpackage`. */
const TEST_POINT = /^(?:not )?ok(?: \S|$)/;
/** As pnpm, turbo and concurrently label the lines of commands that run side by side. */
const LABELLED_VERSION = /^([^\s#].*: |\[.+\] )TAP version \d+$/;

const text = z.string().optional().catch(undefined);
const diagnosticsSchema = z
  .object({
    error: text,
    message: text,
    type: text,
    location: text,
    expected: z.unknown().optional(),
    actual: z.unknown().optional(),
  })
  .catch({});

const isTap = (output: string): boolean => /TAP version \d+|^1\.\.\d+/m.test(output);

/** Finds every TAP stream among whatever else a command printed. */
export async function testsInTap(output: string): Promise<TestResult[] | undefined> {
  const plain = stripVTControlCharacters(output);
  if (!isTap(plain)) return undefined;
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
    const plan = PLAN.exec(line);
    if (VERSION.test(line)) begin({ isTap: true });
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
