import {
  ActivityCancellationType,
  ActivityFailure,
  type ActivityOptions,
  ApplicationFailure,
  CancellationScope,
  condition,
  proxyActivities,
  proxyLocalActivities,
  proxySinks,
  sleep,
} from '@temporalio/workflow';
import type { HeartbeatSinks } from '../src/core/events';
import type { WorkflowRef } from '../src/core/family';
import type { Activities } from '../src/core/ports';
import { oneLine } from '../src/core/text';

/** A worker that sends few heartbeats defines this ahead of the bundle. A replay does not compare timeouts. */
declare const slowHeartbeatTimeoutMs: number | undefined;

const { heartbeats } = proxySinks<HeartbeatSinks>();

export const DURABLE: ActivityOptions = {
  // How long a dead worker goes unnoticed. Much less would turn a busy event loop into a retry.
  heartbeatTimeout: typeof slowHeartbeatTimeoutMs === 'number' ? slowHeartbeatTimeoutMs : '3s',
  // Each activity has deadlines of its own, and none should fail because no worker ran for a week.
  startToCloseTimeout: '30 days',
  // For crashes. A fault of the API names its own delay.
  retry: { initialInterval: '100ms', maximumInterval: '1s' },
};

/** The activities, under a one-line summary for the timeline. */
export function activity(summary: string, options?: ActivityOptions): Activities {
  return hurryingCancellations(proxyActivities<Activities>({ ...DURABLE, summary, ...options }));
}

/** An activity hears of its cancellation with its next heartbeat, so the host's workers are told to send one now. */
function hurryingCancellations(activities: Activities): Activities {
  return new Proxy(activities, {
    get:
      (_, name) =>
      (...args: unknown[]) => {
        const scope = CancellationScope.current();
        const running = (Reflect.get(activities, name) as (...args: unknown[]) => Promise<unknown>)(...args);
        let hasEnded = false;
        const end = (): void => void (hasEnded = true);
        running.then(end, end);
        if (scope.cancellable) scope.cancelRequested.catch(() => hasEnded || heartbeats.hurry());
        return running;
      },
  });
}

/** A cancellation waits for these, so that the attempt can record what it cost. */
export function interruptible(summary: string, options?: ActivityOptions): Activities {
  return activity(summary, { ...options, cancellationType: ActivityCancellationType.WAIT_CANCELLATION_COMPLETED });
}

/** For quick look-ups only: a local activity runs again after a crash, and holds up signals while it runs. */
export function lookUp(summary: string): Pick<Activities, 'offer' | 'releaseSession'> {
  return proxyLocalActivities<Activities>({ startToCloseTimeout: '10s', retry: DURABLE.retry, summary });
}

/** Signals and queries wait for a local activity. */
const LOCAL_LIMIT = '2s';

/**
 * Tries `run` as a local activity, which adds one event to history where an ordinary one adds six. If that is slow or
 * meets a fault, `ordinary` takes over. No signal may bear on the input: after a crash the workflow task is decided anew.
 */
export function localFirst<T>(
  summary: string,
  run: (activities: Activities) => Promise<T>,
  ordinary = (): Promise<T> => run(activity(summary)),
): Promise<T> {
  const options = { summary, startToCloseTimeout: LOCAL_LIMIT, retry: { maximumAttempts: 1 } } as const;
  return run(proxyLocalActivities<Activities>(options)).catch((error: unknown) => {
    const cause = error instanceof ActivityFailure ? error.cause : error;
    if (cause instanceof ApplicationFailure && cause.nonRetryable) throw error;
    return ordinary();
  });
}

/** For an activity that fails in order to be run again. That adds nothing to history, and holds no worker. */
export function every(pauseMs: number): ActivityOptions {
  return { retry: { initialInterval: pauseMs, backoffCoefficient: 1 } };
}

const WATCH_MS = 30_000;

/** The activity fails for as long as all are running. */
export function whenAnyEnds(workflows: readonly WorkflowRef[]): Promise<string[]> {
  return CancellationScope.nonCancellable(async () => {
    await sleep(WATCH_MS, { summary: 'Before watching for a workflow that is gone' });
    return activity('Watch for a workflow that is gone', every(WATCH_MS)).endedAmong(workflows);
  });
}

/** Waits without end, under a timer whose only use is to tell the timeline what for. */
export async function waitFor(summary: string, isOver: () => boolean): Promise<void> {
  while (!isOver()) await condition(isOver, '3650 days', { summary: oneLine(summary) });
}

/** "Activity task failed" would hide the cause from whoever started the workflow. */
export function showingCause<T>(work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    throw error instanceof ActivityFailure && error.cause instanceof ApplicationFailure ? error.cause : error;
  });
}
