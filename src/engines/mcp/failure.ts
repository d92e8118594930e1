/** What became of a request that got no result. */
export type RequestOutcome =
  /** The server never began it. */
  | 'unsent'
  /** The server has forgotten the connection, as after a restart, and never began it. */
  | 'stale'
  /** The server answered with an error. */
  | 'refused'
  | 'unknown';

export class McpFailure extends Error {
  override readonly name = 'McpFailure';

  constructor(
    message: string,
    readonly outcome: RequestOutcome,
  ) {
    super(message);
  }
}

export function hasOutcome(error: unknown, outcome: RequestOutcome): error is McpFailure {
  return error instanceof McpFailure && error.outcome === outcome;
}

export class DeadlineError extends Error {
  constructor(seconds: number) {
    super(`it did not answer within ${seconds} s`);
  }
}

/** Stops waiting when `signal` fires. The work goes on, for whoever else waits for it. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    const onAbort = (): void => reject(signal?.reason);
    if (signal?.aborted) onAbort();
    signal?.addEventListener('abort', onAbort);
    void work.then(resolve, reject).finally(() => signal?.removeEventListener('abort', onAbort));
  });
}

/** Stops the clock during a wait that is not the server's doing. It then starts afresh. */
export type Untimed = <T>(wait: Promise<T>) => Promise<T>;

/** `work` gets a signal that cannot fire once it is done: the SDK would then cancel a request that was answered. */
export async function withTimeout<T>(
  seconds: number,
  work: (signal: AbortSignal, untimed: Untimed) => Promise<T>,
  outer?: AbortSignal,
): Promise<T> {
  outer?.throwIfAborted();
  const controller = new AbortController();
  const startClock = (): NodeJS.Timeout =>
    setTimeout(() => controller.abort(new DeadlineError(seconds)), seconds * 1000);
  let timer = startClock();
  let isDone = false;
  const untimed: Untimed = (wait) => {
    clearTimeout(timer);
    return wait.finally(() => isDone || (timer = startClock()));
  };
  const passOn = (): void => controller.abort(outer?.reason);
  outer?.addEventListener('abort', passOn);
  try {
    return await unlessAborted(work(controller.signal, untimed), controller.signal);
  } finally {
    isDone = true;
    clearTimeout(timer);
    outer?.removeEventListener('abort', passOn);
  }
}
