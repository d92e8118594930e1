import {
  CancellationScope,
  condition,
  getExternalWorkflowHandle,
  ParentClosePolicy,
  patched,
  setHandler,
  startChild,
  workflowInfo,
} from '@temporalio/workflow';
import { isDecisionOn, listFitter, type PendingApproval, type UserDecision } from '../src/core/approvals';
import { succeeds } from '../src/core/errors';
import type { BudgetRequest, ChildReport, ParentRef, YieldedSlot } from '../src/core/family';
import type { BudgetGrant, Limits } from '../src/core/limits';
import type { RepoProgress } from '../src/core/repos';
import { WORKFLOW_TASK_TIMEOUT } from '../src/core/session-api';
import { NO_SPEND, type Spend } from '../src/core/spend';
import { asMarkdown } from '../src/core/visibility';
import { whenAnyEnds } from './activities';
import { inheritedAttributes } from './listing';
import { childReportSignal } from './parent';

export interface Child<Note> {
  readonly note: Note;
  /** What it has of the budget, spent or not. Nobody else may spend that until it has ended. */
  reservedUsd: number;
  /** Unset for one that 0.1.0 started with a fixed share. */
  grant?: BudgetGrant;
  request?: BudgetRequest;
  /** It has been running without a cap, and has yet to say what it spent. */
  isUncounted?: boolean;
  /** It has handed back all that it had not spent, and wants no more for now. */
  isIdle?: boolean;
  progress?: RepoProgress;
  firstRunId?: string;
  approvals: readonly PendingApproval[];
  heldBecause?: string;
  yielded?: YieldedSlot;
}

interface ChildStart<Note> {
  readonly id: string;
  readonly workflow: string;
  readonly args: (parent: ParentRef) => unknown[];
  readonly summary: string;
  readonly taskQueue?: string;
  readonly isDetached: boolean;
  readonly limits: Pick<Limits, 'maxBudgetUsd' | 'grant'>;
  readonly note: Note;
}

interface ChildEndHandlers<Note, End> {
  onEnd(note: Note, end: End): void;
  /** For one that failed or was terminated: finds out what it spent, and then takes that in place of a result. */
  abandon(id: string, note: Note): Promise<Spend>;
  onLost(note: Note, spend: Spend): void;
}

/**
 * The running children of a workflow. Handles do not survive continue-as-new, so all that is known of them is plain
 * data, and they are reached by id.
 */
export class Children<Note, End> {
  readonly running: Map<string, Child<Note>>;
  /** Called when the calls that wait for approval have changed. */
  onApprovals: () => void = () => undefined;
  onYield: (note: Note) => void = () => undefined;
  onProgress: (id: string, progress: RepoProgress) => void = () => undefined;
  /** Those that ended without a result, while their cost is being added up. */
  private readonly lost = new Set<string>();
  private requestsInFlight = 0;

  constructor(
    carried: readonly [string, Child<Note>][],
    private readonly handlers: ChildEndHandlers<Note, End>,
  ) {
    this.running = new Map(carried);
    setHandler(childReportSignal, (report) => this.onReport(report as ChildReport<End>));
    void this.watch(carried.map(([id]) => id));
    // The last list of the run before may have ended with it, unsent.
    if (workflowInfo().continuedFromExecutionRunId) void Promise.resolve().then(() => this.onApprovals());
  }

  get approvals(): PendingApproval[] {
    return [...this.running.values()].flatMap(({ approvals }) => approvals).map(listFitter());
  }

  /** What the next run starts with. */
  get carried(): [string, Child<Note>][] {
    const fit = listFitter();
    return [...this.running].map(([id, child]) => [id, { ...child, approvals: child.approvals.map(fit) }]);
  }

  get reservedUsd(): number {
    return [...this.running.values()].reduce((total, { reservedUsd }) => total + reservedUsd, 0);
  }

  /** Continue-as-new would lose a signal on its way, a child that is only about to start, and the cost of one that is being added up. */
  get canBeCarried(): boolean {
    return (
      this.requestsInFlight + this.lost.size === 0 && [...this.running.values()].every(({ firstRunId }) => firstRunId)
    );
  }

  start({ id, workflow, args, summary, taskQueue, isDetached, limits, note }: ChildStart<Note>): void {
    const { maxBudgetUsd, grant } = limits;
    const reservedUsd = typeof maxBudgetUsd === 'number' ? maxBudgetUsd : 0;
    const child: Child<Note> = { note, reservedUsd, grant, approvals: [] };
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
    for (const [id, { approvals }] of this.running) {
      const approval = approvals.find((one) => isDecisionOn(decision, one));
      if (!approval) continue;
      void this.signal(id, 'decide', { ...decision, sessionId: approval.sessionId });
      return true;
    }
    return false;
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
    // The histories of 0.1.0, whose children have no grant, continue as new without waiting.
    const counted = this.running.get(id)?.grant ? 1 : 0;
    this.requestsInFlight += counted;
    try {
      await condition(() => !this.running.has(id) || this.running.get(id)?.firstRunId !== undefined);
      return this.running.has(id) && (await succeeds(request()));
    } finally {
      this.requestsInFlight -= counted;
    }
  }

  private onReport({ childId, approvals, budget, hold, progress, yielded, end }: ChildReport<End>): void {
    const child = this.running.get(childId);
    if (child && approvals) {
      child.approvals = approvals;
      this.onApprovals();
    }
    if (child && budget && budget.version === child.grant?.version) {
      child.request = budget.request;
      child.reservedUsd = budget.request?.committedUsd ?? child.reservedUsd;
      child.isUncounted = undefined;
    }
    if (child && hold) child.heldBecause = hold.why;
    if (child && yielded) child.yielded = yielded;
    if (child && yielded && !yielded.wantedBy) this.onYield(child.note);
    if (child && progress) this.onProgress(childId, (child.progress = progress));
    if (end) this.end(childId, end);
  }

  private end(id: string, end: End | undefined): void {
    const child = this.running.get(id);
    if (!child || this.lost.has(id)) return;
    if (!end && patched('count-lost-children')) return void this.countLost(id, child);
    this.disown(id);
    if (end) this.handlers.onEnd(child.note, end);
    else this.handlers.onLost(child.note, NO_SPEND);
  }

  /** It counts as running meanwhile, so that its part of the budget is not handed out again. */
  private async countLost(id: string, { note }: Child<Note>): Promise<void> {
    this.lost.add(id);
    const spend = await CancellationScope.nonCancellable(() => this.handlers.abandon(id, note)).catch(() => NO_SPEND);
    this.lost.delete(id);
    if (!this.running.has(id)) return;
    this.disown(id);
    this.handlers.onLost(note, spend);
  }

  /** A child from an earlier run reports its own end, unless it is terminated. */
  private async watch(ids: string[]): Promise<void> {
    const refs = ids.flatMap((workflowId) => {
      const firstRunId = this.running.get(workflowId)?.firstRunId;
      return firstRunId && !this.lost.has(workflowId) ? { workflowId, firstRunId } : [];
    });
    if (refs.length === 0) return;
    for (const id of await whenAnyEnds(refs)) this.end(id, undefined);
    return this.watch(ids);
  }
}
