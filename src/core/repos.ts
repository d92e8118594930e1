// A batch with `repos` has a part for each repository, which is an ordinary batch. This is what it knows of them.
import type { BatchResult, BatchStatus } from './batch-api';
import { addCounts } from './batch-progress';
import { type DeliveryProgress, deliveryProgressOf } from './delivery';

/** The batch that works in one repository, and the earlier one that it retries. */
export interface RepoPart {
  readonly repo: string;
  readonly batchId: string;
  readonly retry?: string;
}

/** What the workflow needs to know of such a plan. */
export interface RepoFacts {
  readonly parts: readonly RepoPart[];
  /** With a `repo`, it is the input of a part. */
  readonly job: object;
  /** With a `retry`, it is the input of a part that has one. It takes the job too if the user has corrected that. */
  readonly retry?: { readonly input: object; readonly isCorrected: boolean };
  /** Without a budget of the user's, this is allowed for each item as it becomes known. */
  readonly usdPerItem?: number;
  /** The one host that has the store, unless that is shared. */
  readonly taskQueue?: string;
}

/** What a part tells its parent. Those of several parts add up. */
export interface RepoProgress extends Pick<
  BatchStatus,
  'total' | 'counts' | 'working' | 'merging' | 'costUsd' | 'isEstimate' | 'remaining' | 'delivery' | 'why'
> {
  /** Its items have all ended. */
  readonly isDelivering?: boolean;
}

export function inputOfPart({ job, retry: retrying }: RepoFacts, { repo, retry }: RepoPart, partOf: string): object {
  if (retry === undefined) return { ...job, repo, partOf };
  return { ...retrying?.input, retry, partOf, job: retrying?.isCorrected ? { ...job, repo } : undefined };
}

export function progressOfStatus(status: BatchStatus): RepoProgress {
  const { phase, total, counts, working, merging, costUsd, isEstimate, remaining, why } = status;
  const delivery = status.delivery && withoutList(status.delivery);
  const isDelivering = phase === 'delivering' || delivery !== undefined;
  return { total, counts, working, merging, costUsd, isEstimate, remaining, delivery, why, isDelivering };
}

export function progressOfResult({
  counts,
  costUsd,
  isEstimate,
  remaining,
  pull_requests: pulls,
}: BatchResult): RepoProgress {
  const total = Object.values(counts).reduce((a, b) => a + b);
  const delivery = pulls && withoutList(deliveryProgressOf(pulls));
  return { total, counts, working: 0, merging: 0, costUsd, isEstimate, remaining, delivery };
}

export function addProgress(a: RepoProgress, b: RepoProgress): RepoProgress {
  const [x, y] = [a.delivery, b.delivery];
  const both = x &&
    y && {
      ...x,
      counts: addCounts(x.counts, y.counts),
      mergedItems: x.mergedItems + y.mergedItems,
      totalItems: x.totalItems + y.totalItems,
    };
  return {
    total: a.total + b.total,
    counts: addCounts(a.counts, b.counts),
    working: a.working + b.working,
    merging: a.merging + b.merging,
    costUsd: a.costUsd + b.costUsd,
    isEstimate: a.isEstimate ?? b.isEstimate,
    remaining: a.remaining === undefined ? b.remaining : a.remaining + (b.remaining ?? 0),
    delivery: both ?? x ?? y,
  };
}

/** A number means nothing without its repository. Each part lists its own. */
const withoutList = (delivery: DeliveryProgress): DeliveryProgress => ({
  ...delivery,
  urlPrefix: undefined,
  pulls: [],
});

/** A part that has ended. Without a `result` it was refused, cancelled while it planned, or terminated. */
export interface RepoEnding {
  readonly batchId: string;
  readonly part: RepoPart;
  readonly result?: Omit<BatchResult, 'items'>;
  readonly costUsd: number;
}
