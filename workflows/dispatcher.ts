import { CancellationScope, condition, patched } from '@temporalio/workflow';
import type { BatchResult, CampaignProgress } from '../src/core/batch-api';
import {
  type BatchAction,
  type BatchState,
  type BatchView,
  type ClosingStep,
  fixedShareUsd,
  type ItemFacts,
  type ItemRef,
  MIN_SHARE_USD,
  NEW_BATCH,
  type PlanFacts,
  startable,
  type StartedItem,
  whyPaused,
} from '../src/core/batch-state';
import {
  afterBranchCheck,
  afterHostLoss,
  afterItem,
  afterMerge,
  afterSendingBack,
  afterSurvey,
  type BatchObstacle,
} from '../src/core/batch-transitions';
import { newCampaign, progressOfCampaign } from '../src/core/campaign';
import { messageOf } from '../src/core/errors';
import type { ParentRef } from '../src/core/family';
import { MAX_GUIDANCE_CHARS } from '../src/core/job';
import { capOf, type Limits } from '../src/core/limits';
import { addSpend, NO_SPEND } from '../src/core/spend';
import { dollars, plural } from '../src/core/text';
import { showingCause } from './activities';
import type { ItemEnd, ItemStart } from './batch-item';
import { type BudgetOwner, SharedBudget, usesGrants } from './budget';
import { type Child, Children } from './children';
import { Fleet, type FleetState, hostPollMs } from './fleet';
import { AccountHold, Notifier } from './hold';
import { Parent } from './parent';

interface RunningItem extends StartedItem {
  readonly startedAt: number;
}

/** What one run of a batch's workflow hands to the next. */
export interface BatchCarried {
  readonly limits: Limits;
  readonly parent?: ParentRef;
  readonly plan?: PlanFacts;
  readonly state?: BatchState;
  readonly items?: readonly [string, Child<RunningItem>][];
  readonly busyMs?: number;
  readonly fleet?: FleetState;
}

/** Carries out a batch's actions: it starts items on their hosts, and has the lead host merge, check and finish. */
export class Dispatcher implements BatchView {
  state: BatchState;
  limits: Limits;
  listed: ItemFacts[] = [];
  merging: readonly StartedItem[] = [];
  /** The time that its items have taken, added up. */
  busyMs: number;
  isPastDeadline = false;
  isCancelled = false;
  isFinishing = false;
  isLearning = false;
  readonly parent: Parent;
  readonly items: Children<RunningItem, ItemEnd>;
  readonly fleet: Fleet;
  readonly budget: SharedBudget;
  readonly accountHold: AccountHold;
  readonly notifier = new Notifier((alert) =>
    this.fleet.onLead(`Notify (${alert.kind})`, (lead) => lead.notifyOfBatch({ batchId: this.batchId }, alert)),
  );
  private facts: PlanFacts | undefined;
  private branchCheck: CancellationScope | undefined;

  constructor(
    private readonly batchId: string,
    { limits, parent, plan, state = NEW_BATCH, items = [], busyMs = 0, fleet }: BatchCarried,
  ) {
    this.facts = plan;
    this.state = state;
    this.limits = limits;
    this.busyMs = busyMs;
    const cancel = (): void => void (this.isCancelled = true);
    CancellationScope.current().cancelRequested.catch(cancel);
    this.parent = new Parent(parent, cancel);
    this.items = new Children<RunningItem, ItemEnd>(items, {
      onEnd: (item, end) => this.onItemEnd(item, end),
      onLost: (item, spend) => this.onItemEnd(item, { index: item.index, seq: item.seq, standing: 'failed', spend }),
      abandon: (_, { index, seq }) =>
        this.fleet.onLead('Add up the cost of an item that is gone', (lead) =>
          lead.abandonChild({ id: batchId, item: { index, seq } }),
        ),
    });
    this.fleet = new Fleet(batchId, (host) => this.onHostLost(host), fleet);
    if (plan) this.fleet.open(plan);
    const owner: BudgetOwner = {
      requests: this,
      leastUsd: MIN_SHARE_USD,
      spentUsd: () => this.state.spend.costUsd,
      demand: () => (this.isFinishing ? 0 : startable(this)),
      concurrency: () => this.plan?.concurrency ?? 0,
    };
    this.budget = new SharedBudget(owner, this.items, this.parent);
    const onBegin = parent ? undefined : (why: string): void => this.notifier.tell('account_hold', why);
    this.accountHold = new AccountHold({ children: this.items, parent: this.parent, onBegin });
  }

  get plan(): PlanFacts | undefined {
    return this.facts;
  }

  set plan(plan: PlanFacts) {
    this.facts = plan;
    if (plan.survey) this.state = { ...this.state, campaign: newCampaign(plan.survey.findings) };
  }

