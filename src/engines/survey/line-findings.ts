// Reads findings from the lines that compilers and linters print for people.
import { unescape } from 'node:querystring';
import { plural } from '../../core/text';

/** A finding as its tool words it. */
export interface Diagnostic {
  file: string;
  line?: number | undefined;
  column?: number | undefined;
  message: string;
  rule?: string | undefined;
  isFatal?: boolean | undefined;
  /** The full name of a failed test. */
  test?: string;
}

const MAX_CONTINUED_CHARS = 1000;

/** A name with an extension, or a path without spaces. That leaves out times of day and most prose. */
const FILE = String.raw`(?<file>(?:file://)?(?:[^\s:][^:]*?\.[A-Za-z]\w*|[^\s:]*/[^\s:]+|[A-Z]\w*file))`;
const LOCATED = [
  // tsc, and tsc --pretty
  new RegExp(String.raw`^${FILE}\((?<line>\d+),(?<column>\d+)\): (?<text>.+)`),
  new RegExp(String.raw`^${FILE}:(?<line>\d+):(?<column>\d+) - (?<text>.+)`),
  // gcc, go, mypy, ruff, rustc's short form and grep
  new RegExp(String.raw`^(?:vet: )?${FILE}:(?<line>\d+)(?::(?<column>\d+)(?::\d+:\d+)?)?:(?!\d+[:,]?$) *(?<text>.+)`),
  new RegExp(String.raw`^${FILE}: (?<text>(?:error|warning): .+)`),
];
/** Under its heading, for rustc and ruff. */
const ARROW = /^ *--> (?<file>.+?):(?:cell \d+:)?(?<line>\d+):(?<column>\d+)$/;
/** Under the name of its file. */
const STYLISH = /^ +(?<line>\d+):(?<column>\d+) +(?:error|warning) +(?<text>.+?)(?: {2,}(?<rule>\S+))?$/;
const SEVERITY = /^(?:fatal )?(?:error|warning)(?:\[(?<rule>[^\]]+)\]| (?<code>[A-Z]+\d+))?: /i;
const LEADING_RULE = /^(?<rule>[A-Z]{1,5}\d{3,4}(?=:? )|invalid-syntax(?=:)):? (?:\[\*\] )?/;
const TRAILING_RULE = / +\[(?:(?:Error|Warning)\/)?(?<rule>-W[^\s\]]+|[a-z@][\w@/.,()-]{2,})\]$/;
/** What only explains a finding, and what Python says of the tool's own code. */
const NOTE =
  /^(?:(?:note|help|remark|info|hint)\b[^:]{0,12}:|\w+Warning: |(?:recursively )?required (?:from|by|for) |in .*expansion of )/;
const INCLUDED_FROM = /^In file included from /;

const FATAL_RULE =
  /^(?:TS1(?:0\d\d|1[0-6]\d)|TS1(?:38[12]|43[4-9]|472)|TS170(?:02|08|14|15)|syntax|invalid-syntax|E999|E0001)$/;
