import type { Counts, ItemStatus, Projection } from './batch-api';
import type { Budget } from './limits';
import { addSpend, NO_SPEND, type Spend } from './spend';
import { plural } from './text';
import type { Listing } from './visibility';

const SPIKE_WINDOW = 20;
/** Of the canary, or of the latest items. */
const HALTING_SHARE = 0.5;
/** So many failures of one kind in a row show that the job is at fault. It takes fewer while no item has succeeded. */
const HALTING_ALIKE = { atFirst: 3, later: 5 };
/** New items wait while this many wait to be merged. */
export const MAX_READY = 200;
export const MAX_MERGE_GROUP = 64;
/** A smaller share would buy nothing but the overhead of a session. */
export const MIN_SHARE_USD = 0.001;

/** An item, and which of its records in the ledger is the current one. */
export interface ItemRef {
  readonly index: number;
  readonly seq: number;
}

/** `ready` waits for the merge queue, `repair` was sent back by it, and `held` ran into the budget or the deadline. */
export type Standing = ItemStatus | 'ready' | 'repair' | 'held';

/** An item that has been started. */
export interface Placed extends ItemRef {
  /** Has its worktree. */
  readonly host?: string;
  /** Set once that host is lost: the workflows that it leaves behind. */
  readonly orphans?: readonly string[];
  /** Digests of the files in which it conflicted. Repairs that share one take turns, or all but one would be in vain. */
  readonly contends?: readonly string[];
}

export interface ItemProgress extends Placed {
  readonly standing: Standing;
  /** Of a failure. It is the same for items that failed alike. */
  readonly likeness?: { readonly digest: string; readonly reason: string };
}

/** What the workflow needs to know of a plan. */
export interface PlanFacts {
  readonly total: number;
  readonly concurrency: number;
  readonly canary: number;
  readonly gathers: boolean;
  /** The finished branch is checked in time for an item to be repaired. Unset in a batch that 0.1.0 began. */
  readonly checksBranch?: boolean;
  /** The job's, which a retry has from the batch before it, or else the default. */
  readonly maxBudgetUsd?: Budget;
  readonly taskQueue: string;
  /** Set for a batch that spreads over hosts. */
  readonly hostTimeoutMs?: number;
  readonly listing: Listing;
}

export interface ItemFacts {
  readonly index: number;
  readonly summary: string;
  /** The items that must have ended first. `all` stands for too many to list. */
  readonly after: readonly number[] | 'all';
}

/** All that a batch remembers. Its size does not depend on the number of items. */
export interface BatchState {
  /** The first item that has not been started. */
  readonly cursor: number;
  readonly counts: Counts;
  readonly spend: Spend;
  readonly ready: readonly Placed[];
  /** Started before, and due for an agent again. */
  readonly again: readonly Placed[];
  /** Whether each of the latest items failed. */
  readonly recent: readonly boolean[];
  /** The failures of one kind with which the latest items ended. */
  readonly streak?: { readonly digest: string; readonly length: number };
  /** The kind of failure that it last halted for. Whoever resumed it has seen that. */
  readonly excused?: string;
  readonly merges: number;
  /** Every check has held on the branch since the last merge. */
  readonly isBranchChecked?: boolean;
  /** The size of a group whose merge met an obstacle. It is tried again as it was, since part of it may have landed. */
  readonly stalled?: number;
  /** Why nothing starts until `resume`. */
  readonly halt?: string;
}

export const NO_ITEMS: Counts = { merged: 0, done: 0, unchanged: 0, failed: 0, conflict: 0, skipped: 0 };

export const NEW_BATCH: BatchState = {
  cursor: 0,
  counts: NO_ITEMS,
  spend: NO_SPEND,
  ready: [],
  again: [],
  recent: [],
  merges: 0,
};

export function endedIn(counts: Counts): number {
  return Object.values(counts).reduce((a, b) => a + b);
}

export function isSuccess(status: ItemStatus, allowUnchanged = false): boolean {
  return status === 'merged' || status === 'done' || (status === 'unchanged' && allowUnchanged);
}

