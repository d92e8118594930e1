import { ApplicationFailure, Context } from '@temporalio/activity';
import type { Attempt } from '../src/agent/session/session';
import { SessionStore } from '../src/agent/state/session-store';
import { UserError } from '../src/core/errors';
import { RetryLater } from '../src/engines/model/ask';
import { postponable, Postponed } from '../src/platform/commands/slots';
import type { Storage } from '../src/platform/store/storage';
import { type AttemptServices, hasExpired, Heartbeat } from './heartbeat';

const NOT_YET = 'NotYet';
const ANSWER_LIMIT_MS = 2000;
const OUTLOOK_POLL_MS = 500;
/** For the ordinary activity that follows a local one to be scheduled. */
const SUCCESSOR_WAIT_MS = 10_000;
/** States of a pending activity. */
const [SCHEDULED, STARTED] = [1, 2];

const servicesOf = new WeakMap<Context, AttemptServices>();
const underWay = new Map<string, ActivityWork>();

/** An activity interceptor, by which a worker gives `attempt` what it needs. */
export function provideFor(services: AttemptServices): (context: Context) => object {
  return (context) => {
    servicesOf.set(context, services);
    return {};
  };
}

/**
 * Runs `work` as the current attempt: tells Temporal that it is alive, and what kind of failure it ends in. If an earlier
 * attempt has timed out while its work goes on in this process, this one joins that work instead. Activities of
 * one run that share a `name` do the same, so that an ordinary one goes on from a local one.
 */
export async function attempt<T>(work: (attempt: Attempt) => Promise<T>, name?: string): Promise<T> {
  const context = Context.current();
  const services = servicesOf.get(context);
  if (!services) throw new Error('This worker was not made by createWorker.');
  const { workflowExecution, activityId, scheduledTimestampMs, attempt: number } = context.info;
  // A tool call's id is used again after an approval, for an activity with another input.
  const key = `${workflowExecution?.runId} ${name ?? `${activityId} ${scheduledTimestampMs}`}`;
  if ((await hasExpired(context)) || (underWay.get(key)?.number ?? 0) > number) throw timedOut();

  const earlier = underWay.get(key);
  const shared = earlier && !earlier.signal.aborted ? earlier : new ActivityWork(key, context, services, work, earlier);
  try {
    const result = await shared.resultFor(context);
    services.awake.extend();
    return result as T;
  } catch (error) {
    const reason: unknown = shared.signal.reason;
    // A workflow that only waits, and looks now and then, must not keep the machine up.
    if (!(error instanceof ApplicationFailure && error.type === NOT_YET))
      services.awake.extend(error instanceof RetryLater ? error.delayMs : 0);
    if (reason instanceof Postponed && !context.cancellationSignal.aborted) throw later(reason, 'Postponed');
    if (error instanceof UserError) throw ApplicationFailure.nonRetryable(error.message, error.name);
    if (error instanceof RetryLater) throw later(error, 'ModelUnavailable');
    context.cancellationSignal.throwIfAborted();
    throw error;
  }
}

/** The work of one activity in this process. It outlasts an attempt that times out, for as long as a retry may come. */
class ActivityWork {
  private readonly controller = new AbortController();
  readonly signal = this.controller.signal;
  private readonly result: Promise<unknown>;
  /** The attempt that is to report the result. */
  private latest: { context: Context; heartbeat: Heartbeat; dismiss(): void } | undefined;
  private hasEnded = false;
  private hasPaid = false;

  /** `cancelled` is the work that an earlier attempt left, if that is still winding down. */
  constructor(
    private readonly key: string,
    { info, client }: Context,
    private readonly services: AttemptServices,
    work: (attempt: Attempt) => Promise<unknown>,
    cancelled: ActivityWork | undefined,
  ) {
    const { controller, signal } = this;
    const run = async (): Promise<unknown> => {
      // Either may be about to store an answer, which this one then finds.
      await cancelled?.result.catch(() => undefined);
      if (info.attempt > 1) await services.leases.untilFree(key, signal);
      return work({ number: info.attempt, signal });
    };
    underWay.set(key, this);
    // The SDK would cancel the work's calls to Temporal along with its first attempt.
    const running = client.withAbortSignal(signal, () => postponable(controller, run, () => this.mayPay()));
    this.result = running.finally(() => this.end());
  }

  get number(): number {
    return this.latest?.context.info.attempt ?? 0;
  }

