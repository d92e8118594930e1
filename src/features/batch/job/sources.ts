// Where a job's items come from: its own list, a glob, a command or a file.
import { existsSync } from 'node:fs';
import path from 'node:path';
import { type Node, parseTree } from 'jsonc-parser';
import { ripgrep } from '../../../agent/tools/ripgrep';
import { UserError } from '../../../core/errors';
import { type Job, MAX_ITEMS, type SurveyItems } from '../../../core/job';
import { oneLine, plural } from '../../../core/text';
import { lineAt } from '../../../platform/files/flaw';
import { anchor, globMatcher } from '../../../platform/files/glob';
import { flawInJson } from '../../../platform/files/json';
import { absolutePath } from '../../../platform/files/paths';
import { MB } from '../../../platform/files/regular-file';
import { readJobText } from './job-file';
import { assertFewEnough, type Cell, ITEM_LIMIT, type Row, rowOf } from './row';
import { tableRows } from './table';

export type ListedItems = Exclude<Job['items'], SurveyItems>;

export interface ListingContext {
  readonly cwd: string;
  /** Gives the script's standard output, or throws. */
  readonly runCommand: (script: string) => Promise<string>;
  readonly signal: AbortSignal;
}

const MAX_LIST_MB = 32;
export const MAX_LIST_BYTES = MAX_LIST_MB * MB;
/** Blank ones too. A spreadsheet has up to 1,048,576 rows, and may save them all. */
const MAX_LIST_LINES = 1_100_000;
const SPLIT_IT = `Split it; a batch takes ${ITEM_LIMIT}.`;
const COMMAND_OUTPUT = 'The output of items.command';
/** For a `runCommand` that stops its command at `MAX_LIST_BYTES`. */
export const LIST_TOO_LONG = `${COMMAND_OUTPUT} is over ${MAX_LIST_MB} MB. ${SPLIT_IT}`;