/** The state once an item has left an agent's hands or the merge queue. */
export function afterItem(
  before: BatchState,
  { standing, likeness, ...ref }: ItemProgress,
  spend: Spend,
  plan: PlanFacts,
): BatchState {
  const state = { ...before, spend: addSpend(before.spend, spend) };
  if (standing === 'ready') return { ...state, ready: [...state.ready, ref], streak: undefined };
  if (standing === 'repair' || standing === 'held') return { ...state, again: [...state.again, ref] };
  if (ref.index >= plan.total) return state;

  const counts = { ...state.counts, [standing]: state.counts[standing] + 1 };
  // A skipped item only echoes a failure that has been counted.
  const news = standing === 'skipped' ? [] : [standing === 'failed' || standing === 'conflict'];
  const streak = standing === 'skipped' ? state.streak : streakAfter(state, likeness?.digest);
  const next = { ...state, counts, streak, recent: [...state.recent, ...news].slice(-SPIKE_WINDOW) };
  const halt = state.cursor < plan.total ? (whyHalt(next, plan) ?? aboutStreak(next, likeness)) : undefined;
  return halt ? { ...next, halt: state.halt ?? halt, recent: [], excused: likeness?.digest } : next;
}

function streakAfter({ streak }: BatchState, digest: string | undefined): BatchState['streak'] {
  return digest === undefined ? undefined : { digest, length: streak?.digest === digest ? streak.length + 1 : 1 };
}

function aboutStreak(
  { streak, excused, counts, ready, merges }: BatchState,
  likeness: ItemProgress['likeness'],
): string | undefined {
  if (!streak || !likeness || streak.digest === excused) return undefined;
  const hasSucceeded = counts.done + ready.length + merges > 0;
  const isLong = streak.length >= HALTING_ALIKE[hasSucceeded ? 'later' : 'atFirst'];
  return isLong ? `${streak.length} items in a row failed alike: ${likeness.reason}` : undefined;
}

/** The first item that is due for an agent again, unless it would be repaired beside a rival. */
export function nextAgain({ again }: BatchState, underWay: readonly Placed[]): Placed | undefined {
  const taken = new Set(underWay.flatMap(({ contends = [] }) => contends));
  return again.find(({ contends = [] }) => !contends.some((file) => taken.has(file)));
}

function whyHalt({ counts, recent }: BatchState, { canary }: PlanFacts): string | undefined {
  const failed = counts.failed + counts.conflict;
  if (endedIn(counts) === canary && failed >= canary * HALTING_SHARE) {
    return `${failed} of the canary's ${plural(canary, 'item')} failed.`;
  }
  const lately = recent.filter(Boolean).length;
  const isSpike = recent.length === SPIKE_WINDOW && lately >= SPIKE_WINDOW * HALTING_SHARE;
  return isSpike ? `${lately} of the last ${SPIKE_WINDOW} items failed.` : undefined;
}

/** Whether the next item may start, given the indexes of those that have started and not ended. */
export function mayStart(
  { index, after }: ItemFacts,
  unfinished: readonly number[],
  state: BatchState,
  plan: PlanFacts,
): boolean {
  if (index >= plan.canary && endedIn(state.counts) < plan.canary) return false;
  if (state.ready.length + state.again.length >= MAX_READY) return false;
  return after === 'all' ? unfinished.length === 0 : !after.some((earlier) => unfinished.includes(earlier));
}

/**
 * The fixed share of `leftUsd` that 0.1.0 gave an item. Its histories replay only if the same sums are set aside.
 */
export function shareOf(leftUsd: number, freeSlots: number, { cursor, again }: BatchState, plan: PlanFacts): number {
  const takers = Math.max(1, Math.min(freeSlots + plan.concurrency, plan.total - cursor + again.length));
  return Math.max(leftUsd / takers, Math.min(leftUsd, MIN_SHARE_USD));
}

/** Undefined until an item has ended. `busyMs` is the time that items have taken, added up. */
export function project(
  { counts, spend }: BatchState,
  plan: PlanFacts,
  busyMs: number,
  now: number,
): Projection | undefined {
  const ended = endedIn(counts);
  if (ended === 0) return undefined;
  const left = plan.total - ended;
  const finishAt = now + Math.round((busyMs / ended) * Math.ceil(left / plan.concurrency));
  return { costUsd: (spend.costUsd / ended) * plan.total, finishAt };
}
