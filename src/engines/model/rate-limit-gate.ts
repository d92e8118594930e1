import { setTimeout as sleep } from 'node:timers/promises';

const DEFAULT_HOLD_MS = 1000;
const MAX_FOLLOW_MS = 60_000;
const POLL_MS = 250;

/** What the requests of one worker, and so of one key, owe each other. */
export class RateLimitGate {
  private heldUntil = 0;
  private readonly leaders = new Map<string, Promise<void>>();

  /** A rate limit is on the key, so every request waits it out, not only the one that met it. */
  hold(ms = DEFAULT_HOLD_MS): void {
    this.heldUntil = Math.max(this.heldUntil, Date.now() + ms);
  }

  get heldForMs(): number {
    return Math.max(0, this.heldUntil - Date.now());
  }

  /** Waits out the hold, or until `closed`. */
  async cleared(signal: AbortSignal, closed: AbortSignal): Promise<void> {
    while (this.heldForMs > 0 && !closed.aborted) await sleep(Math.min(this.heldForMs, POLL_MS), undefined, { signal });
  }

  /**
   * A prefix can be read from the cache only once a response to it has begun, so the first request with `prefix` goes
   * alone. Returns what to call when this one's response begins, or fails to.
   */
  async follow(prefix: string, signal: AbortSignal): Promise<() => void> {
    const leader = this.leaders.get(prefix);
    if (leader) {
      await Promise.race([leader, sleep(MAX_FOLLOW_MS, undefined, { signal, ref: false })]);
      return () => undefined;
    }
    let release = (): void => undefined;
    this.leaders.set(prefix, new Promise((resolve) => (release = resolve)));
    setTimeout(() => this.leaders.delete(prefix), MAX_FOLLOW_MS).unref();
    return release;
  }
}
