import { z } from 'zod';
import type { BatchResult } from './batch-api';
import type { ItemFacts, ItemProgress, ItemRef, ItemState, PlanFacts } from './batch-state';
import type { BatchObstacle, BranchChecked } from './batch-transitions';
import type { Surveyed } from './campaign';
import { type JobInput, jobSchema } from './job';
import type { Limits } from './limits';
import type { RepoEnding } from './repos';
import { limitsSchema, passEnvSchema, textSchema } from './session-input';
import type { Spend } from './spend';

/** Runs again what did not succeed in an earlier batch. */
export const retryInputSchema = limitsSchema
  .pick({ maxBudgetUsd: true, deadline: true, approvalTimeout: true })
  .extend({
    retry: textSchema,
    /** Takes the place of the earlier batch's. */
    job: jobSchema.optional(),
    guidance: textSchema.optional(),
    model: textSchema.optional(),
    passEnv: passEnvSchema.optional(),
    environmentId: z.uuid().optional(),
    rehearse: z.int().positive().optional(),
    partOf: textSchema.optional(),
  });

export type RetryInput = z.infer<typeof retryInputSchema>;
export type BatchInput = JobInput | RetryInput;

export interface ItemStep extends ItemRef {
  readonly batchId: string;
  readonly isCancelled: boolean;
  /** By the session that has just ended. */
  readonly spentUsd?: number;
  /** That session had its work sent back by a check at least once. */
  readonly hasStumbled?: boolean;
}

/** An item either needs a session, whose spec has been stored, or is out of the agents' hands. */
export type ItemNext =
  | { readonly sessionId: string; readonly seq: number; readonly limits: Limits; readonly isLastStage?: boolean }
  | ItemProgress;

export interface Takeover extends ItemRef {
  readonly batchId: string;
  /** The workflow that takes the item. */
  readonly by: string;
  readonly orphans: readonly string[];
  /** The batch is ending, so the item is taken only to be stopped. */
  readonly isCancelled?: boolean;
}

/** With a `standing` if the lost host had seen the item through. `spend` is what that host had not reported. */
export type TakenOver = ItemRef & { readonly spend: Spend; readonly standing?: ItemState };

/** Work for the batch's lead host. */
interface LeadRequest {
  readonly batchId: string;
  readonly term: number;
}

/** Without an input, a session has stored the job. */
export type PlanRequest = { batchId: string; runId: string; input?: BatchInput };
export type MergeRequest = LeadRequest & { number: number; items: readonly ItemRef[] };
/** `round` is the one that may follow. `merged` and `costUsd` are the batch's so far. */
export type SurveyRequest = LeadRequest & { round: number; merged: number; costUsd: number };
export type LessonRequest = LeadRequest & { items: readonly ItemRef[]; budgetLeftUsd?: number };
export type FinishRequest = LeadRequest & { spend: Spend; stoppedBecause?: string };

export interface BatchActivities {
  /** Refuses a job that cannot work before anything is spent. */
  planBatch(request: PlanRequest): Promise<PlanFacts>;
  listItems(request: { batchId: string; from: number }): Promise<ItemFacts[]>;
  /** Does all that code can do for an item until it next needs an agent. */
  advanceItem(step: ItemStep): Promise<ItemNext>;
  /** It fails for what the user has to clear before the same group is tried again. In 0.1.0 that was an `obstacle`. */
  mergeItems(group: MergeRequest): Promise<ItemProgress[] | BatchObstacle>;
  /** Runs every check on the finished branch, and takes off what breaks one. Gives the items that are to be repaired. */
  checkBranch(request: LeadRequest): Promise<BranchChecked>;
  surveyBranch(request: SurveyRequest): Promise<Surveyed>;
  /** Adds to the playbook what these items' trouble teaches. */
  learnFromItems(request: LessonRequest): Promise<Spend>;
  guideBatch(request: { batchId: string; texts: readonly string[] }): Promise<void>;
  /** Gives the failed items that get one more try, now that the playbook has grown. */
  sendBackFailures(request: LeadRequest): Promise<BranchChecked>;
  /** Secures whatever was left unfinished, makes sure of the checks, and adds up the ledger. */
  finishBatch(request: FinishRequest): Promise<BatchResult>;

  endRepo(ending: RepoEnding): Promise<void>;
  finishRepos(request: Omit<FinishRequest, 'term'>): Promise<BatchResult>;

  joinBatch(request: { batchId: string }): Promise<void>;
  /** Publishes the files of an item whose session is under way. It always fails, so that it is retried. */
  checkpointItem(step: ItemRef & { batchId: string }): Promise<never>;
  takeOverItem(takeover: Takeover): Promise<TakenOver>;
  /** Secures the items that still have a checkout on this host. */
  leaveBatch(request: { batchId: string; held: readonly ItemRef[] }): Promise<void>;
}
