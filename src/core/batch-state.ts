// A batch's state machine. `nextAction` says what the batch does now, and the `after` functions say what comes of it.
import type { Counts, ItemStatus, Projection } from './batch-api';
import { type Budget, capOf, type Limits, mayAskForMore } from './limits';
import { addSpend, NO_SPEND, type Spend } from './spend';
import { plural } from './text';
import type { Listing } from './visibility';

const SPIKE_WINDOW = 20;
/** Of the canary, or of the latest items. */
const HALTING_SHARE = 0.5;
/** So many failures of one kind in a row show that the job is at fault. It takes fewer while no item has succeeded. */
const HALTING_STREAK = { atFirst: 3, later: 5 };
/** New items wait while this many wait to be merged. */
export const MAX_READY = 200;
export const MAX_MERGE_GROUP = 64;
/** An item that waits for approval frees its slot, up to this many. */
export const MAX_AWAITING_APPROVAL = 100;
/** A smaller share would buy nothing but the overhead of a session. */
export const MIN_SHARE_USD = 0.001;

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
}

/** What the workflow needs to know of a plan. */
export interface PlanFacts {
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
  readonly ready: readonly StartedItem[];
  /** Started before, and due for an agent again. */
  readonly again: readonly StartedItem[];
  /** Whether each of the latest items failed. */
  readonly recent: readonly boolean[];
  /** The failures of one kind with which the latest items ended. */
  readonly streak?: { readonly digest: string; readonly length: number };
  /** The kind of failure that it last halted for. Whoever resumed it has seen that. */
  readonly lastHaltDigest?: string;
  readonly merges: number;
  /** Every check has held on the branch since the last merge. */
  readonly isBranchChecked?: boolean;
  /** The size of a group whose merge met an obstacle. It is tried again as it was, since part of it may have landed. */
  readonly stalled?: number;
  /** Why nothing starts until `resume`. */
  readonly halt?: string;
}

/** A batch as it is now: what it remembers, what it has under way, and what it has to work with. */
export interface BatchView {
  readonly plan: PlanFacts | undefined;
  readonly state: BatchState;
  /** The page of items that was listed last. */
  readonly listed: readonly ItemFacts[];
  readonly running: readonly StartedItem[];
  /** How many of those that run wait for approval. */
  readonly awaitingApproval: number;
  readonly merging: readonly StartedItem[];
  readonly isCheckingBranch: boolean;
  readonly limits: Limits;
  readonly isPastDeadline: boolean;
  /** Why the account refuses an item that is running. */
  readonly heldBecause?: string;
  /** What is neither spent nor granted to an item. */
  readonly leftUsd: number;
  readonly hostWithRoom: string | undefined;
}

/** `state` is the batch's once the action has begun. */
export type BatchAction =
  | { readonly kind: 'merge'; readonly items: readonly StartedItem[]; readonly state: BatchState }
  | { readonly kind: 'start'; readonly item: StartedItem; readonly summary: string; readonly state: BatchState }
  | { readonly kind: 'check_branch' | 'list_items' };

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

