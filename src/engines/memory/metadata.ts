import { parseDocument } from 'yaml';
import { z } from 'zod';
import { tryOrUndefined } from '../../core/errors';
import { isMap } from '../../core/parse';
import { unicodeEscape } from '../../core/text';
import { deadlineAt } from '../../core/time';

export const TYPES = ['user', 'feedback', 'project', 'reference'] as const;
export const CONFIDENCES = ['low', 'medium', 'high'] as const;
export const NEVER = 'never';

/** What an entry says of itself. It is kept in a comment, so the files stay plain Markdown and YAML. */
export interface EntryMetadata {
  readonly type: (typeof TYPES)[number];
  readonly source: string;
  readonly created: string;
  readonly confidence: (typeof CONFIDENCES)[number];
  readonly expires: string;
}

/** Users edit metadata too, so what is read may hold anything. */
export type ParsedMetadata = Readonly<Record<string, unknown>>;

const METADATA = /^\s*memory:\s*(\{.*\})\s*$/;

/** The text of the comment. With `>` escaped, no source can end it early. */
export function metadataText({ type, source, created, confidence, expires }: EntryMetadata): string {
  const quoted = JSON.stringify(source).replace(/[>\u2028\u2029]/g, unicodeEscape);
  return `memory: {type: ${type}, source: ${quoted}, created: ${created}, confidence: ${confidence}, expires: ${expires}}`;
}

export function metadataIn(comment: string): ParsedMetadata | undefined {
  const fields = METADATA.exec(comment)?.[1];
  if (fields === undefined) return undefined;
  const document = parseDocument(fields, { schema: 'failsafe', logLevel: 'silent' });
  const value = tryOrUndefined((): unknown => document.toJS());
  return isMap(value) ? value : {};
}

/** An expiry that is not an ISO date never comes: guessing at 01/02/2027 could lose the entry. */
export function isExpired(metadata: ParsedMetadata | undefined, now: number): boolean {
  const expires = metadata?.expires;
  return typeof expires === 'string' && /^\d{4}-\d\d-\d\d/.test(expires) && Date.parse(expires) <= now;
}

/** A duration, a day or an instant, as metadata holds it. */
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

export interface MemoryAddition {
  readonly content: string;
  readonly metadata: EntryMetadata;
  /** Whether the writer chose any of the metadata. If not, an entry that is written again unchanged keeps its own. */
  readonly hasOwnMetadata: boolean;
  readonly now: number;
}

/** How one kind of memory file divides into entries. All text has LF line ends. */
export interface MemoryFormat {
  /** Throws if that cannot be done without loss. */
  merge(text: string, addition: MemoryAddition): string;
  withoutExpired(text: string, now: number): string;
  /** What `text` holds for the entries that `content` would replace or remove. */
  touchedBy(text: string, content: string): string;
}
