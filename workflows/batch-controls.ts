import { condition, defineQuery, patched, setCurrentDetails, setHandler } from '@temporalio/workflow';
import { hasWork, nextAction, whyBlocked, whyPaused } from '../src/core/batch-actions';
import type { BatchStatus } from '../src/core/batch-api';
import { project } from '../src/core/batch-progress';
import { batchDetails } from '../src/core/details';
import { waitFor } from './activities';
import type { Dispatcher } from './dispatcher';
import { listPhase } from './listing';
import { isHistoryLong } from './runs';
import { Signals, steerBatch } from './signals';

const statusQuery = defineQuery<BatchStatus>('status');

export function isOver(batch: Dispatcher): boolean {
  return !hasWork(batch) || batch.stoppedBecause !== undefined;
}

/** The user's side of a batch: its signals, its status, and what the Web UI shows of it. */
export class BatchControls {
  private readonly signals = new Signals();
  private wasPaused = false;

  constructor(private readonly batch: Dispatcher) {
    const { signals } = this;
    const { items, parent } = batch;
    items.onApprovals = () => {
      parent.showApprovals(items.approvals);
      this.showDetails();
    };
    steerBatch(batch, signals, items, () => items.running.keys());
    signals.on('message', ({ text }) => {
      const why = batch.guide(text);
      if (why) signals.refuse(`message: ${why}`);
    });
    signals.onRefused = () => this.showDetails();
    signals.listen();
    setHandler(statusQuery, () => this.status);
    parent.showProgress(() => this.status);
  }

  /** Brings the Web UI up to date, and waits until there is something else to do or to show. */
  async untilThereIsNews(): Promise<void> {
    const { batch, shown } = this;
    const { phase, why, pausing, pendingApprovals } = this.status;
    this.showDetails();
    const isPausing = pausing !== undefined && patched('show-pausing');
    const otherwise = isPausing ? 'paused' : 'running';
    listPhase(phase === 'paused' ? phase : pendingApprovals.length > 0 ? 'approval' : otherwise);
    this.tellOfPause();
    const canGoOn = (): boolean => (isHistoryLong() ? batch.canBeCarried : nextAction(batch) !== undefined);
    const hasNews = (): boolean => isOver(batch) || canGoOn() || this.shown !== shown;
    const bar = why ? `Paused. ${why}` : isPausing && `Pausing, once the running items end. ${pausing}`;
    await (bar ? waitFor(bar, hasNews) : condition(hasNews));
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
    const { state, items, slots, limits, fleet, heldBecause } = this.batch;
    const sizes = [
      items.running.size,
      slots.yielded,
      slots.ahead,
      items.approvals.length,
      whyPaused(this.batch) !== undefined,
    ];
    return JSON.stringify([state.counts, state.halt, heldBecause, sizes, limits, fleet.state.hosts, state.campaign]);
  }

  get status(): BatchStatus {
    const { plan, state, items, slots, merging, fleet, busyMs, isFinishing, isClosingRound, heldBecause, campaign } =
      this.batch;
    const why = isFinishing ? undefined : (heldBecause ?? whyPaused(this.batch));
    // A limit stops no merge, so with no item running the batch may yet finish.
    const blocked = items.running.size > 0 ? whyBlocked(this.batch) : state.halt;
    const isClosing = isFinishing || (isClosingRound && !campaign?.remaining);
    return {
      phase: !plan ? 'planning' : isClosing ? 'finishing' : why ? 'paused' : 'running',
      why,
      pausing: why || isFinishing ? undefined : blocked,
      isHeld: why && heldBecause ? true : undefined,
      ...campaign,
      total: plan?.total ?? 0,
      counts: state.counts,
      working: items.running.size - slots.yielded - slots.ahead,
      merging: state.ready.length + merging.length + slots.yielded,
      hosts: plan?.hostTimeoutMs && fleet.state.hosts.length,
      costUsd: state.spend.costUsd,
      isEstimate: state.spend.isEstimate,
      projection: plan && project(state, plan, busyMs, Date.now()),
      pendingApprovals: items.approvals,
      refusedSignals: this.signals.refused,
    };
  }
}
