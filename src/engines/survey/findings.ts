// Reads what a compiler, linter or test runner found. Whatever leaves that in doubt is an error, and never zero.
import { createReadStream, existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { messageOf, UserError } from '../../core/errors';
import { clip, oneLine, plural } from '../../core/text';
import { plainText } from '../../platform/commands/plain-output';
import { hashOf, MB } from '../../platform/files/regular-file';
import { redacted, type Secrets } from '../../platform/secrets/redaction';
import { filesAt, relativeTo, textOf } from '../checks/test-report';
import { resultsIn, startsTests } from './failed-tests';
import { JsonFindings, startsJson } from './json-findings';
import { type Diagnostic, LineFindings } from './line-findings';

const MAX_FINDINGS = 200_000;
const MAX_REPORT_BYTES = 512 * MB;
const MAX_MESSAGE_CHARS = 1000;
const MAX_LINE_CHARS = 4000;
/** From here on, a shell says that it could not run the program, or that a signal ended it. */
const FIRST_SHELL_CODE = 126;
const MAY_START_JSON = /^[[{][\s{]*$/;
/** It exits with 1 when nothing matches. */
const ENDS_IN_GREP = /(?:^|\|)\s*(?:git )?(?:[ef]?grep|rg)\s(?:'[^']*'|"[^"]*"|[^|;&'"])*$/;
const COMPILER_LINE = /^[^\s#:(]+(?:\(\d+,\d+\)|:\d+(?::\d+)?)(?::| -) (?:error|warning)\b.*/gm;
const CUT_OFF = /^\[[\d,]+ bytes? of output did not fit and were dropped\.\]$/m;

export interface Finding {
  /** From the command's working directory. Empty if it has none. */
  readonly file: string;
  readonly line?: number;
  readonly column?: number;
  readonly message: string;
  readonly rule?: string;
  /** The rule, or else the message without its quoted names and numbers. For a failed test, its full name. */
  readonly kind: string;
  /** A syntax error, which hides other findings. */
  readonly isFatal?: true;
  readonly isTest?: true;
}

export interface SurveyRun {
  /** Holds all that the command printed. */
  readonly outputFile: string;
  /** Where it wrote its findings instead. */
  readonly report?: string | undefined;
  readonly cwd: string;
  readonly code?: number | undefined;
  readonly failure?: string | undefined;
  readonly secrets?: Secrets | undefined;
  readonly command?: string;
  /** The `chatter` of a run that had findings. Other words that are not understood never pass for none. */
  readonly usualChatter?: readonly string[] | undefined;
}

export interface SurveyReading {
  readonly findings: Finding[];
  /** The full names of the tests that passed. */
  readonly passed: string[];
  /** What it printed beside its findings. */
  readonly chatter: string[];
}

/** An error follows "The survey" in a sentence, and has no full stop. */
export async function readFindings(run: SurveyRun): Promise<SurveyReading | { error: string }> {
  try {
    return await readingOf(run);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    return { error: oneLine(redacted(messageOf(error), run.secrets ?? []), MAX_MESSAGE_CHARS) };
  }
}

async function readingOf(run: SurveyRun): Promise<SurveyReading> {
  const { outputFile, report, cwd, code, failure } = run;
  if (failure !== undefined && code === undefined) throw new UserError(failure);
  const { secrets = [] } = run;
  const list = new FindingList(cwd, await relativeTo(cwd), secrets);
  const output = await scan(outputFile, report === undefined ? list : undefined);
  const saying = output.lines.lastWords && `: ${output.lines.lastWords}`;
  if (code !== undefined && code >= FIRST_SHELL_CODE) throw new UserError(`${failure ?? 'was killed'}${saying}`);

  const files = report === undefined ? [outputFile] : await reportFiles(report, cwd);
  if (files.length === 0) throw new UserError(`did not write ${report}${saying}`);
  const passed: string[][] = [];
  let unclear: string | undefined;
  for (const file of files) {
    const source = file === outputFile ? output : await scan(file, list);
    // Failed tests print stack traces too.
    const doubt = source.hasTests ? undefined : (output.lines.crashOf(code) ?? source.doubt());
    if (doubt) throw new UserError(doubt);
    if (source.hasTests) passed.push(await addTests(await textOf(file), list, cwd, secrets));
    else if (source.lines.isUnclear(run.usualChatter)) unclear ??= source.lines.lastWords;
  }
  const hasNoMatch = code === 1 && !saying && ENDS_IN_GREP.test(run.command ?? '');
  if (list.findings.length === 0 && (failure !== undefined || code) && !hasNoMatch)
    throw new UserError(`${failure ?? `exited with code ${code}`}, and no finding could be read${saying}`);
  if (list.findings.length === 0 && unclear !== undefined)
    throw new UserError(`left neither a finding that can be read, nor word that there is none: ${unclear}`);
  return { findings: list.findings, passed: passed.flat(), chatter: [...output.lines.chatter] };
}

/** Adds the tests that failed, and what a compiler that ran after them found. Gives those that passed. */
async function addTests(text: string, list: FindingList, cwd: string, secrets: Secrets): Promise<string[]> {
  const { failed, passed } = await resultsIn(text, cwd, secrets);
  for (const test of failed) list.add(test);
  const lines = new LineFindings((one) => list.add(one));
  if (!/^\s*</.test(text)) for (const line of plainText(text).match(COMPILER_LINE) ?? []) lines.read(line);
  lines.end();
  return passed;
}

/** Reports of tests may be a folder or a glob. */
async function reportFiles(report: string, cwd: string): Promise<string[]> {
  const files = await filesAt(report, cwd);
  for (const file of files) {
    const { size } = await fs.stat(file);
    if (size > MAX_REPORT_BYTES) throw new UserError(`wrote a report of over ${MAX_REPORT_BYTES / MB} MB`);
    if (size === 0 && /\.(json|sarif|xml|tap)$/i.test(file)) throw new UserError(`left ${path.basename(file)} empty`);
  }
  return files;
}

interface SurveyScan {
  readonly lines: LineFindings;
  /** It holds results of tests, which are read in another way. */
  readonly hasTests: boolean;
  /** Why there may be more findings than were read. */
  doubt(): string | undefined;
}

/** One pass, in pieces. A JSON document may begin on any line, among npm's banners and warnings. */
async function scan(file: string, list: FindingList | undefined): Promise<SurveyScan> {
  let hasTests = false;
  let count = 0;
  const counting = (one: Diagnostic): void => {
    count += 1;
    list?.add(one);
  };
  const [lines, json] = [new LineFindings(counting), new JsonFindings(counting)];
  let rest = '';
  for await (const piece of piecesOf(file)) {
    if (list && CUT_OFF.test(rest + piece))
      throw new UserError('printed too much to keep. Have it write a file, and name that as items.report');
    rest += piece;
    while (rest && !hasTests) {
      const end = rest.indexOf('\n');
      if (json.isOpen || startsJson(rest)) rest = json.read(rest);
      else if (end < 0 || MAY_START_JSON.test(rest)) break;
      else {
        const line = plainText(rest.slice(0, Math.min(end, MAX_LINE_CHARS))).trimEnd();
        rest = rest.slice(end + 1);
        hasTests = startsTests(line);
        if (!hasTests) lines.read(line);
      }
    }
    rest = hasTests ? rest.slice(-MAX_LINE_CHARS) : rest.slice(0, MAX_LINE_CHARS);
  }
  if (!hasTests && rest) json.read(rest);
  lines.end();
  return { lines, hasTests, doubt: () => lines.crashOf() ?? json.doubt(count) ?? lines.doubt(count) };
}

async function* piecesOf(file: string): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  for await (const chunk of createReadStream(file)) yield decoder.decode(chunk as Buffer, { stream: true });
  yield `${decoder.decode()}\n`;
}

/** Findings as they are kept: masked, the same in every copy of the repository, and each once. */
class FindingList {
  readonly findings: Finding[] = [];
  private readonly seen = new Set<string>();
  private readonly texts = new Map<string, string>();

  constructor(
    private readonly cwd: string,
    private readonly relative: (text: string) => string,
    private readonly secrets: Secrets,
  ) {}

  add({ line, column, isFatal, test, ...given }: Diagnostic): void {
    const named = this.clean(given.file);
    const file = named && this.shared(path.posix.normalize(this.withoutLabel(named)));
    const message = this.shared(this.clean(given.message));
    const rule = given.rule && this.shared(this.clean(given.rule));
    const key = hashOf([file, line, column, rule, message].join('\0'));
    if (this.seen.has(key)) return;
    if (this.seen.add(key).size > MAX_FINDINGS)
      throw new UserError(`has over ${plural(MAX_FINDINGS, 'finding')}. Narrow it to some folders or rules`);
    this.findings.push({
      file,
      ...(line && { line }),
      ...(column && { column }),
      message,
      ...(rule && { rule }),
      kind: test ?? (rule || this.shared(blanked(message))),
      ...(isFatal && { isFatal }),
      ...(test !== undefined && { isTest: true }),
    });
  }

  /** A name may have spaces, or stand after some words, as in `[lint] src/a.js`. */
  private withoutLabel(named: string): string {
    if (!named.includes(' ') || this.texts.has(named)) return named;
    const endings = named.split(' ').map((_, at, words) => words.slice(at).join(' '));
    return endings.find((file) => existsSync(path.resolve(this.cwd, file))) ?? named;
  }

  private clean(text: string): string {
    return clip(this.relative(redacted(plainText(text), this.secrets)).trim(), MAX_MESSAGE_CHARS);
  }

  /** Most texts come many times. Each is a copy, since a slice would keep all of the piece that it was cut from. */
  private shared(text: string): string {
    const known = this.texts.get(text);
    if (known !== undefined) return known;
    const copy = Buffer.from(text).toString();
    this.texts.set(copy, copy);
    return copy;
  }
}

function blanked(message: string): string {
  return message
    .replace(/\n.*/s, '')
    .replace(/(?<!\w)'[^']*'|"[^"]*"|`[^`]*`|‘[^’]*’/g, '_')
    .replace(/\b\d+\b/g, '_');
}
