import { CancellationScope, condition, setCurrentDetails } from '@temporalio/workflow';
import type { BatchResult, BatchStatus } from '../src/core/batch-api';
import {
  afterItem,
  type BatchState,
  type ItemFacts,
  MAX_MERGE_GROUP,
  mayStart,
  MIN_SHARE_USD,
  NEW_BATCH,
  nextAgain,
  type Placed,
  type PlanFacts,
  project,
  shareOf,
} from '../src/core/batch-state';
import { batchDetails } from '../src/core/details';
import { messageOf } from '../src/core/errors';
import type { ParentRef } from '../src/core/family';
import { capOf, type Limits, mayAskForMore } from '../src/core/limits';
import { addSpend, NO_SPEND } from '../src/core/spend';
import { dollars, plural } from '../src/core/text';
import { showingCause } from './activities';
import type { ItemEnd, ItemStart } from './batch-item';
import { type BudgetOwner, SharedBudget, usesGrants } from './budget';
import { type Child, Children } from './children';
import { Fleet, type FleetState, NO_HOSTS, pauseFor } from './fleet';
import { followLimits } from './limits';
import { list, listPhase } from './listing';
import { Parent } from './parent';
import { Signals } from './signals';

/** An item that waits for approval frees its slot, up to this many. */
const MAX_PARKED = 100;

interface Started extends Placed {
  readonly startedAt: number;
}

export interface BatchCarried {
  readonly limits: Limits;
  readonly parent?: ParentRef;
  readonly plan?: PlanFacts;
  readonly state?: BatchState;
  readonly items?: readonly [string, Child<Started>][];
  readonly busyMs?: number;
  readonly fleet?: FleetState;
}

/** Keeps a window of items running and the merge queue moving, within the batch's limits. */
export class Dispatcher {
  plan: PlanFacts | undefined;
  state: BatchState;
  readonly parent: Parent;
  readonly budget: SharedBudget;
  private readonly wishes: { limits: Limits };
  private readonly items: Children<Started, ItemEnd>;
  private readonly signals = new Signals();
  private fleet: Fleet;
  private upcoming: ItemFacts[] = [];
  private merging: readonly Placed[] = [];
  /** Set while the finished branch is being checked. */
  private checking: CancellationScope | undefined;
  private busyMs: number;
  private isPastDeadline = false;
  private isCancelled = false;
  private isFinishing = false;

  constructor(
    private readonly batchId: string,
    { limits, parent, plan, state = NEW_BATCH, items = [], busyMs = 0, fleet }: BatchCarried,
  ) {
    this.plan = plan;
    this.state = state;
    this.busyMs = busyMs;
    this.wishes = { limits };
    const cancel = (): void => void (this.isCancelled = true);
    CancellationScope.current().cancelRequested.catch(cancel);
    this.parent = new Parent(parent, cancel);
    this.items = new Children<Started, ItemEnd>(items, {
      onEnd: (started, end) => this.ended(started, end),
      onLost: (started, spend) =>
        this.ended(started, { index: started.index, seq: started.seq, standing: 'failed', spend }),
      abandon: (_, { index, seq }) =>
        this.fleet.onLead('Add up the cost of an item that is gone', (lead) =>
          lead.abandonChild({ id: batchId, item: { index, seq } }),
        ),
    });
    this.items.onApprovals = () => {
      this.parent.showApprovals(this.items.approvals);
      this.showDetails();
    };

    this.fleet = this.fleetOf(fleet ?? NO_HOSTS);
    this.fleet.open();
    const owner: BudgetOwner = {
      wishes: this.wishes,
      leastUsd: MIN_SHARE_USD,
      spentUsd: () => this.state.spend.costUsd,
      demand: () => this.startable,
      concurrency: () => this.plan?.concurrency ?? 0,
    };
    this.budget = new SharedBudget(owner, this.items, this.parent);

    const { signals } = this;
    let told = limits.deadlineAt;
    followLimits(this.wishes, signals, (isPast) => {
      this.isPastDeadline = isPast;
      const { deadlineAt } = this.wishes.limits;
      if (deadlineAt === undefined || deadlineAt === told) return;
      told = deadlineAt;
      const deadline = new Date(deadlineAt).toISOString();
      for (const id of this.items.running.keys()) void this.items.signal(id, 'setLimits', { deadline });
    });
    signals.on('pause', () => (this.state = { ...this.state, halt: 'It was paused.' }));
    signals.on('resume', () => (this.state = { ...this.state, halt: undefined }));
    signals.on(
      'decide',
      (decision) => this.items.decide(decision) || signals.refuse(`decide: ${decision.toolUseId} is not waiting`),
    );
    signals.onRefused = () => this.showDetails();
    signals.listen();
  }

