// What a batch remembers of its rounds, and when it has had the last.
import type { CampaignProgress, RoundResult } from './batch-api';
import { plural } from './text';

/** An item that has failed in this many rounds, with the same findings, is not paid for again. */
export const MAX_FAILED_ROUNDS = 2;

/** How things stood when a round began. `merged` and `costUsd` are the whole batch's until then. */
export type RoundStart = RoundResult;

export interface CampaignState {
  readonly starts: readonly RoundStart[];
  readonly remaining: number;
  /** The last survey has been made. */
  readonly isOver?: boolean;
}

/** What the survey after a round has found. `total` counts the items of all rounds, and is unset if no other follows. */
export interface Surveyed {
  readonly remaining: number;
  readonly total?: number;
}

type BatchTotals = Pick<RoundResult, 'merged' | 'costUsd'>;

export function newCampaign(findings: number): CampaignState {
  return { starts: findings > 0 ? [{ findings, merged: 0, costUsd: 0 }] : [], remaining: findings, isOver: !findings };
}

export function progressOfCampaign({ starts, remaining }: CampaignState, now: BatchTotals): CampaignProgress {
  const rounds = starts.map(({ findings, merged, costUsd }, at) => {
    const end = starts[at + 1] ?? now;
    return { findings, merged: Math.max(0, end.merged - merged), costUsd: end.costUsd - costUsd };
  });
  return { rounds, remaining };
}

interface RoundReview {
  /** Of the findings at the start of each round so far, and of those now. */
  readonly digests: readonly string[];
  readonly digest: string;
  readonly maxRounds: number;
  /** How many items the next round would have. */
  readonly items: number;
}

/** Why no round follows, though findings are left. */
export function whyNoMoreRounds({ digests, digest, maxRounds, items }: RoundReview): string | undefined {
  const same = digests.lastIndexOf(digest) + 1;
  if (same === digests.length) return `Round ${same} made no progress.`;
  if (same > 0) return `Round ${digests.length} brought back the findings that round ${same} began with.`;
  if (digests.length >= maxRounds) return `It has had the ${plural(maxRounds, 'round')} that \`rounds\` allows.`;
  return items === 0 ? `Every item that is left has failed in ${MAX_FAILED_ROUNDS} rounds.` : undefined;
}
