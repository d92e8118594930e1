import { condition, defineQuery, setCurrentDetails, setHandler } from '@temporalio/workflow';
import type { BatchStatus } from '../src/core/batch-api';
import { endedIn, NO_ITEMS } from '../src/core/batch-progress';
import { batchDetails } from '../src/core/details';
import { dollars } from '../src/core/text';
import type { DeliveryDriver } from './delivery-driver';
import { listPhase } from './listing';
import { isHistoryLong } from './runs';
import { followLimits, Signals } from './signals';

const statusQuery = defineQuery<BatchStatus>('status');

/** The user's side of a delivery. It takes a batch's signals, and gives a batch's status. */
export class DeliveryControls {
  private readonly signals = new Signals();
  private wasStarved: boolean;

  constructor(private readonly delivery: DeliveryDriver) {
    const { signals } = this;
    const { children, parent } = delivery;
    this.wasStarved = delivery.isStarved;
    children.onApprovals = () => parent.showApprovals(children.approvals);
    followLimits(delivery, signals, (isPast) => (delivery.isPastDeadline = isPast));
    signals.on('pause', () => (delivery.isPaused = true));
    signals.on('resume', () => {
      delivery.isPaused = false;
      delivery.accountHold.resume();
    });
    signals.on('decide', (one) => children.decide(one) || signals.refuse(`decide: ${one.toolUseId} is not waiting`));
    signals.listen();
    setHandler(statusQuery, () => this.status);
    parent.showProgress(() => this.status);
  }

  /** Brings the Web UI up to date, and waits until there is something else to do or to show. */
  async untilThereIsNews(): Promise<void> {
    const { delivery, status, shown } = this;
    const { phase, why, pendingApprovals } = status;
    this.showDetails();
    listPhase(phase === 'paused' ? phase : pendingApprovals.length > 0 ? 'approval' : 'running');
    if (why && delivery.isStarved && !this.wasStarved && !delivery.parent.ref) delivery.notifier.tell('pause', why);
    this.wasStarved = delivery.isStarved;
    const canGoOn = (): boolean => delivery.nextStep() !== undefined || (isHistoryLong() && delivery.canBeCarried);
    await condition(() => delivery.isOver || canGoOn() || this.shown !== shown);
  }

  showDetails(phase = this.status.phase): void {
    setCurrentDetails(batchDetails({ ...this.status, phase }, this.delivery.limits));
  }

  /** Changes whenever the Web UI would show something else. */
  private get shown(): string {
    const { why, costUsd, pendingApprovals, refusedSignals } = this.status;
    const { news, limits } = this.delivery;
    return JSON.stringify([why, costUsd, pendingApprovals.length, refusedSignals, news?.digest, limits]);
  }

  private get status(): BatchStatus {
    const { facts, spend, news, children, accountHold, isPaused, isStarved, isOver } = this.delivery;
    const starved = isStarved && `It has spent ${dollars(spend.costUsd)}, and nothing is left of the budget for a fix.`;
    const why = isOver ? undefined : (accountHold.why ?? (isPaused ? 'It was paused.' : starved || undefined));
    const counts = facts?.counts ?? NO_ITEMS;
    return {
      phase: !facts ? 'planning' : isOver ? 'finishing' : why ? 'paused' : 'delivering',
      why,
      total: endedIn(counts),
      counts,
      working: children.running.size,
      merging: 0,
      costUsd: spend.costUsd,
      isEstimate: spend.isEstimate,
      delivery: news?.progress,
      pendingApprovals: children.approvals,
      refusedSignals: this.signals.refused,
    };
  }
}