  resultFor(context: Context): Promise<unknown> {
    this.latest?.heartbeat.stop();
    this.latest?.dismiss();
    const heartbeat = new Heartbeat(context, this.services);
    context.cancelled.catch((reason: unknown) => {
      const { isLocal } = context.info;
      const { notFound, timedOut: hasTimedOut } = context.cancellationDetails ?? {};
      if (!notFound && !hasTimedOut && !isLocal) return this.controller.abort(reason);
      heartbeat.stop();
      if (!isLocal) return this.awaitRetry(context, reason);
      return void setTimeout(() => void this.awaitRetry(context, reason), SUCCESSOR_WAIT_MS).unref();
    });
    return new Promise((resolve, reject) => {
      this.latest = { context, heartbeat, dismiss: () => reject(timedOut()) };
      this.result.then(resolve, reject);
    });
  }

  /** Temporal says "not found" alike of an attempt that has timed out and of one whose workflow has ended, so it is asked. */
  private async awaitRetry(context: Context, reason: unknown): Promise<void> {
    const isWaiting = (): boolean => this.latest?.context === context && !this.hasEnded && !this.signal.aborted;
    for (; isWaiting(); await new Promise((resolve) => setTimeout(resolve, OUTLOOK_POLL_MS))) {
      this.services.awake.extend();
      const outlook = await outlookFor(context, this.signal);
      // Another worker of this host waits for whoever has the lease.
      const isWanted = outlook === 'pending' || (outlook === 'elsewhere' && this.services.leases.holds(this.key));
      if (!isWanted && isWaiting()) this.controller.abort(reason);
    }
  }

  /** What has been begun is finished, but only an attempt that still counts buys anything more. */
  private mayPay(): boolean {
    if (this.hasEnded) return true;
    this.hasPaid = true;
    return !this.latest?.heartbeat.hasLapsed && this.services.leases.take(this.key);
  }

  private end(): void {
    this.hasEnded = true;
    this.latest?.heartbeat.stop();
    if (this.hasPaid) this.services.leases.release(this.key);
    if (underWay.get(this.key) === this) underWay.delete(this.key);
  }
}

/** What has become of an activity whose attempt was given up. While the server is away, nothing can have. */
async function outlookFor({ client, info }: Context, signal: AbortSignal): Promise<'pending' | 'elsewhere' | 'over'> {
  const { workflowId = '', runId } = info.workflowExecution ?? {};
  try {
    const { status, raw } = await client.withAbortSignal(signal, () =>
      client.withDeadline(Date.now() + ANSWER_LIMIT_MS, () => client.workflow.getHandle(workflowId, runId).describe()),
    );
    // The successor of a local activity has an id of its own.
    const pending = raw.pendingActivities?.find(({ activityId, activityType }) =>
      info.isLocal ? activityType?.name === info.activityType : activityId === info.activityId,
    );
    const state = Number(pending?.state);
    if (status.name !== 'RUNNING' || (state !== SCHEDULED && state !== STARTED)) return 'over';
    return state === STARTED && pending?.lastWorkerIdentity !== client.options.identity ? 'elsewhere' : 'pending';
  } catch (error) {
    return error instanceof Error && error.name === 'WorkflowNotFoundError' ? 'over' : 'pending';
  }
}

function timedOut(): ApplicationFailure {
  return ApplicationFailure.create({ message: 'It timed out.', category: 'BENIGN' });
}

/** It is no warning in the worker's log: the session's events or the worker's metrics tell of it. */
function later({ message, delayMs }: RetryLater | Postponed, type: string): ApplicationFailure {
  return ApplicationFailure.create({ message, type, nextRetryDelay: delayMs, category: 'BENIGN' });
}

/** For an activity that waits by being retried. Without `delayMs`, its retry policy says when. */
export function notYet(message: string, delayMs?: number): ApplicationFailure {
  return ApplicationFailure.create({
    message,
    type: NOT_YET,
    nextRetryDelay: delayMs && Math.ceil(delayMs),
    category: 'BENIGN',
  });
}

/** A follower stops reading when the workflow ends, so the events of `id` must be stored by then. */
export function flushingEvents<T>(
  storage: Storage,
  id: string,
  work: (current: Attempt) => Promise<T>,
  name?: string,
): Promise<T> {
  return attempt((current) => work(current).finally(() => new SessionStore(storage, id).events.flush()), name);
}
