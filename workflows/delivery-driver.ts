import { CancellationScope, condition, workflowInfo } from '@temporalio/workflow';
import { MIN_SHARE_USD } from '../src/core/batch-actions';
import type { BatchResult } from '../src/core/batch-api';
import type { DeliveryFacts, DeliveryNews, DeliveryRef, FixRef } from '../src/core/delivery-ports';
import { messageOf } from '../src/core/errors';
import type { ParentRef } from '../src/core/family';
import { type Limits, mayAskForMore } from '../src/core/limits';
import type { Activities } from '../src/core/ports';
import { addSpend, NO_SPEND, type Spend } from '../src/core/spend';
import { dollars } from '../src/core/text';
import { interruptible, showingCause } from './activities';
import type { ItemEnd, ItemStart } from './batch-item';
import { SharedBudget } from './budget';
import { type Child, Children } from './children';
import { AccountHold, Notifier } from './hold';
import { Parent } from './parent';
import { isHistoryLong } from './runs';

/** A fix is `due` until there is money for it. One that is `finished` is remembered while the news may still name it. */
interface KnownFix extends FixRef {
  readonly seq: number;
  readonly stage: 'due' | 'running' | 'ended' | 'finishing' | 'finished';
}

/** What a batch, or one run of its delivery, hands to the next run. */
export interface DeliveryCarried extends Partial<Pick<DeliveryRef, 'runId' | 'environmentId'>> {
  /** Their deadline is the end of `follow`. */
  readonly limits: Limits;
  readonly parent?: ParentRef;
  /** The queue of the host that has the branch. */
  readonly host?: string;
  /** Only from the batch. */
  readonly result?: BatchResult;
  readonly isPaused?: boolean;
  readonly facts?: DeliveryFacts;
  readonly spend?: Spend;
  readonly news?: DeliveryNews;
  readonly fixes?: readonly KnownFix[];
  readonly children?: readonly [string, Child<string>][];
}

/** Has the host poll the forge, and runs the fixes that this calls for, within the batch's budget. */
export class DeliveryDriver {
  readonly ref: DeliveryRef;
  limits: Limits;
  host: string | undefined;
  facts: DeliveryFacts | undefined;
  spend: Spend;
  news: DeliveryNews | undefined;
  isPaused: boolean;
  isPastDeadline = false;
  readonly parent: Parent;
  readonly children: Children<string, ItemEnd>;
  readonly budget: SharedBudget;
  readonly accountHold: AccountHold;
  readonly notifier = new Notifier((alert) => this.onHost(`Notify (${alert.kind})`).notifyOfBatch(this.ref, alert));
  private readonly fixes: Map<string, KnownFix>;
  private poll: { scope: CancellationScope; followsUntil: number } | undefined;
  private problem: string | undefined;
  private isCancelled = false;

  constructor(carried: DeliveryCarried) {
    const { workflowId: batchId, runId } = workflowInfo();
    const { parent, spend = NO_SPEND, fixes = [], children = [] } = carried;
    this.ref = { batchId, runId: carried.runId ?? runId, environmentId: carried.environmentId };
    ({ limits: this.limits, host: this.host, facts: this.facts, news: this.news } = carried);
    this.spend = addSpend(spend, carried.result ?? NO_SPEND);
    this.isPaused = carried.isPaused ?? false;
    this.fixes = new Map(fixes.map((fix) => [fix.id, fix]));
    const cancel = (): void => void (this.isCancelled = true);
    CancellationScope.current().cancelRequested.catch(cancel);
    this.parent = new Parent(parent, cancel);
    this.children = new Children<string, ItemEnd>(children, {
      onEnd: (id, { spend: spent, standing, seq }) => this.onFixEnd(id, spent, standing === 'held' ? seq : undefined),
      onLost: (id, spent) => this.onFixEnd(id, spent),
      abandon: (_, id) =>
        this.onHost('Add up the cost of a fix that is gone').abandonChild({
          id,
          item: { index: 0, seq: this.fixes.get(id)?.seq ?? 0 },
        }),
    });
    const owner = {
      requests: this,
      leastUsd: MIN_SHARE_USD,
      spentUsd: () => this.spend.costUsd,
      demand: () => (this.isOver ? 0 : this.fixesThatAre('due').length),
      isPaused: () => this.isPaused,
    };
    this.budget = new SharedBudget(owner, this.children, this.parent);
    const onBegin = parent ? undefined : (why: string): void => this.notifier.tell('account_hold', why);
    this.accountHold = new AccountHold({ children: this.children, parent: this.parent, onBegin });
  }

  begin(facts: DeliveryFacts): void {
    this.facts = facts;
    ({ spend: this.spend, problem: this.problem } = facts);
    this.limits = { ...this.limits, maxBudgetUsd: this.limits.maxBudgetUsd ?? facts.maxBudgetUsd };
  }

  get isOver(): boolean {
    return (
      this.isCancelled || this.problem !== undefined || this.facts?.isWithheld === true || this.news?.isOver === true
    );
  }

  /** A fix waits, and no money is in sight. */
  get isStarved(): boolean {
    const mayGetMore = mayAskForMore(this.limits) || this.children.running.size > 0;
    return this.fixesThatAre('due').length > 0 && this.budget.leftUsd < MIN_SHARE_USD && !mayGetMore;
  }

  get canBeCarried(): boolean {
    const parts = [this.children, this.budget, this.accountHold, this.notifier];
    const isQuiet = !this.poll && this.fixesThatAre('finishing').length === 0;
    return !this.isCancelled && isQuiet && parts.every((part) => part.canBeCarried);
  }

