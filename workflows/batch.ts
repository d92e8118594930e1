import {
  CancellationScope,
  condition,
  defineQuery,
  makeContinueAsNewFunc,
  patched,
  setCurrentDetails,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import type { BatchResult, BatchStatus } from '../src/core/batch-api';
import { type BatchInput, retryInputSchema } from '../src/core/batch-ports';
import { hasWork, nextAction, type PlanFacts, project, whyPaused } from '../src/core/batch-state';
import { batchDetails } from '../src/core/details';
import { batchInputSchema } from '../src/core/job';
import { limitsOf } from '../src/core/limits';
import { SHARED_TASK_QUEUE } from '../src/core/session-api';
import { activity, interruptible, showingCause, waitFor } from './activities';
import { type BatchCarried, Dispatcher } from './dispatcher';
import { listEnd, listPhase, listStart } from './listing';
import { findHost, isHistoryLong, nextRun, parseInput } from './runs';
import { followLimits, Signals } from './signals';

const statusQuery = defineQuery<BatchStatus>('status');

/** Many items, one job. Code decides what runs when. Longhaul's own runs pass `carried`, and null for the input. */
export async function agentBatch(rawInput: unknown, carried?: BatchCarried): Promise<BatchResult> {
  const input = carried && rawInput === null ? undefined : inputOf(rawInput);
  const { workflowId, startTime } = workflowInfo();
  const { maxBudgetUsd, deadlineAt, approvalTimeoutMs } = limitsOf(input ?? {}, startTime.getTime());
  const batch = new Dispatcher(workflowId, carried ?? { limits: { maxBudgetUsd, deadlineAt, approvalTimeoutMs } });
  const controls = new BatchControls(batch);
  const cancelled = CancellationScope.current().cancelRequested;

  return CancellationScope.nonCancellable(async () => {
    const plan = batch.plan ?? (await makePlan(batch, input, cancelled));
    while (!isOver(batch)) {
      batch.budget.settle();
      if (isHistoryLong() && batch.canBeCarried)
        await makeContinueAsNewFunc<typeof agentBatch>(nextRun())(null, batch.carried);
      // Nothing new starts once the history is long, or there might never be a quiet moment to continue as new.
      const action = isHistoryLong() ? undefined : nextAction(batch);
      await (action ? batch.perform(action, plan) : controls.untilThereIsNews());
    }

    const result = await showingCause(batch.finish());
    controls.showDetails('closed');
    listEnd(result.isSuccess ? 'completed' : 'incomplete', result);
    return batch.parent.reportEnd(result);
  });
}

function inputOf(raw: unknown): BatchInput {
  const isRetry = typeof raw === 'object' && raw !== null && 'retry' in raw;
  return isRetry ? parseInput(retryInputSchema, raw) : parseInput(batchInputSchema, raw);
}

async function makePlan(
  batch: Dispatcher,
  input: BatchInput | undefined,
  cancelled: Promise<never>,
): Promise<PlanFacts> {
  const { workflowId: batchId, firstExecutionRunId: runId } = workflowInfo();
  const planner = interruptible('Plan the batch, and try its commands', { taskQueue: await plannerOf(input) });
  const planning = new CancellationScope();
  // Trying the commands can take as long as they do.
  cancelled.catch(() => !batch.plan && patched('cancel-planning') && planning.cancel());
  const plan = await showingCause(planning.run(() => planner.planBatch({ batchId, runId, input })));
  const otherHosts = plan.hostTimeoutMs ? await activity('List the hosts').listHosts() : [];
  batch.limits = { ...batch.limits, maxBudgetUsd: batch.limits.maxBudgetUsd ?? plan.maxBudgetUsd };
  listStart(plan.listing, { isChild: batch.parent.ref !== undefined, batch: batchId });
  batch.plan = plan;
  batch.fleet.open(plan, otherHosts);
  return plan;
}

/** Undefined if any worker that has this workflow will do. */
async function plannerOf(input: BatchInput | undefined): Promise<string | undefined> {
  const isOnItsHost = !input || workflowInfo().taskQueue !== SHARED_TASK_QUEUE;
  return isOnItsHost || ('repo' in input && input.repo) ? undefined : showingCause(findHost(input));
}

function isOver(batch: Dispatcher): boolean {
  return !hasWork(batch) || batch.stoppedBecause !== undefined;
}

/** The user's side of a batch: its signals, its status, and what the Web UI shows of it. */
class BatchControls {
  private readonly signals = new Signals();
  private wasPaused = false;

  constructor(private readonly batch: Dispatcher) {
    const { signals } = this;
    const { items, parent } = batch;
    items.onApprovals = () => {
      parent.showApprovals(items.approvals);
      this.showDetails();
    };
    let forwarded = batch.limits.deadlineAt;
    followLimits(batch, signals, (isPast) => {
      batch.isPastDeadline = isPast;
      const { deadlineAt } = batch.limits;
      if (deadlineAt === undefined || deadlineAt === forwarded) return;
      forwarded = deadlineAt;
      const deadline = new Date(deadlineAt).toISOString();
      for (const id of items.running.keys()) void items.signal(id, 'setLimits', { deadline });
    });
    signals.on('pause', () => (batch.state = { ...batch.state, halt: 'It was paused.' }));
    signals.on('resume', () => {
      batch.state = { ...batch.state, halt: undefined };
      batch.accountHold.resume();
    });
    signals.on('decide', (one) => items.decide(one) || signals.refuse(`decide: ${one.toolUseId} is not waiting`));
    signals.onRefused = () => this.showDetails();
    signals.listen();
    setHandler(statusQuery, () => this.status);
  }

  /** Brings the Web UI up to date, and waits until there is something else to do or to show. */
  async untilThereIsNews(): Promise<void> {
    const { batch, shown } = this;
    const { phase, why, pendingApprovals } = this.status;
    this.showDetails();
    listPhase(phase === 'paused' ? phase : pendingApprovals.length > 0 ? 'approval' : 'running');
    this.tellOfPause();
    const canGoOn = (): boolean => (isHistoryLong() ? batch.canBeCarried : nextAction(batch) !== undefined);
    const hasNews = (): boolean => isOver(batch) || canGoOn() || this.shown !== shown;
    await (why ? waitFor(`Paused. ${why}`, hasNews) : condition(hasNews));
  }

  showDetails(phase = this.status.phase): void {
    setCurrentDetails(batchDetails({ ...this.status, phase }, this.batch.limits));
  }

  /** A batch that a session started ends instead. */
  private tellOfPause(): void {
    const why = whyPaused(this.batch);
    if (why && !this.wasPaused && patched('notify-pause')) this.batch.notifier.tell('pause', why);
    this.wasPaused = why !== undefined;
  }

  /** Changes whenever the Web UI would show something else. */
  private get shown(): string {
    const { state, items, limits, fleet, heldBecause } = this.batch;
    const sizes = [items.running.size, items.approvals.length, whyPaused(this.batch) !== undefined];
    return JSON.stringify([state.counts, state.halt, heldBecause, sizes, limits, fleet.state.hosts]);
  }

  private get status(): BatchStatus {
    const { plan, state, items, merging, fleet, busyMs, isFinishing, isCheckingBranch } = this.batch;
    const why = isFinishing ? undefined : (this.batch.heldBecause ?? whyPaused(this.batch));
    return {
      phase: !plan ? 'planning' : isFinishing || isCheckingBranch ? 'finishing' : why ? 'paused' : 'running',
      why,
      total: plan?.total ?? 0,
      counts: state.counts,
      working: items.running.size,
      merging: state.ready.length + merging.length,
      hosts: plan?.hostTimeoutMs && fleet.state.hosts.length,
      costUsd: state.spend.costUsd,
      isEstimate: state.spend.isEstimate,
      projection: plan && project(state, plan, busyMs, Date.now()),
      pendingApprovals: items.approvals,
      refusedSignals: this.signals.refused,
    };
  }
}
