import type { z } from 'zod';
import { UserError } from './errors';
import { clip } from './text';

export const MAX_LISTED_PROBLEMS = 10;
const MAX_PROBLEM_CHARS = 1000;

export type Schema<T> = z.ZodType<T>;

/** The first problems, each with the name of its field, on one line. */
export function describeIssues({ issues }: z.ZodError): string {
  const listed = issues
    .slice(0, MAX_LISTED_PROBLEMS)
    .map(({ path, message }) => clip(path.length ? `${path.join('.')}: ${message}` : message, MAX_PROBLEM_CHARS));
  const rest = issues.length - listed.length;
  return [...listed, ...(rest > 0 ? [`and ${rest} more`] : [])].join('; ');
}

/** Parses what a user wrote, or says what is wrong with `what`. */
export function parseOrExplain<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const parsed = schema.safeParse(value);
  if (!parsed.success) throw new UserError(`${what} is not valid. ${describeIssues(parsed.error)}`);
  return parsed.data;
}

export function isMap(value: unknown): value is Readonly<Record<string, unknown>> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The name that `typed` most likely misspells or starts. One such as `plugin:skill` also goes by what follows the colon. */
export function nearestName(typed: string, names: readonly string[], maxSlips: number): string | undefined {
  const word = typed.toLowerCase();
  const slipsTo = (name: string): number => (name.startsWith(word) ? 1 : editDistance(word, name));
  return names
    .map((name) => ({
      name,
      slips: Math.min(...[name, name.replace(/.*:/, '')].map((one) => slipsTo(one.toLowerCase()))),
    }))
    .filter(({ slips }) => slips <= maxSlips)
    .toSorted(
      (a, b) => a.slips - b.slips || Math.abs(a.name.length - word.length) - Math.abs(b.name.length - word.length),
    )[0]?.name;
}

/** Two letters that have changed places count as one slip. */
function editDistance(a: string, b: string): number {
  const rows = [Array.from({ length: b.length + 1 }, (_, j) => j)];
  const at = (i: number, j: number): number => rows[i]?.[j] ?? Infinity;
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    rows.push(row);
    for (let j = 1; j <= b.length; j++) {
      const swapped = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? at(i - 2, j - 2) + 1 : Infinity;
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]), swapped));
    }
  }
  return at(a.length, b.length);
}
