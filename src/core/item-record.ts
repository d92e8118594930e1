import { ITEM_STATUSES, type ItemStatus, type Move } from './batch-api';
import type { Standing } from './batch-state';

/** A command, with the variables that carry an item's values. */
export interface Script {
  readonly script: string;
  readonly env?: Readonly<Record<string, string>>;
}

/** A question about a tree, which has the same answer wherever it is asked. */
export interface Check {
  /** What a reason calls it, such as `verify`. */
  readonly name: string;
  /** The command as a person would write it. */
  readonly text: string;
  readonly command: Script;
  readonly setup?: Script;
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

/** Where an item stands. Each step writes a new record, so a retry starts from the same one as the first attempt. */
export interface ItemRecord extends Failure {
  readonly standing: Standing | 'in_session' | 'moved';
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
  /** It has been sent back, for these conflicts or, if there are none, for a failed check. */
  readonly repair?: { readonly conflicts: readonly string[] };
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
