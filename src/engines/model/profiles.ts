import type Anthropic from '@anthropic-ai/sdk';
import { z } from 'zod';
import { EFFORTS } from '../../core/session-input';
import { hourWritesIn, promptTokens, searchesIn, type Spend, type Usage } from '../../core/spend';
import { isOpenAi, plainId } from './model-ids';

type Effort = (typeof EFFORTS)[number];

/** Dollars per million tokens. */
interface Prices {
  readonly input: number;
  readonly output: number;
  readonly cacheWrite: number;
  readonly cacheWrite1h?: number;
  readonly cacheRead: number;
  /** Every price is multiplied when the prompt is longer than this. */
  readonly surcharge?: { readonly aboveTokens: number; readonly factor: number };
}

/** A session stores its profiles, and those of release 0.1.0 have no `efforts`, `eagerInputStreaming` or `mayOverrun`. */
export interface ModelProfile {
  readonly id: string;
  readonly contextWindow: number;
  readonly maxOutputTokens: number;
  readonly thinksAdaptively: boolean;
  /** The levels that it takes. */
  readonly efforts?: readonly Effort[];
  readonly eagerInputStreaming?: boolean;
  /** It takes a request whose prompt and `max_tokens` together exceed its window. */
  readonly mayOverrun?: boolean;
  /** Its provider has the API's web search. */
  readonly canSearch?: boolean;
  /** Undefined if nobody knows what this model costs. */
  readonly prices?: Prices;
  /** What it is then counted at. */
  readonly assumedPrices?: Prices;
}

type ModelFacts = Required<
  Omit<ModelProfile, 'id' | 'eagerInputStreaming' | 'canSearch' | 'prices' | 'assumedPrices'>
> &
  Pick<ModelProfile, 'prices'>;

/** Multiples of the price of input. That of a read varies by model, and is only assumed for a user's own. */
const CACHE_FACTORS = { write: 1.25, write1h: 2, read: 0.1 };

const CURRENT: ModelFacts = {
  contextWindow: 1_000_000,
  maxOutputTokens: 128_000,
  thinksAdaptively: true,
  efforts: EFFORTS,
  mayOverrun: true,
};
const V4_6: ModelFacts = { ...CURRENT, efforts: ['low', 'medium', 'high', 'max'] };
const V4_5: ModelFacts = {
  contextWindow: 200_000,
  maxOutputTokens: 64_000,
  thinksAdaptively: false,
  efforts: [],
  mayOverrun: true,
};
const UNKNOWN: ModelFacts = { ...V4_5, maxOutputTokens: 32_000, mayOverrun: false };

const SEARCH_USD = 0.01;
const HAIKU_SURCHARGE = { aboveTokens: 100_000, factor: 5 };

/** As of December 2026: the prices of input, output and a cache read. */
export const BUILT_IN: ReadonlyMap<string, ModelFacts> = new Map([
  ...listed(['fable-5-2', 'mythos-5-2'], CURRENT, [8, 40, 0.2]),
  ...listed(['fable-5-1', 'mythos-5-1'], CURRENT, [10, 50, 0.25]),
  ...listed(['fable-5', 'mythos-5'], CURRENT, [10, 50, 1]),
  ...listed(['opus-5-6', 'opus-5-5'], CURRENT, [4, 20, 0.2]),
  ...listed(['opus-5', 'opus-4-8', 'opus-4-7'], CURRENT, [5, 25, 0.5]),
  ...listed(['opus-4-6'], V4_6, [5, 25, 0.5]),
  ...listed(['opus-4-5'], { ...V4_5, efforts: ['low', 'medium', 'high'] }, [5, 25, 0.5]),
  ...listed(['sonnet-5-6', 'sonnet-5-5'], CURRENT, [2, 10, 0.1]),
  ...listed(['sonnet-5'], CURRENT, [2, 10, 0.2]),
  ...listed(['sonnet-4-6'], V4_6, [3, 15, 0.3]),
  ...listed(['haiku-5-5'], CURRENT, [0.1, 0.5, 0.01], HAIKU_SURCHARGE),
  ...listed(['haiku-4-5'], V4_5, [1, 5, 0.1]),
]);

