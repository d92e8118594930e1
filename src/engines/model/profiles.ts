import type Anthropic from '@anthropic-ai/sdk';
import { z } from 'zod';
import { promptTokens, type Spend, type Usage } from '../../core/spend';
import { plainId } from './model-ids';

/** Dollars per million tokens. */
interface Prices {
  readonly input: number;
  readonly output: number;
  readonly cacheWrite: number;
  readonly cacheRead: number;
  /** Every price is multiplied when the prompt is longer than this. */
  readonly surcharge?: { readonly aboveTokens: number; readonly factor: number };
}

export interface ModelProfile {
  readonly id: string;
  readonly contextWindow: number;
  readonly maxOutputTokens: number;
  readonly thinksAdaptively: boolean;
  /** Undefined if nobody knows what this model costs. */
  readonly prices?: Prices;
  /** What it is then counted at. */
  readonly assumedPrices?: Prices;
}

const CURRENT = { contextWindow: 1_000_000, maxOutputTokens: 128_000, thinksAdaptively: true };
const UNKNOWN = { contextWindow: 200_000, maxOutputTokens: 32_000, thinksAdaptively: false };

const OPUS: Prices = { input: 4, output: 20, cacheWrite: 5, cacheRead: 0.2 };
const SONNET: Prices = { input: 2, output: 10, cacheWrite: 2.5, cacheRead: 0.1 };
const HAIKU: Prices = { input: 0.1, output: 0.5, cacheWrite: 0.125, cacheRead: 0.01 };
const OLD_HAIKU: Prices = { input: 1, output: 5, cacheWrite: 1.25, cacheRead: 0.1 };

/** As of December 2026. */
const BUILT_IN = new Map<string, Omit<ModelProfile, 'id'>>([
  ['claude-opus-5-6', { ...CURRENT, prices: OPUS }],
  ['claude-opus-5-5', { ...CURRENT, prices: OPUS }],
  ['claude-sonnet-5-6', { ...CURRENT, prices: SONNET }],
  ['claude-sonnet-5-5', { ...CURRENT, prices: SONNET }],
  ['claude-fable-5-2', { ...CURRENT, prices: { input: 8, output: 40, cacheWrite: 10, cacheRead: 0.2 } }],
  ['claude-haiku-5-5', { ...CURRENT, prices: { ...HAIKU, surcharge: { aboveTokens: 100_000, factor: 5 } } }],
  ['claude-haiku-4-5', { ...UNKNOWN, maxOutputTokens: 64_000, prices: OLD_HAIKU }],
]);

/** The user's word counts first, then the Models API's, then the built-in table's, at `premium` times its prices. */
export function profileOf(
  id: string,
  info: Anthropic.ModelInfo | undefined,
  override: ModelOverride = {},
  premium = 1,
): ModelProfile {
  const builtIn: Omit<ModelProfile, 'id'> = BUILT_IN.get(plainId(id)) ?? UNKNOWN;
  const { prices } = override;
  return {
    id,
    contextWindow: override.contextWindow ?? (info?.max_input_tokens || builtIn.contextWindow),
    maxOutputTokens: override.maxOutputTokens ?? (info?.max_tokens || builtIn.maxOutputTokens),
    thinksAdaptively: info?.capabilities?.thinking?.types?.adaptive?.supported ?? builtIn.thinksAdaptively,
    prices: prices ? withCachePrices(prices) : builtIn.prices && times(premium, builtIn.prices),
  };
}

function withCachePrices(prices: NonNullable<ModelOverride['prices']>): Prices {
  return { cacheWrite: prices.input * 1.25, cacheRead: prices.input * 0.1, ...prices };
}

/** For each kind of token, the most that any model in the table or in the user's settings costs. */
export function highestPrices(overrides: readonly ModelOverride[] = [], premium = 1): Prices {
  const known = [
    ...[...BUILT_IN.values()].flatMap(({ prices }) => (prices ? times(premium, prices) : [])),
    ...overrides.flatMap(({ prices }) => (prices ? withCachePrices(prices) : [])),
  ];
  return pricesBy((kind) => Math.max(...known.map((one) => one[kind])));
}

function times(factor: number, prices: Prices): Prices {
  return { ...prices, ...pricesBy((kind) => prices[kind] * factor) };
}

function pricesBy(of: (kind: Exclude<keyof Prices, 'surcharge'>) => number): Prices {
  return { input: of('input'), output: of('output'), cacheWrite: of('cacheWrite'), cacheRead: of('cacheRead') };
}

export function spendOf(usage: Usage, model: ModelProfile): Spend {
  const prices = model.prices ?? model.assumedPrices ?? highestPrices();
  const { surcharge } = prices;
  const factor = surcharge && promptTokens(usage) > surcharge.aboveTokens ? surcharge.factor : 1;
  const microDollars =
    usage.input_tokens * prices.input +
    usage.cache_creation_input_tokens * prices.cacheWrite +
    usage.cache_read_input_tokens * prices.cacheRead +
    usage.output_tokens * prices.output;
  return { usage, costUsd: (microDollars * factor) / 1e6, ...(!model.prices && { isEstimate: true }) };
}

export function noPriceFor(id: string): string {
  return `No price is known for ${id}, so it is counted at the highest known one and the cost is an estimate. Give its prices under "models" in Longhaul's settings.json.`;
}

const price = z.number().nonnegative();

export const modelOverrideSchema = z.strictObject({
  contextWindow: z.int().positive().optional(),
  maxOutputTokens: z.int().positive().optional(),
  /** Dollars per million tokens. */
  prices: z
    .strictObject({ input: price, output: price, cacheWrite: price.optional(), cacheRead: price.optional() })
    .optional(),
});

export type ModelOverride = z.infer<typeof modelOverrideSchema>;
