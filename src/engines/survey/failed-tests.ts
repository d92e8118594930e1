// Failed tests as findings.
import { UserError } from '../../core/errors';
import { plural } from '../../core/text';
import { plainText } from '../../platform/commands/plain-output';
import type { Secrets } from '../../platform/secrets/redaction';
import { type TestResult, testsInJUnit } from '../checks/test-formats';
import { locatedTests, readTests, textOf } from '../checks/test-report';
import type { Diagnostic } from './line-findings';

const FIRST_LINE =
  /(^|: |\] )TAP version \d+$|^1\.\.\d+( *#.*)?$|^(not )?ok \d+( |$)|^running \d+ tests?$|^(<\?xml.*?>)?\s*<testsuites?([\s/>]|$)/;
const JUNIT = /<(testsuites?)(?:\s[^>]*)?(?:\/>|>.*<\/\1>)/s;

export const startsTests = (line: string): boolean => FIRST_LINE.test(line);

/** From `file`, or else from the reports of the run. Undefined if there are none. */
export async function failedTestsIn(
  run: { outputFile: string; report?: string | undefined; cwd: string; secrets?: Secrets | undefined },
  file: string | undefined,
): Promise<Diagnostic[] | undefined> {
  const tests = await (file === undefined ? readTests(run) : testsAt(file, run.cwd, run.secrets ?? []));
  return tests
    ?.filter(({ status }) => status === 'failed')
    .map(({ name, file: source = '', message, isLoadError }) => ({
      file: source,
      message: message ? `${name}: ${message}` : name,
      test: name,
      isFatal: isLoadError,
    }));
}

async function testsAt(file: string, cwd: string, secrets: Secrets): Promise<TestResult[] | undefined> {
  const text = plainText(await textOf(file));
  if (!/^(<\?xml.*?>)?\s*<testsuite/m.test(text) || /^TAP version/m.test(text)) {
    assertTapEnded(text);
    return readTests({ outputFile: file, cwd, secrets });
  }
  const tests = await testsInJUnit(JUNIT.exec(text)?.[0] ?? '');
  if (!tests || !JUNIT.test(text)) throw new UserError('left XML that is cut short or broken');
  return locatedTests(tests, cwd, secrets);
}

function assertTapEnded(text: string): void {
  const bailOut = /^\s*Bail out!.*/m.exec(text)?.[0];
  if (bailOut) throw new UserError(`gave up: ${bailOut}`);
  const plans = [...text.matchAll(/^1\.\.(\d+)/gm)].map(([, count]) => Number(count));
  const planned = plans.reduce((sum, count) => sum + count, 0);
  const ran = text.match(/^(?:not )?ok(?: \S|\r?$)/gm)?.length ?? 0;
  const streams = text.match(/^TAP version \d/gm)?.length ?? Math.min(ran, 1);
  if (ran < planned || plans.length < streams)
    throw new UserError(`stopped after ${plural(ran, 'test')}, before the end of its TAP`);
}
