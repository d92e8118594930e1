import { parseDocument } from 'yaml';
import { z } from 'zod';
import { unicodeEscape } from '../../core/text';
import { deadlineAt } from '../../core/time';

export const TYPES = ['user', 'feedback', 'project', 'reference'] as const;
export const CONFIDENCES = ['low', 'medium', 'high'] as const;
export const NEVER = 'never';

/** What an entry says of itself. It is kept in a comment, so the files stay plain Markdown and YAML. */
export interface Stamp {
  readonly type: (typeof TYPES)[number];
  readonly source: string;
  readonly created: string;
  readonly confidence: (typeof CONFIDENCES)[number];
  readonly expires: string;
}

/** Users edit stamps too, so one that is read may hold anything. */
export type FoundStamp = Readonly<Record<string, unknown>>;

const STAMP = /^\s*memory:\s*(\{.*\})\s*$/;

/** The text of the comment. With `>` escaped, no source can end it early. */
export function stampText({ type, source, created, confidence, expires }: Stamp): string {
  const quoted = JSON.stringify(source).replace(/[>\u2028\u2029]/g, unicodeEscape);
  return `memory: {type: ${type}, source: ${quoted}, created: ${created}, confidence: ${confidence}, expires: ${expires}}`;
}

export function stampIn(comment: string): FoundStamp | undefined {
  const fields = STAMP.exec(comment)?.[1];
  if (fields === undefined) return undefined;
  const document = parseDocument(fields, { schema: 'failsafe', logLevel: 'silent' });
  try {
    return z.record(z.string(), z.unknown()).parse(document.toJS());
  } catch {
    return {};
  }
}

/** An expiry that is not an ISO date never comes: guessing at 01/02/2027 could lose the entry. */
export function isExpired(stamp: FoundStamp | undefined, now: number): boolean {
  const expires = stamp?.expires;
  return typeof expires === 'string' && /^\d{4}-\d\d-\d\d/.test(expires) && Date.parse(expires) <= now;
}

/** A duration, a day or an instant, as a stamp holds it. */
export function expiryOf(text: string | undefined, now: number): string {
  if (text === undefined || text === NEVER) return NEVER;
  if (z.iso.date().safeParse(text).success) return text;
  const at = new Date(deadlineAt(text, now));
  if (at.getUTCFullYear() <= 9999) return at.toISOString();
  throw new Error('expires must be a duration, such as 30d or 12h, or a date, such as 2027-01-31.');
}

export function dayOf(time: number): string {
  return new Date(time).toISOString().slice(0, 10);
}

export interface Addition {
  readonly content: string;
  readonly stamp: Stamp;
  /** Whether the writer chose any of the stamp. If not, an entry that is written again unchanged keeps its own. */
  readonly isStampChosen: boolean;
  readonly now: number;
}

/** How one kind of memory file divides into entries. All text has LF line ends. */
export interface Format {
  /** Throws if that cannot be done without loss. */
  merge(text: string, addition: Addition): string;
  withoutExpired(text: string, now: number): string;
  /** What `text` holds for the entries that `content` would replace or remove. */
  touchedBy(text: string, content: string): string;
}
