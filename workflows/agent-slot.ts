import {
  CancellationScope,
  defineSignal,
  getExternalWorkflowHandle,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import { succeeds } from '../src/core/errors';
import type { YieldedSlot } from '../src/core/family';
import { childReportSignal } from './parent';

const slotSignal = defineSignal('batchSlot');

/** A session that is over sooner has waited for the machine and not for the model, so another would only slow it down. */
const MIN_SESSION_MS = 3000;

export interface SlotRef {
  readonly batchId: string;
  /** The workflow of the item, which is what the batch counts. */
  readonly itemId: string;
}

/**
 * A session's share of its batch's `concurrency`. It gives that up while its work is checked, so that the next item can
 * start, and has to get it back before it asks the model again. Without a `ref` it does nothing.
 */
export class AgentSlot {
  private state: 'held' | 'yielded' | 'wanted' = 'held';
  /** One at a time, so that a report cannot overtake the one before. */
  private reports: Promise<unknown> = Promise.resolve();

  constructor(readonly ref: SlotRef | undefined) {
    if (ref) setHandler(slotSignal, () => void (this.state = 'held'));
  }

  get isAwaited(): boolean {
    return this.state === 'wanted';
  }

  get canBeCarried(): boolean {
    return this.state === 'held';
  }

  release(): void {
    const { startTime, continuedFromExecutionRunId } = workflowInfo();
    const isLong = continuedFromExecutionRunId !== undefined || Date.now() - startTime.getTime() >= MIN_SESSION_MS;
    if (this.state === 'held' && isLong) this.report('yielded', {});
  }

  reclaim(): void {
    if (this.state === 'yielded') this.report('wanted', { wantedBy: workflowInfo().workflowId });
  }

  private report(state: 'yielded' | 'wanted', yielded: YieldedSlot): void {
    if (!this.ref) return;
    const { batchId, itemId: childId } = this.ref;
    this.state = state;
    const earlier = this.reports;
    this.reports = CancellationScope.nonCancellable(async () => {
      await earlier;
      await succeeds(getExternalWorkflowHandle(batchId).signal(childReportSignal, { childId, yielded }));
    });
  }
}

/** The batch's answer to a session that wants its slot back. That may have ended meanwhile. */
export async function returnSlot(sessionId: string): Promise<void> {
  await succeeds(getExternalWorkflowHandle(sessionId).signal(slotSignal));
}