/** Narrow enough to leave out a path such as `[id]/page.tsx`. */
const STARTS_AS_JSON = /^\s*(?:\{\s*"|\[\s*[{"\]]|\[[\d\s,.]+\]\s*$)/;
const JSON_SYNTAX = { allowTrailingComma: true };
const NAMES_HIDDEN = /(?:^|[/{,])\.(?![./])/;

/** At least one row, and at most MAX_ITEMS. `wanted` are the columns that the job's templates name. */
export async function readRows(
  items: ListedItems,
  wanted: ReadonlySet<string>,
  context: ListingContext,
): Promise<Row[]> {
  const { cwd, runCommand, signal } = context;
  if (Array.isArray(items)) return counted('The job', items.map(listedRow));
  if ('glob' in items) {
    const rows = (await globItems(items.glob, cwd, signal)).map((content) => ({ where: content, content }));
    return counted(`The glob ${oneLine(items.glob)} in ${cwd}`, rows);
  }
  if ('command' in items) {
    const source = COMMAND_OUTPUT;
    const text = await runCommand(items.command);
    if (Buffer.byteLength(text) > MAX_LIST_BYTES) throw new UserError(LIST_TOO_LONG);
    assertFewLines(source, text);
    return counted(source, STARTS_AS_JSON.test(text) ? jsonRows(source, text) : lineRows(source, text));
  }
  const file = absolutePath(cwd, items.file);
  const text = await readJobText(file, MAX_LIST_MB, SPLIT_IT);
  assertFewLines(file, text);
  return counted(file, fileRows(file, text, wanted));
}

function counted(source: string, rows: Row[]): Row[] {
  assertFewEnough(rows.length, source);
  if (rows.length > 0) return rows;
  throw new UserError(`${source} has no items, so the list is empty and there is nothing to do.`);
}

function assertFewLines(source: string, text: string): void {
  if (lineAt(text, text.length - 1) <= MAX_LIST_LINES) return;
  throw new UserError(
    `${source} has over ${plural(MAX_LIST_LINES, 'line')}. Remove the blank ones, or split it; a batch takes ${ITEM_LIMIT}.`,
  );
}

function listedRow(entry: Extract<Job['items'], unknown[]>[number], at: number): Row {
  const where = `items, entry ${at + 1}`;
  if (typeof entry !== 'object') return { where, content: String(entry) };
  return rowOf(
    where,
    Object.entries(entry).map(([key, cell]) => [key, Array.isArray(cell) ? cell.map(String) : String(cell ?? '')]),
  );
}

function fileRows(file: string, text: string, wanted: ReadonlySet<string>): Row[] {
  const extension = path.extname(file).toLowerCase();
  if (['.csv', '.tsv', '.tab'].includes(extension)) return tableRows(file, text, wanted);
  if (['.json', '.jsonl', '.ndjson'].includes(extension) || STARTS_AS_JSON.test(text)) return jsonRows(file, text);
  if (['.yaml', '.yml'].includes(extension)) throw new UserError(`${file}: a YAML list belongs in the job, as items.`);
  // Excel saves a table as "Unicode Text", with tabs and the extension .txt.
  if (/\S *\t[ \t]*\S/.test(text)) return tableRows(file, text, wanted);
  // `#123` may well be an item.
  return lineRows(file, text.replace(/^[ \t]*#+(?:[ \t].*)?$/gm, ''));
}

/** One row for each line that is not blank. */
function lineRows(source: string, text: string, isJson = false): Row[] {
  const rows: Row[] = [];
  for (const [at, raw] of text.split('\n').entries()) {
    const line = raw.trim();
    if (!line) continue;
    const where = `${source}:${at + 1}`;
    rows.push(isJson ? rowFrom(where, treeOf(source, line, at + 1), line) : { where, content: line });
    assertFewEnough(rows.length, source);
  }
  return rows;
}

/** Reads a JSON array, or one JSON value a line. A syntax tree, unlike JSON.parse, keeps `1.10` and long ids whole. */
function jsonRows(source: string, text: string): Row[] {
  if (!text.trimStart().startsWith('[')) return lineRows(source, text, true);
  const { children = [] } = treeOf(source, text, 1);
  assertFewEnough(children.length, source);
  return children.map((node, at) => rowFrom(`${source}, entry ${at + 1}`, node, text));
}

function treeOf(source: string, text: string, firstLine: number): Node {
  const flaw = flawInJson(text, JSON_SYNTAX);
  const tree = flaw ? undefined : parseTree(text, [], JSON_SYNTAX);
  if (tree) return tree;
  const { offset = 0, message = 'is not valid JSON' } = flaw ?? {};
  const line = firstLine + lineAt(text, offset) - 1;
  throw new UserError(`${source}:${line} ${message}. Give up to ${ITEM_LIMIT}, in one array or one on each line.`);
}

function rowFrom(where: string, node: Node, text: string): Row {
  const textOf = ({ type, value, offset, length }: Node): string =>
    type === 'string' ? String(value) : type === 'null' ? '' : text.slice(offset, offset + length);
  const cellOf = (value: Node): Cell => (value.type === 'array' ? (value.children ?? []).map(textOf) : textOf(value));
  if (node.type === 'array') throw new UserError(`${where} is a list. An item is a string, a number or an object.`);
  if (node.type !== 'object') return { where, content: textOf(node) };
  const cells = (node.children ?? []).flatMap(({ children: [key, value] = [] }) =>
    key && value ? [[textOf(key), cellOf(value)] as const] : [],
  );
  return rowOf(where, cells);
}

/** Folders are known by the files in them, so as in git an empty or wholly ignored one does not exist. */
async function globItems(pattern: string, cwd: string, signal: AbortSignal): Promise<string[]> {
  const wantsFolders = pattern.endsWith('/');
  const { folder, glob } = anchor(cwd, (path.isAbsolute(pattern) ? '' : './') + pattern.replace(/\/+$/, ''));
  if (!existsSync(folder)) return [];
  const matches = globMatcher(folder, glob);
  const inside = path.join(folder, '/');
  // As in a shell, `packages/*` does not mean `packages/.gitkeep`.
  const isShown = (entry: string): boolean =>
    NAMES_HIDDEN.test(glob) || !`/${entry.slice(inside.length)}`.includes('/.');

  const found = new Set<string>();
  const seen = new Set<string>();
  const take = (file: string): boolean => {
    for (let entry = file; entry.startsWith(inside) && !seen.has(entry); entry = path.dirname(entry)) {
      if (entry !== file) seen.add(entry);
      if (!(wantsFolders && entry === file) && isShown(entry) && matches(entry)) found.add(path.relative(cwd, entry));
    }
    return found.size <= MAX_ITEMS;
  };
  const search = (within: string): Promise<string | undefined> =>
    ripgrep({ flags: ['--files', '--no-ignore-dot'], within, separator: '\0', signal }, take);
  // ripgrep searches the folder that it is given even if git ignores it, so the search starts above. Trouble there
  // counts only if it lies in the folder too.
  const isSettled = inside.startsWith(path.join(cwd, '/')) && (await search(cwd)) === undefined;
  const trouble = isSettled ? undefined : await search(folder);
  if (trouble) throw new UserError(`items.glob: the list for ${pattern} would not be complete. ${trouble}`);
  // A command would take `-x` for an option.
  return [...found].sort().map((item) => (item.startsWith('-') ? `./${item}` : item));
}
