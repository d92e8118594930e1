import { setTimeout as sleep } from 'node:timers/promises';
import {
  isGrpcServiceError,
  NamespaceNotFoundError,
  ServiceError,
  WorkflowFailedError,
  type WorkflowHandle,
  WorkflowNotFoundError,
} from '@temporalio/client';
import type { PendingApproval, UserDecision } from '../core/approvals';
import type { BatchResult, BatchStatus } from '../core/batch-api';
import { UserError } from '../core/errors';
import type { LoggedEvent, EventPosition } from '../core/events';
import { parseOrExplain } from '../core/parse';
import type { SessionResult, SessionStatus } from '../core/session-api';
import { type SignalInput, type SignalName, SIGNALS, textSchema } from '../core/session-input';
import type { EventLog } from '../platform/store/event-log';

const RECONNECT_MS = 500;
const APPROVAL_POLL_MS = 100;
/** gRPC's codes for an invalid argument, a denied permission, an unknown method and missing credentials. */
const REFUSALS = new Set([3, 7, 12, 16]);

export type SessionHandle = RunHandle<SessionResult, SessionStatus>;
export type BatchHandle = RunHandle<BatchResult, BatchStatus>;

export type RunEvent<Result = SessionResult> = LoggedEvent | ({ type: 'result'; result: Result } & EventPosition);

/** Makes calls that end when the client closes, or after `limitMs`. */
export type WhileOpen = <T>(calls: () => Promise<T>, limitMs?: number) => Promise<T>;

export type HasApprovals = Pick<BatchStatus, 'pendingApprovals'>;

type ApprovalRef = Pick<PendingApproval, 'toolUseId'> & Partial<Pick<PendingApproval, 'sessionId'>>;

/** A session or a batch that has been started. */
export class RunHandle<Result, Status extends HasApprovals> {
  private outcome: Promise<Result> | undefined;

  constructor(
    private readonly workflow: WorkflowHandle,
    private readonly log: EventLog,
    private readonly offset: number,
    private readonly whileOpen: WhileOpen,
    private readonly masked: (signal: unknown) => Promise<unknown>,
  ) {}

  get id(): string {
    return this.workflow.workflowId;
  }

  /** What has happened and what happens, up to a `result`. If the workflow fails there is none, and `result()` throws. */
  async *events({ from = this.offset } = {}): AsyncGenerator<RunEvent<Result>> {
    if (!Number.isSafeInteger(from) || from < 0) throw new UserError(`from: ${from} is not the offset of an event.`);
    const ended = new AbortController();
    const outcome = this.result()
      .catch(() => undefined)
      .finally(() => ended.abort());
    let offset = from;
    for await (const event of this.log.follow(from, ended.signal)) {
      ({ offset } = event);
      yield event;
    }
    const result = await outcome;
    if (result !== undefined) yield { type: 'result', result, at: Date.now(), offset };
  }

  result(): Promise<Result> {
    return (this.outcome ??= this.awaitResult());
  }

  send(text: string): Promise<void> {
    return this.signal('message', { text });
  }

  approve(call: ApprovalRef, answers?: UserDecision['answers']): Promise<boolean> {
    return this.decide({ sessionId: call.sessionId, toolUseId: call.toolUseId, decision: 'allow', answers });
  }

  deny(call: ApprovalRef, reason?: string): Promise<boolean> {
    return this.decide({ sessionId: call.sessionId, toolUseId: call.toolUseId, decision: 'deny', reason });
  }

  /**
   * Answers an `approval_needed`. False if the call no longer waits. The event comes before the call's Notification
   * hooks end, and only after them does the workflow take an answer, so this waits for that, and for a worker.
   */
  async decide(decision: UserDecision): Promise<boolean> {
    const { toolUseId } = decision;
    for (let from = 0, isAsked = false; ; await sleep(APPROVAL_POLL_MS)) {
      const status = await this.status().catch(unlessAbsent);
      if (status?.pendingApprovals.some((pending) => pending.toolUseId === toolUseId)) break;
      for await (const event of this.log.read(from)) {
        from = event.offset;
        if ('toolUseId' in event && event.toolUseId === toolUseId) isAsked = event.type === 'approval_needed';
      }
      if (!isAsked || (status && !(await this.isRunning()))) return false;
    }
    await this.signal('decide', decision);
    return true;
  }

  async signal<Name extends SignalName>(name: Name, input: SignalInput<Name>): Promise<void> {
    const schema = name === 'message' ? SIGNALS.message.extend({ text: textSchema }) : SIGNALS[name];
    const parsed = parseOrExplain<unknown>(schema, input, `The ${name} signal`);
    await this.reach(this.workflow.signal(name, await this.masked(parsed)));
  }

  /** A worker has to answer this. */
  status({ limitMs }: { limitMs?: number } = {}): Promise<Status> {
    return this.reach(this.whileOpen(() => this.workflow.query<Status>('status'), limitMs));
  }

  /** Which of the two does not answer within `limitMs`. Temporal lists a dead worker for minutes, so this asks one. */
  async whoIsMissing(limitMs: number): Promise<'server' | 'worker' | undefined> {
    if (await this.status({ limitMs }).catch(() => undefined)) return undefined;
    return (await this.whileOpen(() => this.workflow.describe(), limitMs).catch(() => undefined)) ? 'worker' : 'server';
  }

  async cancel(): Promise<void> {
    // Temporal accepts a request to cancel a workflow that has closed.
    if (!(await this.isRunning())) throw this.notRunning();
    await this.reach(this.workflow.cancel());
  }

  private async isRunning(): Promise<boolean> {
    return (await this.reach(this.workflow.describe())).status.name === 'RUNNING';
  }

  private reach<T>(request: Promise<T>): Promise<T> {
    return request.catch((error: unknown) => {
      throw error instanceof WorkflowNotFoundError ? this.notRunning() : error;
    });
  }

  private notRunning(): UserError {
    return new UserError(`No session ${this.id} is running. If it has closed, continue it with \`run --resume\`.`);
  }

  /** The session survives the server's absence, so the wait for it does too. */
  private async awaitResult(): Promise<Result> {
    for (;;) {
      try {
        return (await this.reach(this.whileOpen(() => this.workflow.result()))) as Result;
      } catch (error) {
        if (error instanceof WorkflowFailedError) throw new UserError(error.cause?.message ?? error.message);
        unlessAbsent(error);
        await sleep(RECONNECT_MS);
      }
    }
  }
}

/** The server or the worker may be away for a while. A server that is stopping or starting fails in many ways. */
function unlessAbsent(error: unknown): undefined {
  const cause = error instanceof ServiceError ? error.cause : undefined;
  if (error instanceof NamespaceNotFoundError || (isGrpcServiceError(cause) && !REFUSALS.has(cause.code)))
    return undefined;
  throw error;
}
