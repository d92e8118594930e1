// An attempt that only waits can be given back to Temporal, which has it made again: later, or by another worker.
import { AsyncLocalStorage } from 'node:async_hooks';

export class Postponed extends Error {
  constructor(
    why: string,
    readonly delayMs: number,
  ) {
    super(why);
  }
}

const attempts = new AsyncLocalStorage<{ controller: AbortController; paid: Set<Promise<unknown>> }>();

/** Runs one attempt. A postponement aborts `controller`, so that nothing on the way up takes it for a tool's failure. */
export function postponable<T>(controller: AbortController, work: () => Promise<T>): Promise<T> {
  return attempts.run({ controller, paid: new Set() }, work);
}

/** Marks work that is being paid for. A postponement of the same attempt waits for it. */
export function seenThrough<T>(work: Promise<T>): Promise<T> {
  const paid = attempts.getStore()?.paid;
  paid?.add(work);
  return work.finally(() => paid?.delete(work));
}

export async function postpone(reason: Postponed): Promise<never> {
  const attempt = attempts.getStore();
  while (attempt?.paid.size) await Promise.allSettled(attempt.paid);
  attempt?.controller.abort(reason);
  throw reason;
}
