// Reads findings from SARIF and from the JSON of ESLint and other linters, one entry at a time.
import path from 'node:path';
import { unescape } from 'node:querystring';
import { z } from 'zod';
import { tryOrUndefined } from '../../core/errors';
import { type Diagnostic, isSyntaxError, pathOf } from './line-findings';

/** What comes before the bracket of a list whose entries are parsed one by one. */
const LIST_OF_ENTRIES = /^\[$|"(?:results|diagnostics)"\s*:\s*\[$/;
const KEY_CHARS = 40;

export const startsJson = (text: string): boolean => /^(?:\{\s*"|\[\s*(?:\{\s*"|\]\s*?\n))/.test(text);

const text = z
  .string()
  .nullish()
  .transform((value) => value ?? undefined);
const number = z
  .number()
  .nullish()
  .transform((value) => value ?? undefined);

const eslintFile = z.object({
  filePath: z.string(),
  messages: z.array(
    z.object({ ruleId: text, message: z.string(), line: number, column: number, fatal: z.boolean().optional() }),
  ),
});
const ruffEntry = z.object({
  filename: z.string(),
  code: text,
  message: z.string(),
  location: z.object({ row: number, column: number }),
});
const oxlintEntry = z.object({
  filename: z.string(),
  code: text,
  message: z.string(),
  labels: z.array(z.object({ span: z.object({ line: number, column: number }) })),
});

const artifactLocation = z.object({ uri: text, uriBaseId: text, index: number });
const sarifMessage = z.object({ text, id: text });
const sarifResult = z.object({
  ruleId: text,
  rule: z.object({ id: text }).optional(),
  ruleIndex: number,
  kind: text,
  level: text,
  baselineState: text,
  message: sarifMessage,
  suppressions: z.array(z.object({ status: text })).nullish(),
  locations: z
    .array(
      z.object({
        physicalLocation: z
          .object({
            artifactLocation: artifactLocation.optional(),
            region: z.object({ startLine: number, startColumn: number }).optional(),
          })
          .optional(),
      }),
    )
    .optional(),
});
const notifications = z.array(sarifResult).default([]);
const sarifRun = z.object({
  tool: z.object({ driver: z.object({ rules: z.array(z.object({ id: text })).nullish() }) }).optional(),
  originalUriBaseIds: z.record(z.string(), artifactLocation).optional(),
  artifacts: z.array(z.object({ location: artifactLocation.optional() })).optional(),
  invocations: z
    .array(
      z.object({
        executionSuccessful: z.boolean().optional(),
        toolConfigurationNotifications: notifications,
        toolExecutionNotifications: notifications,
      }),
    )
    .default([]),
  /** By now, each is its place among the entries that were taken out. */
  results: z.array(z.number()).nullish(),
});
const sarifLog = z.object({ runs: z.array(sarifRun) });
const emptied = z.array(z.number());
const plainLog = z.union([emptied, z.object({ results: emptied }), z.object({ diagnostics: emptied })]);

type SarifResult = z.output<typeof sarifResult>;
type SarifRun = z.output<typeof sarifRun>;

/** ESLint's entries carry the source of each file, so a document is never held whole. */
export class JsonFindings {
  private depth = 0;
  private isInString = false;
  private isEscaped = false;
  /** The depth inside the list whose entries are being taken out. */
  private listDepth: number | undefined;
  /** The document so far, with a number in place of each entry. */
  private outline = '';
  private entry: string | undefined;
  /** These need the rest of their document, which may come after them. */
  private results: SarifResult[] = [];
  private problem: string | undefined;
  private hasUnknown = false;

  constructor(private readonly add: (one: Diagnostic) => void) {}

  get isOpen(): boolean {
    return this.depth > 0;
  }

  /** Returns what follows the document, if it ends in this piece. */
  read(piece: string): string {
    let from = 0;
    const take = (to: number): string => piece.slice(from, (from = to));
    for (let at = 0; at < piece.length; at++) {
      const char = piece[at];
      if (this.isEscaped) this.isEscaped = false;
      else if (char === '"') this.isInString = !this.isInString;
      else if (this.isInString) this.isEscaped = char === '\\';
      else if (char === '{' || char === '[') {
        if (this.depth++ === this.listDepth) {
          this.outline += take(at);
          this.entry = '';
        } else if (char === '[' && this.listDepth === undefined) {
          const before = take(at + 1);
          const key = before.length < KEY_CHARS ? this.outline.slice(-KEY_CHARS) + before : before.slice(-KEY_CHARS);
          if (LIST_OF_ENTRIES.test(key)) this.listDepth = this.depth;
          this.outline += before;
        }
      } else if (char === '}' || char === ']') {
        if (this.depth-- === this.listDepth) this.listDepth = undefined;
        else if (this.depth === this.listDepth) {
          this.outline += this.results.length;
          this.readEntry(this.entry + take(at + 1));
          this.entry = undefined;
        }
        if (this.depth > 0) continue;
        this.readOutline(this.outline + take(at + 1));
        [this.outline, this.results] = ['', []];
        return take(piece.length);
      }
    }
    if (this.entry === undefined) this.outline += take(piece.length);
    else this.entry += take(piece.length);
    return '';
  }

  /** Why there may be more than the `count` findings that were read. */
  doubt(count: number): string | undefined {
    if (this.isOpen) return 'left JSON that is cut short';
    return (
      this.problem ?? (this.hasUnknown && count === 0 ? 'left JSON that is neither SARIF nor ESLint’s' : undefined)
    );
  }

  private parsed(json: string): unknown {
    const value = tryOrUndefined((): unknown => JSON.parse(json));
    if (value === undefined) this.problem ??= 'left JSON that is broken';
    return value;
  }

  private readEntry(json: string): void {
    const entry = this.parsed(json);
    const result = sarifResult.safeParse(entry).data;
    const found = result ? [] : diagnosticsIn(entry);
    if (result) this.results.push(result);
    if (!found) this.problem ??= 'left JSON that is neither SARIF nor ESLint’s';
    for (const one of found ?? []) this.add(one);
  }

  private readOutline(json: string): void {
    const outline = this.parsed(json);
    const runs = sarifLog.safeParse(outline).data?.runs;
    if (runs?.length === 0) this.problem ??= 'left SARIF without a run';
    else if (runs) for (const run of runs) this.readRun(run);
    else if (this.results.length > 0) this.problem ??= 'left SARIF that is not valid';
    else if (!plainLog.safeParse(outline).success) this.hasUnknown = true;
  }

  private readRun(run: SarifRun): void {
    if (!run.results) this.problem ??= 'left SARIF without results';
    for (const result of (run.results ?? []).flatMap((at) => this.results[at] ?? []))
      if (isProblem(result)) this.add(diagnosticIn(result, run));
    for (const { executionSuccessful, toolConfigurationNotifications, toolExecutionNotifications } of run.invocations) {
      const errors = [...toolConfigurationNotifications, ...toolExecutionNotifications]
        .filter(({ level }) => level === 'error')
        .map((one) => diagnosticIn(one, run));
      // This is where ESLint puts a file that it could not parse.
      for (const error of errors) if (error.file) this.add({ ...error, isFatal: true });
      const general = errors.find(({ file }) => !file);
      if (general || (executionSuccessful === false && errors.length === 0))
        this.problem ??= `says that it did not finish${general ? `: ${general.message}` : ''}`;
    }
  }
}

function diagnosticsIn(entry: unknown): Diagnostic[] | undefined {
  const eslint = eslintFile.safeParse(entry).data;
  if (eslint) {
    const file = eslint.filePath;
    return eslint.messages.map(({ ruleId, fatal, ...rest }) => ({ ...rest, file, rule: ruleId, isFatal: fatal }));
  }
  const other = ruffEntry.safeParse(entry).data ?? oxlintEntry.safeParse(entry).data;
  if (!other) return undefined;
  const { filename: file, code: rule, message } = other;
  const place =
    'location' in other ? { line: other.location.row, column: other.location.column } : other.labels[0]?.span;
  return [{ file, ...place, message, rule, isFatal: !rule || isSyntaxError(rule, message) }];
}

function isProblem({ kind = 'fail', level, baselineState, suppressions }: SarifResult): boolean {
  const isSuppressed = suppressions?.some(({ status = 'accepted' }) => status === 'accepted');
  return /^(fail|open|review)$/.test(kind) && level !== 'none' && baselineState !== 'absent' && !isSuppressed;
}

function diagnosticIn(result: SarifResult, run: SarifRun): Diagnostic {
  const { artifactLocation: named, region } = result.locations?.[0]?.physicalLocation ?? {};
  const { uri = '', uriBaseId = '' } = (named?.uri ? named : run.artifacts?.[named?.index ?? -1]?.location) ?? {};
  const base = run.originalUriBaseIds?.[uriBaseId]?.uri ?? '';
  const decoded = (one: string): string => (one.startsWith('file:') ? pathOf(one) : unescape(one));
  const rule = result.ruleId ?? result.rule?.id ?? run.tool?.driver.rules?.[result.ruleIndex ?? -1]?.id;
  const message = result.message.text ?? result.message.id ?? rule ?? '';
  return {
    file: !uri || /^(file:|\/)/.test(uri) ? decoded(uri) : path.posix.join(decoded(base), decoded(uri)),
    line: region?.startLine,
    column: region?.startColumn,
    message,
    rule,
    isFatal: isSyntaxError(rule, message),
  };
}