const OTHER_OPENAI: ModelFacts = { ...UNKNOWN, contextWindow: 128_000, maxOutputTokens: 16_000 };
/** The window ends where a higher price begins. From 5.4 on, Chat Completions takes no effort together with tools. */
const GPT: ModelFacts = { ...UNKNOWN, contextWindow: 272_000, maxOutputTokens: 128_000 };
const GPT_5: ModelFacts = { ...GPT, efforts: ['low', 'medium', 'high'] };

/** As of November 2026. */
const OPENAI = new Map([
  ...listed(['gpt-6-astra'], GPT, [10, 50, 1]),
  ...listed(['gpt-6.1-sol'], GPT, [2, 10, 0.1]),
  ...listed(['gpt-6.1-terra'], GPT, [1, 5, 0.05]),
  ...listed(['gpt-6-luna'], GPT, [0.1, 0.5, 0.01]),
  ...listed(['gpt-5.6', 'gpt-5.6-sol'], GPT, [4, 20, 0.4]),
  ...listed(['gpt-5.6-terra'], GPT, [2, 12, 0.2]),
  ...listed(['gpt-5.6-luna'], GPT, [0.2, 1.2, 0.02]),
  ...listed(['gpt-5.5'], GPT, [5, 30, 0.5]),
  ...listed(['gpt-5.4'], GPT, [2.5, 15, 0.25]),
  ...listed(['gpt-5.4-mini'], GPT, [0.75, 4.5, 0.075]),
  ...listed(['gpt-5'], GPT_5, [1.25, 10, 0.125]),
  ...listed(['gpt-5-mini'], GPT_5, [0.25, 2, 0.025]),
  ...listed(['gpt-5-nano'], GPT_5, [0.05, 0.4, 0.005]),
  ...listed(['gpt-4.1'], { ...GPT, maxOutputTokens: 32_000 }, [2, 8, 0.5]),
  ...listed(['gpt-4o-mini'], OTHER_OPENAI, [0.15, 0.6, 0.075]),
]);

function listed(
  names: readonly string[],
  facts: ModelFacts,
  [input, output, cacheRead]: readonly [number, number, number],
  surcharge?: Prices['surcharge'],
): [string, ModelFacts][] {
  const prices = { ...withCachePrices({ input, output, cacheRead }), ...(surcharge && { surcharge }) };
  return names.map((name) => [name, { ...facts, prices }]);
}

function factsOf(id: string): ModelFacts {
  if (isOpenAi(id)) return OPENAI.get(id.replace(/^(openai\/)+|-\d{4}-\d\d-\d\d$/g, '')) ?? OTHER_OPENAI;
  return BUILT_IN.get(/^claude-(.+)/.exec(plainId(id))?.[1] ?? '') ?? UNKNOWN;
}

/** The user's word counts first, then the Models API's, then the built-in table's, at `premium` times its prices. */
export function profileOf(
  id: string,
  info: Anthropic.ModelInfo | undefined,
  override: ModelOverride = {},
  premium = 1,
): ModelProfile {
  const builtIn = factsOf(id);
  const { prices } = override;
  const effort = info?.capabilities?.effort;
  return {
    id,
    contextWindow: override.contextWindow ?? (info?.max_input_tokens || builtIn.contextWindow),
    maxOutputTokens: override.maxOutputTokens ?? (info?.max_tokens || builtIn.maxOutputTokens),
    thinksAdaptively: info?.capabilities?.thinking?.types?.adaptive?.supported ?? builtIn.thinksAdaptively,
    efforts: override.efforts ?? (effort ? EFFORTS.filter((level) => effort[level]?.supported) : builtIn.efforts),
    eagerInputStreaming: override.eagerInputStreaming ?? true,
    mayOverrun: builtIn.mayOverrun,
    prices: prices ? withCachePrices(prices) : builtIn.prices && times(premium, builtIn.prices),
  };
}

export function withAssumedPrices(
  profile: ModelProfile,
  overrides: Readonly<Record<string, ModelOverride>>,
  premium = 1,
): ModelProfile {
  return profile.prices ? profile : { ...profile, assumedPrices: highestPrices(Object.values(overrides), premium) };
}

/** The highest level up to `wanted` that the model takes, or else its lowest. Any other would be refused. */
export function effortFor(model: ModelProfile, wanted: Effort | undefined): Effort | undefined {
  if (!wanted) return undefined;
  const { efforts = factsOf(model.id).efforts } = model;
  const taken = EFFORTS.filter((level) => efforts.includes(level));
  return taken.findLast((level) => EFFORTS.indexOf(level) <= EFFORTS.indexOf(wanted)) ?? taken[0];
}

