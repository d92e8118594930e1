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
const MAX_CHATTER = { lines: 100, chars: 200 };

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
/** Under its heading, for rustc, ruff and oxlint. */
const ARROW = /^ *(?:--> |,-\[|╭─\[)(?<file>.+?):(?:cell \d+:)?(?<line>\d+):(?<column>\d+)\]?$/;
const OXLINT_HEADING = /^ {2}[!x⚠×] (.+)/;
/** Under the name of its file. */
const STYLISH = /^ +(?<line>\d+):(?<column>\d+) +(?:error|warning) +(?<text>.+?)(?: {2,}(?<rule>\S+))?$/;
const SEVERITY = /^(?:fatal )?(?:error|warning)(?:\[(?<rule>[^\]]+)\]| (?<code>[A-Z]+\d+))?: /i;
const LEADING_RULE = /^\[?(?<rule>[A-Z]{1,5}\d{3,4}|invalid-syntax|[\w-]+\([\w/-]+\)(?=:))[:\]]? (?:\[\*\] )?/;
const TRAILING_RULE = / +\[(?:(?:Error|Warning)\/)?(?<rule>-W[^\s\]]+|[a-z@][\w@/.,()-]{2,})\]$/;
/** What only explains a finding, and what Python says of the tool's own code. */
const NOTE =
  /^(?:(?:note|help|remark|info|hint)\b[^:]{0,12}:|\w+Warning: |(?:recursively )?required (?:from|by|for) |in .*expansion of )/;
/** On a line with a place, these are severities or source code, and only a heading may be a note under such a name. */
const LOW_SEVERITY = /^(?:help|info|hint)\b/;
const INCLUDED_FROM = /^In file included from /;

const FATAL_RULE =
  /^(?:TS1(?:0\d\d|1[0-6]\d)|TS1(?:38[12]|43[4-9]|472)|TS170(?:02|08|14|15)|syntax|invalid-syntax|E999|E0001)$/;
