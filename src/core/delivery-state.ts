// A pull request's state machine. Its record is stored in each state in brackets.
//
//   [waiting] ─► checked on the base ─► [opening] ─► [open] ─► [merged] or [closed], by a person, who may reopen it
//     │   ▲                                           │  ▲
//     ▼   │ a conflict, or a failed check             ▼  │ a red CI run, a review, or a conflict
//     [fix] ─► [failed]                            [fix] ─► [outbox]: a push, then a reply
import type { PullState } from './delivery';

interface WorkRange {
  readonly base: string;
  readonly commit: string;
}

/** Why an agent is called. `stale` work no longer fits the base, and has yet to be opened. */
export type FixCause = 'ci' | 'review' | 'conflict' | 'stale';

export interface PullFix {
  /** Names its ledger, which has a plan of one item. */
  readonly id: string;
  readonly cause: FixCause;
  /** The commits that the pull request's branch and its base were at. */
  readonly head: string;
  readonly base: string;
  /** The keys of what it answers. */
  readonly answers: readonly string[];
  /** The commit whose item's conversation it resumes. */
  readonly resumes: string;
  readonly thread?: number;
}

/** It is stored before anything is sent, so every attempt sends the same. */
export interface PullOutbox {
  readonly push?: {
    readonly from: string;
    readonly to: string;
    readonly cause: FixCause;
    /** The agent's, for the reply. */
    readonly answer?: string;
  };
  readonly reply: { readonly marker: string; readonly body: string; readonly thread?: number };
  readonly answers: readonly string[];
}

export interface PullRecord {
  readonly status: 'waiting' | 'opening' | 'open' | 'merged' | 'closed' | 'failed';
  readonly reason?: string;
  /** It did not hold on this commit of the base, and is tried again on the next. */
  readonly waitsForBase?: string;
  /** It failed because the pull request at this position was not merged, which may yet change. */
  readonly lacks?: number;
  /** What an agent made of its commits, to fit the base. */
  readonly reworked?: WorkRange;
  /** What it is opened with, and the checks that this passed. */
  readonly opened?: WorkRange & { readonly checks: readonly string[] };
  readonly number?: number;
  readonly url?: string;
  /** The names of its two branches. A person may rename either, or point it at another base. */
  readonly branch?: string;
  readonly baseBranch?: string;
  readonly isRed?: boolean;
  readonly hasConflict?: boolean;
  /** The keys of the comments, CI failures and conflicts that have had their answer. */
  readonly answered: readonly string[];
  /** The ids of all that have begun. */
  readonly fixes: readonly string[];
  readonly fixesUsd: number;
  /** By commit, the latest session of its item, if a fix has had one. */
  readonly sessions: Readonly<Record<string, string>>;
  readonly fix?: PullFix;
  readonly outbox?: PullOutbox;
}

export const NEW_PULL: PullRecord = { status: 'waiting', answered: [], fixes: [], fixesUsd: 0, sessions: {} };

export const hasBeenClosed = ({ status }: PullRecord): boolean => status === 'merged' || status === 'closed';

/** A fix stays on the record until it has been finished, though a person may have closed the pull request meanwhile. */
export const wantedFixOf = (record: PullRecord): PullFix | undefined =>
  hasBeenClosed(record) ? undefined : record.fix;

/** That of a closed one waits, since people close and reopen a pull request just to run its CI again. */
export const dueOutboxOf = (record: PullRecord): PullOutbox | undefined =>
  hasBeenClosed(record) ? undefined : record.outbox;

export function pullStateOf(record: PullRecord): PullState {
  const { status, hasConflict, isRed } = record;
  if (wantedFixOf(record) ?? dueOutboxOf(record)?.push) return 'fixing';
  if (status === 'opening') return 'waiting';
  if (status !== 'open') return status;
  return hasConflict ? 'conflict' : isRed ? 'failing' : 'open';
}

export const countsAsOpen = (record: PullRecord): boolean =>
  record.status === 'open' || record.status === 'opening' || wantedFixOf(record) !== undefined;

export function afterFixBegan(record: PullRecord, fix: PullFix): PullRecord {
  return { ...record, fix, fixes: [...record.fixes, fix.id], reason: undefined };
}

export function afterFixEnded(record: PullRecord, end: { sessionId?: string; costUsd: number }): PullRecord {
  const { fix, sessions, fixesUsd } = record;
  const latest = fix && end.sessionId ? { [fix.resumes]: end.sessionId } : {};
  return { ...record, fix: undefined, fixesUsd: fixesUsd + end.costUsd, sessions: { ...sessions, ...latest } };
}

export function afterPush(record: PullRecord): PullRecord {
  const { outbox, hasConflict } = record;
  const rest = outbox && { ...outbox, push: undefined };
  return { ...record, outbox: rest, isRed: false, hasConflict: hasConflict && outbox?.push?.cause !== 'conflict' };
}

export function afterReply(record: PullRecord): PullRecord {
  return { ...record, outbox: undefined, answered: [...record.answered, ...(record.outbox?.answers ?? [])] };
}

/** One that had failed, or was waiting, is tried afresh. What it was to be opened with may have been pushed. */
export function afterRetry(record: PullRecord): PullRecord {
  const status = record.opened ? 'opening' : 'waiting';
  return { ...record, status, reason: undefined, waitsForBase: undefined, lacks: undefined };
}

/** A person has merged or closed it. After a merge, whatever was still to be sent is dropped. */
export function afterClosing(record: PullRecord, status: 'merged' | 'closed'): PullRecord {
  return { ...record, status, outbox: status === 'merged' ? undefined : record.outbox, reason: undefined };
}
