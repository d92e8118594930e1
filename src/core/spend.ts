/** Token counts, under the API's own names. */
export interface Usage {
  readonly input_tokens: number;
  readonly cache_creation_input_tokens: number;
  readonly cache_read_input_tokens: number;
  readonly output_tokens: number;
}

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
  const sum = (field: keyof Usage): number => a.usage[field] + b.usage[field];
  return {
    usage: {
      input_tokens: sum('input_tokens'),
      cache_creation_input_tokens: sum('cache_creation_input_tokens'),
      cache_read_input_tokens: sum('cache_read_input_tokens'),
      output_tokens: sum('output_tokens'),
    },
    costUsd: a.costUsd + b.costUsd,
    ...((a.isEstimate ?? b.isEstimate) && { isEstimate: true }),
  };
}

export function promptTokens(usage: Usage): number {
  return usage.input_tokens + usage.cache_creation_input_tokens + usage.cache_read_input_tokens;
}
