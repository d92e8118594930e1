import type { z } from 'zod';
import type { BatchResult } from './batch-api';
import { deliverSchema, type DeliveryProgress } from './delivery';
import type { Budget } from './limits';
import { limitsSchema, textSchema } from './session-input';
import type { Spend } from './spend';
import type { Listing } from './visibility';

/** Delivers a batch that has ended. The workflow takes the batch's id, so that only one of the two can run. */
export const deliveryInputSchema = limitsSchema.pick({ maxBudgetUsd: true, approvalTimeout: true }).extend({
  /** Each field takes the place of the job's. */
  deliver: deliverSchema.optional(),
  environmentId: textSchema.optional(),
});
export type DeliveryInput = z.infer<typeof deliveryInputSchema>;

/** One time that a batch is delivered. */
export interface DeliveryRef {
  readonly batchId: string;
  readonly runId: string;
  /** Takes the place of the batch's, which is gone once that has ended. */
  readonly environmentId?: string;
}

/** What the workflow needs to know of a delivery. */
export interface DeliveryFacts extends Pick<BatchResult, 'counts'> {
  readonly spend: Spend;
  readonly followMs: number;
  /** Nothing is to be sent. */
  readonly isWithheld: boolean;
  readonly problem?: string;
  readonly maxBudgetUsd?: Budget;
  readonly listing: Listing;
}

/** An agent's work on a pull request, as the one item of the ledger `id`. */
export interface FixRef {
  readonly id: string;
  readonly pull: number;
  readonly summary: string;
}

export interface DeliveryNews {
  readonly progress: DeliveryProgress;
  /** Those that have yet to be finished. */
  readonly fixes: readonly FixRef[];
  /** Something can be done without waiting for anybody. */
  readonly isBusy: boolean;
  /** Nothing more will come of waiting. */
  readonly isOver: boolean;
  /** Changes whenever the rest does. */
  readonly digest: string;
}

export interface DeliveryActivities {
  /** `result` is that of a batch that has just ended. */
  openDelivery(
    request: DeliveryRef & Pick<DeliveryInput, 'deliver'> & { result?: BatchResult },
  ): Promise<DeliveryFacts>;
  /** Splits, opens, polls and answers. It fails, and so is run again, for as long as its news are those that are `known`. */
  advanceDelivery(request: DeliveryRef & { known?: string; followsUntil: number }): Promise<DeliveryNews>;
  /** Checks what the agent made, and leaves it to be sent. A fix that is not done is given up. */
  finishFix(request: DeliveryRef & { fix: FixRef }): Promise<void>;
  closeDelivery(request: DeliveryRef & { spend: Spend; problem?: string }): Promise<BatchResult>;
}
