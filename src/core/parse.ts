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
