import type { TerminalReason } from './state';
import { oneLine } from './text';

/** Search attributes, all of type Keyword. They are set only in a namespace that has all four. */
export const SEARCH_ATTRIBUTES = {
  repository: 'LonghaulRepository',
  phase: 'LonghaulPhase',
  reason: 'LonghaulReason',
  batch: 'LonghaulBatch',
} as const;

/** Coarser than a status's phase, since each change is an event in history and a write to the index. */
export type ListedPhase = 'running' | 'approval' | 'idle' | 'paused' | 'closed';

/** The memo of a session or batch that the user started. `ls` reads it. */
export interface Memo {
  readonly task?: string;
  readonly cwd?: string;
  readonly model?: string;
  /** How it ended. */
  readonly reason?: TerminalReason | 'incomplete';
  readonly costUsd?: number;
  readonly isEstimate?: true;
}

/** What a workflow learns at its start of how to present itself. */
export interface Listing {
  readonly memo: Memo & { readonly cwd: string };
  /** Whether the namespace has the search attributes. */
  readonly isIndexed?: boolean;
}

/** The Web UI shows a workflow's summary as Markdown on one tab and as it is on another, so this escapes little. */
export function asMarkdown(text: string): string {
  return oneLine(text.replace(/[\\`*[<$]/g, '\\$&'));
}

const MAX_SLUG_CHARS = 36;
/** With the task's words, enough to tell apart the runs of a schedule or a script. */
const RANDOM_CHARS = 12;
/** An id goes where its task does not: into logs, spans, and branches on a forge. Masking knows only some secrets. */
const AFTER_SECRETS_LABEL =
  /(pass(?:word|wd|phrase|code)|pwd|secret|token(?!i)|credential|mnemonic|(?<![a-z])(?:key|pin|pass|seed)s?\b)[^]*/i;
/** No part of an address, an assignment, a flag or a random string is taken. */
const MAY_BE_PRIVATE = /[\d@=]|:\S|^-|[a-z][A-Z].*[a-z][A-Z].*[a-z][A-Z]/;

/** Such as `fix-the-failing-test-3f9a2c1b70de`, since an id is all that the Web UI's list shows of a task. */
export function idFor(task: string | undefined, uuid: string): string {
  const plain = (task ?? '')
    .slice(0, 500)
    .normalize('NFKD')
    .replace(/\{\{.*?\}\}|\[redacted .*?\]|\p{M}/gu, '')
    .replace(AFTER_SECRETS_LABEL, '$1');
  const words = plain.split(/\s+/).filter((word) => !MAY_BE_PRIVATE.test(word));
  let slug = '';
  for (const word of words
    .join(' ')
    .toLowerCase()
    .match(/\b[a-z]{1,15}\b/g) ?? []) {
    if (slug.length + word.length > MAX_SLUG_CHARS) break;
    slug += `${word}-`;
  }
  return slug ? slug + uuid.replaceAll('-', '').slice(0, RANDOM_CHARS) : uuid;
}
