// Finds what went wrong in a log that is too long to be shown whole.
import { clip, head, plural, tail } from '../../core/text';

const anyOf = (...patterns: RegExp[]): RegExp => new RegExp(patterns.map(({ source }) => source).join('|'));

/** From the verdict of a test runner or a compiler, through an error that was logged, to a mere hint. */
const SIGNS = [
  anyOf(
    /^[ \t]*(?:not ok\b|[✕✖✗✘×❌]|● (?!Console)|\d+\) \S|(?:Failure|Error):$)|^E {3}|^_{3,} .+ _{3,}$|^---- .+ ----$/,
    /\bFAIL(?:ED|URE)?\b|\bAssertion(?:Failed)?Error\b|\bpanicked at\b|^panic: |^ERROR: \w+ \(/,
    /(?:^|[:)-] )(?:fatal )?error(?: ?\[?[A-Z]+\d+\]?)?: |\d:\d+ +error |^\S+:\d+:\d+: (?!warning|note)/,
  ),
  anyOf(
    /(?:Error|Exception)(?: \[\w+\])?: |\b(?:ERROR|FATAL|CRITICAL|CONFLICT)\b|\bERR!|^Traceback |^[ \t]*Failed\b|^fatal: /,
    /Segmentation fault|undefined reference|command not found|\*\*\* /,
  ),
  /\b(?:errors?|fail(?:s|ed|ures?|ing)?|expected|timed out|denied|not found|no such|cannot|could not|aborted|killed)\b/i,
];
const IN_ANY_LINE = SIGNS.map(({ source, flags }) => new RegExp(source, `${flags}m`));
const HINT = SIGNS.length - 1;
/** A test that passes may have any word in its name. */
const PASSES = /^\s*(?:ok\b|[✓✔√]|(?:--- )?PASS\b|# Subtest:|=== RUN)|\bPASSED\b|\.\.\. ok$|^(?:\d+ )?passed\b/;
/** It would take the room of what was expected and what came. */
const LIBRARY_FRAME = /^\s+at .*(?:node_modules\/|\bnode:)/;
const NONE_FAILED = /\b(?:0|no) (?:errors?|fail\w*)|\b(?:errors?|fail\w*)[:=]? ?0\b/gi;

const MAX_LINE_CHARS = 400;
const MAX_SCANNED_CHARS = 2000;
const [LINES_BEFORE, LINES_AFTER] = [3, 20];
const MAX_KEPT = [200, 200, 10];
/** Of lines that differ only in their numbers, the later ones give way to any other failure. */
const MAX_ALIKE = { preferred: 3, kept: 20 };
/** Of the room, what the failing lines may take before any gets the lines around it. */
const HEADLINE_SHARE = 0.6;
/** For a line's newline, and the mark that says where a section begins. */
const LINE_COST = { alone: 17, adjoining: 1 };
const COUNT_CHARS = 50;

interface FailureLine {
  readonly number: number;
  readonly rank: number;
  readonly text: string;
  readonly before: readonly string[];
  readonly after: string[];
}

/** Takes a log in pieces, and keeps only a bounded part of it. */
class FailureLines {
  /** Whether there is one, be it only in what is shown anyway. */
  hasAny = false;
  private readonly found: FailureLine[] = [];
  private readonly keptOf = SIGNS.map(() => 0);
  private readonly alike = new Map<string, number>();
  private total = 0;
  private number = 0;
  private unfinished = '';
  private recent: string[] = [];
  /** Those that still collect the lines after them. */
  private open: FailureLine[] = [];

  /** `shown` is what the reader gets anyway. */
  constructor(private readonly shown: string) {}

  add(piece: string): void {
    const text = this.unfinished + piece;
    const lines = text.split('\n');
    this.unfinished = lines.pop()?.slice(0, MAX_SCANNED_CHARS) ?? '';
    // Most of a log has no failure, and may have millions of lines.
    if (this.open.length === 0 && !IN_ANY_LINE.some((pattern) => pattern.test(text)))
      this.number += lines.splice(0, lines.length - LINES_BEFORE).length;
    for (const line of lines) this.addLine(line.slice(0, MAX_SCANNED_CHARS));
  }

  /** The clearest failures that fit `room`, with the lines around them, in the order of the log. */
  render(room: number): string {
    const chosen = new Map<number, string>();
    let used = COUNT_CHARS;
    const take = (number: number, line: string | undefined, limit: number): boolean => {
      if (line === undefined || chosen.has(number)) return line !== undefined;
      if (LIBRARY_FRAME.test(line)) return true;
      const text = clip(line.trimEnd(), MAX_LINE_CHARS);
      const cost =
        text.length + (chosen.has(number - 1) || chosen.has(number + 1) ? LINE_COST.adjoining : LINE_COST.alone);
      if (used + cost > limit) return false;
      used += cost;
      chosen.set(number, text);
      return true;
    };

    const ranked = this.found.toSorted((a, b) => a.rank - b.rank);
    const first = ranked.filter(({ number, text }) => take(number, text, room * HEADLINE_SHARE));
    let [growing, rising] = [first, first];
    for (let step = 1; step <= LINES_AFTER; step++) {
      growing = growing.filter(({ number, after }) => take(number + step, after[step - 1], room));
      rising = rising.filter(({ number, before }) => take(number - step, before.at(-step), room));
    }
    for (const { number, text } of ranked) take(number, text, room);

    const rows = [...chosen]
      .sort(([a], [b]) => a - b)
      .map(([number, text]) => (chosen.has(number - 1) ? text : `[Line ${number}]\n${text}`));
    const left = this.total - ranked.filter(({ number, rank }) => rank !== HINT && chosen.has(number)).length;
    return [...rows, ...(left > 0 && rows.length > 0 ? [`[And ${plural(left, 'more such line')}.]`] : [])].join('\n');
  }

  private addLine(line: string): void {
    this.number++;
    if (PASSES.test(line)) {
      [this.open, this.recent] = [[], []];
      return;
    }
    if (this.open.length > 0) this.open = this.open.filter(({ after }) => after.push(line) < LINES_AFTER);
    const sign = signOf(line);
    this.hasAny ||= sign >= 0;
    const isDetail = sign > 0 && /^\s/.test(line) && this.open.some(({ rank }) => rank === 0);
    if (sign >= 0 && !isDetail && !this.shown.includes(line)) this.note(line, sign);
    if (this.recent.push(line) > LINES_BEFORE) this.recent.shift();
  }

  private note(text: string, sign: number): void {
    if (sign !== HINT) this.total++;
    const kept = this.keptOf[sign] ?? 0;
    if (kept >= (MAX_KEPT[sign] ?? 0)) return;
    const shape = text.replace(/\d+/g, '0');
    const nth = (this.alike.get(shape) ?? 0) + 1;
    this.alike.set(shape, nth);
    if (nth > (sign === HINT ? 1 : MAX_ALIKE.kept)) return;
    this.keptOf[sign] = kept + 1;
    const rank = nth > MAX_ALIKE.preferred ? HINT + 1 + sign : sign;
    const failure = { number: this.number, rank, text, before: [...this.recent], after: [] };
    this.found.push(failure);
    this.open.push(failure);
  }
}

function signOf(line: string): number {
  const sign = SIGNS.findIndex((pattern) => pattern.test(line));
  if (sign !== HINT) return sign;
  // In TAP, such a line names the tests that follow.
  const isTitle = /^# (?!fail)/.test(line);
  return !isTitle && SIGNS[HINT]?.test(line.replace(NONE_FAILED, '')) ? sign : -1;
}

/** Of the room that a notice leaves. */
const SHARES = { start: 0.15, end: 0.3 };
const FAILURES_FOLLOW = ' These lines of it may show what went wrong:';
const END_FOLLOWS = '[Its end:]';
const SEPARATOR_CHARS = 8;

/** Lays out a log in `chars` characters: its start, a notice, its failures and its end. */
export class Abridgement {
  /** To be given all of the log. */
  readonly failures: FailureLines;
  private readonly room: number;

  /** `start` and `end` may be longer than what is shown of them. */
  constructor(
    private readonly start: string,
    private readonly end: string,
    private readonly notice: string,
    chars: number,
    /** What is enough for a log in which nothing fails. */
    private readonly quietChars = chars,
  ) {
    this.room = Math.max(0, chars - (notice + FAILURES_FOLLOW + END_FOLLOWS).length - SEPARATOR_CHARS);
    this.failures = new FailureLines(this.ends().join('\n'));
  }

  /** Without failures, their room goes to the end, where a summary is. */
  render(): string {
    this.failures.add('\n');
    if (!this.failures.hasAny && this.quietChars < this.room)
      return new Abridgement(this.start, this.end, this.notice, this.quietChars).render();
    const [start, end] = this.ends();
    const room = this.room - start.length;
    const failures = this.failures.render(room - end.length);
    if (failures === '') return [start, `[${this.notice}]`, tail(this.end, room)].join('\n\n');
    return [start, `[${this.notice}${FAILURES_FOLLOW}]\n${failures}`, `${END_FOLLOWS}\n${end}`].join('\n\n');
  }

  private ends(): [string, string] {
    const { start, end, room } = this;
    return [head(start, Math.floor(room * SHARES.start)), tail(end, Math.floor(room * SHARES.end))];
  }
}

/** At most `chars` characters of a log that is in memory. */
export function abridged(log: string, chars: number): string {
  if (log.length <= chars) return log;
  const abridgement = new Abridgement(log, log, 'Cut here.', chars);
  abridgement.failures.add(log);
  return abridgement.render();
}