  get campaign(): CampaignProgress | undefined {
    const { campaign, counts, spend } = this.state;
    return campaign && progressOfCampaign(campaign, { merged: counts.merged, costUsd: spend.costUsd });
  }

  get heldBecause(): string | undefined {
    return this.accountHold.why;
  }

  get running(): RunningItem[] {
    return [...this.items.running.values()].map(({ note }) => note);
  }

  get awaitingApproval(): number {
    return this.items.running.size - this.busyHosts.length;
  }

  get isCheckingBranch(): boolean {
    return this.branchCheck !== undefined;
  }

  get leftUsd(): number {
    return this.budget.leftUsd;
  }

  get hostWithRoom(): string | undefined {
    return this.fleet.withRoom(this.busyHosts, this.plan?.concurrency ?? 0);
  }

  get carried(): BatchCarried {
    const { limits, parent, plan, state, busyMs, items, fleet } = this;
    return { limits, parent: parent.ref, plan, state, busyMs, items: items.carried, fleet: fleet.state };
  }

  get canBeCarried(): boolean {
    const parts = [this.items, this.budget, this.accountHold, this.notifier];
    return !this.isCancelled && this.isLeadIdle && parts.every((part) => part.canBeCarried);
  }

  /** A batch that a session started has nobody to raise its limits, so where another would pause, it ends. */
  get stoppedBecause(): string | undefined {
    if (this.isCancelled) return 'The batch was cancelled.';
    // One of several repositories waits for its parent's limits, but a halt must not hold up the others.
    return this.parent.ref && (!this.plan?.isPart || this.state.halt) ? whyPaused(this) : undefined;
  }

  /** Takes the user's guidance, or says why not. Release 0.1.0 took none. */
  guide(text: string): string | undefined {
    const guidance = [...(this.state.guidance ?? []), text];
    if (guidance.join('').length > MAX_GUIDANCE_CHARS) return `is over ${plural(MAX_GUIDANCE_CHARS, 'character')}`;
    if (this.isFinishing || !patched('batch-guidance')) return 'came too late, since the batch is ending';
    this.state = { ...this.state, guidance };
    return undefined;
  }

  /** Only a listing and guidance are waited for. All else goes on beside the next actions. */
  perform(action: BatchAction): Promise<void> | void {
    const { plan } = this;
    if (!plan) return;
    switch (action.kind) {
      case 'list_items':
        return this.listItems();
      case 'guide':
        return this.storeGuidance();
      case 'start':
        return this.start(action, plan);
      case 'merge':
        this.state = action.state;
        return void this.merge(action.items, plan);
      case 'learn':
        this.state = action.state;
        return void this.learn(action.items);
      case 'send_back_failures':
      case 'check_branch':
      case 'survey':
        return void this.closeRound(action.kind, plan);
    }
  }

  /** A merge is seen through, so that the ledger and the branch agree. */
  async finish(): Promise<BatchResult> {
    this.isFinishing = true;
    this.branchCheck?.cancel();
    await Promise.all([this.items.stopAll(), condition(() => this.isLeadIdle)]);
    await Promise.all(this.state.again.map((item) => this.stopIfOrphaned(item)));
    const { batchId, fleet, state, stoppedBecause } = this;
    await fleet.onOthers('Leave the batch', (other, queue) =>
      other.leaveBatch({ batchId, held: state.again.filter(({ host }) => host === queue) }),
    );
    return fleet.onLead(`Finish the batch · ${dollars(state.spend.costUsd)} in all`, (lead, term) =>
      lead.finishBatch({ batchId, term, spend: state.spend, stoppedBecause }),
    );
  }

  private get isLeadIdle(): boolean {
    return this.merging.length === 0 && !this.branchCheck && !this.isLearning;
  }

  /** The host of each item that runs, unless it waits for approval. */
  private get busyHosts(): (string | undefined)[] {
    return [...this.items.running.values()].filter(({ approvals }) => !approvals.length).map(({ note }) => note.host);
  }

  private async listItems(): Promise<void> {
    const request = { batchId: this.batchId, from: this.state.cursor };
    this.listed = await this.fleet.onLead(`List items from ${request.from + 1}`, (lead) => lead.listItems(request));
  }

  private start({ item, summary, state }: Extract<BatchAction, { kind: 'start' }>, plan: PlanFacts): void {
    const { batchId } = this;
    const { host, index, seq, orphans } = item;
    const checkpointMs = plan.hostTimeoutMs && hostPollMs(plan.hostTimeoutMs);
    const granted = usesGrants() ? this.budget.firstGrant() : { maxBudgetUsd: fixedShareUsd(this, plan) };
    const limits = { ...this.limits, ...granted };
    this.state = state;
    this.items.start({
      id: `${batchId}-item-${index + 1}${seq > 0 ? `-from-${seq}` : ''}${orphans?.length ? `-move-${orphans.length}` : ''}`,
      workflow: 'batchItem',
      args: (parent): [ItemStart] => [{ index, seq, orphans, batchId, summary, limits, parent, checkpointMs }],
      summary,
      taskQueue: host,
      isDetached: true,
      limits,
      note: { ...item, startedAt: Date.now() },
    });
  }

