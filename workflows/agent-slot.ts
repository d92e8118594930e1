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

const slotSignal = defineSignal<[{ isGranted: boolean }]>('batchSlot');

/** A session that is over sooner has waited for the machine and not for the model, so another would only slow it down. */
const MIN_SESSION_MS = 3000;

export interface SlotRef {
  readonly batchId: string;
  /** The workflow of the item, which is what the batch counts. */
  readonly itemId: string;
  /** No agent follows this one, and another item could start while its work is checked. */
  readonly mayYield?: boolean;
  /** The session starts ahead of its turn, and has to claim a slot. */
  readonly isAhead?: boolean;
}

/**
 * A session's share of its batch's `concurrency`. It needs that to ask the model, and gives it up while its work is
 * checked, so that the next item can start. Without a `given` it does nothing.
 */
export class AgentSlot {
  private state: 'held' | 'yielded' | 'wanted' | 'refused';
  private heldSince = workflowInfo().continuedFromExecutionRunId ? 0 : Date.now();
  /** One at a time, so that a report cannot overtake the one before. */
  private reports: Promise<unknown> = Promise.resolve();

  constructor(private readonly given: SlotRef | undefined) {
    this.state = given?.isAhead ? 'yielded' : 'held';
    if (!given) return;
    setHandler(slotSignal, ({ isGranted }) => {
      this.state = isGranted ? 'held' : 'refused';
      this.heldSince = Date.now();
    });
  }

  get isAwaited(): boolean {
    return this.state === 'wanted';
  }

  get isRefused(): boolean {
    return this.state === 'refused';
  }

  get canBeCarried(): boolean {
    return this.state === 'held';
  }

  get carried(): SlotRef | undefined {
    return this.given && { ...this.given, isAhead: undefined };
  }

  release(): void {
    const isLong = Date.now() - this.heldSince >= MIN_SESSION_MS;
    if (this.state === 'held' && this.given?.mayYield && isLong) this.report('yielded', {});
  }

  claim(): void {
    if (this.state === 'yielded') this.report('wanted', { wantedBy: workflowInfo().workflowId });
  }

  private report(state: 'yielded' | 'wanted', yielded: YieldedSlot): void {
    if (!this.given) return;
    const { batchId, itemId: childId } = this.given;
    this.state = state;
    const earlier = this.reports;
    this.reports = CancellationScope.nonCancellable(async () => {
      await earlier;
      await succeeds(getExternalWorkflowHandle(batchId).signal(childReportSignal, { childId, yielded }));
    });
  }
}

/** The batch's answer to a session that wants a slot. That may have ended meanwhile. */
export async function answerClaim(sessionId: string, isGranted: boolean): Promise<void> {
  await succeeds(getExternalWorkflowHandle(sessionId).signal(slotSignal, { isGranted }));
}
