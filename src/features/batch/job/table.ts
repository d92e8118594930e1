import { CsvError, parse } from 'csv-parse/sync';
import { UserError } from '../../../core/errors';
import { MAX_ITEMS } from '../../../core/job';
import { oneLine, plural } from '../../../core/text';
import { withoutStacks } from '../../../platform/files/flaw';
import { assertFewColumns, assertFewEnough, columnOf, DEPENDS_ON, type Row, rowUnder } from './row';

const DELIMITERS = [',', ';', '\t', '|'];
/** The header is among this many rows from the top. */
const TOP_ROWS = 12;
/** Each delimiter is tried on this much. */
const SAMPLE_CHARS = 250_000;
/** These two bound the parser's time. Rows with nothing but separators count, unless they come last. */
const MAX_SEPARATORS = 2_000_000;
const MAX_ROWS = 100_000;
const USUAL_HEADER = new RegExp(
  `^(?:(?:${`app component description dir directory file folder id item key module name note owner package path pkg project
    repo repository service target task title url`.replace(/\s+/g, '|')})s?_?)+$`,
);

interface TableLine {
  readonly number: number;
  readonly cells: readonly string[];
}

/** Reads CSV, with any of the usual separators. `wanted` are the columns that the job names, by which a header can be known. */
export function tableRows(file: string, content: string, wanted: ReadonlySet<string>): Row[] {
  const declared = /^"?sep=(.)"?[,;\t]*(?=\n)/i.exec(content);
  const text = content.slice(declared?.[0].length);
  const sample = text.slice(0, SAMPLE_CHARS);
  const preferred = /\.csv$/i.test(file) ? ',' : '\t';
  const delimiters = declared?.[1] ? [declared[1]] : [...new Set([preferred, ...DELIMITERS])];
  const [best, second] = delimiters
    .flatMap((delimiter) => {
      const header = headerAmong(linesOf(file, sample, delimiter, true), wanted);
      return header ? { delimiter, header, width: header.cells.length } : [];
    })
    .sort((a, b) => b.width - a.width);
  if (!best) {
    const [first] = linesOf(file, sample, preferred, true);
    if (!first && sample === text) return [];
    if (!first) throw new UserError(`${file} has no header in its first ${plural(SAMPLE_CHARS, 'character')}.`);
    throw new UserError(
      `${file}:${first.number}: cannot tell whether "${oneLine(first.cells.join(preferred), 60)}" is a header or an item. ` +
        'Give the file a header that calls one column "item".',
    );
  }
  const { delimiter, header, width } = best;
  if (width > 1 && width === second?.width) {
    const either = [delimiter, second.delimiter].map((one) => JSON.stringify(one)).join(' or ');
    throw new UserError(`${file}: ${either} could separate the columns. Say which in a first line, such as sep=;`);
  }

  const body = linesOf(file, filledPart(file, text, delimiter), delimiter, false).filter(
    ({ number }) => number > header.number,
  );
  assertFewEnough(body.length, file);
  const names = header.cells.slice(0, header.cells.findLastIndex(Boolean) + 1);
  assertFewColumns(names.length, `${file}:${header.number}`);
  const columns = names.map(columnOf);
  const firstNamed = columns.includes('item') ? 0 : names.findIndex(Boolean);
  // Files that were joined repeat their header.
  const repeat = header.cells.join();
  return body.filter(({ cells }) => cells.join() !== repeat).map(rowOn);

  function rowOn({ number, cells }: TableLine): Row {
    const where = `${file}:${number}`;
    const stray = cells.slice(names.length).find(Boolean);
    if (stray) {
      throw new UserError(`${where}: "${oneLine(stray)}" is in no column. Quote a value that holds the separator.`);
    }
    const missing = names.find((_, at) => at >= cells.length && wanted.has(columns[at] ?? ''));
    if (missing) throw new UserError(`${where}: the row ends before the column "${missing}". Complete or remove it.`);
    if (cells.slice(0, firstNamed).some(Boolean)) {
      throw new UserError(`${file}:${header.number}: the first column has no name. Call the items' column "item".`);
    }
    return rowUnder(columns, where, cells);
  }
}

/** A spreadsheet may save a million blank rows below the last item. */
function filledPart(file: string, text: string, delimiter: string): string {
  const blanks = `${delimiter} \t\n`;
  let last = text.length - 1;
  while (last > 0 && blanks.includes(text.charAt(last))) last -= 1;
  const end = text.indexOf('\n', last);
  const filled = end < 0 ? text : text.slice(0, end);
  if (filled.split(delimiter, MAX_SEPARATORS + 2).length - 1 <= MAX_SEPARATORS) return filled;
  throw new UserError(
    `${file} has over ${plural(MAX_SEPARATORS, 'separator')}. Remove the columns that the job does not use.`,
  );
}

/** The rows that hold anything. A sample forgives broken quotes, since its delimiter may be the wrong one. */
function linesOf(file: string, text: string, delimiter: string, isSample: boolean): TableLine[] {
  const lines: TableLine[] = [];
  const most = isSample ? TOP_ROWS : TOP_ROWS + MAX_ITEMS + 1;
  let rows = 0;
  try {
    withoutStacks(() =>
      parse(text, {
        delimiter,
        trim: true,
        relax_quotes: true,
        relax_column_count: true,
        skip_empty_lines: true,
        on_record: (cells, { lines: number }) => {
          const trimmed = cells.map((cell) => cell.trim());
          if (trimmed.some(Boolean)) lines.push({ number, cells: trimmed });
          // The parser's own limit would count blank rows too.
          if (++rows > MAX_ROWS || lines.length === most) throw new Error('Enough has been read.');
          return undefined;
        },
      }),
    );
  } catch (error) {
    if (rows > MAX_ROWS && !isSample)
      throw new UserError(`${file} has over ${plural(MAX_ROWS, 'row')}. Remove the blank ones.`);
    if (rows > MAX_ROWS || lines.length === most) return lines;
    if (!(error instanceof CsvError)) throw error;
    if (!isSample) throw new UserError(`${file}: a quote is out of place after line ${lines.at(-1)?.number ?? 0}.`);
  }
  return lines;
}

/** Taking an item for the header would drop it unseen, so a row has to show that it is one. */
function headerAmong(lines: readonly TableLine[], wanted: ReadonlySet<string>): TableLine | undefined {
  const isWide = ({ cells }: TableLine): boolean => cells.filter(Boolean).length > 1;
  const isWords = (cell: string): boolean => /^[\p{L}\p{M} _-]+$/u.test(cell);
  const namesItem = ({ cells }: TableLine): boolean => cells.some((cell) => cell.toLowerCase() === 'item');
  const isKnown = (cell: string): boolean =>
    wanted.has(columnOf(cell)) || columnOf(cell) === DEPENDS_ON || (isWords(cell) && USUAL_HEADER.test(columnOf(cell)));

  // Above a table of several columns, a row with one cell is a title.
  const first = lines.find(isWide) ?? lines[0];
  const named = lines.find(namesItem);
  if (!first || (named && (named.number <= first.number || !isWide(first)))) return named;
  // In a single column, a title and a header look alike.
  if (!isWide(first) && lines[1]?.cells.some(isKnown)) return undefined;
  if (first.cells.some(isKnown)) return first;
  const at = first.cells.findIndex(Boolean);
  const below = lines.filter(({ number }) => number > first.number).map(({ cells }) => cells[at] ?? '');
  const standsOut = isWords(first.cells[at] ?? '') && below.length > 0 && below.every((cell) => /\/|^\d+$/.test(cell));
  return named ?? (standsOut && isWide(first) ? first : undefined);
}
