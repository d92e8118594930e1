import { CancellationScope, condition } from '@temporalio/workflow';
import type { AccountRefusal, ModelOutcome } from '../src/core/outcomes';
import type { Step } from '../src/core/ports';
import type { Phase } from '../src/core/session-api';
import { type CacheLifetime, type CacheRefresh, NO_SPEND, type Spend } from '../src/core/spend';
import type { Head } from '../src/core/state';
import { interruptible } from './activities';

/** A night's worth. Together they still cost less than writing the context again. */
const MAX_REFRESHES = 8;
/** A user who has been away for an hour is unlikely to be back within the next, and a pause must cost nothing. */
const MAX_REFRESHES_IN: Partial<Record<Phase, number>> = { idle: 1, interrupted: 1, paused: 0 };

/** The conversation that the API's prompt cache holds. */
export interface CachedContext extends CacheLifetime {
  readonly head: Head;
  readonly usedAt: number;
  readonly refreshes: number;
}

interface RefreshedSession {
  phase(): Phase;
  step(): Step;
  onSpent(spend: Spend): unknown;
}

/**
 * Keeps a session's context cached through a wait, whatever it waits for. One timer serves many turns. It needs no
 * `patched()`, since no answer of an earlier release says that it is cached.
 */
export class CacheRefresher {
  private isWatching = false;
  private running: { scope: CancellationScope; ended: Promise<void> } | undefined;

  constructor(
    public cached: CachedContext | undefined,
    private readonly session: RefreshedSession,
  ) {}

  get isRunning(): boolean {
    return this.running !== undefined;
  }

  /** An entry's life counts from the start of a request, so a long answer can outlast it too. */
  async around(ask: () => Promise<ModelOutcome | AccountRefusal>): Promise<ModelOutcome | AccountRefusal> {
    const use = { usedAt: Date.now(), refreshes: 0 };
    this.cached &&= { ...this.cached, ...use };
    const outcome = await ask();
    this.cached = 'cache' in outcome ? outcome.cache && { ...outcome.cache, ...use, head: outcome.head } : undefined;
    this.watch();
    return outcome;
  }

  watch(): void {
    if (this.isWatching || !this.cached) return;
    this.isWatching = true;
    void this.refreshWhileCached();
  }

  async stop(): Promise<void> {
    this.cached = undefined;
    this.running?.scope.cancel();
    await this.running?.ended;
  }

  private async refreshWhileCached(): Promise<void> {
    const dueAt = (): number => (this.cached ? this.cached.usedAt + this.cached.refreshMs : Infinity);
    while (this.cached) {
      const wakeAt = dueAt();
      if (wakeAt > Date.now()) {
        await condition(() => dueAt() < wakeAt, wakeAt - Date.now(), { summary: 'Before the cache is refreshed' });
        continue;
      }
      const scope = new CancellationScope();
      this.running = { scope, ended: this.refresh(this.cached, scope) };
      await this.running.ended;
      this.running = undefined;
    }
    this.isWatching = false;
  }

  private async refresh(cached: CachedContext, scope: CancellationScope): Promise<void> {
    const { head, usedAt, ttlMs, refreshes } = cached;
    const [now, expiresAt] = [Date.now(), usedAt + ttlMs];
    const isWanted = now < expiresAt && refreshes < (MAX_REFRESHES_IN[this.session.phase()] ?? MAX_REFRESHES);
    const nothing: CacheRefresh = { spend: NO_SPEND };
    const step = { ...this.session.step(), head };
    const { spend, cache } = isWanted
      ? await scope.run(() => interruptible('Refresh the cache').refreshCache(step, expiresAt)).catch(() => nothing)
      : nothing;
    this.session.onSpent(spend);
    if (this.cached === cached) this.cached = cache && { ...cache, head, usedAt: now, refreshes: refreshes + 1 };
  }
}