/** Merging comes first, then the check of the finished branch, then an item that is due again, and then a new one. */
export function nextAction(batch: BatchView): BatchAction | undefined {
  const { plan, state } = batch;
  if (!plan || batch.limits.grant?.isPaused) return undefined;
  if (state.ready.length > 0 && batch.merging.length === 0 && !state.halt) {
    const { ready, stalled: size = MAX_MERGE_GROUP } = state;
    return { kind: 'merge', items: ready.slice(0, size), state: { ...state, ready: ready.slice(size) } };
  }
  if (isBranchDue(batch)) return batch.isCheckingBranch || state.halt ? undefined : { kind: 'check_branch' };
  if (batch.heldBecause || whyBlocked(batch) || freeSlots(batch) <= 0 || batch.leftUsd < MIN_SHARE_USD)
    return undefined;

  const contended = new Set(underWay(batch).flatMap(({ contends = [] }) => contends));
  const due = state.again.find(({ contends = [] }) => !contends.some((file) => contended.has(file)));
  const host = due?.host ?? batch.hostWithRoom;
  if (host === undefined) return undefined;
  if (due) {
    const again = state.again.filter((item) => item !== due);
    return {
      kind: 'start',
      item: { ...due, host },
      summary: `Item ${due.index + 1}, again`,
      state: { ...state, again },
    };
  }

  if (unstarted(batch) <= 0) return undefined;
  const next = batch.listed.find(({ index }) => index === state.cursor);
  if (!next) return { kind: 'list_items' };
  const { index, summary, after } = next;
  const isBehindCanary = index >= plan.canary && endedIn(state.counts) < plan.canary;
  const isWaiting = unfinished(batch).some((earlier) => after === 'all' || after.includes(earlier.index));
  if (isBehindCanary || isWaiting || state.ready.length + state.again.length >= MAX_READY) return undefined;
  return { kind: 'start', item: { index, seq: 0, host }, summary, state: { ...state, cursor: index + 1 } };
}

/** Why no item may start. */
function whyBlocked({ state: { spend, halt }, limits, isPastDeadline }: BatchView): string | undefined {
  if (halt) return halt;
  if (isPastDeadline) return 'The deadline has passed.';
  const isSpent = capOf(limits) - spend.costUsd < MIN_SHARE_USD && !mayAskForMore(limits);
  const budget = limits.grant ? ', and nothing is left of the budget' : ` of a budget of $${capOf(limits)}`;
  return isSpent ? `It has spent $${spend.costUsd.toFixed(2)}${budget}.` : undefined;
}

/** Set once a batch that is blocked has done all that it still could. */
export function whyPaused(batch: BatchView): string | undefined {
  const { state, running, merging, isCheckingBranch } = batch;
  const isWorking = running.length + merging.length > 0 || isCheckingBranch;
  const isIdle = !isWorking && (state.halt !== undefined || (state.ready.length === 0 && !isBranchDue(batch)));
  return isIdle && hasWork(batch) ? whyBlocked(batch) : undefined;
}

export function hasWork(batch: BatchView): boolean {
  return unstarted(batch) > 0 || unfinished(batch).length > 0 || isBranchDue(batch);
}

/** How many more items there are both slots and work for. */
export function startable(batch: BatchView): number {
  return Math.max(0, Math.min(freeSlots(batch), unstarted(batch) + batch.state.again.length));
}

/** What 0.1.0 gave the next item of the budget. Its histories replay only if the same sums are set aside. */
export function fixedShareUsd(batch: BatchView, { concurrency, total }: PlanFacts): number | undefined {
  const { leftUsd, state } = batch;
  const takers = Math.max(1, Math.min(freeSlots(batch) + concurrency, total - state.cursor + state.again.length));
  return leftUsd === Infinity ? undefined : Math.max(leftUsd / takers, Math.min(leftUsd, MIN_SHARE_USD));
}

const underWay = ({ running, state, merging }: BatchView): StartedItem[] => [...running, ...state.ready, ...merging];
const unfinished = (batch: BatchView): StartedItem[] => [...underWay(batch), ...batch.state.again];
const unstarted = ({ plan, state }: BatchView): number => (plan ? plan.total + Number(plan.gathers) - state.cursor : 0);
const freeSlots = ({ plan, running, awaitingApproval }: BatchView): number =>
  (plan?.concurrency ?? 0) - running.length + Math.min(awaitingApproval, MAX_AWAITING_APPROVAL);

/** Every item has ended, and the gathering stage has not begun. */
function isBranchDue(batch: BatchView): boolean {
  const { plan, state } = batch;
  const isUnchecked = plan?.checksBranch === true && state.cursor === plan.total && !state.isBranchChecked;
  return isUnchecked && unfinished(batch).length === 0;
}

