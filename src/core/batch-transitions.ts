// What comes of a batch's actions. `nextAction` in batch-state.ts says which is due.
import type { Counts } from './batch-api';
import { trendAfter, whyHalt } from './batch-halts';
import { endedIn } from './batch-progress';
import type { BatchState, ItemProgress, ItemState, PlanFacts, StartedItem } from './batch-state';
import type { Surveyed } from './campaign';
import { addSpend, NO_SPEND } from './spend';

/** More lessons than this are not waited for: the latest items speak for the earlier ones. */
const MAX_LESSONS_DUE = 16;
const TROUBLES: readonly ItemState[] = ['repair', 'conflict', 'failed'];

/** The state once an item has left an agent's hands or the merge queue. */
export function afterItem(before: BatchState, progress: ItemProgress, plan: PlanFacts, spend = NO_SPEND): BatchState {
  const { standing: phase, likeness: failure, isRepeat, hasLesson, remaining, ...item } = progress;
  const campaign = before.campaign && { ...before.campaign, remaining: remaining ?? before.campaign.remaining };
  const trouble = (hasLesson ?? TROUBLES.includes(phase)) && { troubleAt: before.cursor };
  const state = { ...before, spend: addSpend(before.spend, spend), ...(campaign && { campaign }), ...trouble };
  if (phase === 'ready') return { ...state, ready: [...state.ready, item], streak: undefined };
  if (phase === 'repair' || phase === 'held') return { ...state, again: [...state.again, item] };
  if (item.index >= plan.total) return state;

  const lessons = hasLesson && { lessonsDue: [...(state.lessonsDue ?? []), item].slice(-MAX_LESSONS_DUE) };
  // A skipped item only echoes a failure that has been counted.
  const isNews = phase !== 'skipped' && !isRepeat;
  const trend = isNews && trendAfter(state, phase === 'failed' || phase === 'conflict', failure?.digest);
  const next = { ...state, ...lessons, ...trend, counts: { ...state.counts, [phase]: state.counts[phase] + 1 } };
  const hasSuccess = next.counts.done + next.ready.length + next.merges > 0;
  const facts = { canary: plan.canary, ended: endedIn(next.counts), hasSuccess, reason: failure?.reason };
  const halt = state.cursor < plan.total ? whyHalt(next, facts) : undefined;
  return halt ? { ...next, halt: state.halt ?? halt, recent: [], lastHaltDigest: failure?.digest } : next;
}

/** What the user has to clear before a merge or a check of the branch is tried again. */
export interface BatchObstacle {
  readonly obstacle: string;
}

export function afterMerge(
  state: BatchState,
  group: readonly StartedItem[],
  outcome: readonly ItemProgress[] | BatchObstacle,
  plan: PlanFacts,
): BatchState {
  if ('obstacle' in outcome)
    return { ...state, ready: [...group, ...state.ready], stalled: group.length, halt: outcome.obstacle };
  const merged: BatchState = { ...state, merges: state.merges + 1, stalled: undefined };
  return outcome.reduce((next, item) => afterItem(next, item, plan), merged);
}

export interface BranchChecked {
  /** Without the items that were taken off the branch to be repaired. */
  readonly counts: Counts;
  readonly repairs: readonly ItemProgress[];
}

export function afterBranchCheck(
  state: BatchState,
  outcome: BranchChecked | BatchObstacle,
  plan: PlanFacts,
): BatchState {
  if ('obstacle' in outcome) return { ...state, halt: outcome.obstacle };
  const checked: BatchState = { ...state, counts: outcome.counts, isBranchChecked: outcome.repairs.length === 0 };
  return outcome.repairs.reduce((next, item) => afterItem(next, item, plan), checked);
}

/** Those that it sends back may let items start that were skipped, so it is asked again once they have ended. */
export function afterSendingBack(
  state: BatchState,
  outcome: BranchChecked | BatchObstacle,
  plan: PlanFacts,
): BatchState {
  if ('obstacle' in outcome) return { ...state, halt: outcome.obstacle };
  if (outcome.repairs.length === 0) return { ...state, mayTryAgain: false };
  return afterBranchCheck(state, outcome, plan);
}

export function afterSurvey(state: BatchState, outcome: Surveyed | BatchObstacle): BatchState {
  if ('obstacle' in outcome) return { ...state, halt: outcome.obstacle };
  const { remaining } = outcome;
  const starts = state.campaign?.starts ?? [];
  if (outcome.total === undefined)
    return { ...state, campaign: { starts, remaining, isOver: true }, mayTryAgain: false };
  const start = { findings: remaining, merged: state.counts.merged, costUsd: state.spend.costUsd };
  return { ...state, campaign: { starts: [...starts, start], remaining }, isBranchChecked: false };
}

/** The items that were running on the host go to the front of the queue. `orphaned` has them by workflow id. */
export function afterHostLoss(state: BatchState, lost: string, orphaned: readonly [string, StartedItem][]): BatchState {
  const reclaimed = orphaned.map(([id, { index, seq, orphans = [] }]) => ({ index, seq, orphans: [...orphans, id] }));
  const waiting = state.again.map((item) => (item.host === lost ? { ...item, host: undefined, orphans: [] } : item));
  return { ...state, again: [...reclaimed, ...waiting] };
}