  get carried(): BatchCarried {
    const { plan, state, busyMs } = this;
    const [fleet, items] = [this.fleet.state, this.items.carried];
    return { limits: this.wishes.limits, parent: this.parent.ref, plan, state, busyMs, items, fleet };
  }

  get canBeCarried(): boolean {
    const isQuiet = this.merging.length === 0 && !this.checking;
    return !this.isCancelled && isQuiet && this.items.canBeCarried && this.budget.canBeCarried;
  }

  get isOver(): boolean {
    return (this.plan !== undefined && !this.hasWork) || this.stoppedBecause !== undefined;
  }

  /** A batch that a session started has nobody to raise its limits, so where another would pause, it ends. */
  get stoppedBecause(): string | undefined {
    if (this.isCancelled) return 'The batch was cancelled.';
    return this.parent.ref && this.isPaused ? this.obstacle : undefined;
  }

  get status(): BatchStatus {
    const { plan, state, items } = this;
    const running = this.isPaused ? 'paused' : 'running';
    return {
      phase: !plan ? 'planning' : this.isFinishing || this.checking ? 'finishing' : running,
      why: this.isPaused && !this.isFinishing ? this.obstacle : undefined,
      total: plan?.total ?? 0,
      counts: state.counts,
      working: items.running.size,
      merging: state.ready.length + this.merging.length,
      hosts: plan?.hostTimeoutMs && this.fleet.state.hosts.length,
      costUsd: state.spend.costUsd,
      isEstimate: state.spend.isEstimate,
      projection: plan && project(state, plan, this.busyMs, Date.now()),
      pendingApprovals: items.approvals,
      refusedSignals: this.signals.refused,
    };
  }

  /** Changes whenever `show` would show something else. */
  get outline(): string {
    const { state, items, wishes } = this;
    return JSON.stringify([
      state.counts,
      state.halt,
      items.running.size,
      items.approvals.length,
      wishes.limits,
      this.isPaused,
      this.fleet.state.hosts,
    ]);
  }

  adopt(plan: PlanFacts, otherHosts: readonly string[]): void {
    const { limits } = this.wishes;
    this.wishes.limits = { ...limits, maxBudgetUsd: limits.maxBudgetUsd ?? plan.maxBudgetUsd };
    list(plan.listing, { isChild: this.parent.ref !== undefined, batch: this.batchId });
    this.plan = plan;
    this.fleet = this.fleetOf({ ...NO_HOSTS, hosts: [plan.taskQueue] });
    this.fleet.open(otherHosts);
  }

  /** Brings the Web UI up to date. */
  show(phase = this.status.phase): void {
    this.showDetails(phase);
    if (phase !== 'closed')
      listPhase(phase === 'paused' ? phase : this.items.approvals.length > 0 ? 'approval' : 'running');
  }

  /** The next thing that can be done now. */
  nextDuty(): (() => unknown) | undefined {
    const { plan, state, upcoming } = this;
    if (!plan || this.budget.isPaused) return undefined;
    if (state.ready.length > 0 && this.merging.length === 0 && !state.halt) return () => void this.merge(plan);
    if (this.isBranchDue) return this.checking || state.halt ? undefined : () => void this.checkBranch(plan);
    if (this.obstacle || this.freeSlots(plan) <= 0 || this.budget.leftUsd < MIN_SHARE_USD) return undefined;

    const again = nextAgain(state, this.underWay);
    const host = again?.host ?? this.fleet.withRoom((one) => this.loadOf(one), plan.concurrency);
    if (host === undefined) return undefined;
    if (again)
      return () =>
        this.start(plan, { ...again, host }, `Item ${again.index + 1}, again`, {
          again: state.again.filter((item) => item !== again),
        });
    if (state.cursor >= plan.total + Number(plan.gathers)) return undefined;
    const next = upcoming.find(({ index }) => index === state.cursor);
    if (!next) return () => this.listItems();
    if (!mayStart(next, this.unfinished, state, plan)) return undefined;
    return () => this.start(plan, { index: next.index, seq: 0, host }, next.summary, { cursor: state.cursor + 1 });
  }

