import {
  condition,
  getExternalWorkflowHandle,
  ParentClosePolicy,
  setHandler,
  startChild,
  workflowInfo,
} from '@temporalio/workflow';
import type { PendingApproval, UserDecision } from '../src/core/approvals';
import { succeeds } from '../src/core/errors';
import type { ChildReport, ParentRef } from '../src/core/family';
import { WORKFLOW_TASK_TIMEOUT } from '../src/core/session-api';
import { asMarkdown } from '../src/core/visibility';
import { whenAnyEnds } from './activities';
import { inheritedAttributes } from './listing';
import { childReportSignal } from './parent';

export interface Child<Note> {
  readonly note: Note;
  /** Its share of the budget, which nobody else may spend until it has ended. */
  readonly reservedUsd: number;
  firstRunId?: string;
  approvals: readonly PendingApproval[];
}

export interface Launch<Note> {
  readonly id: string;
  readonly workflow: string;
  readonly args: (parent: ParentRef) => unknown[];
  readonly summary: string;
  readonly taskQueue?: string;
  readonly isDetached: boolean;
  readonly reservedUsd?: number;
  readonly note: Note;
}

/**
 * The running children of a workflow. Handles do not survive continue-as-new, so all that is known of them is plain
 * data, and they are reached by id. `onEnd` gets no `end` for one that failed or was terminated.
 */
export class Children<Note, End> {
  readonly running: Map<string, Child<Note>>;
  /** Called when the calls that wait for approval have changed. */
  onApprovals: () => void = () => undefined;

  constructor(
    carried: readonly [string, Child<Note>][],
    private readonly onEnd: (note: Note, end: End | undefined) => void,
  ) {
    this.running = new Map(carried);
    setHandler(childReportSignal, (report) => this.hear(report as ChildReport<End>));
    void this.watch(carried.map(([id]) => id));
    // The last list of the run before may have ended with it, unsent.
    if (workflowInfo().continuedFromExecutionRunId) void Promise.resolve().then(() => this.onApprovals());
  }

  get approvals(): PendingApproval[] {
    return [...this.running.values()].flatMap(({ approvals }) => approvals);
  }

  get reservedUsd(): number {
    return [...this.running.values()].reduce((total, { reservedUsd }) => total + reservedUsd, 0);
  }

  /** A child that is only about to start would be lost by continue-as-new. */
  get haveStarted(): boolean {
    return [...this.running.values()].every(({ firstRunId }) => firstRunId);
  }

  start({ id, workflow, args, summary, taskQueue, isDetached, reservedUsd = 0, note }: Launch<Note>): void {
    const child: Child<Note> = { note, reservedUsd, approvals: [] };
    this.running.set(id, child);
    const { workflowId, firstExecutionRunId } = workflowInfo();
    void startChild(workflow, {
      workflowId: id,
      taskQueue,
      args: args({ workflowId, firstRunId: firstExecutionRunId, isDetached }),
      staticSummary: asMarkdown(summary),
      typedSearchAttributes: inheritedAttributes(),
      workflowTaskTimeout: WORKFLOW_TASK_TIMEOUT,
      parentClosePolicy: isDetached ? ParentClosePolicy.ABANDON : ParentClosePolicy.REQUEST_CANCEL,
    })
      .then((handle) => {
        child.firstRunId = handle.firstExecutionRunId;
        return handle.result() as Promise<End>;
      })
      .catch(() => undefined)
      .then((end) => this.end(id, end));
  }

  /** False if the child has ended. */
  async signal(id: string, name: string, input: unknown): Promise<boolean> {
    return this.reach(id, () => getExternalWorkflowHandle(id).signal(name, input));
  }

  /** Passes a decision to the child under which the call waits. False if there is none. */
  decide(decision: UserDecision): boolean {
    const isMeant = ({ toolUseId, sessionId }: PendingApproval): boolean =>
      toolUseId === decision.toolUseId && (decision.sessionId ?? sessionId) === sessionId;
    const [id, child] = [...this.running].find(([, { approvals }]) => approvals.some(isMeant)) ?? [];
    if (id) void this.signal(id, 'decide', { ...decision, sessionId: child?.approvals.find(isMeant)?.sessionId });
    return id !== undefined;
  }

  /** Stops listening to a child, whatever it may yet report. */
  disown(id: string): void {
    const child = this.running.get(id);
    this.running.delete(id);
    if (child?.approvals.length) this.onApprovals();
  }

  /** Cancels a child, and waits until it has wound down. */
  async stop(id: string): Promise<void> {
    await this.reach(id, () => getExternalWorkflowHandle(id).cancel());
    await condition(() => !this.running.has(id));
  }

  async stopAll(): Promise<void> {
    await Promise.all([...this.running.keys()].map((id) => this.stop(id)));
  }

  private async reach(id: string, request: () => Promise<void>): Promise<boolean> {
    await condition(() => !this.running.has(id) || this.running.get(id)?.firstRunId !== undefined);
    return this.running.has(id) && succeeds(request());
  }

  private hear({ childId, approvals, end }: ChildReport<End>): void {
    const child = this.running.get(childId);
    if (child && approvals) {
      child.approvals = approvals;
      this.onApprovals();
    }
    if (end) this.end(childId, end);
  }

  private end(id: string, end: End | undefined): void {
    const child = this.running.get(id);
    if (!child) return;
    this.disown(id);
    this.onEnd(child.note, end);
  }

  /** A child from an earlier run reports its own end, unless it is terminated. */
  private async watch(ids: string[]): Promise<void> {
    const refs = ids.flatMap((workflowId) => {
      const firstRunId = this.running.get(workflowId)?.firstRunId;
      return firstRunId ? { workflowId, firstRunId } : [];
    });
    if (refs.length === 0) return;
    for (const id of await whenAnyEnds(refs)) this.end(id, undefined);
    return this.watch(ids);
  }
}
