import { UserError } from '../../../core/errors';
import { MAX_ITEMS } from '../../../core/job';
import { plural } from '../../../core/text';
import { keyOf } from '../../../engines/templates/template';

export type Cell = string | readonly string[];

/** An item as its source gives it: alone, or among named columns. */
export interface Row {
  /** Where the user finds it, such as `items.csv:7`. */
  readonly where: string;
  readonly content: string | ReadonlyMap<string, Cell>;
}

export const DEPENDS_ON = 'dependsOn';

export const ITEM_LIMIT = plural(MAX_ITEMS, 'item');
const MAX_COLUMNS = 200;

export function columnOf(header: string): string {
  const key = keyOf(header);
  return /^depends_?on$/.test(key) ? DEPENDS_ON : key;
}

export function rowOf(where: string, cells: readonly (readonly [header: string, cell: Cell])[]): Row {
  assertFewColumns(cells.length, where);
  const [columns, values] = [cells.map(([header]) => columnOf(header)), cells.map(([, cell]) => cell)];
  return rowUnder(columns, where, values);
}

/** Leaves out the cells whose column has no name. */
export function rowUnder(columns: readonly string[], where: string, cells: readonly Cell[]): Row {
  const content = new Map<string, Cell>();
  for (const [at, column] of columns.entries()) {
    if (content.has(column)) throw new UserError(`${where}: two columns are called "${column}". Rename one.`);
    if (column) content.set(column, cells[at] ?? '');
  }
  return { where, content };
}

export function assertFewColumns(count: number, source: string): void {
  if (count > MAX_COLUMNS) throw new UserError(`${source} has over ${MAX_COLUMNS} columns. Remove some.`);
}

export function assertFewEnough(count: number, source: string): void {
  if (count <= MAX_ITEMS) return;
  throw new UserError(`${source} has more than ${ITEM_LIMIT}. Split them among several batches.`);
}