/** What the user should know if the model will not work at the effort that they asked for. */
export function effortNotice(model: ModelProfile, wanted: Effort | undefined): string | undefined {
  const effort = effortFor(model, wanted);
  if (effort === wanted) return undefined;
  return effort
    ? `${model.id} does not take the effort ${wanted}, so it works at ${effort}.`
    : `${model.id} is not known to take an effort, so none is sent. If it does, list its "efforts" under "models" in Longhaul's settings.json.`;
}

function withCachePrices(prices: NonNullable<ModelOverride['prices']>): Prices {
  return { cacheWrite: prices.input * CACHE_FACTORS.write, cacheRead: prices.input * CACHE_FACTORS.read, ...prices };
}

function priceOf(prices: Prices, kind: PriceKind): number {
  return prices[kind] ?? prices.input * CACHE_FACTORS.write1h;
}

/** For each kind of token, the most that any model in the table or in the user's settings costs. */
export function highestPrices(overrides: readonly ModelOverride[] = [], premium = 1): Prices {
  const known = [
    ...[...BUILT_IN.values()].flatMap(({ prices }) => (prices ? times(premium, prices) : [])),
    ...overrides.flatMap(({ prices }) => (prices ? withCachePrices(prices) : [])),
  ];
  return pricesBy((kind) => Math.max(...known.map((one) => priceOf(one, kind))));
}

function times(factor: number, prices: Prices): Prices {
  return { ...prices, ...pricesBy((kind) => priceOf(prices, kind) * factor) };
}

type PriceKind = Exclude<keyof Prices, 'surcharge'>;

function pricesBy(of: (kind: PriceKind) => number): Prices {
  return {
    input: of('input'),
    output: of('output'),
    cacheWrite: of('cacheWrite'),
    cacheWrite1h: of('cacheWrite1h'),
    cacheRead: of('cacheRead'),
  };
}

export function spendOf(usage: Usage, model: ModelProfile): Spend {
  const prices = model.prices ?? model.assumedPrices ?? highestPrices();
  const { surcharge } = prices;
  const factor = surcharge && promptTokens(usage) > surcharge.aboveTokens ? surcharge.factor : 1;
  const forAnHour = hourWritesIn(usage);
  const microDollars =
    usage.input_tokens * prices.input +
    (usage.cache_creation_input_tokens - forAnHour) * prices.cacheWrite +
    forAnHour * priceOf(prices, 'cacheWrite1h') +
    usage.cache_read_input_tokens * prices.cacheRead +
    usage.output_tokens * prices.output;
  const costUsd = (microDollars * factor) / 1e6 + searchesIn(usage) * SEARCH_USD;
  return { usage, costUsd, ...(!model.prices && { isEstimate: true }) };
}

export function noPriceFor(id: string): string {
  return `No price is known for ${id}, so it is counted at the highest known one and the cost is an estimate. Give its prices under "models" in Longhaul's settings.json.`;
}

const price = z.number().nonnegative();

export const modelOverrideSchema = z.strictObject({
  contextWindow: z
    .int()
    .positive()
    .optional()
    .describe(
      `In tokens. An unknown model gets ${UNKNOWN.contextWindow}, or ${OTHER_OPENAI.contextWindow} under \`openai/\`.`,
    ),
  maxOutputTokens: z.int().positive().optional().describe('The longest answer that a request may allow.'),
  efforts: z
    .array(z.enum(EFFORTS))
    .optional()
    .describe('The levels of `--effort` that it takes. Another is lowered to the nearest.'),
  eagerInputStreaming: z
    .boolean()
    .optional()
    .describe('Set it to false for a gateway that refuses `eager_input_streaming`.'),
  prices: z
    .strictObject({
      input: price,
      output: price,
      cacheWrite: price.optional(),
      cacheWrite1h: price.optional(),
      cacheRead: price.optional(),
    })
    .optional()
    .describe(
      `Dollars per million tokens: \`input\` and \`output\`, and \`cacheWrite\`, \`cacheWrite1h\` and \`cacheRead\`, which default to ${CACHE_FACTORS.write}, ${CACHE_FACTORS.write1h} and ${CACHE_FACTORS.read} times the input's. A model without prices counts at the highest known.`,
    ),
});

export type ModelOverride = z.infer<typeof modelOverrideSchema>;
