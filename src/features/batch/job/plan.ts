import { existsSync } from 'node:fs';
import { UserError } from '../../../core/errors';
import { type Job, stagesOf, surveyOf } from '../../../core/job';
import { oneLine, plural } from '../../../core/text';
import { assertValuesStayText } from '../../../engines/templates/shell-safety';
import { type Fields, fillText, keyOf, placeholdersIn } from '../../../engines/templates/template';
import { assertGlobFits } from '../../../platform/files/glob';
import { absolutePath } from '../../../platform/files/paths';
import { type ListedItem, ordered, type PlannedItem } from './order';
import { assertFewColumns, type Cell, columnOf, DEPENDS_ON, type Row } from './row';
import { type ListingContext, readRows } from './sources';

/** The longest path. */
const MAX_ITEM_CHARS = 4096;
/** Linux allows a variable 128 KiB, and a character can take three bytes. */
const MAX_VALUE_CHARS = 32_000;
/** It is stored with each item. */
const MAX_NAME_CHARS = 1000;

const TEMPLATES = ['setup', 'codemod', 'verify', 'protect', 'mayEditChecks', 'testReport', 'commitMessage'];
/** These are checked as templates, or hold the names of items and folders. */
const CHECKED_ELSEWHERE = new Set([...TEMPLATES, 'prompt', 'finalCheck', 'dependsOn', 'cwd']);
const ALWAYS_KNOWN = ['item', 'name', 'previous', 'results', 'findings'];

interface Template {
  readonly field: string;
  readonly text: string;
  readonly isShell?: boolean;
  readonly isGlob?: boolean;
  /** What it may name, given an item's fields. */
  readonly scope?: (fields: Fields) => Fields;
}

/** Lists a job's items in the order in which they may start. Whatever is wrong with them is found here, at no cost. */
export async function planItems(job: Job, context: ListingContext): Promise<PlannedItem[]> {
  const { items } = job;
  if ('survey' in items) throw new UserError('items.survey has no list before it has been run.');
  assertNoneUnfilled(job);
  if (job.repo && 'file' in job.items && !existsSync(absolutePath(context.cwd, job.items.file))) {
    throw new UserError(
      `items.file: the default branch of ${job.repo} has no ${oneLine(job.items.file)}. Push it there, or list the items in the job.`,
    );
  }
  const wanted = new Set(
    templatesOf(job)
      .flatMap(({ text }) => placeholdersIn(text))
      .map(columnOf),
  );
  return planRows(job, await readRows(items, wanted, context));
}

export async function planRows(job: Job, rows: readonly Row[]): Promise<PlannedItem[]> {
  const templates = templatesOf(job);
  const entries = entriesOf(rows);
  const all = entries.map(({ fields }) => fields);
  assertNoneUnfilled(job, Object.keys(all[0] ?? {}));
  for (const { field, text, isShell, isGlob, scope = (fields: Fields) => fields } of templates) {
    await inField(field, async () => {
      fillText(text, scope(all[0] ?? {}));
      if (isGlob) assertGlobFits(text);
      if (isShell) await assertValuesStayText(text, all);
    });
  }
  for (const glob of Object.keys(job.regenerate ?? {})) await inField('regenerate', () => assertGlobFits(glob));
  return ordered(entries, job.dependsOn);
}

async function inField(field: string, check: () => void | Promise<void>): Promise<void> {
  try {
    await check();
  } catch (error) {
    throw error instanceof UserError ? new UserError(`${field}: ${error.message}`) : error;
  }
}