  /** A merge is seen through, so that the ledger and the branch agree. */
  async finish(): Promise<BatchResult> {
    this.isFinishing = true;
    this.checking?.cancel();
    await Promise.all([this.items.stopAll(), condition(() => this.merging.length === 0 && !this.checking)]);
    await Promise.all(this.state.again.map((item) => this.giveUpIfOrphaned(item)));
    const { batchId, fleet, state, stoppedBecause } = this;
    await fleet.onOthers('Leave the batch', (other, queue) =>
      other.leaveBatch({ batchId, held: state.again.filter(({ host }) => host === queue) }),
    );
    return fleet.onLead(`Finish the batch · ${dollars(state.spend.costUsd)} in all`, (lead, term) =>
      lead.finishBatch({ batchId, term, spend: state.spend, stoppedBecause }),
    );
  }

  /** Left alone, its workflows would go on, and spend, whenever their host came back. */
  private async giveUpIfOrphaned({ index, seq, orphans }: Placed): Promise<void> {
    if (!orphans) return;
    const takeover = { batchId: this.batchId, index, seq, orphans, by: this.batchId, isCancelled: true };
    const { spend } = await this.fleet.onLead('Stop an item of a lost host', (lead) => lead.takeOverItem(takeover));
    this.state = { ...this.state, spend: addSpend(this.state.spend, spend) };
  }

  private showDetails(phase = this.status.phase): void {
    setCurrentDetails(batchDetails({ ...this.status, phase }, this.wishes.limits));
  }

  private fleetOf(state: FleetState): Fleet {
    return new Fleet(this.batchId, state, this.plan?.hostTimeoutMs, (host) => this.reclaimFrom(host));
  }

  /** What a lost host had goes to the front of the queue. */
  private reclaimFrom(lost: string): void {
    const working = [...this.items.running].filter(([, { note }]) => note.host === lost);
    const reclaimed = working.map(([id, { note }]): Placed => {
      this.items.disown(id);
      return { index: note.index, seq: note.seq, orphans: [...(note.orphans ?? []), id] };
    });
    const waiting = this.state.again.map(({ host, ...item }) =>
      host === lost ? { ...item, orphans: [] } : { ...item, host },
    );
    this.state = { ...this.state, again: [...reclaimed, ...waiting] };
  }

  private loadOf(host: string): number {
    return [...this.items.running.values()].filter(({ note, approvals }) => note.host === host && !approvals.length)
      .length;
  }

  private get underWay(): Placed[] {
    return [...[...this.items.running.values()].map(({ note }) => note), ...this.state.ready, ...this.merging];
  }

  private get unfinished(): number[] {
    return [...this.underWay, ...this.state.again].map(({ index }) => index);
  }

  /** Every item has ended, and the gathering stage has not begun. */
  private get isBranchDue(): boolean {
    const { plan, state } = this;
    return (
      plan?.checksBranch === true &&
      state.cursor === plan.total &&
      !state.isBranchChecked &&
      this.unfinished.length === 0
    );
  }

  private get hasWork(): boolean {
    const { plan, state } = this;
    const hasUnbegun = plan !== undefined && state.cursor < plan.total + Number(plan.gathers);
    return hasUnbegun || this.unfinished.length > 0 || this.isBranchDue;
  }

  /** Why no item may start. */
  private get obstacle(): string | undefined {
    const { limits } = this.wishes;
    const { spend, halt } = this.state;
    if (halt) return halt;
    if (this.isPastDeadline) return 'The deadline has passed.';
    const isSpent = capOf(limits) - spend.costUsd < MIN_SHARE_USD && !mayAskForMore(limits);
    const budget = limits.grant ? ', and nothing is left of the budget' : ` of a budget of $${capOf(limits)}`;
    return isSpent ? `It has spent $${spend.costUsd.toFixed(2)}${budget}.` : undefined;
  }

  private get isPaused(): boolean {
    const { halt, ready } = this.state;
    const isWorking = this.items.running.size + this.merging.length > 0 || this.checking !== undefined;
    const isIdle = !isWorking && (halt !== undefined || (ready.length === 0 && !this.isBranchDue));
    return isIdle && this.hasWork && this.obstacle !== undefined;
  }