const FATAL_TEXT =
  /^(?:fatal error|(?:error: )?(?:syntax ?error|parsing error|invalid syntax|unexpected (?:token|closing)|unterminated|this file contains an unclosed|mismatched closing|expected (?:.* (?:before|at end of)|one of|expression|identifier|item|declaration|[`'‘][;,)}\]])))/i;
/** tsc could not read its options, or found nothing to check. */
const BAD_SETTINGS = /^(?:error TS\d+: |\S*[tj]sconfig\S*\.json\b.* error TS(?:5\d{3}|6046|6053|1800[23]): )/;

const CRASH = new RegExp(
  [
    String.raw`^\s+at .*(?::\d+:\d+\)?(?: \{)?|\.(?:java|kt|scala):\d+\))$`,
    String.raw`^Traceback \(most recent call last\)|^panic: |^thread '.*panicked at|^Oops! Something went wrong|^FATAL ERROR: `,
    String.raw`: INTERNAL ERROR|internal compiler error|^(?:\S+: line \d+: +\d+ )?(?:Segmentation fault|Killed|Aborted)\b`,
    String.raw`^\S*sh: .*(?:not found|No such file or directory|Permission denied)$`,
  ].join('|'),
);
const EXCEPTION = /^[\w.]*(?:Error|Exception)\b.*: /;
/** Without any finding, such a line means that something was not understood. */
const COMPLAINT =
  /^\W*(?:error|fatal|failed|fail)\b(?!s?\W+0\b)|^[\w.]*(?:Error|Exception)\b.*: |^\S+: (?:fatal )?error\b|^npm (?:error|ERR!)|^\S+ failed$|No module named|can't (?:open|read) file|^usage: |^make.*\*\*\*|^<(?:\?xml|!doctype|html)|\.\w+[:(]\d+[:,]\d+/i;
const SUMMARY = /^(?:Found |\W+ )?(\d+) (?:errors?|problems?|issues?|warnings?)\b(?! generated)(?: \((\d+) fixed)?/;

export const isSyntaxError = (rule: string | undefined, text: string): boolean =>
  FATAL_RULE.test(rule ?? '') || FATAL_TEXT.test(text);

export class LineFindings {
  /** What shows that the tool did not get to the end. */
  crash: string | undefined;
  /** The line that best says why it failed. */
  lastWords = '';
  private complaint: string | undefined;
  private exception: string | undefined;
  private counted = 0;
  /** The last line that was not indented. */
  private heading = '';
  /** It is held until its message has ended. */
  private open: Diagnostic | undefined;

  constructor(private readonly add: (one: Diagnostic) => void) {}

  read(line: string): void {
    if (this.open && /^(?: {2,}|\t)(?![\d\s]*\|)[^\s^~]/.test(line) && !CRASH.test(line) && !STYLISH.test(line)) {
      if (this.open.message.length < MAX_CONTINUED_CHARS) this.open.message += `\n${line}`;
      return;
    }
    this.end();
    if (BAD_SETTINGS.test(line)) this.crash ??= `could not start: ${line}`;
    else if (!this.readFinding(line)) this.readOther(line);
  }

  end(): void {
    if (this.open) this.add(this.open);
    this.open = undefined;
  }

  /** Why there may be more than the `count` findings that were read. */
  doubt(count: number): string | undefined {
    if (count < this.counted) return `counts ${plural(this.counted, 'finding')}, but ${count} could be read`;
    return count === 0 && this.complaint ? `printed what cannot be read as findings: ${this.complaint}` : undefined;
  }

  private readFinding(line: string): boolean {
    const stylish = STYLISH.exec(line)?.groups;
    if (stylish) {
      this.add(diagnosticOf({ ...stylish, file: this.heading }));
      return true;
    }
    const arrow = ARROW.exec(line)?.groups;
    if (arrow) {
      if (this.heading && !NOTE.test(this.heading)) this.add(diagnosticOf({ ...arrow, text: this.heading }));
      this.heading = '';
      return true;
    }
    if (INCLUDED_FROM.test(line) || CRASH.test(line)) return false;
    for (const pattern of LOCATED) {
      const found = pattern.exec(line)?.groups;
      if (!found) continue;
      if (!NOTE.test(found.text ?? '')) this.open = diagnosticOf(found);
      return true;
    }
    return false;
  }

  private readOther(line: string): void {
    if (/^[^\s\d]/.test(line)) this.heading = line;
    if (EXCEPTION.test(line)) this.exception = line;
    if (CRASH.test(line)) this.crash ??= `crashed: ${this.exception ?? line.trim()}`;
    if (COMPLAINT.test(line)) this.complaint ??= line.trim();
    if (line) this.lastWords = this.exception ?? this.complaint ?? line.trim();
    const [, all = 0, fixed = 0] = SUMMARY.exec(line) ?? [];
    this.counted = Math.max(this.counted, Number(all) - Number(fixed));
  }
}

function diagnosticOf({
  file = '',
  line,
  column,
  text = '',
  rule: given,
}: Partial<Record<string, string>>): Diagnostic {
  const severity = SEVERITY.exec(text)?.groups;
  const said = text.replace(SEVERITY, '');
  const known = given ?? severity?.rule ?? severity?.code;
  const place = known ? undefined : [LEADING_RULE, TRAILING_RULE].find((pattern) => pattern.test(said));
  const rule = known ?? place?.exec(said)?.groups?.rule;
  return {
    file: pathOf(file),
    line: Number(line) || undefined,
    column: Number(column) || undefined,
    message: place ? said.replace(place, '') : said,
    rule,
    isFatal: isSyntaxError(rule, text),
  };
}

export function pathOf(written: string): string {
  return written.startsWith('file:') ? unescape(written.replace(/^file:(\/\/[^/]*)?/, '')) : written;
}
