import type Anthropic from '@anthropic-ai/sdk';
import { z } from 'zod';
import { describeIssues } from '../../core/parse';
import { secretIn } from '../../platform/secrets/likely-secrets';
import type { Secrets } from '../../platform/secrets/redaction';
import { markdown, note } from './markdown';
import { CONFIDENCES, dayOf, expiryOf, isExpired, type MemoryFormat, TYPES } from './metadata';
import { assertName, INDEX, isOneOf, PERSONA, USER } from './names';
import { yaml } from './yaml';

/** MemoryRead can show a file of this size whole. */
export const MAX_FILE_CHARS = 50_000;

export const WRITE_TOOL = 'MemoryWrite';

export const writeSchema = z.object({
  file: z.string(),
  content: z.string(),
  type: z.enum(TYPES).optional(),
  confidence: z.enum(CONFIDENCES).optional(),
  expires: z.string().optional().describe('30d, or a date'),
});
export type MemoryWrite = z.infer<typeof writeSchema>;

/** The calls of a side answer do not pass through the tool pipeline. Throws unless this one is an allowed write. */
export function writeIn({ name, input }: Anthropic.ToolUseBlockParam, known?: Secrets): MemoryWrite {
  if (name !== WRITE_TOOL) throw new Error(`The model called a tool other than ${WRITE_TOOL}.`);
  const parsed = writeSchema.safeParse(input);
  if (!parsed.success) throw new Error(`The model's call was not valid. ${describeIssues(parsed.error)}`);
  assertAllowed(parsed.data, known);
  assertLasts(parsed.data);
  return parsed.data;
}

/** The write policy, for tool calls, extraction and dreams alike. Throws the reason for a refusal. */
export function assertAllowed({ file, content }: MemoryWrite, known: Secrets = []): void {
  if (content.length > MAX_FILE_CHARS) throw new Error(`content is over ${MAX_FILE_CHARS} characters. Save less.`);
  const secret = secretIn(content, known) ?? (secretIn(file, known) && 'a secret in the name of the file');
  if (secret) throw new Error(`Not saved: this looks like ${secret}. Save where a secret is kept, never its value.`);
  assertName(file);
  if (isOneOf(file, PERSONA)) throw new Error(`Only the user edits ${PERSONA}. Suggest the change to them.`);
  if (content.includes('\0') || !content.isWellFormed()) throw new Error('content is not plain text. Send only text.');
}

/** A model often mistakes the date, and its entry would replace the old one and never be loaded. */
export function assertLasts({ expires }: MemoryWrite): void {
  const now = Date.now();
  if (isExpired({ expires: expiryOf(expires, now) }, now)) {
    throw new Error(`Not saved: ${expires} has passed, since today is ${dayOf(now)}. Give a later date or a duration.`);
  }
}

/** What a file that holds `text` becomes. */
export function afterWrite(text: string, write: MemoryWrite, source: string, now: number): string {
  assertAllowed(write);
  const { file, content, type, confidence, expires } = write;
  const merged = formatOf(file).merge(text, {
    content: content.replace(/\r\n?/g, '\n').replace(/^\uFEFF/, ''),
    metadata: {
      type: type ?? (file.startsWith(USER) ? 'user' : 'project'),
      source,
      created: dayOf(now),
      confidence: confidence ?? 'medium',
      expires: expiryOf(expires, now),
    },
    hasOwnMetadata: (type ?? confidence ?? expires) !== undefined,
    now,
  });
  const { length } = formatOf(file).withoutExpired(merged, now);
  if (length > MAX_FILE_CHARS && merged.length > text.length) {
    throw new Error(`${file} would be over ${MAX_FILE_CHARS} characters. Remove entries, or use another file.`);
  }
  return merged;
}

export function formatOf(file: string): MemoryFormat {
  if (isNote(file)) return note;
  return /\.md$/i.test(file) ? markdown : yaml;
}

/** A write replaces all of it. */
export function isNote(file: string): boolean {
  return /\.md$/i.test(file) && !isOneOf(file, INDEX);
}