  private freeSlots({ concurrency }: PlanFacts): number {
    const parked = [...this.items.running.values()].filter(({ approvals }) => approvals.length > 0).length;
    return concurrency - this.items.running.size + Math.min(parked, MAX_PARKED);
  }

  /** How many more items there are both slots and work for. */
  private get startable(): number {
    const { plan, state } = this;
    if (!plan || this.isFinishing) return 0;
    const waiting = plan.total + Number(plan.gathers) - state.cursor + state.again.length;
    return Math.max(0, Math.min(this.freeSlots(plan), waiting));
  }

  private shareUsd(plan: PlanFacts): number | undefined {
    const { leftUsd } = this.budget;
    return leftUsd === Infinity ? undefined : shareOf(leftUsd, this.freeSlots(plan), this.state, plan);
  }

  private async listItems(): Promise<void> {
    const request = { batchId: this.batchId, from: this.state.cursor };
    this.upcoming = await this.fleet.onLead(`List items from ${request.from + 1}`, (lead) => lead.listItems(request));
  }

  private start(plan: PlanFacts, placed: Placed, summary: string, taken: Partial<BatchState>): void {
    const { batchId } = this;
    const { host, contends: _, ...ref } = placed;
    const checkpointMs = plan.hostTimeoutMs && pauseFor(plan.hostTimeoutMs);
    const moves = ref.orphans?.length ? `-move-${ref.orphans.length}` : '';
    const granted = usesGrants() ? this.budget.firstGrant() : { maxBudgetUsd: this.shareUsd(plan) };
    const limits = { ...this.wishes.limits, ...granted };
    this.state = { ...this.state, ...taken };
    this.items.start({
      id: `${batchId}-item-${ref.index + 1}${ref.seq > 0 ? `-from-${ref.seq}` : ''}${moves}`,
      workflow: 'batchItem',
      args: (parent): [ItemStart] => [{ ...ref, batchId, summary, limits, parent, checkpointMs }],
      summary,
      taskQueue: host,
      isDetached: true,
      limits,
      note: { ...placed, startedAt: Date.now() },
    });
  }

  private ended({ startedAt, host, contends }: Started, { spend, ...progress }: ItemEnd): void {
    this.busyMs += Date.now() - startedAt;
    if (this.plan) this.state = afterItem(this.state, { ...progress, host, contends }, spend, this.plan);
  }

  private async merge(plan: PlanFacts): Promise<void> {
    const { ready, merges: number, stalled = ready.slice(0, MAX_MERGE_GROUP).length } = this.state;
    const items = (this.merging = ready.slice(0, stalled));
    this.state = { ...this.state, ready: ready.slice(stalled) };
    const summary = `Merge ${plural(items.length, 'item')} · ${dollars(this.state.spend.costUsd)} so far`;
    const merger = this.fleet.onLead(summary, (lead, term) =>
      lead.mergeItems({ batchId: this.batchId, term, number, items }),
    );
    const merged = await showingCause(merger).catch((error: unknown) => ({ obstacle: messageOf(error) }));
    this.merging = [];
    this.state =
      'obstacle' in merged
        ? { ...this.state, ready: [...items, ...this.state.ready], stalled, halt: merged.obstacle }
        : merged.reduce((state, item) => afterItem(state, item, NO_SPEND, plan), {
            ...this.state,
            merges: number + 1,
            stalled: undefined,
          } as BatchState);
  }

  private async checkBranch(plan: PlanFacts): Promise<void> {
    const scope = (this.checking = new CancellationScope());
    const checker = scope.run(() =>
      this.fleet.onLead('Check the finished branch', (lead, term) => lead.checkBranch({ batchId: this.batchId, term })),
    );
    const checked = await showingCause(checker).catch((error: unknown) => ({ obstacle: messageOf(error) }));
    this.checking = undefined;
    this.state =
      'obstacle' in checked
        ? { ...this.state, halt: checked.obstacle }
        : checked.repairs.reduce((state, item) => afterItem(state, item, NO_SPEND, plan), {
            ...this.state,
            counts: checked.counts,
            isBranchChecked: checked.repairs.length === 0,
          } as BatchState);
  }
}
