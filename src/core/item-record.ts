// What an item's state machine works with: the record that it stores, the actions that it asks for, and their outcomes.
import { ITEM_STATUSES, type ItemStatus, type Move } from './batch-api';
import type { ItemState } from './batch-state';
import type { TerminalReason } from './state';

/** A command, with the variables that carry an item's values. */
export interface JobScript {
  readonly script: string;
  readonly env?: Readonly<Record<string, string>>;
}

/** A question about a tree, which has the same answer wherever it is asked. */
export interface Check {
  /** What a reason calls it, such as `verify`. */
  readonly name: string;
  /** The command as a person would write it. */
  readonly text: string;
  readonly command: JobScript;
  readonly setup?: JobScript;
  /** Where it writes JUnit XML or TAP. */
  readonly report?: string;
  /** It runs the user's git hooks, which mean nothing before there is a change. They are copied to `to`, in the checkout. */
  readonly hooks?: { readonly from: string; readonly to?: string };
}

export interface Failure {
  readonly reason: string;
  readonly log?: string;
  /** Whether the check passed before any work. */
  readonly baseline?: 'passing' | 'failing';
}

/** A call that an agent was denied, in words that name the rule which would allow it. */
export interface Denial {
  readonly text: string;
  readonly wasLastCall: boolean;
}

/** What a later try is told of one that failed. */
export interface FailedTry extends Pick<Failure, 'reason' | 'log'> {
  readonly model?: string;
  readonly diff?: string;
}

/** Where an item stands. Each step writes a new record, so a retry starts from the same one as the first attempt. */
export interface ItemRecord extends Failure {
  readonly standing: ItemState | 'in_session' | 'moved';
  readonly stage: number;
  readonly costUsd: number;
  /** Its checkout as `setup` left it. Unset while it has none. */
  readonly base?: string;
  readonly work?: { readonly base: string; readonly commit: string };
  /** Holds work that has not been merged. */
  readonly ref?: string;
  /** Its checkout, if that holds work which no ref can. */
  readonly keptIn?: string;
  /** The latest one. */
  readonly sessionId?: string;
  readonly answer?: string;
  readonly denial?: Denial;
  readonly diff?: string;
  /** If `diff` was cut: every path that its work changed. */
  readonly files?: readonly string[];
  /** It has been sent back: for these conflicts, by the survey, or else for a failed check. */
  readonly repair?: { readonly conflicts: readonly string[]; readonly isUnfixed?: boolean };
  /** How often the survey has sent this try back. */
  readonly surveyFailures?: number;
  /** Oldest first. Their number says which of the job's `models` it has come to. */
  readonly tries?: readonly FailedTry[];
  /** It has had the one more try that a grown playbook earns. */
  readonly hasHadLastTry?: boolean;
  /** A check has sent its work back. */
  readonly hasStumbled?: boolean;
  /** What stopped it is nothing that a better model or a lesson would get past. */
  readonly isHopeless?: boolean;
  /** It was skipped for want of an item that it depends on. */
  readonly isBlocked?: boolean;
  /** The one that its latest session was given. Unset if it had none, or 0.1.0 began it. */
  readonly playbookVersion?: number;
  /** When this record was written. */
  readonly at?: number;
  /** The checks of other items, or the final one, that it has broken. It must pass them from then on. */
  readonly alsoPasses?: readonly Check[];
  /** How often it has been taken off the branch. */
  readonly removals?: number;
  /** How often it has begun again, because its checkout was deleted. */
  readonly restarts?: number;
  /** The queue of the host that wrote this record. */
  readonly host?: string;
  readonly moves?: readonly Move[];
  /** Only on the record that takes the item from a lost host: the workflow that wrote it. */
  readonly takenBy?: string;
}

export const NEW_ITEM: ItemRecord = { standing: 'held', reason: '', stage: 0, costUsd: 0 };

export type EndedRecord = ItemRecord & { readonly standing: ItemStatus };

export function hasEnded(record: ItemRecord): record is EndedRecord {
  return ITEM_STATUSES.some((status) => status === record.standing);
}

export type KeptWork = Pick<ItemRecord, 'work' | 'ref' | 'diff' | 'files'>;

/** A further task for an item that was delivered. It starts at the plan's base, and ends `ready`: nothing merges it. */
export interface FollowUp extends Pick<ItemRecord, 'sessionId' | 'work' | 'alsoPasses'> {
  readonly task: string;
}

/** What the transitions need to know of an item's job. */
export interface ItemJob {
  readonly stages: number;
  readonly hasCodemod: boolean;
  /** By `verify`, or by a survey. */
  readonly hasVerify: boolean;
  readonly verifyAttempts?: number;
  readonly models?: readonly string[];
  readonly allowUnchanged?: boolean;
  readonly followUp?: FollowUp;
  readonly isIsolated: boolean;
  /** It is the gathering stage, which has no commands and nothing to merge. */
  readonly gathers: boolean;
}

export type ItemAction =
  /** Resets its checkout, runs `setup`, and applies the work that it has. */
  | { kind: 'prepare' }
  | { kind: 'codemod' }
  /** A session that resumes another is told only the note. */
  | { kind: 'brief'; resume?: string; note?: string }
  /** Puts its work under a ref, and gives up its checkout. */
  | { kind: 'seal' };

export interface BrokenCheck {
  readonly failure: Failure;
  /** Set if it is not the item's own. */
  readonly check?: Check;
}

export type MergeOutcome =
  | { kind: 'merged'; commit: string }
  | { kind: 'empty' }
  | { kind: 'conflict'; paths: readonly string[] }
  /** The survey still has its findings, or has new ones of their kind. */
  | { kind: 'unfixed'; failure: Failure }
  /** `tip` is what the work was applied to. */
  | ({ kind: 'rejected'; tip: string } & BrokenCheck);

export type ItemOutcome =
  | { kind: 'due' | 'cancelled' | 'files_lost' }
  /** Other work has fixed its findings. */
  | { kind: 'needless' }
  /** Once it has ended. */
  | { kind: 'playbook_grew' | 'unblocked' }
  | { kind: 'blocked'; reason: string }
  /** Its setup failed, its codemod cannot run at all, or an action threw. No agent is to make up for that. */
  | { kind: 'failed'; failure: Failure }
  | { kind: 'prepared'; base?: string; conflicts: readonly string[]; cwd: string }
  | { kind: 'codemod_ran'; failure?: Failure; hasWorked: boolean }
  | { kind: 'briefed'; sessionId: string; playbookVersion?: number }
  /** `failure` is that of its last check. */
  | { kind: 'session_ended'; reason: TerminalReason; text: string; denial?: Denial; failure?: Failure }
  /**
   * `kept` is unset if it changed nothing that can be merged. `violation` says why it cannot be merged, whatever its
   * checks say. `log` is the output of the check that it passed.
   */
  | { kind: 'sealed'; kept?: KeptWork; keptIn?: string; violation?: string; failure?: Failure; log?: string }
  /** `host` takes the item, and `published` is its last checkpoint. If its session `hasOpened`, that can be resumed. */
  | { kind: 'host_lost'; host: string; published?: KeptWork; hasOpened: boolean; isCancelled?: boolean }
  | MergeOutcome
  | ({ kind: 'taken_off'; mayRepair: boolean } & BrokenCheck);

export type OutcomeOf<Kind> = Extract<ItemOutcome, { kind: Kind }>;
