/** Token counts, under the API's own names. */
export interface Usage {
  readonly input_tokens: number;
  readonly cache_creation_input_tokens: number;
  readonly cache_read_input_tokens: number;
  readonly output_tokens: number;
  /** Splits `cache_creation_input_tokens`. Missing if nothing was written to the one-hour cache. */
  readonly cache_creation?: { readonly ephemeral_5m_input_tokens: number; readonly ephemeral_1h_input_tokens: number };
  /** Missing if there was no search. */
  readonly server_tool_use?: { readonly web_search_requests: number };
}

export type TokenKind = Exclude<keyof Usage, 'cache_creation' | 'server_tool_use'>;

export interface Spend {
  readonly usage: Usage;
  readonly costUsd: number;
  /** Some of it went to a model with no known price, and was counted at the highest known one. */
  readonly isEstimate?: true;
}

export const NO_SPEND: Spend = {
  usage: { input_tokens: 0, cache_creation_input_tokens: 0, cache_read_input_tokens: 0, output_tokens: 0 },
  costUsd: 0,
};

export function addSpend(a: Spend, b: Spend): Spend {
  const sum = (kind: TokenKind): number => a.usage[kind] + b.usage[kind];
  const searches = searchesIn(a.usage) + searchesIn(b.usage);
  const usage = {
    input_tokens: sum('input_tokens'),
    cache_creation_input_tokens: sum('cache_creation_input_tokens'),
    cache_read_input_tokens: sum('cache_read_input_tokens'),
    output_tokens: sum('output_tokens'),
  };
  return {
    usage: withSearches(withHourWrites(usage, hourWritesIn(a.usage) + hourWritesIn(b.usage)), searches),
    costUsd: a.costUsd + b.costUsd,
    ...((a.isEstimate ?? b.isEstimate) && { isEstimate: true }),
  };
}

/** `tokens` of its cache writes went to the one-hour cache. */
export function withHourWrites(usage: Usage, tokens: number): Usage {
  const written = usage.cache_creation_input_tokens;
  const forAnHour = Math.min(tokens, written);
  const cache_creation = { ephemeral_5m_input_tokens: written - forAnHour, ephemeral_1h_input_tokens: forAnHour };
  return forAnHour > 0 ? { ...usage, cache_creation } : usage;
}

export function hourWritesIn(usage: Usage): number {
  return usage.cache_creation?.ephemeral_1h_input_tokens ?? 0;
}

export function withSearches(usage: Usage, web_search_requests: number): Usage {
  return web_search_requests > 0 ? { ...usage, server_tool_use: { web_search_requests } } : usage;
}

export function searchesIn(usage: Usage): number {
  return usage.server_tool_use?.web_search_requests ?? 0;
}

export function promptTokens(usage: Usage): number {
  return usage.input_tokens + usage.cache_creation_input_tokens + usage.cache_read_input_tokens;
}

/** Of a context in the prompt cache. Both times count from the start of the last request that used it. */
export interface CacheLifetime {
  readonly refreshMs: number;
  readonly ttlMs: number;
}

export interface CacheRefresh {
  readonly spend: Spend;
  /** Missing if the context is not known to be cached any more. */
  readonly cache?: CacheLifetime;
}
