import { ApplicationFailure, Context } from '@temporalio/activity';
import { UserError } from '../src/core/errors';
import { RetryLater } from '../src/model/ask';
import type { Attempt } from '../src/session/steps';
import { postponable, Postponed } from '../src/workspace/postponing';

/** A cancellation reaches an activity only in the reply to a heartbeat, and each heartbeat is a write for the server. */
const HEARTBEAT_MS = { least: 400, most: 1000, perAttempt: 40 };

let underWay = 0;

/** Runs `work` as the current attempt: tells Temporal that it is alive, and what kind of failure it ends in. */
export async function attempt<T>(work: (attempt: Attempt) => Promise<T>): Promise<T> {
  const context = Context.current();
  const { least, most, perAttempt } = HEARTBEAT_MS;
  underWay += 1;
  const heartbeat = setInterval(() => context.heartbeat(), Math.min(Math.max(least, underWay * perAttempt), most));
  const controller = new AbortController();
  const { signal } = controller;
  context.cancelled.catch((reason: unknown) => controller.abort(reason));
  try {
    if (await hasExpired(context)) throw ApplicationFailure.create({ message: 'It timed out.', category: 'BENIGN' });
    return await postponable(controller, () => work({ number: context.info.attempt, signal }));
  } catch (error) {
    if (signal.reason instanceof Postponed && !context.cancellationSignal.aborted)
      throw later(signal.reason, 'Postponed');
    if (error instanceof UserError) throw ApplicationFailure.nonRetryable(error.message, error.name);
    if (error instanceof RetryLater) throw later(error, 'ModelUnavailable');
    context.cancellationSignal.throwIfAborted();
    throw error;
  } finally {
    underWay -= 1;
    clearInterval(heartbeat);
  }
}

/** The open polls of a stalled worker still take tasks. By the time that it wakes, they have gone to another. */
async function hasExpired(context: Context): Promise<boolean> {
  const { heartbeatTimeoutMs, currentAttemptScheduledTimestampMs, taskToken } = context.info;
  if (!heartbeatTimeoutMs || Date.now() - currentAttemptScheduledTimestampMs < heartbeatTimeoutMs) return false;
  return context.client.activity.heartbeat(taskToken).then(
    () => false,
    (error: unknown) => error instanceof Error && error.name === 'ActivityNotFoundError',
  );
}

/** It is no warning in the worker's log: the session's events or the worker's metrics tell of it. */
function later({ message, delayMs }: RetryLater | Postponed, type: string): ApplicationFailure {
  return ApplicationFailure.create({ message, type, nextRetryDelay: delayMs, category: 'BENIGN' });
}

/** For an activity that waits by being retried. */
export function notYet(message: string): ApplicationFailure {
  return ApplicationFailure.create({ message, type: 'NotYet', category: 'BENIGN' });
}
