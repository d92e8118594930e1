// Failed tests as findings. A report that ends early is an error, since the tests after that point may fail too.
import { UserError } from '../../core/errors';
import { plural } from '../../core/text';
import { plainText } from '../../platform/commands/plain-output';
import type { Secrets } from '../../platform/secrets/redaction';
import { SPEC_SUMMARY } from '../checks/node-spec';
import { type TestResult, testsInJUnit } from '../checks/test-formats';
import { locatedTests, testsInOutput } from '../checks/test-report';
import { type Diagnostic, isSyntaxError } from './line-findings';

const JUNIT_START = /^(?:<\?xml.*?>)?[ \t]*<(testsuites?)(?:[\s/>]|$)/m;
const TAP_OR_CARGO_START =
  /(?:^|: |\] )TAP version \d+$|^1\.\.\d+(?: *#.*)?$|^(?:not )?ok \d+(?: |$)|^running \d+ tests?$/;

export const startsTests = (line: string): boolean =>
  [JUNIT_START, TAP_OR_CARGO_START, SPEC_SUMMARY].some((sign) => sign.test(line));

/** `passed` has the full names of the other tests, so that one which has vanished is not taken for fixed. */
export async function resultsIn(
  report: string,
  cwd: string,
  secrets: Secrets,
): Promise<{ failed: Diagnostic[]; passed: string[] }> {
  const tests = await testsIn(plainText(report));
  const passed = await locatedTests(
    tests.filter(({ status, lint }) => status === 'passed' && !lint),
    cwd,
    secrets,
  );
  return { failed: await failedAmong(tests, cwd, secrets), passed: passed.map(({ name }) => name) };
}

async function failedAmong(tests: TestResult[], cwd: string, secrets: Secrets): Promise<Diagnostic[]> {
  const failed = tests.filter(({ status }) => status === 'failed');
  const ofLinter = failed.flatMap(({ lint, message = '' }) =>
    lint ? { ...lint, message, isFatal: !lint.rule || isSyntaxError(lint.rule, message) } : [],
  );
  if (ofLinter.length > 0) return ofLinter;
  return (await locatedTests(failed, cwd, secrets)).map(({ name, file, message, isLoadError }, at) => ({
    file: file ?? failed[at]?.thrownIn ?? '',
    message: message ? `${name}: ${message}` : name,
    test: name,
    isFatal: isLoadError,
  }));
}

async function testsIn(text: string): Promise<TestResult[]> {
  const start = /^TAP version/m.test(text) ? null : JUNIT_START.exec(text);
  if (!start) {
    assertTapEnded(text);
    const tests = await testsInOutput(text);
    if (!tests?.length) throw new UserError('ran no test whose result could be read');
    return tests;
  }
  const closing = `</${start[1]}>`;
  const end = text.lastIndexOf(closing);
  if (end < 0 && /^(?:<\?xml.*?>)?\s*<[^<>]*\/>/.test(text.slice(start.index))) return [];
  const tests = end < 0 ? undefined : await testsInJUnit(text.slice(start.index, end + closing.length));
  if (!tests) throw new UserError('left XML that is cut short or broken');
  return tests;
}

function assertTapEnded(text: string): void {
  const bailOut = /^[ \t]*Bail out!.*/m.exec(text)?.[0];
  if (bailOut) throw new UserError(`gave up: ${bailOut}`);
  const plans = [...text.matchAll(/^1\.\.(\d+)/gm)].map(([, count]) => Number(count));
  const planned = plans.reduce((sum, count) => sum + count, 0);
  const ran = text.match(/^(?:not )?ok(?: \S|$)/gm)?.length ?? 0;
  const streams = text.match(/^TAP version \d/gm)?.length ?? Math.min(ran, 1);
  if (ran < planned || plans.length < streams)
    throw new UserError(`stopped after ${plural(ran, 'test')}, before the end of its TAP`);
}
