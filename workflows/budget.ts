import { CancellationScope, condition, defineSignal, patched, setHandler } from '@temporalio/workflow';
import type { BudgetRequest } from '../src/core/family';
import { capOf, type BudgetGrant, type Limits, mayAskForMore } from '../src/core/limits';
import type { Child, Children } from './children';
import type { Parent } from './parent';

const grantSignal = defineSignal<[BudgetGrant]>('parentGrant');

/** Instalments are sized as if at least this many children were running. */
const USUAL_CHILDREN = 16;
/** All that run hold about one part in this many of the budget, so that little lies idle with those that wait. */
const IDLE_PARTS = 4;
/** Less than this is an error of rounding. */
const DUST_USD = 1e-10;

/** The workflow that a budget belongs to. */
export interface BudgetOwner {
  readonly requests: { limits: Limits };
  /** The least with which it can do anything. */
  readonly leastUsd?: number;
  /** With the children that have ended. */
  spentUsd(): number;
  /** How many instalments it could use, besides those that its children ask for. */
  demand(): number;
  /** How many children it means to run at once. */
  concurrency?(): number;
  /** Whether the user has paused it, together with its children. */
  isPaused?(): boolean;
  /** Its children have been told to pause, or to go on. */
  onPause?(isPaused: boolean): void;
}

/** Whether children get grants. Those of 0.1.0 had fixed shares, and heard nothing more from their parent. */
export function usesGrants(): boolean {
  return patched('budget-grants');
}

/**
 * One workflow's part in the budget of its tree. A child is granted a small instalment, asks for another when that is
 * used up, and hands back the rest as it ends. A parent that has run out asks its own. So nobody is stopped while there
 * is money anywhere in the tree, and the root hears of only a bounded number of instalments, however many turns they buy.
 */
export class SharedBudget {
  /** What the children's grants were last brought in line with. */
  private lastSent: { cap: number; isPaused: boolean };
  /** The request that the parent was last sent, as JSON, and the grant that it answered. */
  private reported: { version: number; request?: string } | undefined;
  private isReporting = false;

  constructor(
    private readonly owner: BudgetOwner,
    private readonly children: Pick<Children<unknown, unknown>, 'running' | 'reservedUsd' | 'signal'>,
    private readonly parent: Parent,
  ) {
    this.lastSent = { cap: this.cap, isPaused: this.isPaused };
    setHandler(grantSignal, (grant) => {
      const { limits } = owner.requests;
      if (grant.version > (limits.grant?.version ?? 0)) owner.requests.limits = { ...limits, ...limitsUnder(grant) };
    });
    void CancellationScope.nonCancellable(async () => {
      // A condition is tried at once, and the owner is still being built.
      await Promise.resolve();
      for (;;) {
        await condition(() => this.nextAction() !== undefined);
        this.settle();
      }
    });
  }

  /** What is neither spent nor granted to a child. */
  get leftUsd(): number {
    const { cap, owner, children } = this;
    const isUnknown = cap < Infinity && this.running.some(({ isUncounted }) => isUncounted);
    return isUnknown ? 0 : cap - owner.spentUsd() - children.reservedUsd;
  }

  /** There is nothing to spend until the parent grants more. */
  get isWaitingForGrant(): boolean {
    return mayAskForMore(this.limits) && this.isShort;
  }

  /** There is nothing to spend until a child hands something back. */
  get isHeldByChildren(): boolean {
    return this.isShort && this.running.some(({ reservedUsd, isUncounted }) => reservedUsd > 0 || isUncounted);
  }

  get isPaused(): boolean {
    return this.limits.grant?.isPaused === true || this.owner.isPaused?.() === true;
  }

  /** Continue-as-new would lose a signal that is on its way. */
  get canBeCarried(): boolean {
    return !this.isReporting;
  }

  /** The limits of a child that starts now. */
  firstGrant(slots?: number): Pick<Limits, 'maxBudgetUsd' | 'grant'> {
    const { cap, instalmentUsd, isPaused } = this;
    const maxBudgetUsd = cap === Infinity ? 'none' : Math.max(0, Math.min(instalmentUsd, this.leftUsd));
    return limitsUnder({ version: 1, maxBudgetUsd, instalmentUsd, isLast: false, isPaused, slots });
  }

  grantSlots(id: string, child: Child<unknown>, slots: number): void {
    this.sendGrant(id, child, { slots });
  }

  /** Counts what a child has spent beyond its grant, as a last turn may. One that is idle hands back the rest. */
  noteSpend(id: string, spentUsd: number, isIdle: boolean): void {
    const child = this.children.running.get(id);
    if (!child) return;
    child.reservedUsd = Math.max(child.reservedUsd, spentUsd);
    if (!isIdle || child.request || this.cap === Infinity) return;
    child.isIdle = true;
    // With a grant of 0 it would ask for more at once.
    const maxBudgetUsd = Math.max(spentUsd, DUST_USD);
    if (child.reservedUsd > maxBudgetUsd)
      this.sendGrant(id, child, { maxBudgetUsd: (child.reservedUsd = maxBudgetUsd) });
  }

