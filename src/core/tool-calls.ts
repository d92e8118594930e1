import type { Spend } from './spend';

/** What the workflow knows of a call. Its input stays in the transcript. */
export interface CallFacts {
  readonly toolUseId: string;
  /** One line, such as `Edit src/a.ts`. */
  readonly summary: string;
  readonly isConcurrencySafe: boolean;
  readonly isCommand: boolean;
  readonly startsChild: boolean;
  readonly onInterrupt: 'cancel' | 'wait';
  /** Of a read that ran while the answer streamed. */
  readonly report?: CallReport;
}

export type CallStatus = 'ok' | 'error' | 'denied' | 'interrupted';

/** What the workflow learns of a result. The result itself stays in the journal. */
export interface CallReport {
  readonly status: CallStatus;
  readonly preview: string;
  /** The same for the same call with the same result. */
  readonly fingerprint: string;
  /** On classifying it. */
  readonly spend?: Spend;
  /** Why a hook wants the session to end. */
  readonly stop?: string;
}

/** Why a call was stopped, or never started. Where several causes hold, it is told the first of these. */
const STOP_CAUSES = [
  'fallback',
  'discarded',
  'sibling_error',
  'hook',
  'user',
  'deadline',
  'task_stop',
  'session_end',
] as const;
export type StopCause = (typeof STOP_CAUSES)[number];

export function firstCause(cause: StopCause, other: StopCause = cause): StopCause {
  return STOP_CAUSES.indexOf(cause) <= STOP_CAUSES.indexOf(other) ? cause : other;
}
