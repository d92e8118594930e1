import path from 'node:path';
import { UserError } from '../../../core/errors';
import type { Job } from '../../../core/job';
import { oneLine, plural } from '../../../core/text';
import { lineAt } from '../../../platform/files/flaw';
import { absolutePath } from '../../../platform/files/paths';
import { MB } from '../../../platform/files/size-limit';
import { globItems } from './glob-items';
import { jsonRows } from './json-list';
import { readText } from './read-text';
import { assertFewEnough, ITEM_LIMIT, type Row, rowOf } from './row';
import { tableRows } from './table';

export interface Surroundings {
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

/** At least one row, and at most MAX_ITEMS. `wanted` are the columns that the job's templates name. */
export async function readRows(items: Job['items'], wanted: ReadonlySet<string>, around: Surroundings): Promise<Row[]> {
  const { source, rows } = await read(items, wanted, around);
  if (rows.length === 0)
    throw new UserError(`${source} has no items, so the list is empty and there is nothing to do.`);
  assertFewEnough(rows.length, source);
  return rows;
}

async function read(
  items: Job['items'],
  wanted: ReadonlySet<string>,
  { cwd, runCommand, signal }: Surroundings,
): Promise<{ source: string; rows: Row[] }> {
  if (Array.isArray(items)) return { source: 'The job', rows: items.map(listedRow) };
  if ('glob' in items) {
    const paths = await globItems(items.glob, cwd, signal);
    return {
      source: `The glob ${oneLine(items.glob)} in ${cwd}`,
      rows: paths.map((content) => ({ where: content, content })),
    };
  }
  if ('command' in items) {
    const source = COMMAND_OUTPUT;
    const text = await runCommand(items.command);
    if (Buffer.byteLength(text) > MAX_LIST_BYTES) throw new UserError(LIST_TOO_LONG);
    assertFewLines(source, text);
    return { source, rows: STARTS_AS_JSON.test(text) ? jsonRows(source, text) : lineRows(source, text) };
  }
  const file = absolutePath(cwd, items.file);
  const text = await readText(file, MAX_LIST_MB, SPLIT_IT);
  assertFewLines(file, text);
  return { source: file, rows: fileRows(file, text, wanted) };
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

function lineRows(source: string, text: string): Row[] {
  const rows: Row[] = [];
  for (const [at, line] of text.split('\n').entries()) {
    if (line.trim()) rows.push({ where: `${source}:${at + 1}`, content: line.trim() });
    assertFewEnough(rows.length, source);
  }
  return rows;
}
