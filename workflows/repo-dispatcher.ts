import { CancellationScope, condition, workflowInfo } from '@temporalio/workflow';
import { MIN_SHARE_USD } from '../src/core/batch-actions';
import type { BatchResult } from '../src/core/batch-api';
import { endedIn, NO_ITEMS } from '../src/core/batch-progress';
import type { PlanFacts } from '../src/core/batch-state';
import { capOf, type Limits } from '../src/core/limits';
import type { Activities, BudgetChange } from '../src/core/ports';
import {
  addProgress,
  inputOfPart,
  progressOfResult,
  type RepoFacts,
  type RepoPart,
  type RepoProgress,
} from '../src/core/repos';
import { addSpend, NO_SPEND, type Spend } from '../src/core/spend';
import { dollars, oneLine } from '../src/core/text';
import { activity } from './activities';
import { SharedBudget } from './budget';
import { type Child, Children } from './children';
import type { BatchCarried } from './dispatcher';
import { AccountHold, Notifier } from './hold';
import { Parent } from './parent';

/** So many repositories in a row in which money bought nothing show that the job is at fault. */
const HALTING_STREAK = 3;
const NO_PROGRESS: RepoProgress = { total: 0, counts: NO_ITEMS, working: 0, merging: 0, costUsd: 0 };

interface ReposState {
  /** The first part that has not been started. */
  readonly cursor: number;
  /** Of the parts that have ended. */
  readonly ended: RepoProgress;
  readonly spend: Spend;
  readonly streak: number;
  readonly halt?: string;
  /** Unset once the user has given a budget. */
  readonly usdPerItem?: number;
  readonly guidanceChars: number;
}

/** The first run gets what the batch had when it had made its plan. */
export interface ReposCarried extends Pick<BatchCarried, 'limits' | 'state'> {
  readonly plan: PlanFacts & { readonly repos: RepoFacts };
  readonly reposState?: ReposState;
  readonly parts?: readonly [string, Child<RepoPart>][];
}

/** Starts a batch in each repository, and shares the budget and the concurrency out among them. */
export class RepoDispatcher {
  readonly plan: ReposCarried['plan'];
  limits: Limits;
  budgetChange: BudgetChange | undefined;
  state: ReposState;
  isPastDeadline = false;
  isCancelled = false;
  readonly parts: Children<RepoPart, BatchResult>;
  readonly budget: SharedBudget;
  readonly accountHold: AccountHold;
  readonly notifier = new Notifier((alert) => this.onHost(`Notify (${alert.kind})`).notifyOfBatch(this.ref, alert));
  private readonly ref = { batchId: workflowInfo().workflowId };
  private storing = 0;

  constructor({ plan, limits, state, reposState, parts = [] }: ReposCarried) {
    this.plan = plan;
    this.limits = limits;
    const usdPerItem = limits.maxBudgetUsd === plan.maxBudgetUsd ? plan.repos.usdPerItem : undefined;
    this.state = reposState ?? {
      cursor: 0,
      ended: NO_PROGRESS,
      spend: NO_SPEND,
      streak: 0,
      halt: state?.halt,
      usdPerItem,
      guidanceChars: 0,
    };
    const cancel = (): void => void (this.isCancelled = true);
    CancellationScope.current().cancelRequested.catch(cancel);
    const parent = new Parent(undefined, cancel);
    this.parts = new Children<RepoPart, BatchResult>(parts, {
      onEnd: (part, result) => this.onEnd(part, result, result),
      onLost: (part, spend) => this.onEnd(part, spend),
      abandon: (id) => this.onHost('Add up the cost of a repository without a result').abandonChild({ id }),
    });
    this.parts.onProgress = (id, progress) => this.onProgress(id, progress);
    const owner = {
      requests: this,
      leastUsd: MIN_SHARE_USD,
      spentUsd: () => this.state.spend.costUsd,
      demand: () => 0,
      concurrency: () => plan.concurrency,
      isPaused: () => this.state.halt !== undefined,
    };
    this.budget = new SharedBudget(owner, this.parts, parent);
    this.accountHold = new AccountHold({
      children: this.parts,
      parent,
      onBegin: (why) => this.notifier.tell('account_hold', why),
    });
    for (const text of state?.guidance ?? []) this.guide(text);
  }

  get progress(): RepoProgress {
    return [...this.parts.running.values()].reduce(
      (sum, { progress = NO_PROGRESS }) => addProgress(sum, progress),
      this.state.ended,
    );
  }

  /** The parts that have items left. One that only delivers holds no slot. */
  get working(): [string, Child<RepoPart>][] {
    return [...this.parts.running].filter(([, { progress }]) => !progress?.isDelivering);
  }

  get nextPart(): RepoPart | undefined {
    return this.plan.repos.parts[this.state.cursor];
  }

  get isOver(): boolean {
    return this.isCancelled || (!this.nextPart && this.parts.running.size === 0);
  }

  /** Set once a limit keeps every part that has work from doing it. */
  get whyPaused(): string | undefined {
    const { working, state, limits } = this;
    if (state.halt) return state.halt;
    const isWaiting =
      this.nextPart !== undefined || [...this.parts.running.values()].some(({ progress }) => progress?.why);
    if (!isWaiting || !working.every(([, { progress }]) => progress?.why)) return undefined;
    if (this.isPastDeadline && (this.nextPart || working.length > 0)) return 'The deadline has passed.';
    const isSpent = this.budget.leftUsd < MIN_SHARE_USD && working.every(([, { grant }]) => grant?.isLast);
    return isSpent ? `It has spent $${this.progress.costUsd.toFixed(2)} of a budget of $${capOf(limits)}.` : undefined;
  }