/** The state once an item has left an agent's hands or the merge queue. */
export function afterItem(before: BatchState, progress: ItemProgress, plan: PlanFacts, spend = NO_SPEND): BatchState {
  const { standing: phase, likeness: failure, ...item } = progress;
  const state = { ...before, spend: addSpend(before.spend, spend) };
  if (phase === 'ready') return { ...state, ready: [...state.ready, item], streak: undefined };
  if (phase === 'repair' || phase === 'held') return { ...state, again: [...state.again, item] };
  if (item.index >= plan.total) return state;

  const length = state.streak && state.streak.digest === failure?.digest ? state.streak.length + 1 : 1;
  const recent = [...state.recent, phase === 'failed' || phase === 'conflict'].slice(-SPIKE_WINDOW);
  // A skipped item only echoes a failure that has been counted.
  const trend = phase !== 'skipped' && { recent, streak: failure && { digest: failure.digest, length } };
  const next = { ...state, ...trend, counts: { ...state.counts, [phase]: state.counts[phase] + 1 } };
  const halt = state.cursor < plan.total ? whyHalt(next, plan, failure?.reason) : undefined;
  return halt ? { ...next, halt: state.halt ?? halt, recent: [], lastHaltDigest: failure?.digest } : next;
}

/** A failed canary, a spike of failures, or a streak of those like the latest, whose `reason` this is. */
function whyHalt(state: BatchState, { canary }: PlanFacts, reason: string | undefined): string | undefined {
  const { counts, recent, streak, ready, merges } = state;
  const failed = counts.failed + counts.conflict;
  if (endedIn(counts) === canary && failed >= canary * HALTING_SHARE)
    return `${failed} of the canary's ${plural(canary, 'item')} failed.`;
  const lately = recent.filter(Boolean).length;
  if (recent.length === SPIKE_WINDOW && lately >= SPIKE_WINDOW * HALTING_SHARE)
    return `${lately} of the last ${SPIKE_WINDOW} items failed.`;
  if (!streak || reason === undefined || streak.digest === state.lastHaltDigest) return undefined;
  const isLong = streak.length >= HALTING_STREAK[counts.done + ready.length + merges > 0 ? 'later' : 'atFirst'];
  return isLong ? `${streak.length} items in a row failed alike: ${reason}` : undefined;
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

/** The items that were running on the host go to the front of the queue. `orphaned` has them by workflow id. */
export function afterHostLoss(state: BatchState, lost: string, orphaned: readonly [string, StartedItem][]): BatchState {
  const reclaimed = orphaned.map(([id, { index, seq, orphans = [] }]) => ({ index, seq, orphans: [...orphans, id] }));
  const waiting = state.again.map((item) => (item.host === lost ? { ...item, host: undefined, orphans: [] } : item));
  return { ...state, again: [...reclaimed, ...waiting] };
}

export function endedIn(counts: Counts): number {
  return Object.values(counts).reduce((a, b) => a + b);
}

/** Such as "3 merged, 1 failed". */
export function totalsOf(counts: Counts): string {
  return Object.entries(counts)
    .flatMap(([status, count]) => (count > 0 ? `${count} ${status}` : []))
    .join(', ');
}

export function isSuccess(status: ItemStatus, allowUnchanged = false): boolean {
  return status === 'merged' || status === 'done' || (status === 'unchanged' && allowUnchanged);
}

/** Undefined until an item has ended. `busyMs` is the time that items have taken, added up. */
export function project(state: BatchState, plan: PlanFacts, busyMs: number, now: number): Projection | undefined {
  const ended = endedIn(state.counts);
  if (ended === 0) return undefined;
  const finishAt = now + Math.round((busyMs / ended) * Math.ceil((plan.total - ended) / plan.concurrency));
  return { costUsd: (state.spend.costUsd / ended) * plan.total, finishAt };
}