  /** Does what is due now. That also happens by itself, but only once the workflow next waits. */
  settle(): void {
    for (let action; (action = this.nextAction());) action();
  }

  private nextAction(): (() => void) | undefined {
    if (this.lastSent.cap !== this.cap || this.lastSent.isPaused !== this.isPaused) return () => this.passOnChanges();
    const { isShort } = this;
    const running = [...this.children.running];
    const mayGetMore = !isShort || mayAskForMore(this.limits);
    for (const [id, child] of running) {
      const { grant, request } = child;
      if (grant?.isLast && mayGetMore) return () => this.sendGrant(id, child, { isLast: false });
      if (request && !isShort) return () => this.topUp(id, child, request);
    }
    const asking = running.filter(([, { request }]) => request);
    if (!mayGetMore && asking.length > 0 && this.isExhausted) {
      return () => {
        for (const [id, child] of asking) this.sendGrant(id, child, { isLast: true });
      };
    }
    return this.nextReport();
  }

  private passOnChanges(): void {
    const { lastSent, cap, isPaused } = this;
    this.lastSent = { cap, isPaused };
    // Only a child knows how much of its grant is left. With a grant of 0 it says so, and asks for more.
    const isLowered = cap < lastSent.cap;
    const isLifted = cap === Infinity && lastSent.cap < Infinity;
    const hasNews = isLowered || isLifted || isPaused !== lastSent.isPaused;
    if (!hasNews || this.children.running.size === 0 || !usesGrants()) return;
    for (const [id, child] of this.children.running) {
      if (isLowered && lastSent.cap === Infinity) child.isUncounted = true;
      this.sendGrant(id, child, isLowered ? { maxBudgetUsd: 0 } : isLifted ? { maxBudgetUsd: 'none' } : {});
    }
    if (isPaused !== lastSent.isPaused) this.owner.onPause?.(isPaused);
  }

  private topUp(id: string, child: Child<unknown>, { instalments }: BudgetRequest): void {
    child.isIdle = undefined;
    child.reservedUsd += Math.min(instalments * this.instalmentUsd, this.leftUsd);
    this.sendGrant(id, child, { maxBudgetUsd: child.reservedUsd });
  }

  /** A child answers each version anew, so its request is forgotten. */
  private sendGrant(id: string, child: Child<unknown>, change: Partial<BudgetGrant>): void {
    const { instalmentUsd, isPaused } = this;
    const fixedShare = this.cap === Infinity ? 'none' : child.reservedUsd;
    const { version = 0, maxBudgetUsd = fixedShare, isLast = false, slots } = child.grant ?? {};
    child.grant = { version: version + 1, maxBudgetUsd, instalmentUsd, isLast, isPaused, slots, ...change };
    child.request = undefined;
    void CancellationScope.nonCancellable(() => this.children.signal(id, grantSignal.name, child.grant));
  }

  /** One at a time, so that an older one cannot overtake it. */
  private nextReport(): (() => void) | undefined {
    const { grant } = this.limits;
    if (!grant || this.isReporting) return undefined;
    const { version } = grant;
    const budget = { version, request: this.request };
    const request = budget.request && JSON.stringify(budget.request);
    if (request === (this.reported?.version === version ? this.reported.request : undefined)) return undefined;
    return () => {
      this.reported = { version, request };
      this.isReporting = true;
      const sent = CancellationScope.nonCancellable(() => this.parent.report({ budget }));
      void sent.finally(() => (this.isReporting = false));
    };
  }

  private get request(): BudgetRequest | undefined {
    const { cap, running } = this;
    if (!this.isWaitingForGrant || running.some(({ isUncounted }) => isUncounted)) return undefined;
    const wanted = running.reduce((sum, { request }) => sum + (request?.instalments ?? 0), this.owner.demand());
    if (wanted === 0 && cap > 0) return undefined;
    const committedUsd = Math.max(cap, this.owner.spentUsd() + this.children.reservedUsd);
    return { committedUsd, instalments: Math.max(1, wanted), isExhausted: this.isExhausted };
  }

  /** No child has anything that it might hand back. */
  private get isExhausted(): boolean {
    return this.running.every(({ request, grant, isIdle }) => request?.isExhausted ?? isIdle ?? grant?.isLast);
  }

  private get instalmentUsd(): number {
    const { cap, limits } = this;
    if (cap === Infinity) return 0;
    if (limits.grant && !limits.grant.isLast) return limits.grant.instalmentUsd;
    const children = Math.max(USUAL_CHILDREN, this.owner.concurrency?.() ?? 0, this.children.running.size + 1);
    return cap / (children * IDLE_PARTS);
  }

  private get isShort(): boolean {
    return this.leftUsd < (this.owner.leastUsd ?? DUST_USD);
  }

  private get running(): Child<unknown>[] {
    return [...this.children.running.values()];
  }

  private get cap(): number {
    return capOf(this.limits);
  }

  private get limits(): Limits {
    return this.owner.requests.limits;
  }
}

function limitsUnder(grant: BudgetGrant): Pick<Limits, 'maxBudgetUsd' | 'grant'> {
  return { maxBudgetUsd: grant.maxBudgetUsd, grant };
}
