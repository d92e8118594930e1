import type { PendingApproval } from './approvals';
import type { DeliveryProgress, PullRequestResult } from './delivery';
import type { Spend } from './spend';

/** `done` is a success with nothing to merge, as under `isolation: none`. */
export const ITEM_STATUSES = ['merged', 'done', 'unchanged', 'failed', 'conflict', 'skipped'] as const;
export type ItemStatus = (typeof ITEM_STATUSES)[number];

export type Counts = Readonly<Record<ItemStatus, number>>;

export interface ItemResult {
  readonly item: string;
  readonly status: ItemStatus;
  readonly reason: string;
  /** Each time that its host was lost: where it went on from. */
  readonly moves?: readonly Move[];
  /** In a campaign, the last round that had it, from 1. */
  readonly round?: number;
  /** With `repos`. */
  readonly repo?: string;
}

/** A round of a campaign. */
export interface RoundResult {
  /** How many the survey found at its start. */
  readonly findings: number;
  readonly merged: number;
  readonly costUsd: number;
}

export interface CampaignProgress {
  /** Those that had work. The last may be under way. */
  readonly rounds: readonly RoundResult[];
  /** How many findings the latest survey of the branch had. */
  readonly remaining: number;
}

export type Move = 'checkpoint' | 'start';

export interface Projection {
  readonly costUsd: number;
  /** In milliseconds since 1970. */
  readonly finishAt: number;
}

export interface BatchStatus extends Partial<CampaignProgress> {
  readonly phase: 'planning' | 'running' | 'paused' | 'finishing' | 'delivering' | 'closed';
  /** Why it is paused or on hold, and what lets it go on. */
  readonly why?: string;
  /** Why it starts nothing more. It is paused once the work that is under way has ended. */
  readonly pausing?: string;
  /** `why` is that the account refuses it, and it tries again by itself. */
  readonly isHeld?: true;
  readonly total: number;
  readonly counts: Counts;
  readonly working: number;
  readonly merging: number;
  /** How many take its items, if it has a `repo`. */
  readonly hosts?: number;
  readonly costUsd: number;
  /** A model with no known price was counted at the highest known one. */
  readonly isEstimate?: true;
  /** For the whole batch, from the items that have ended. */
  readonly projection?: Projection;
  readonly delivery?: DeliveryProgress;
  readonly pendingApprovals: readonly PendingApproval[];
  readonly refusedSignals: readonly string[];
}

export interface BatchResult extends Spend, Partial<CampaignProgress> {
  readonly batch_id: string;
  readonly branch: string | null;
  readonly counts: Counts;
  /** Every item succeeded, or in a campaign no finding is left. So did the final check and the gathering stage, if there are any. */
  readonly isSuccess: boolean;
  /** What went wrong apart from the items. */
  readonly problem?: string;
  /** Of a campaign that did not reach zero: what is left, and why. */
  readonly left?: string;
  /** What the user should know, though it failed nothing. */
  readonly warnings?: readonly string[];
  /** The answer of the gathering stage. */
  readonly gathered?: string;
  /** As many as fit in a payload, failures first if not all do. `itemsFile` has them all, with their answers, as JSON lines. */
  readonly items: readonly ItemResult[];
  readonly itemsFile: string;
  /** With `deliver`. */
  readonly pull_requests?: readonly PullRequestResult[];
  readonly repos?: readonly RepoResult[];
}

export interface RepoResult extends Pick<
  BatchResult,
  'batch_id' | 'branch' | 'counts' | 'costUsd' | 'isSuccess' | 'problem' | 'remaining'
> {
  readonly repo: string;
}