const FATAL_TEXT =
  /^(?:fatal error|(?:error: )?(?:syntax ?error|parsing error|invalid syntax|unexpected (?:token|closing)|unterminated|this file contains an unclosed|mismatched closing|expected (?:.* (?:before|at end of)|one of|expression|identifier|item|declaration|[`'‘][;,)}\]])))/i;
/** The tool could not read its options, or did not find what it was to check. */
const BAD_SETTINGS =
  /^(?:error TS\d+: |\S+: error: Cannot read file|(?:\S+ )?E902 |\S*[tj]sconfig\S*\.json\b.* error TS(?:5\d{3}|6046|6053|1800[23]): )/;

const CRASH = new RegExp(
  [
    String.raw`^\s+at .*(?::\d+:\d+\)?(?: \{)?|\.(?:java|kt|scala):\d+\))$`,
    String.raw`^Traceback \(most recent call last\)|^panic: |^thread '.*panicked at|^Oops! Something went wrong|^FATAL ERROR: |^Node\.js v\d`,
    String.raw`: INTERNAL ERROR|internal compiler error|^(?:\S+: line \d+: +\d+ )?(?:Segmentation fault|Killed|Aborted)\b`,
    String.raw`^\S*sh: .*(?:not found|No such file or directory|Permission denied)$`,
  ].join('|'),
);
const EXCEPTION = /^[\w.]*(?:Error|Exception)\b.*: /;
/** As the last line, and not a finding. */
const DYING =
  /^(?:fatal|[a-z]\w+(?:Error|Exception))\b(?!.*too many errors)|\b(?:crash(?:ed)?|out of memory|internal error)\b/i;
const PYTEST_FAILURES = /^=+ (?:FAILURES|ERRORS) =+$/;
/** Without any finding, such a line means that something was not understood. */
const COMPLAINT =
  /^\W*(?:error|fatal|failed|fail)(?![\w@-])(?!\W+0\b)|^[\w.]*(?:Error|Exception)\b.*: |^\S+: (?:fatal )?error\b|^npm (?:error|ERR!)|^\S+ failed$|No module named|can't (?:open|read) file|"(?:filePath|ruleId)"|^\d+:\D|^usage: |^make.*\*\*\*|^<(?:\?xml|!doctype|html)|\.\w+[:(]\d+[:,]\d+/i;
const ALL_CLEAR =
  /\b(?:0|no|zero|without)\b.{0,30}\b(?:error|problem|issue|finding|warning|violation|offen[sc]e)|\b(?:pass(?:ed|ing)|success\w*|clean|finished|ok|all (?:good|clear|done)|nothing (?:to|found|left))\b|[✓✔]|^(?:0|done\W*)$/i;
/** What a package manager or make says before a tool runs. */
const BANNER = /^(?:[>$] |npm (?:warn|notice)|yarn run |Done in |make\b|$)/i;
const SUMMARY =
  /^(?:Found (?:\d+ warnings? and )?|\W+ )?(\d+) (?:error|problem|issue)s?(?: \((\d+) fixed|[.:]?$| \(| (?:in|found)\b)/;

export const isSyntaxError = (rule: string | undefined, text: string): boolean =>
  FATAL_RULE.test(rule ?? '') || FATAL_TEXT.test(text);

export class LineFindings {
  /** The line that best says why it failed. */
  lastWords = '';
  /** What it said beside its findings, without the numbers. */
  readonly chatter = new Set<string>();
  private crash: string | undefined;
  private lastLine = '';
  private needsJUnit = false;
  private complaint: string | undefined;
  private exception: string | undefined;
  private counted = 0;
  private hasAllClear = false;
  /** The last line that was not indented. */
  private heading = '';
  /** It is held until its message has ended. */
  private open: Partial<Record<string, string>> | undefined;

  constructor(private readonly add: (one: Diagnostic) => void) {}

  /** It has not said that all is well, but something else, which it did not say beside findings that could be read. */
  isUnclear(usual: readonly string[] = []): boolean {
    return !this.hasAllClear && [...this.chatter].some((line) => !usual.includes(line));
  }

  read(line: string): void {
    const { text = '' } = this.open ?? {};
    if (this.open && this.continues(text, line)) {
      if (text.length < MAX_CONTINUED_CHARS) this.open.text += `${/^\s/.test(line) ? '\n' : ' '}${line}`;
      return;
    }
    this.end();
    if (BAD_SETTINGS.test(line)) this.crash ??= `could not start: ${line}`;
    else if (this.readFinding(line)) this.lastLine = '';
    else this.readOther(line);
  }

  end(): void {
    if (this.open) this.add(diagnosticOf(this.open));
    this.open = undefined;
  }

  /** What shows that the tool did not get to the end. Most tools exit with 1 for findings, and with more for trouble. */
  crashOf(code = 0): string | undefined {
    const isDying = DYING.test(this.lastLine) || (code > 1 && /^Error\b/.test(this.lastLine));
    return this.crash ?? (isDying ? `crashed: ${this.lastLine}` : undefined);
  }

  /** Why there may be more than the `count` findings that were read. */
  doubt(count: number): string | undefined {
    if (this.needsJUnit) return 'ran pytest without a report. Give it --junitxml=FILE, and name that as items.report';
    if (count < this.counted) return `counts ${plural(this.counted, 'finding')}, but ${count} could be read`;
    return count === 0 && this.complaint ? `printed what cannot be read as findings: ${this.complaint}` : undefined;
  }

  /** tsc and go indent the rest of a message. mypy's --pretty wraps it, and ends it with the rule. */
  private continues(text: string, line: string): boolean {
    if (CRASH.test(line)) return false;
    if (text.startsWith('error TS') ? /^ {2,}[^\s~]/.test(line) : /^\t\S/.test(line)) return true;
    const isWrapped = /\.pyi?$/.test(this.open?.file ?? '') && text.startsWith('error: ') && !TRAILING_RULE.test(text);
    return isWrapped && /^\S/.test(line) && ![...LOCATED, SUMMARY, DYING].some((pattern) => pattern.test(line));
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
      if (!NOTE.test(found.text ?? '') || LOW_SEVERITY.test(found.text ?? '')) this.open = { ...found };
      return true;
    }
    return false;
  }

  private readOther(line: string): void {
    if (/^[^\s\d]/.test(line)) this.heading = this.lastLine = line;
    else this.heading = OXLINT_HEADING.exec(line)?.[1] ?? this.heading;
    if (!BANNER.test(line) && this.chatter.size < MAX_CHATTER.lines)
      this.chatter.add(line.slice(0, MAX_CHATTER.chars).replace(/[\d.,]*\d/g, '0'));
    this.hasAllClear ||= ALL_CLEAR.test(line);
    this.needsJUnit ||= PYTEST_FAILURES.test(line);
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
