import { ApplicationFailure, Context } from '@temporalio/activity';
import type { Attempt } from '../src/agent/session/session';
import { UserError } from '../src/core/errors';
import { RetryLater } from '../src/engines/model/ask';
import { postponable, Postponed } from '../src/platform/commands/slots';

/**
 * Each heartbeat is a write for the server. But only its reply brings a cancellation, and a parser may hold up the next
 * one for 2 s, of the 3 s after which the attempt counts as dead.
 */
const HEARTBEAT_MS = 500;

/** Runs `work` as the current attempt: tells Temporal that it is alive, and what kind of failure it ends in. */
export async function attempt<T>(work: (attempt: Attempt) => Promise<T>): Promise<T> {
  const context = Context.current();
  const heartbeat = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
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
