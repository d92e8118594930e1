import { setTimeout as sleep } from 'node:timers/promises';
import { isOpenAi } from './model-ids';

const DEFAULT_HOLD_MS = 1000;
const MAX_FOLLOW_MS = 60_000;
const POLL_MS = 250;

const apiOf = (model: string): 'messages' | 'chat' => (isOpenAi(model) ? 'chat' : 'messages');

/** What the requests of one worker owe each other. */
export class RateLimitGate {
  /** By API, since a worker has one key for each. */
  private readonly heldUntil = { messages: 0, chat: 0 };
  private readonly leaders = new Map<string, Promise<void>>();

  /** A rate limit is on the key, so every request waits it out, not only the one that met it. */
  hold(model: string, ms = DEFAULT_HOLD_MS): void {
    this.heldUntil[apiOf(model)] = Math.max(this.heldUntil[apiOf(model)], Date.now() + ms);
  }

  heldForMs(model: string): number {
    return Math.max(0, this.heldUntil[apiOf(model)] - Date.now());
  }

  /** Waits out the hold, or until `closed`. */
  async cleared(model: string, signal: AbortSignal, closed: AbortSignal): Promise<void> {
    while (this.heldForMs(model) > 0 && !closed.aborted)
      await sleep(Math.min(this.heldForMs(model), POLL_MS), undefined, { signal });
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
