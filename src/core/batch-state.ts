// What a batch remembers of its plan and its items. batch-actions.ts says what it does next.
import type { Counts, ItemStatus } from './batch-api';
import type { FailureTrend } from './batch-halts';
import { NO_ITEMS } from './batch-progress';
import type { CampaignState } from './campaign';
import type { Budget } from './limits';
import type { RepoFacts } from './repos';
import { NO_SPEND, type Spend } from './spend';
import type { Listing } from './visibility';

/** An item, and which of its records in the ledger is the current one. */
export interface ItemRef {
  readonly index: number;
  readonly seq: number;
}

/** `ready` waits for the merge queue, `repair` was sent back by it, and `held` ran into the budget or the deadline. */
export type ItemState = ItemStatus | 'ready' | 'repair' | 'held';

export interface StartedItem extends ItemRef {
  /** Has its checkout. */
  readonly host?: string;
  /** Set once that host is lost: the workflows that it leaves behind. */
  readonly orphans?: readonly string[];
  /** Digests of the files in which it conflicted. Repairs that share one take turns, or all but one would be in vain. */
  readonly contends?: readonly string[];
}

export interface ItemProgress extends StartedItem {
  readonly standing: ItemState;
  /** Of a failure. It is the same for items that failed alike. */
  readonly likeness?: { readonly digest: string; readonly reason: string };
  /** It failed in an earlier round too, which says nothing new about the job. */
  readonly isRepeat?: boolean;
  /** It has ended, after trouble that others could be spared. */
  readonly hasLesson?: boolean;
  /** How many findings the branch has, now that it is merged. */
  readonly remaining?: number;
}

/** What the workflow needs to know of a plan. */
export interface PlanFacts {
  /** Of the items of all rounds so far. */
  readonly total: number;
  readonly concurrency: number;
  readonly canary: number;
  /** A gathering stage follows the items, and is started as one more. */
  readonly gathers: boolean;
  /** The finished branch is checked in time for an item to be repaired. Unset in a batch that 0.1.0 began. */
  readonly checksBranch?: boolean;
  /** The job's, which a retry has from the batch before it, or else the default. */
  readonly maxBudgetUsd?: Budget;
  readonly taskQueue: string;
  /** Set for a batch that spreads over hosts. */
  readonly hostTimeoutMs?: number;
  readonly listing: Listing;
  /** Failed items may get one more try, since the user can add to the playbook at any time. Unset in a batch that 0.1.0 began. */
  readonly triesAgain?: boolean;
  /** No step of an item runs a command or git. */
  readonly hasQuickSteps?: boolean;
  /** It goes on to deliver its branch. */
  readonly delivers?: boolean;
  /** It works in one of the `repos` of its parent, whose user can raise the limits. */
  readonly isPart?: boolean;
  /** It has parts in place of items. */
  readonly repos?: RepoFacts;
  /** Set for a campaign: what its first survey found, and how many rounds it may have. */
  readonly survey?: { readonly findings: number; readonly maxRounds: number };
}

export interface ItemFacts {
  readonly index: number;
  readonly summary: string;
  /** The items that must have ended first. `all` stands for too many to list. */
  readonly after: readonly number[] | 'all';
}

/** All that a batch remembers. Its size does not depend on the number of items. */
export interface BatchState extends FailureTrend {
  /** The first item that has not been started. */
  readonly cursor: number;
  readonly counts: Counts;
  readonly spend: Spend;
  readonly ready: readonly StartedItem[];
  /** Started before, and due for an agent again. */
  readonly again: readonly StartedItem[];
  readonly merges: number;
  /** Every check has held on the branch since the last merge. */
  readonly isBranchChecked?: boolean;
  /** The size of a group whose merge met an obstacle. It is tried again as it was, since part of it may have landed. */
  readonly stalled?: number;
  /** Why nothing starts until `resume`. */
  readonly halt?: string;
  readonly campaign?: CampaignState;
  /** Guidance that is not in the playbook yet. */
  readonly guidance?: readonly string[];
  readonly lessonsDue?: readonly ItemRef[];
  /** Something has happened that may earn a failed item another try. */
  readonly mayTryAgain?: boolean;
  /** The cursor when an item last conflicted, failed or had a lesson. */
  readonly troubleAt?: number;
}

export const NEW_BATCH: BatchState = {
  cursor: 0,
  counts: NO_ITEMS,
  spend: NO_SPEND,
  ready: [],
  again: [],
  recent: [],
  merges: 0,
};
