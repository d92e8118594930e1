// What a session may expect to find in the API's prompt cache, and for how long it asks the API to keep it.
import { setTimeout as sleep } from 'node:timers/promises';
import type { CacheLifetime, Usage } from '../../core/spend';
import { isOpenAi } from '../../engines/model/model-ids';
import type { RateLimitGate } from '../../engines/model/rate-limit-gate';
import { digest } from '../../platform/files/digest';
import type { ContextSnapshot, Part, SessionSetup } from '../state/entries';
import { tokensIn } from './size';

export type CacheTtl = '5m' | '1h';

const TTL_MS = { '5m': 300_000, '1h': 3_600_000 };
const HOURLY_REFRESH_MS = 55 * 60_000;
/** What items share is far smaller than a fork's whole conversation, and is not worth a longer wait. */
const MAX_ITEM_WAIT_MS = 5000;
/** Two lapses this close together are a habit, and not a night's pause or an eviction. */
const HABIT_TURNS = 50;
/** After so many, waiting is not the cause: a gateway may spread requests over accounts, and each miss would cost more. */
const HOPELESS_LAPSES = 5;

type SentContext = Pick<ContextSnapshot, 'setup' | 'parts' | 'turns' | 'gauge' | 'cacheLapses'> & {
  readonly epochTurns: number;
};

/** The parts that made up the last request of this epoch, and so are in the cache. */
export function lastSent({ parts, turns, epochTurns }: SentContext): readonly Part[] {
  const lastAnswer = parts.findLastIndex(({ kind }) => kind === 'round');
  return turns > epochTurns ? parts.slice(0, lastAnswer) : [];
}

/** Whether a request read less than half of what the last one had cached. */
export function hasMissedCache(context: SentContext, usage: Usage): boolean {
  return usage.cache_read_input_tokens < tokensIn({ ...context, parts: lastSent(context) }) / 2;
}

/** The turns at which the context had to be written again, once the next one has reported `usage`. */
export function lapsesAfter(before: SentContext, usage: Usage): readonly number[] | undefined {
  if (lastSent(before).length === 0 || usage.cache_creation_input_tokens === 0) return before.cacheLapses;
  const hasLapsed = hasMissedCache(before, usage);
  return hasLapsed ? [...(before.cacheLapses ?? []), before.turns + 1].slice(-HOPELESS_LAPSES) : before.cacheLapses;
}

/** A write for an hour costs 60% more, which pays only where refreshing has not kept the context cached. */
export function ttlOf({ cacheLapses = [] }: SentContext): CacheTtl {
  const [earlier = -Infinity, latest = Infinity] = cacheLapses.slice(-2);
  return latest - earlier <= HABIT_TURNS && cacheLapses.length < HOPELESS_LAPSES ? '1h' : '5m';
}

/** When to refresh what a request has cached for `ttl`. Undefined if nothing was, or a read would save nothing. */
export function lifetimeOf({ model, settings }: SessionSetup, usage: Usage, ttl: CacheTtl): CacheLifetime | undefined {
  const { prices } = model;
  const isCached = usage.cache_creation_input_tokens + usage.cache_read_input_tokens > 0;
  // The refresh and the next turn both read what would otherwise be written once.
  const pays = !prices || 2 * prices.cacheRead < prices.cacheWrite;
  // Only the Messages API lets a request say how long its prompt is kept.
  if (!isCached || !pays || isOpenAi(model.id) || !settings.cacheRefreshSeconds) return undefined;
  return { refreshMs: ttl === '1h' ? HOURLY_REFRESH_MS : settings.cacheRefreshSeconds * 1000, ttlMs: TTL_MS[ttl] };
}

export function isBatchItem({ lineage, runId }: Pick<SessionSetup, 'lineage' | 'runId'>): boolean {
  return lineage.rootRunId !== runId && lineage.agentType === undefined;
}

/** In a first request, the last part that other sessions of the project have too: the one before its workspace. */
export function commonEnd(context: SentContext): Part | undefined {
  return commonParts(context).at(-1);
}

/**
 * Forks and the items of a batch start at the same moment with the same prefix, which only the first should write.
 * Waits for that one, and returns what to call when the response to this session's first request begins.
 */
export async function afterSiblings(
  gate: RateLimitGate,
  context: SentContext,
  signal: AbortSignal,
): Promise<(() => void) | undefined> {
  const { setup, turns } = context;
  if (setup.lineage.forkedAt) return gate.follow(setup.lineage.forkedAt, signal);
  if (!isBatchItem(setup) || turns > 0) return undefined;
  const prefix = digest([setup.model.id, setup.tools, setup.system, commonParts(context)]);
  return Promise.race([gate.follow(prefix, signal), sleep(MAX_ITEM_WAIT_MS, undefined, { ref: false })]);
}

function commonParts({ parts, turns }: SentContext): readonly Part[] {
  const workspace = parts.findIndex((part) => 'topic' in part && part.topic === 'workspace');
  return turns === 0 ? parts.slice(0, Math.max(0, workspace)) : [];
}
