import { AsyncLocalStorage } from 'node:async_hooks';
import { setMaxListeners } from 'node:events';

/** An attempt that only waits can be given back to Temporal, which has it made again: later, or by another worker. */
export class Postponed extends Error {
  constructor(
    why: string,
    readonly delayMs: number,
  ) {
    super(why);
  }
}

/** Each that waits here holds one of the worker's activities and sends heartbeats. The rest wait in Temporal. */
export const MAX_WAITING = 250;
const CROWDED = new Postponed('Too many are waiting for a slot.', 5000);
const DRAINING = new Postponed('The worker is draining.', 100);
const IN_DOUBT = new Postponed('Another attempt may have taken over.', 100);
const EXEMPTION_POLL_MS = 500;

/** A bound on what a worker does at once. First come, first served. */
export class Slots {
  private held = 0;
  private readonly line = new Set<() => void>();
  private readonly closing = new AbortController();

  constructor(readonly limit = Infinity) {
    setMaxListeners(0, this.closing.signal);
  }

  get used(): number {
    return this.held;
  }

  get waiting(): number {
    return this.line.size;
  }

  get closed(): AbortSignal {
    return this.closing.signal;
  }

  /** From now on, whoever waits for a slot or asks for one is postponed. */
  close(): void {
    this.closing.abort();
  }

  async leaveIfClosed(): Promise<void> {
    if (this.closed.aborted) await postpone(DRAINING);
  }

  /** Waits for a slot. What `isExempt` gets one beyond the limit, and is counted like the others. */
  async take(signal: AbortSignal, isExempt?: () => Promise<boolean>): Promise<Disposable> {
    const isFree = (): boolean => this.held < this.limit && !this.closed.aborted;
    if (isFree() || (await isExempt?.()) || isFree()) this.held += 1;
    else await this.queue(signal, isExempt);
    return { [Symbol.dispose]: () => this.release() };
  }

  private async queue(signal: AbortSignal, isExempt?: () => Promise<boolean>): Promise<void> {
    signal.throwIfAborted();
    if (this.closed.aborted) await postpone(DRAINING);
    if (this.line.size >= MAX_WAITING) await postpone(CROWDED);
    const isAdmitted = await new Promise<boolean>((resolve) => {
      const end = (admits: boolean) => (): void => {
        if (!this.line.delete(admit)) return;
        if (admits) this.held += 1;
        clearInterval(poll);
        for (const one of [signal, this.closed]) one.removeEventListener('abort', leave);
        resolve(admits);
      };
      const [admit, leave] = [end(true), end(false)];
      const check = (): void =>
        void isExempt?.().then(
          (is) => is && admit(),
          () => undefined,
        );
      const poll = isExempt && setInterval(check, EXEMPTION_POLL_MS);
      this.line.add(admit);
      for (const one of [signal, this.closed]) one.addEventListener('abort', leave);
    });
    if (isAdmitted) return;
    signal.throwIfAborted();
    await postpone(DRAINING);
  }

  private release(): void {
    this.held -= 1;
    const [next] = this.line;
    if (this.held < this.limit) next?.();
  }
}

interface PostponableAttempt {
  readonly controller: AbortController;
  readonly mayPay: () => boolean;
  readonly paid: Set<Promise<unknown>>;
}

const attempts = new AsyncLocalStorage<PostponableAttempt>();

/** Runs one attempt. A postponement aborts `controller`, so that nothing on the way up takes it for a tool's failure. */
export function postponable<T>(
  controller: AbortController,
  work: () => Promise<T>,
  mayPay = (): boolean => true,
): Promise<T> {
  return attempts.run({ controller, mayPay, paid: new Set() }, work);
}

/** Makes a request that is paid for, unless another attempt may be making it. A postponement waits for it. */
export async function paying<T>(request: () => Promise<T>): Promise<T> {
  if (attempts.getStore()?.mayPay() === false) await postpone(IN_DOUBT);
  const work = request();
  const paid = attempts.getStore()?.paid;
  paid?.add(work);
  return work.finally(() => paid?.delete(work));
}

async function postpone(reason: Postponed): Promise<never> {
  const attempt = attempts.getStore();
  while (attempt?.paid.size) await Promise.allSettled(attempt.paid);
  attempt?.controller.abort(reason);
  throw reason;
}
