// Keeps all of a worker's requests to one server within its rate limits.
import { setTimeout as sleep } from 'node:timers/promises';
import { type ForgeKind, RateLimited } from './forge';

const MINUTE_MS = 60_000;
const HOUR_MS = 60 * MINUTE_MS;
/** GitHub allows 80 writes a minute and 500 an hour, and counts what the user does in a browser too. */
const WRITES = { github: { gapMs: 1000, anHour: 400 }, gitea: { gapMs: 0, anHour: Infinity } };
const LIMIT_WORDS = /rate limit|submitted too quickly|abuse detection/i;

/** A benchmark gives one that it winds on itself. */
export interface Clock {
  now(): number;
  sleep(ms: number): Promise<unknown>;
}

export class RequestPacer {
  private blockedUntil = 0;
  private refusals = 0;
  private writtenAt: number[] = [];
  private lastWrite: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly kind: ForgeKind,
    readonly clock: Clock = { now: Date.now, sleep },
  ) {}

  /** GitHub bans a client that goes on asking. */
  assertOpen(): void {
    const waitMs = this.blockedUntil - this.clock.now();
    if (waitMs > 0) throw new RateLimited(waitMs);
  }

  /** Writes go one at a time. */
  inTurn<T>(write: () => Promise<T>): Promise<T> {
    const { clock } = this;
    const { gapMs, anHour } = WRITES[this.kind];
    const run = async (): Promise<T> => {
      this.assertOpen();
      this.writtenAt = this.writtenAt.filter((at) => at > clock.now() - HOUR_MS);
      const [first = 0] = this.writtenAt;
      if (this.writtenAt.length >= anHour) throw new RateLimited(first + HOUR_MS - clock.now());
      const waitMs = (this.writtenAt.at(-1) ?? -Infinity) + gapMs - clock.now();
      if (waitMs > 0) await clock.sleep(waitMs);
      return write().finally(() => this.writtenAt.push(clock.now()));
    };
    return (this.lastWrite = this.lastWrite.then(run, run));
  }

  /** Throws if the reply is a rate limit. */
  note({ status, headers }: Response, text: string, isWrite: boolean): void {
    const retryAfter = headers.get('retry-after');
    const isSpent = headers.get('x-ratelimit-remaining') === '0';
    const isLimit =
      status === 429 ||
      (status === 403 && (retryAfter !== null || isSpent)) ||
      ((status === 403 || status === 422) && LIMIT_WORDS.test(text));
    if (!isLimit) {
      // The reads that come before a write pass even while writes are refused.
      if (isWrite && status < 400) this.refusals = 0;
      return;
    }
    // By the server's clock, since this one may be wrong.
    const now = Date.parse(headers.get('date') ?? '') || this.clock.now();
    const resetMs = isSpent ? Number(headers.get('x-ratelimit-reset') ?? NaN) * 1000 - now : NaN;
    const askedMs = retryAfter === null ? resetMs : Number(retryAfter) * 1000;
    const dueMs = Number.isNaN(askedMs) ? MINUTE_MS * 2 ** this.refusals++ : askedMs;
    const waitMs = Math.min(Math.max(dueMs, 1000), HOUR_MS);
    this.blockedUntil = this.clock.now() + waitMs;
    throw new RateLimited(waitMs);
  }
}
