import { CsvError, parse } from 'csv-parse/sync';
import { UserError } from '../../core/errors';
import { MAX_ITEMS } from '../../core/job';
import { oneLine } from '../../core/text';
import { assertFewColumns, assertFewEnough, columnOf, DEPENDS_ON, type Row, rowOf } from './row';

const DELIMITERS = [',', ';', '\t', '|'];
/** The header is among this many rows from the top. */
const TOP_ROWS = 12;
const USUAL_HEADER = new RegExp(
  `^(?:(?:${`app component description dir directory file folder id item key module name note owner package path pkg project
    repo repository service target task title url`.replace(/\s+/g, '|')})s?_?)+$`,
);

interface Line {
  readonly number: number;
  readonly cells: readonly string[];
}

/** Reads CSV and its kin. `wanted` are the columns that the job names, by which a header can be known. */
export function tableRows(file: string, content: string, wanted: ReadonlySet<string>): Row[] {
  const declared = /^"?sep=(.)"?[,;\t]*(?=\n)/i.exec(content);
  const text = content.slice(declared?.[0].length);
  const preferred = /\.csv$/i.test(file) ? ',' : '\t';
  const delimiters = declared?.[1] ? [declared[1]] : [...new Set([preferred, ...DELIMITERS])];
  const [best, rival] = delimiters
    .flatMap((delimiter) => {
      const header = headerAmong(linesOf(file, text, delimiter, true), wanted);
      return header ? { delimiter, header, width: header.cells.length } : [];
    })
    .sort((a, b) => b.width - a.width);
  if (!best) {
    const [first] = linesOf(file, text, preferred, true);
    if (!first) return [];
    throw new UserError(
      `${file}:${first.number}: cannot tell whether "${oneLine(first.cells.join(preferred), 60)}" is a header or an item. ` +
        'Give the file a header that calls one column "item".',
    );
  }
  const { delimiter, header, width } = best;
  if (width > 1 && width === rival?.width) {
    const either = [delimiter, rival.delimiter].map((one) => JSON.stringify(one)).join(' or ');
    throw new UserError(`${file}: ${either} could separate the columns. Say which in a first line, such as sep=;`);
  }

  const body = linesOf(file, text, delimiter, false).filter(({ number }) => number > header.number);
  assertFewEnough(body.length, file);
  const names = header.cells.slice(0, header.cells.findLastIndex(Boolean) + 1);
  assertFewColumns(names.length, `${file}:${header.number}`);
  // Files that were joined repeat their header.
  const repeat = header.cells.join();
  return body.filter(({ cells }) => cells.join() !== repeat).map(rowOn);

  function rowOn({ number, cells }: Line): Row {
    const where = `${file}:${number}`;
    const stray = cells.slice(names.length).find(Boolean);
    if (stray) {
      throw new UserError(`${where}: "${oneLine(stray)}" is in no column. Quote a value that holds the separator.`);
    }
    const missing = names.slice(cells.length).find((name) => wanted.has(columnOf(name)));
    if (missing) throw new UserError(`${where}: the row ends before the column "${missing}". Complete or remove it.`);
    if (!names.map(columnOf).includes('item') && cells.slice(0, names.findIndex(Boolean)).some(Boolean)) {
      throw new UserError(`${file}:${header.number}: the first column has no name. Call the items' column "item".`);
    }
    return rowOf(
      where,
      names.map((name, at) => [name, cells[at] ?? '']),
    );
  }
}

/** The rows that hold anything. A sample forgives broken quotes, since its delimiter may be the wrong one. */
function linesOf(file: string, text: string, delimiter: string, isSample: boolean): Line[] {
  const lines: Line[] = [];
  try {
    parse(text, {
      delimiter,
      trim: true,
      relax_quotes: true,
      relax_column_count: true,
      skip_empty_lines: true,
      skip_records_with_empty_values: true,
      to: isSample ? TOP_ROWS : TOP_ROWS + MAX_ITEMS + 1,
      on_record: (cells, { lines: number }) => {
        lines.push({ number, cells: cells.map((cell) => cell.trim()) });
        return cells;
      },
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    if (!isSample) throw new UserError(`${file}: a quote is out of place after line ${lines.at(-1)?.number ?? 0}.`);
  }
  return lines;
}

/** Taking an item for the header would drop it unseen, so a row has to show that it is one. */
function headerAmong(lines: readonly Line[], wanted: ReadonlySet<string>): Line | undefined {
  const isWide = ({ cells }: Line): boolean => cells.filter(Boolean).length > 1;
  const isWords = (cell: string): boolean => /^[\p{L}\p{M} _-]+$/u.test(cell);
  const namesItem = ({ cells }: Line): boolean => cells.some((cell) => cell.toLowerCase() === 'item');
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
