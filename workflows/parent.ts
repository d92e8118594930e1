import {
  CancellationScope,
  condition,
  defineSignal,
  getExternalWorkflowHandle,
  sleep,
  workflowInfo,
} from '@temporalio/workflow';
import type { PendingApproval } from '../src/core/approvals';
import type { BatchStatus } from '../src/core/batch-api';
import type { ChildReport, ParentRef } from '../src/core/family';
import { progressOfStatus } from '../src/core/repos';
import { whenAnyEnds } from './activities';

export const childReportSignal = defineSignal<[ChildReport<unknown>]>('childReport');

/** Each report adds to two histories. */
const PROGRESS_GAP_MS = 2000;

/** A child's line to the workflow that started it. Without one, it does nothing. */
export class Parent {
  private unsent: readonly PendingApproval[] | undefined;
  private isSending = false;

  constructor(
    readonly ref: ParentRef | undefined,
    onGone: () => void,
  ) {
    if (ref?.isDetached) void whenAnyEnds([ref]).then(onGone);
  }

  showApprovals(pending: readonly PendingApproval[]): void {
    this.unsent = pending;
    if (!this.isSending) void CancellationScope.nonCancellable(() => this.sendApprovals());
  }

  /** From now on, for a parent that has asked. */
  showProgress(statusOf: () => BatchStatus): void {
    if (!this.ref?.wantsProgress) return;
    void CancellationScope.nonCancellable(async () => {
      const current = (): string => JSON.stringify(progressOfStatus(statusOf()));
      for (let sent = ''; ; await sleep(PROGRESS_GAP_MS, { summary: 'Before the next report of progress' })) {
        await condition(() => statusOf().phase !== 'planning' && current() !== sent);
        sent = current();
        await this.report({ progress: progressOfStatus(statusOf()) });
      }
    });
  }

  /** Only a detached child has to say that it has ended. */
  async reportEnd<End>(end: End): Promise<End> {
    if (this.ref?.isDetached) await this.report({ end });
    return end;
  }

  /** One at a time: two signals on their way can overtake each other, and the older list would then hide a question. */
  private async sendApprovals(): Promise<void> {
    this.isSending = true;
    while (this.unsent) {
      const approvals = this.unsent;
      this.unsent = undefined;
      await this.report({ approvals });
    }
    this.isSending = false;
  }

  async report(report: Omit<ChildReport<unknown>, 'childId'>): Promise<void> {
    if (!this.ref) return;
    const childId = workflowInfo().workflowId;
    await getExternalWorkflowHandle(this.ref.workflowId)
      .signal(childReportSignal, { ...report, childId })
      .catch(() => undefined);
  }
}