  private async merge(items: readonly StartedItem[], plan: PlanFacts): Promise<void> {
    const { batchId, state } = this;
    this.merging = items;
    const summary = `Merge ${plural(items.length, 'item')} · ${dollars(state.spend.costUsd)} so far`;
    const outcome = await orObstacle(
      this.fleet.onLead(summary, (lead, term) => lead.mergeItems({ batchId, term, number: state.merges, items })),
    );
    this.merging = [];
    this.state = afterMerge(this.state, items, outcome, plan);
  }

  /** Items that start later find it in the playbook, and those that are running are sent it. */
  private async storeGuidance(): Promise<void> {
    const { batchId, items } = this;
    const texts = this.state.guidance ?? [];
    await this.fleet.onLead('Add guidance to the playbook', (lead) => lead.guideBatch({ batchId, texts }));
    this.state = { ...this.state, guidance: this.state.guidance?.slice(texts.length), mayTryAgain: true };
    const text = texts.join('\n\n');
    await Promise.all([...items.running.keys()].map((id) => items.signal(id, 'message', { text })));
  }

  private async learn(items: readonly ItemRef[]): Promise<void> {
    const { batchId, limits, state } = this;
    const leftUsd = this.isPastDeadline ? 0 : Math.max(0, capOf(limits) - state.spend.costUsd);
    const budgetLeftUsd = leftUsd === Infinity ? undefined : leftUsd;
    this.isLearning = true;
    const spend = await this.fleet
      .onLead(`Learn from ${plural(items.length, 'item')}`, (lead, term) =>
        lead.learnFromItems({ batchId, term, items, budgetLeftUsd }),
      )
      .catch(() => NO_SPEND);
    this.isLearning = false;
    this.state = { ...this.state, spend: addSpend(this.state.spend, spend), mayTryAgain: true };
  }

  private async closeRound(step: ClosingStep, plan: PlanFacts): Promise<void> {
    const { batchId, fleet, state } = this;
    const scope = (this.branchCheck = new CancellationScope());
    const onLead = <T>(...request: Parameters<typeof fleet.onLead<T>>): Promise<T | BatchObstacle> =>
      orObstacle(scope.run(() => fleet.onLead(...request)));
    if (step === 'survey') {
      const round = (state.campaign?.starts.length ?? 0) + 1;
      const soFar = { merged: state.counts.merged, costUsd: state.spend.costUsd };
      const outcome = await onLead(`Survey the branch after round ${round - 1}`, (lead, term) =>
        lead.surveyBranch({ batchId, term, round, ...soFar }),
      );
      if ('total' in outcome) this.facts = { ...plan, total: outcome.total ?? plan.total };
      this.state = afterSurvey(this.state, outcome);
    } else if (step === 'check_branch') {
      const outcome = await onLead('Check the finished branch', (lead, term) => lead.checkBranch({ batchId, term }));
      this.state = afterBranchCheck(this.state, outcome, plan);
    } else {
      const outcome = await onLead('Find the failed items to try again', (lead, term) =>
        lead.sendBackFailures({ batchId, term }),
      );
      this.state = afterSendingBack(this.state, outcome, plan);
    }
    this.branchCheck = undefined;
  }

  /** Left alone, its workflows would go on, and spend, whenever their host came back. */
  private async stopIfOrphaned({ index, seq, orphans }: StartedItem): Promise<void> {
    if (!orphans) return;
    const takeover = { batchId: this.batchId, index, seq, orphans, by: this.batchId, isCancelled: true };
    const { spend } = await this.fleet.onLead('Stop an item of a lost host', (lead) => lead.takeOverItem(takeover));
    this.state = { ...this.state, spend: addSpend(this.state.spend, spend) };
  }

  private onItemEnd({ startedAt, host, contends }: RunningItem, { spend, ...progress }: ItemEnd): void {
    this.busyMs += Date.now() - startedAt;
    if (this.plan) this.state = afterItem(this.state, { ...progress, host, contends }, this.plan, spend);
  }

  private onHostLost(host: string): void {
    const orphaned = [...this.items.running].flatMap(([id, { note }]): [string, StartedItem][] =>
      note.host === host ? [[id, note]] : [],
    );
    for (const [id] of orphaned) this.items.disown(id);
    this.state = afterHostLoss(this.state, host, orphaned);
  }
}

function orObstacle<T>(work: Promise<T>): Promise<T | BatchObstacle> {
  return showingCause(work).catch((error: unknown) => ({ obstacle: messageOf(error) }));
}
