import { oneLine } from '../../../core/text';

// oxlint-disable-next-line no-control-regex
const ESCAPE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*\x07?|[ -/]*[0-~])/g;

/** The log as a terminal would have left it: no escapes, and only the last state of a line that was redrawn. */
export function plainLog(log: string): string {
  return log
    .replace(ESCAPE, '')
    .split('\n')
    .map((line) => line.split('\r').findLast(Boolean) ?? '')
    .join('\n');
}

const LINE_CHARS = 300;

/** Lines that say the same whatever went wrong, or that only quote source code. */
const NOISE = [
  /^(npm (ERR!|error|warn)|error Command failed|ELIFECYCLE|make(\[\d+\])?: \*\*\*|at .*:\d|>|\d+ \|)/,
  /^(✓|✔|√|ok\b|PASS\b|[#ℹ] |(Test Suites|Tests|Snapshots|Time):|Ran all test|● Console)/,
  /^\W*\d+ (tests? )?pass(ed|ing)\b|\b(0|no) (errors|failures)\b|^\P{L}*$/u,
];

/** From a line that names the cause, through one that hints at trouble, to any line. */
const SIGNS = [
  /(Error|Exception)( \[\w+\])?: |\b(error|fatal|panic)( ?\[?[A-Z]+\d+\]?)?: |^CONFLICT |\d:\d+ error /,
  /^(●|✕|✖|✗|not ok |--- FAIL|FAILED |E )/,
  /\b(cannot|could not|not found|no such|denied|timed out|expected)\b/i,
  /\b(error|fail(s|ed|ure)?)\b/i,
];

/** The line that says best why a check failed: the first of the clearest kind, or else the last. */
export function tellingLine(log: string): string | undefined {
  const lines = plainLog(log)
    .split('\n')
    .map((line) => oneLine(line, LINE_CHARS))
    .filter((line) => !NOISE.some((noise) => noise.test(line)));
  return SIGNS.map((sign) => lines.find((line) => sign.test(line))).find(Boolean) ?? lines.at(-1);
}