  get canBeCarried(): boolean {
    const parts = [this.parts, this.budget, this.accountHold, this.notifier];
    return !this.isCancelled && this.storing === 0 && parts.every((part) => part.canBeCarried);
  }

  get carried(): ReposCarried {
    const reposState = { ...this.state, usdPerItem: this.usdPerItem };
    return { plan: this.plan, limits: this.limits, reposState, parts: this.parts.carried };
  }

  /**
   * Each part starts with one slot, and gets more only when no repository waits. It keeps them until its items have
   * ended, so a signal that is late can never put the whole over its concurrency.
   */
  nextStep(): (() => void) | undefined {
    const { working, nextPart } = this;
    const slotsOf = ({ grant }: Child<RepoPart>): number => grant?.slots ?? 1;
    const free = this.plan.concurrency - working.reduce((sum, [, child]) => sum + slotsOf(child), 0);
    if (free <= 0) return undefined;
    if (nextPart) {
      const isBlocked =
        this.state.halt ?? this.accountHold.why ?? (this.isPastDeadline || this.budget.leftUsd < MIN_SHARE_USD);
      return isBlocked ? undefined : () => this.start(nextPart);
    }
    const share = Math.ceil(this.plan.concurrency / working.length);
    const isPlanning = working.some(([, { progress }]) => !progress);
    for (const [id, child] of working.toSorted(([, a], [, b]) => slotsOf(a) - slotsOf(b))) {
      const { total, counts } = child.progress ?? NO_PROGRESS;
      const slots = Math.min(total - endedIn(counts), slotsOf(child) + free, isPlanning ? share : Infinity);
      if (slots > slotsOf(child)) return () => this.budget.grantSlots(id, child, slots);
    }
    return undefined;
  }

  /** The playbook has it for the parts that are yet to start, and the others tell their running items. */
  guide(text: string): void {
    this.state = { ...this.state, guidanceChars: this.state.guidanceChars + text.length };
    this.store(() => this.onHost('Add guidance').guideBatch({ ...this.ref, texts: [text] }));
    for (const [id] of this.working) this.store(() => this.parts.signal(id, 'message', { text }));
  }

  async finish(): Promise<BatchResult> {
    await this.parts.stopAll();
    await condition(() => this.storing === 0);
    const { spend } = this.state;
    const stoppedBecause = this.isCancelled ? 'The batch was cancelled.' : undefined;
    return this.onHost(`Join the results · ${dollars(spend.costUsd)} in all`).finishRepos({
      ...this.ref,
      spend,
      stoppedBecause,
    });
  }

  private get usdPerItem(): number | undefined {
    return this.budgetChange ? undefined : this.state.usdPerItem;
  }

  private start(part: RepoPart): void {
    const { repos } = this.plan;
    const limits = { ...this.limits, ...this.budget.firstGrant(1) };
    this.state = { ...this.state, cursor: this.state.cursor + 1 };
    this.parts.start({
      id: part.batchId,
      workflow: 'agentBatch',
      args: (parent): [object, BatchCarried] => [
        inputOfPart(repos, part, this.ref.batchId),
        { limits, parent: { ...parent, wantsProgress: true } },
      ],
      summary: oneLine(part.repo),
      taskQueue: repos.taskQueue,
      isDetached: true,
      limits,
      note: part,
    });
  }

  private onProgress(id: string, { isDelivering, working, costUsd }: RepoProgress): void {
    const { limits, usdPerItem = 0 } = this;
    const maxBudgetUsd = usdPerItem * this.progress.total;
    if (maxBudgetUsd > capOf(limits)) this.limits = { ...limits, maxBudgetUsd };
    // A delivery may wait for reviews for a week, and asks again when a fix is due.
    this.budget.noteSpend(id, costUsd, isDelivering === true && working === 0);
  }

  private onEnd(part: RepoPart, spend: Spend, whole?: BatchResult): void {
    const { state } = this;
    const { costUsd } = spend;
    const progress = whole ? progressOfResult(whole) : { ...NO_PROGRESS, costUsd };
    const { merged, done } = progress.counts;
    const streak = whole?.isSuccess || merged + done > 0 ? 0 : state.streak + Number(costUsd > 0);
    const isHalting = streak >= HALTING_STREAK && this.nextPart !== undefined;
    this.state = {
      ...state,
      ended: addProgress(state.ended, progress),
      spend: addSpend(state.spend, spend),
      streak: isHalting ? 0 : streak,
      halt: state.halt ?? (isHalting ? `No item succeeded in ${streak} repositories in a row.` : undefined),
    };
    const result = whole && { ...whole, items: undefined };
    this.store(() =>
      this.onHost(oneLine(`Note the end of ${part.repo}`)).endRepo({ ...this.ref, part, result, costUsd }),
    );
  }

  private store(work: () => Promise<unknown>): void {
    this.storing += 1;
    void CancellationScope.nonCancellable(work)
      .catch(() => undefined)
      .then(() => (this.storing -= 1));
  }

  private onHost(summary: string): Activities {
    return activity(summary, { taskQueue: this.plan.repos.taskQueue });
  }
}
