import { clip, firstOf, namesUpTo, oneLine, plural } from '../../core/text';
import { NAME_SEPARATOR, type TestResult } from './test-formats';

const MAX_LISTED = 20;
const MAX_NAMED_IN_REASON = 3;
const MAX_NAME_CHARS = 200;
const MAX_MESSAGE_CHARS = 400;

const OPTION = 'mayEditChecks (--may-edit-checks)';
const ALREADY_FAILING = 'The check was already failing before any work.';

export interface CheckRun {
  /** Such as "exited with code 1". Left out if it passed. */
  readonly failure?: string;
  readonly code?: number;
  /** An excerpt of its output. */
  readonly log: string;
  readonly tests?: TestResult[];
}

export interface CheckFailure {
  /** One line for the user. */
  readonly reason: string;
  /** The detail, for the model. */
  readonly log: string;
  readonly baseline?: 'passing' | 'failing';
}

/** The runs of one check. Each is asked for at most once, and only if the verdict depends on it. */
export interface CheckRuns {
  /** What a reason calls the check. */
  readonly name: string;
  /** The changed check files that `withOriginals` puts back. */
  readonly touched: readonly string[];
  /** The changed check files that the job may change. */
  readonly edited: readonly string[];
  /** The check is known to report its tests, so a run that reports none has lost them. */
  readonly expectsTests?: boolean;
  mayEdit(file: string): boolean;
  onWork(): Promise<CheckRun>;
  withOriginals(): Promise<CheckRun>;
  /** The run before any work, if there is one to be had. */
  baseline(): Promise<CheckRun | undefined>;
}

/** Why the work does not pass its check, if it does not. */
export async function failureOf(runs: CheckRuns): Promise<CheckFailure | undefined> {
  const { name, touched } = runs;
  let baseline: Promise<CheckRun | undefined> | undefined;
  async function faultIn(run: CheckRun): Promise<CheckFailure | undefined> {
    if (run.failure === undefined && !run.tests && !runs.expectsTests) return undefined;
    return compare(run, await (baseline ??= runs.baseline()), runs);
  }

  const own = await faultIn(await runs.onWork());
  if (own) return { ...own, reason: `${name} ${own.reason}` };
  if (touched.length === 0) return undefined;

  const fault = await faultIn(await runs.withOriginals());
  if (!fault) return undefined;
  const log = [
    'The work changed these files, which belong to the check:',
    listed(touched.map(shortName)),
    `It must also pass with them as they were, and then ${name} ${fault.reason}.`,
    `Mend the code and not the check. If the task cannot be done without changing them, say so: the user can allow it with ${OPTION}.`,
    fault.log,
  ];
  return {
    ...fault,
    reason: `${name} passes only with the changes to ${named(touched)}; if the job is meant to make them, set ${OPTION}`,
    log: log.join('\n').trimEnd(),
  };
}

function compare(run: CheckRun, before: CheckRun | undefined, runs: CheckRuns): CheckFailure | undefined {
  const [now, earlier] = [run.tests ?? [], before?.tests ?? []];
  const failing = now.filter(hasFailed);
  const broken = without(failing, earlier.filter(hasFailed));
  const baseline = before && (before.failure === undefined ? 'passing' : 'failing');
  const objection = (reason: string, ...details: string[]): CheckFailure => ({
    reason,
    log: [baseline === 'failing' && ALREADY_FAILING, ...details, run.log].filter(Boolean).join('\n'),
    ...(baseline && { baseline }),
  });

  if (run.failure !== undefined) return objection(run.failure, aboutFailures(failing, broken));
  if (broken.length > 0) {
    const reason = `reports ${plural(broken.length, 'failing test')}: ${named(broken.map(({ name }) => name))}`;
    return objection(reason, aboutFailures(failing, broken));
  }

  const lost = lostTests(earlier, now).filter((test) => !isExcused(test, runs));
  if (lost.length === 0) return undefined;
  const skipped = new Set(now.filter((test) => !hasRun(test)).map(({ name }) => name));
  return objection(
    `no longer runs ${plural(lost.length, 'test')}: ${named(lost.map(({ name }) => name))}; if that is meant, set ${OPTION}`,
    `A test that ran before any work must still run under its name, unless ${OPTION} covers its file. These do not:`,
    listed(lost.map(({ name }) => `${shortName(name)} (${skipped.has(name) ? 'skipped' : 'missing'})`)),
  );
}

const hasFailed = ({ status }: TestResult): boolean => status === 'failed';
const hasRun = ({ status }: TestResult): boolean => status !== 'skipped';

/** Each of `others` cancels one test of its name. */
function without(tests: readonly TestResult[], others: readonly TestResult[]): TestResult[] {
  const counts = new Map<string, number>();
  for (const { name } of others) counts.set(name, (counts.get(name) ?? 0) + 1);
  return tests.filter(({ name }) => {
    const count = counts.get(name) ?? 0;
    counts.set(name, count - 1);
    return count <= 0;
  });
}

function lostTests(earlier: readonly TestResult[], now: readonly TestResult[]): TestResult[] {
  const running = now.filter(hasRun);
  const gone = without(
    earlier.filter((test) => hasRun(test) && !test.isLoadError),
    running,
  );
  // A test that failed before it got to its subtests is now reported by those.
  const paths = running.map(({ name }) => name.split(NAME_SEPARATOR));
  const parents = new Set(paths.flatMap((parts) => parts.map((_, i) => parts.slice(0, i).join(NAME_SEPARATOR))));
  return gone.filter((test) => !(hasFailed(test) && parents.has(test.name)));
}

/** A pattern that covers every file covers any name too. */
function isExcused({ file, name }: TestResult, runs: CheckRuns): boolean {
  return file === undefined ? runs.edited.length > 0 || runs.mayEdit(name) : runs.mayEdit(file);
}

function aboutFailures(failing: readonly TestResult[], broken: readonly TestResult[]): string {
  if (failing.length === 0) return '';
  const isNew = new Set(broken);
  const lines = [...broken, ...failing.filter((test) => !isNew.has(test))].map((test) => {
    const message = test.message ? `: ${clip(test.message, MAX_MESSAGE_CHARS).replaceAll('\n', '\n  ')}` : '';
    return `${shortName(test.name)}${isNew.has(test) ? '' : ' (failed before any change too)'}${message}`;
  });
  return `Failing tests:\n${listed(lines)}`;
}

const shortName = (name: string): string => oneLine(name, MAX_NAME_CHARS);

function listed(lines: readonly string[]): string {
  return firstOf(lines, MAX_LISTED)
    .map((line) => `- ${line}`)
    .join('\n');
}

function named(names: readonly string[]): string {
  return namesUpTo(names.map(shortName), MAX_NAMED_IN_REASON);
}
