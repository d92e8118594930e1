import { CancellationScope, condition } from '@temporalio/workflow';
import type { BatchResult } from '../src/core/batch-api';
import {
  afterBranchCheck,
  afterHostLoss,
  afterItem,
  afterMerge,
  type BatchAction,
  type BatchObstacle,
  type BatchState,
  type BatchView,
  fixedShareUsd,
  type ItemFacts,
  MIN_SHARE_USD,
  NEW_BATCH,
  type PlanFacts,
  startable,
  type StartedItem,
  whyPaused,
} from '../src/core/batch-state';
import { messageOf } from '../src/core/errors';
import type { ParentRef } from '../src/core/family';
import type { Limits } from '../src/core/limits';
import { addSpend } from '../src/core/spend';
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
  plan: PlanFacts | undefined;
  state: BatchState;
  limits: Limits;
  listed: ItemFacts[] = [];
  merging: readonly StartedItem[] = [];
  /** The time that its items have taken, added up. */
  busyMs: number;
  isPastDeadline = false;
  isCancelled = false;
  isFinishing = false;
  readonly parent: Parent;
  readonly items: Children<RunningItem, ItemEnd>;
  readonly fleet: Fleet;
  readonly budget: SharedBudget;
  readonly accountHold: AccountHold;
  readonly notifier = new Notifier((alert) =>
    this.fleet.onLead(`Notify (${alert.kind})`, (lead) => lead.notifyOfBatch({ batchId: this.batchId }, alert)),
  );
  private branchCheck: CancellationScope | undefined;

  constructor(
    private readonly batchId: string,
    { limits, parent, plan, state = NEW_BATCH, items = [], busyMs = 0, fleet }: BatchCarried,
  ) {
    this.plan = plan;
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
    return this.isCancelled ? 'The batch was cancelled.' : this.parent.ref && whyPaused(this);
  }

  /** Only a listing is waited for. All else goes on beside the next actions. */
  perform(action: BatchAction, plan: PlanFacts): Promise<void> | void {
    switch (action.kind) {
      case 'list_items':
        return this.listItems();
      case 'start':
        return this.start(action, plan);
      case 'merge':
        this.state = action.state;
        return void this.merge(action.items, plan);
      case 'check_branch':
        return void this.checkBranch(plan);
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
    return this.merging.length === 0 && !this.branchCheck;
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

  private async checkBranch(plan: PlanFacts): Promise<void> {
    const { batchId, fleet } = this;
    this.branchCheck = new CancellationScope();
    const outcome = await orObstacle(
      this.branchCheck.run(() =>
        fleet.onLead('Check the finished branch', (lead, term) => lead.checkBranch({ batchId, term })),
      ),
    );
    this.branchCheck = undefined;
    this.state = afterBranchCheck(this.state, outcome, plan);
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
