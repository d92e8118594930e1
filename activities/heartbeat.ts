import type { Context } from '@temporalio/activity';
import type { KeepAwake } from '../src/platform/processes/keep-awake';
import type { WorkerLeases } from '../src/platform/processes/worker-leases';

/** What an attempt needs of the worker that runs it. */
export interface AttemptServices {
  readonly leases: WorkerLeases;
  readonly awake: KeepAwake;
}

/** Only the reply to a heartbeat brings a cancellation, so this is how long an interrupt may take. */
const TICK_MS = 250;

/** Tells Temporal that an attempt is alive, no more often than its timeout needs, unless a cancellation is on its way. */
export class Heartbeat {
  private sentAt = Date.now();
  private hasMissed = false;
  private readonly timer = setInterval(() => this.tick(), TICK_MS);

  constructor(
    private readonly context: Context,
    private readonly services: AttemptServices,
  ) {}

  /** True once Temporal has given the attempt up, or is likely to have, though it has yet to say so. */
  get hasLapsed(): boolean {
    return this.hasMissed || Date.now() - this.sentAt > (this.context.info.heartbeatTimeoutMs || Infinity);
  }

  stop(): void {
    this.hasMissed = true;
    clearInterval(this.timer);
  }

  private tick(): void {
    const { leases, awake } = this.services;
    const { heartbeatTimeoutMs = 0, workflowExecution, isLocal } = this.context.info;
    awake.extend();
    if (isLocal) return;
    // Each heartbeat is a write to the server's database. The other half of the timeout is for a worker that stalls.
    const isDue = Date.now() + TICK_MS - this.sentAt > heartbeatTimeoutMs / 2;
    if (!isDue && !leases.isCancelling(workflowExecution?.runId ?? '')) return;
    this.hasMissed = this.hasLapsed;
    this.sentAt = Date.now();
    this.context.heartbeat();
  }
}

/** The open polls of a stalled worker still take tasks. By the time that it wakes, they have gone to another. */
export async function hasExpired(context: Context): Promise<boolean> {
  const { heartbeatTimeoutMs, currentAttemptScheduledTimestampMs, taskToken } = context.info;
  if (!heartbeatTimeoutMs || Date.now() - currentAttemptScheduledTimestampMs < heartbeatTimeoutMs) return false;
  return context.client.activity.heartbeat(taskToken).then(
    () => false,
    (error: unknown) => error instanceof Error && error.name === 'ActivityNotFoundError',
  );
}
