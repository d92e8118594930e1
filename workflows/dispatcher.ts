import { CancellationScope, condition, patched } from '@temporalio/workflow';
import {
  type BatchAction,
  type BatchView,
  fixedShareUsd,
  maxOverlap,
  mayStartAhead,
  MIN_SHARE_USD,
  startable,
  whyPaused,
} from '../src/core/batch-actions';
import type { BatchResult, CampaignProgress } from '../src/core/batch-api';
import { type BatchState, type ItemFacts, NEW_BATCH, type PlanFacts, type StartedItem } from '../src/core/batch-state';
import { afterHostLoss, afterItem } from '../src/core/batch-transitions';
import { newCampaign, progressOfCampaign } from '../src/core/campaign';
import type { ParentRef } from '../src/core/family';
import { MAX_GUIDANCE_CHARS } from '../src/core/job';
import type { Limits } from '../src/core/limits';
import { plural } from '../src/core/text';
import type { ItemEnd, ItemStart } from './batch-item';
import { BatchLead } from './batch-lead';
import { type BudgetOwner, SharedBudget, usesGrants } from './budget';
import { type Child, Children } from './children';
import { Fleet, type FleetState, hostPollMs } from './fleet';
import { AccountHold, Notifier } from './hold';
import { ItemSlots, type RunningItem } from './item-slots';
import { Parent } from './parent';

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
  plan: PlanFacts | undefined;
  state: BatchState;
  limits: Limits;
  /** The time that its items have taken, added up. */
  busyMs: number;
  isPastDeadline = false;
  isCancelled = false;
  isFinishing = false;
  readonly parent: Parent;
  readonly items: Children<RunningItem, ItemEnd>;
  readonly slots: ItemSlots;
  readonly fleet: Fleet;
  readonly budget: SharedBudget;
  readonly accountHold: AccountHold;
  readonly notifier = new Notifier((alert) =>
    this.fleet.onLead(`Notify (${alert.kind})`, (lead) => lead.notifyOfBatch({ batchId: this.batchId }, alert)),
  );
  private readonly lead: BatchLead;

  constructor(
    private readonly batchId: string,
    { limits, parent, plan, state = NEW_BATCH, items = [], busyMs = 0, fleet }: BatchCarried,
  ) {
    this.plan = plan;
    this.lead = new BatchLead(batchId, this);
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
    const concurrency = (): number => this.plan?.concurrency ?? 0;
    this.slots = new ItemSlots(this.items, { concurrency, mayStartAhead: () => mayStartAhead(this) });
    this.fleet = new Fleet(batchId, (host) => this.onHostLost(host), fleet);
    if (plan) this.fleet.open(plan);
    const owner: BudgetOwner = {
      requests: this,
      leastUsd: MIN_SHARE_USD,
      spentUsd: () => this.state.spend.costUsd,
      demand: () => (this.isFinishing ? 0 : startable(this)),
      concurrency,
    };
    this.budget = new SharedBudget(owner, this.items, this.parent);
    const onBegin = parent ? undefined : (why: string): void => this.notifier.tell('account_hold', why);
    this.accountHold = new AccountHold({ children: this.items, parent: this.parent, onBegin });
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
    return this.items.running.size - this.slots.busy.length;
  }

  get listed(): readonly ItemFacts[] {
    return this.lead.listed;
  }

  get merging(): readonly StartedItem[] {
    return this.lead.merging;
  }

  get isLearning(): boolean {
    return this.lead.isLearning;
  }

  get isClosingRound(): boolean {
    return this.lead.isClosingRound;
  }

  get leftUsd(): number {
    return this.budget.leftUsd;
  }

  get hostWithRoom(): string | undefined {
    const busyHosts = this.slots.busy.map(([, { note }]) => note.host);
    return this.fleet.withRoom(busyHosts, this.plan?.concurrency ?? 0);
  }

  get carried(): BatchCarried {
    const { limits, parent, plan, state, busyMs, items, fleet } = this;
    return { limits, parent: parent.ref, plan, state, busyMs, items: items.carried, fleet: fleet.state };
  }

  get canBeCarried(): boolean {
    const parts = [this.items, this.budget, this.accountHold, this.notifier];
    return !this.isCancelled && this.lead.isIdle && parts.every((part) => part.canBeCarried);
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

  begin(plan: PlanFacts, otherHosts: readonly string[]): void {
    this.plan = plan;
    if (plan.survey) this.state = { ...this.state, campaign: newCampaign(plan.survey.findings) };
    this.fleet.open(plan, otherHosts);
  }

  /** Only a listing and signals are waited for. All else goes on beside the next actions. */
  perform(action: BatchAction): Promise<void> | void {
    const { plan, lead } = this;
    if (!plan) return;
    switch (action.kind) {
      case 'list_items':
        return lead.listItems();
      case 'guide':
        return this.passOnGuidance();
      case 'answer_claim':
        return this.slots.answer(action.itemId, action.isGranted);
      case 'start':
        return this.start(action, plan);
      case 'merge':
        this.state = action.state;
        return void lead.merge(action.items, plan);
      case 'learn':
        this.state = action.state;
        return void lead.learn(action.items);
      case 'send_back_failures':
      case 'check_branch':
      case 'survey':
        return void lead.closeRound(action.kind, plan);
    }
  }

  /** A merge is seen through, so that the ledger and the branch agree. */
  async finish(): Promise<BatchResult> {
    this.isFinishing = true;
    this.lead.cancelClosing();
    await Promise.all([this.items.stopAll(), condition(() => this.lead.isIdle)]);
    return this.lead.finish();
  }

  private start({ item, summary, state, isAhead }: Extract<BatchAction, { kind: 'start' }>, plan: PlanFacts): void {
    const { batchId } = this;
    const { host, index, seq, orphans } = item;
    const checkpointMs = plan.hostTimeoutMs && hostPollMs(plan.hostTimeoutMs);
    const granted = usesGrants() ? this.budget.firstGrant() : { maxBudgetUsd: fixedShareUsd(this, plan) };
    const limits = { ...this.limits, ...granted };
    const hasQuickSteps = plan.hasQuickSteps && index < plan.total;
    const mayYieldSlot = maxOverlap(plan) > 0 && plan.total > Math.max(plan.concurrency, state.cursor);
    const manner = { checkpointMs, hasQuickSteps, mayYieldSlot, isAhead };
    this.state = state;
    this.items.start({
      id: `${batchId}-item-${index + 1}${seq > 0 ? `-from-${seq}` : ''}${orphans?.length ? `-move-${orphans.length}` : ''}`,
      workflow: 'batchItem',
      args: (parent): [ItemStart] => [{ index, seq, orphans, batchId, summary, limits, parent, ...manner }],
      summary,
      taskQueue: host,
      isDetached: true,
      limits,
      note: { ...item, startedAt: Date.now(), isAhead },
    });
  }

  /** Items that start later find it in the playbook, and those that are running are sent it. */
  private async passOnGuidance(): Promise<void> {
    const { items } = this;
    const text = await this.lead.storeGuidance();
    await Promise.all([...items.running.keys()].map((id) => items.signal(id, 'message', { text })));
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