  get carried(): DeliveryCarried {
    const { ref, limits, parent, host, isPaused, facts, spend, news } = this;
    const work = { fixes: [...this.fixes.values()], children: this.children.carried };
    const { runId, environmentId } = ref;
    return { runId, environmentId, limits, parent: parent.ref, host, isPaused, facts, spend, news, ...work };
  }

  /** What there is to do now. It goes on beside the next steps. */
  nextStep(): (() => void) | undefined {
    const { poll, followsUntil } = this;
    // Nothing new starts once the history is long, or there might never be a quiet moment to continue as new.
    const isHalted = isHistoryLong() || this.budget.isPaused;
    if (poll && !poll.scope.consideredCancelled && (isHalted || poll.followsUntil !== followsUntil))
      return () => poll.scope.cancel();
    if (isHalted) return undefined;

    const [due] = this.fixesThatAre('due');
    const isTooLate = this.isStarved && (this.isPastDeadline || followsUntil === 0);
    const unwanted = this.fixesThatAre('due').find(({ id }) => !this.news?.fixes.some((fix) => fix.id === id));
    const [ended = isTooLate ? due : unwanted] = this.fixesThatAre('ended');
    if (ended) return () => void this.finish(ended);
    if (due && this.budget.leftUsd >= MIN_SHARE_USD && !this.accountHold.why) return () => this.start(due);
    return poll ? undefined : () => void this.awaitNews();
  }

  async close(): Promise<BatchResult> {
    this.poll?.scope.cancel();
    await this.children.stopAll();
    await condition(() => !this.poll && this.fixesThatAre('finishing').length === 0);
    for (const fix of this.fixesThatAre('due', 'ended')) await this.finish(fix);
    const { ref, spend, isCancelled, news } = this;
    // Whoever stops the following of pull requests that are open has lost nothing.
    const isCutShort = isCancelled && (news === undefined || news.isBusy);
    const problem = this.problem ?? (isCutShort ? 'The delivery was cancelled.' : undefined);
    return this.onHost(`Close the delivery · ${dollars(spend.costUsd)} in all`).closeDelivery({
      ...ref,
      spend,
      problem,
    });
  }

  /** The time of `follow` runs from when all that could be opened at once have been. */
  private get followsUntil(): number {
    return this.limits.deadlineAt ?? (this.facts?.followMs ? Number.MAX_SAFE_INTEGER : 0);
  }

  /** The activity is retried until something has changed, so a poll that finds nothing adds nothing to history. */
  private async awaitNews(): Promise<void> {
    const { ref, followsUntil, news: known } = this;
    const scope = new CancellationScope();
    this.poll = { scope, followsUntil };
    const summary = known?.isBusy === false ? 'Follow the pull requests' : 'Open the pull requests';
    try {
      const request = { ...ref, followsUntil, known: known?.digest };
      this.onNews(await showingCause(scope.run(() => this.onHost(summary).advanceDelivery(request))));
    } catch (error) {
      if (!scope.consideredCancelled) this.problem = `The delivery failed. ${messageOf(error)}`;
    }
    this.poll = undefined;
  }

  private onNews(news: DeliveryNews): void {
    const { fixes, facts, limits } = this;
    this.news = news;
    for (const fix of news.fixes) if (!fixes.has(fix.id)) fixes.set(fix.id, { ...fix, seq: 0, stage: 'due' });
    for (const { id } of this.fixesThatAre('finished')) if (!news.fixes.some((fix) => fix.id === id)) fixes.delete(id);
    if (!news.isBusy && facts?.followMs && limits.deadlineAt === undefined)
      this.limits = { ...limits, deadlineAt: Date.now() + facts.followMs };
  }

  /** A fix that has begun is seen through, so it has no deadline. */
  private start(fix: KnownFix): void {
    const { id: batchId, seq, summary } = fix;
    const limits = { ...this.limits, deadlineAt: undefined, ...this.budget.firstGrant() };
    this.fixes.set(batchId, { ...fix, stage: 'running' });
    this.children.start({
      id: `${batchId}-item-1${seq > 0 ? `-from-${seq}` : ''}`,
      workflow: 'batchItem',
      args: (parent): [ItemStart] => [{ batchId, index: 0, seq, summary, limits, parent }],
      summary,
      taskQueue: this.host,
      isDetached: true,
      limits,
      note: batchId,
    });
  }

  /** One that met the budget is `heldAt` a record, from which it goes on. */
  private onFixEnd(id: string, spent: Spend, heldAt?: number): void {
    const fix = this.fixes.get(id);
    this.spend = addSpend(this.spend, spent);
    if (fix)
      this.fixes.set(id, heldAt === undefined ? { ...fix, stage: 'ended' } : { ...fix, seq: heldAt, stage: 'due' });
  }

  private async finish(known: KnownFix): Promise<void> {
    const { id, pull, summary } = known;
    this.fixes.set(id, { ...known, stage: 'finishing' });
    await showingCause(
      this.onHost(`${summary}: check the work`).finishFix({ ...this.ref, fix: { id, pull, summary } }),
    ).catch((error: unknown) => (this.problem ??= `The delivery failed. ${messageOf(error)}`));
    this.fixes.set(id, { ...known, stage: 'finished' });
  }

  private fixesThatAre(...stages: KnownFix['stage'][]): KnownFix[] {
    return [...this.fixes.values()].filter(({ stage }) => stages.includes(stage));
  }

  private onHost(summary: string): Activities {
    return interruptible(summary, { taskQueue: this.host });
  }
}
