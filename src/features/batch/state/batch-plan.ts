import type { ChildSpec } from '../../../agent/state/child-specs';
import type { RoundStart } from '../../../core/campaign';
import type { Check, FollowUp } from '../../../core/item-record';
import type { Job } from '../../../core/job';
import type { Budget } from '../../../core/limits';
import type { RepoPart } from '../../../core/repos';
import type { TreeChange } from '../../../platform/git/commits';
import type { PlannedItem } from '../job/order';

/** A job, with all that was settled when it started. */
export interface BatchPlan {
  readonly runId: string;
  readonly job: Job;
  readonly items: readonly PlannedItem[];
  /** What the specs of all its sessions have in common. */
  readonly brief: ChildSpec;
  /** The queue of the host that made the plan, and to which `brief` applies. */
  readonly host: string;
  /** The commit that the branch was at when the batch began. Plans of 0.1.0 have it only with a `repo`. */
  readonly base?: string;
  /** Null without isolation. */
  readonly branch: string | null;
  /** What the branch was started from, if that is a name which can move on. */
  readonly baseRef?: string;
  /** A session started it with no command, so nothing shows that the session may run the code that its items write. */
  readonly skipsHooks?: boolean;
  /** For a batch that the user started with no budget of its own. */
  readonly defaultBudget?: Budget;
  /** What was found before the job was accepted. */
  readonly warnings?: readonly string[];
  /** For a retry: the items that have succeeded before, and the checks of those that were merged. */
  readonly earlier?: { readonly id?: string; readonly items: readonly string[]; readonly checks: readonly Check[] };
  /** For a retry: what the earlier items did to check files without being allowed. It must not pass for the original. */
  readonly inherited?: readonly TreeChange[];
  /** For a retry: by item, what to add to its prompt. */
  readonly guidance?: readonly string[];
  /** The part of that which the user wrote. */
  readonly usersGuidance?: string;
  /** For a campaign. Each round adds to `items`. */
  readonly rounds?: readonly PlannedRound[];
  /** It runs only some of the items of `job`, which has `of` of them. A survey had `findings`, and `sampled` in those. */
  readonly rehearsal?: {
    readonly job: Job;
    readonly of: number;
    readonly findings?: number;
    readonly sampled?: number;
  };
  /** The batch whose playbook it shares. */
  readonly playbookOf?: string;
  /** With `repos`: the batch that works in each, and the earlier one that it retries. This one has no items of its own. */
  readonly parts?: readonly RepoPart[];
  /** The batch with `repos` whose part this is. */
  readonly partOf?: string;
  /** Its one item is a further task for an item that was delivered. */
  readonly followUp?: FollowUp;
}

export const delivers = ({ job, rehearsal }: BatchPlan): boolean => job.deliver !== undefined && !rehearsal;

export interface PlannedRound extends RoundStart {
  /** The position of its first item. */
  readonly from: number;
  /** What was surveyed, and when. */
  readonly commit: string;
  readonly at: number;
  /** Of the findings. */
  readonly digest: string;
  /** The findings are failed tests. */
  readonly isOfTests: boolean;
  /** What the survey printed beside them. */
  readonly chatter: readonly string[];
  /** How many items' findings are stored together. */
  readonly pageItems: number;
}

/** A round after the first, or why there is none. */
export type RoundRecord =
  | { readonly round: PlannedRound; readonly items: readonly PlannedItem[] }
  | { readonly remaining: number; readonly why: string };

export function roundOf(
  { items, rounds }: Pick<BatchPlan, 'items' | 'rounds'>,
  index: number,
): PlannedRound | undefined {
  return rounds?.[(items[index]?.round ?? 0) - 1];
}
