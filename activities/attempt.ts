import { ApplicationFailure, Context } from '@temporalio/activity';
import { UserError } from '../src/core/errors';
import { RetryLater } from '../src/model/ask';
import type { Attempt } from '../src/session/steps';

/** A cancellation reaches an activity only in the reply to a heartbeat. */
const HEARTBEAT_MS = 400;

/** Runs `work` as the current attempt: tells Temporal that it is alive, and what kind of failure it ends in. */
export async function attempt<T>(work: (attempt: Attempt) => Promise<T>): Promise<T> {
  const context = Context.current();
  const heartbeat = setInterval(() => context.heartbeat(), HEARTBEAT_MS);
  try {
    return await work({ number: context.info.attempt, signal: context.cancellationSignal });
  } catch (error) {
    if (error instanceof UserError) throw ApplicationFailure.nonRetryable(error.message, error.name);
    if (error instanceof RetryLater) {
      throw ApplicationFailure.create({
        message: error.message,
        type: 'ModelUnavailable',
        nextRetryDelay: error.delayMs,
        // The session's events tell of it, so it is no warning in the worker's log.
        category: 'BENIGN',
      });
    }
    context.cancellationSignal.throwIfAborted();
    throw error;
  } finally {
    clearInterval(heartbeat);
  }
}