function templatesOf(job: Job): Template[] {
  const { each, gather } = stagesOf(job);
  const promptField = (at: number): string => (job.stages ? `stages.${at}.prompt` : 'prompt');
  return [
    ...each.map(({ prompt }, at) => ({
      field: promptField(at),
      text: prompt,
      scope: (fields: Fields) => ({
        ...fields,
        ...(at > 0 && { previous: '' }),
        ...(surveyOf(job) && { findings: '' }),
      }),
    })),
    { field: promptField(each.length), text: gather?.prompt ?? '', scope: () => ({ results: '' }) },
    { field: 'finalCheck', text: job.finalCheck ?? '', scope: () => ({}) },
    ...(['setup', 'codemod', 'verify'] as const).map((field) => ({ field, text: job[field] ?? '', isShell: true })),
    ...(['protect', 'mayEditChecks'] as const).flatMap((field) =>
      (job[field] ?? []).map((text) => ({ field, text, isGlob: true })),
    ),
    { field: 'testReport', text: job.testReport ?? '', isGlob: true },
    { field: 'commitMessage', text: job.commitMessage ?? '' },
  ];
}

/** Every entry gets every column, so a template that suits one suits all. */
function entriesOf(rows: readonly Row[]): ListedItem[] {
  const keys = rows.flatMap(({ content }) => (typeof content === 'string' ? [] : [...content.keys()]));
  const columns = [...new Set(keys)].filter((column) => column !== DEPENDS_ON);
  assertFewColumns(columns.length, 'The list of items');
  const long = columns.find((column) => column.length > MAX_NAME_CHARS);
  if (long)
    throw new UserError(
      `The name of the column "${oneLine(long)}" is over ${plural(MAX_NAME_CHARS, 'character')} long.`,
    );
  const itemColumn = columns.includes('item') ? 'item' : (columns[0] ?? 'item');

  return rows.map(({ where, content }) => {
    const cells = typeof content === 'string' ? new Map<string, Cell>([[itemColumn, content]]) : content;
    const item = cells.get(itemColumn) ?? '';
    if (typeof item !== 'string') throw new UserError(`${where}: the item, "${itemColumn}", is a list, not one value.`);
    if (!item.trim()) throw new UserError(`${where}: the item is empty. Fill in "${itemColumn}", or remove the entry.`);
    const fields: Record<string, string> = { item: checked(item, MAX_ITEM_CHARS, `${where}: the item`), name: '' };
    for (const column of columns) {
      fields[column] = checked([cells.get(column) ?? ''].flat().join(', '), MAX_VALUE_CHARS, `${where}: ${column}`);
    }
    const whole = item.toWellFormed();
    fields.name ||= whole.split('/').findLast(Boolean) ?? whole;
    return { where, item: whole, fields, after: cells.get(DEPENDS_ON) ?? [] };
  });
}

function checked(value: string, limit: number, what: string): string {
  if (value.includes('\0')) throw new UserError(`${what} holds a NUL character: "${oneLine(value)}". Remove it.`);
  if (value.length <= limit) return value.toWellFormed();
  throw new UserError(`${what} is over ${plural(limit, 'character')} long. Put the text in a file and name the file.`);
}

/**
 * Refuses a placeholder in a field that is no template. Only a name that the job could fill counts, since such a field
 * may well speak of another template language.
 */
function assertNoneUnfilled(job: Job, columns: readonly string[] = []): void {
  const known = new Set([...ALWAYS_KNOWN, ...columns].map(keyOf));
  for (const [field, value] of plainFields(job)) {
    const name = textsIn(value)
      .flatMap(placeholdersIn)
      .find((one) => known.has(keyOf(one)));
    if (name === undefined) continue;
    const placeholder = `{{${oneLine(name)}}}`;
    throw new UserError(
      `${field}: ${placeholder} would not be filled here. Placeholders can stand in prompts, ${TEMPLATES.join(', ')}. If you mean the braces themselves, write \\${placeholder}.`,
    );
  }
}

function plainFields({ items, stages = [], ...rest }: Job): [field: string, value: unknown][] {
  const under = (prefix: string, fields: object): [string, unknown][] =>
    Object.entries(fields).flatMap(([key, value]) => (CHECKED_ELSEWHERE.has(key) ? [] : [[prefix + key, value]]));
  return [
    ...under('', rest),
    ...under('items.', Array.isArray(items) ? {} : items),
    ...stages.flatMap((stage, at) => under(`stages.${at}.`, stage)),
  ];
}

function textsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return typeof value === 'object' && value !== null ? Object.entries(value).flat().flatMap(textsIn) : [];
}
