// A batch's state machine. `nextAction` says what the batch does now, and batch-transitions.ts what comes of it.
import { endedIn } from './batch-progress';
import type { BatchState, ItemFacts, ItemRef, PlanFacts, StartedItem } from './batch-state';
import { capOf, type Limits, mayAskForMore } from './limits';

/** New items wait while this many wait to be merged. */
export const MAX_READY = 200;
export const MAX_MERGE_GROUP = 64;
/** An item that waits for approval frees its slot, up to this many. */
export const MAX_AWAITING_APPROVAL = 100;
/** A smaller share would buy nothing but the overhead of a session. */
export const MIN_SHARE_USD = 0.001;

const MAX_LESSON_GROUP = 4;
/** After trouble, this many items start only in their turn. */
const CALM_ITEMS = 20;

/** Of the items that run and do not wait for approval. */
export interface SlotsView {
  /** How many have given up their slot while their work is checked. */
  readonly yielded: number;
  /** Those that wait for a slot, the oldest first. */
  readonly claims: readonly { readonly itemId: string; readonly isAhead?: boolean }[];
  readonly hasRoom: boolean;
  /** An agent is likely to finish soon, and no item is ready to take its place. */
  readonly isSuccessorDue: boolean;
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
  readonly slots?: SlotsView;
  readonly merging: readonly StartedItem[];
  /** A step that closes a round is under way. */
  readonly isClosingRound: boolean;
  readonly isLearning?: boolean;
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
  | {
      readonly kind: 'start';
      readonly item: StartedItem;
      readonly summary: string;
      readonly state: BatchState;
      readonly isAhead?: boolean;
    }
  | { readonly kind: 'learn'; readonly items: readonly ItemRef[]; readonly state: BatchState }
  | { readonly kind: 'answer_claim'; readonly itemId: string; readonly isGranted: boolean }
  | { readonly kind: 'guide' | 'list_items' | ClosingStep };

/** What follows once every item of a round has ended, in this order. Each may bring more work for agents. */
export type ClosingStep = 'send_back_failures' | 'check_branch' | 'survey';

/** Guidance and running items come first, then merging, lessons and the end of a round, then an item that is due again, and then a new one. */
export function nextAction(batch: BatchView): BatchAction | undefined {
  const { plan, state } = batch;
  if (!plan || batch.limits.grant?.isPaused) return undefined;
  if (state.guidance?.length) return { kind: 'guide' };
  // A batch that pauses lets the items finish that have begun, and no others.
  const refused = state.halt && batch.slots?.claims.find(({ isAhead }) => isAhead);
  const claim = refused || (batch.slots?.hasRoom && batch.slots.claims[0]);
  if (claim) return { kind: 'answer_claim', itemId: claim.itemId, isGranted: !refused };
  if (state.ready.length > 0 && batch.merging.length === 0 && !state.halt) {
    const { ready, stalled: size = MAX_MERGE_GROUP } = state;
    return { kind: 'merge', items: ready.slice(0, size), state: { ...state, ready: ready.slice(size) } };
  }
  const { lessonsDue = [] } = state;
  if (lessonsDue.length > 0 && !batch.isLearning && !state.halt && !batch.heldBecause) {
    const rest = { ...state, lessonsDue: lessonsDue.slice(MAX_LESSON_GROUP) };
    return { kind: 'learn', items: lessonsDue.slice(0, MAX_LESSON_GROUP), state: rest };
  }
  if (isClosing(batch)) {
    const kind = batch.isClosingRound || state.halt || hasLessons(batch) ? undefined : closingStep(batch);
    return kind && { kind };
  }
  if (batch.heldBecause || whyBlocked(batch) || batch.leftUsd < MIN_SHARE_USD) return undefined;
  const isAhead = freeSlots(batch) <= 0 || undefined;
  if (isAhead && !(mayStartAhead(batch) && batch.slots?.isSuccessorDue)) return undefined;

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
  return { kind: 'start', item: { index, seq: 0, host }, summary, state: { ...state, cursor: index + 1 }, isAhead };
}

/**
 * An item that gets ready ahead of its turn lacks what is merged and learned while it waits. So none does while items
 * conflict, fail or teach lessons.
 */
export function mayStartAhead({ plan, state, running }: BatchView): boolean {
  if (!plan || maxOverlap(plan) === 0 || running.length >= plan.concurrency + maxOverlap(plan)) return false;
  const isCalm = state.again.length === 0 && state.cursor - (state.troubleAt ?? -Infinity) >= CALM_ITEMS;
  return isCalm && state.cursor < plan.total;
}

/** Why no item may start. */
export function whyBlocked({ state: { spend, halt }, limits, isPastDeadline }: BatchView): string | undefined {
  if (halt) return halt;
  if (isPastDeadline) return 'The deadline has passed.';
  const isSpent = capOf(limits) - spend.costUsd < MIN_SHARE_USD && !mayAskForMore(limits);
  const budget = limits.grant ? ', and nothing is left of the budget' : ` of a budget of $${capOf(limits)}`;
  return isSpent ? `It has spent $${spend.costUsd.toFixed(2)}${budget}.` : undefined;
}

/** Set once a batch that is blocked has done all that it still could. */
export function whyPaused(batch: BatchView): string | undefined {
  const { state, running, merging, isClosingRound } = batch;
  const isWorking = running.length + merging.length > 0 || isClosingRound || batch.isLearning === true;
  const isIdle = !isWorking && (state.halt !== undefined || (state.ready.length === 0 && !isClosing(batch)));
  return isIdle && hasWork(batch) ? whyBlocked(batch) : undefined;
}

export function hasWork(batch: BatchView): boolean {
  return unstarted(batch) > 0 || unfinished(batch).length > 0 || isClosing(batch);
}

/** How many more items there are both slots and work for. */
export function startable(batch: BatchView): number {
  return Math.max(0, Math.min(freeSlots(batch), unstarted(batch) + batch.state.again.length));
}

/**
 * How many more items than `concurrency` may run, while they get ready or their work is checked. A batch that shares its slots
 * with other hosts or repositories has none, and nor has one that was told to do one thing at a time.
 */
export function maxOverlap({ concurrency, checksBranch, hostTimeoutMs, isPart }: PlanFacts): number {
  return checksBranch && !hostTimeoutMs && !isPart && concurrency > 1 ? concurrency : 0;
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
const freeSlots = ({ plan, limits, running, awaitingApproval, slots }: BatchView): number =>
  Math.min(plan?.concurrency ?? 0, limits.grant?.slots ?? Infinity) -
  running.length +
  Math.min(awaitingApproval, MAX_AWAITING_APPROVAL) +
  Math.min(slots?.yielded ?? 0, plan ? maxOverlap(plan) : 0);

const hasLessons = ({ state, isLearning = false }: BatchView): boolean =>
  isLearning || Boolean(state.lessonsDue?.length);

/** Every item has ended, but neither the gathering stage nor the end of the batch is due yet. */
function isClosing(batch: BatchView): boolean {
  const haveAllEnded = batch.state.cursor === batch.plan?.total && unfinished(batch).length === 0;
  return haveAllEnded && (batch.isClosingRound || hasLessons(batch) || closingStep(batch) !== undefined);
}

function closingStep(batch: BatchView): ClosingStep | undefined {
  const { plan, state } = batch;
  const { counts, campaign } = state;
  const hasFailures = counts.failed + counts.conflict + counts.unchanged + counts.skipped > 0;
  // In a campaign that goes on, the next round is their next try.
  const goesOn = campaign && campaign.starts.length < (plan?.survey?.maxRounds ?? 0) && !campaign.isOver;
  const isLastChance = !goesOn || counts.merged <= (campaign.starts.at(-1)?.merged ?? 0);
  if (
    (state.mayTryAgain ?? plan?.triesAgain) &&
    hasFailures &&
    isLastChance &&
    campaign?.remaining !== 0 &&
    !whyBlocked(batch)
  )
    return 'send_back_failures';
  if (plan?.checksBranch && !state.isBranchChecked) return 'check_branch';
  return campaign && !campaign.isOver ? 'survey' : undefined;
}
