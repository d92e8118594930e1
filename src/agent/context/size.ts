import { type Outputs, PREVIEW_CHARS } from '../../platform/store/outputs';
import type { CallResult, Calibration, Part, SessionSetup, ContextSnapshot } from '../state/entries';
import { type MediaHolder, mediaTokens, withMediaWithin } from './media';

export const BYTES_PER_TOKEN = 4;
const BLOCK_TOKENS = 20;
/** A count outside this range says more about the gateway than about the text. */
const DENSITY = { least: 0.5, most: 2.5 };

export const UNCALIBRATED: Calibration = { density: 1, offset: 0 };

type Sized = Pick<ContextSnapshot, 'setup' | 'parts' | 'gauge'>;

const estimates = new WeakMap<Part | SessionSetup, number>();

/** The size of the next request: what the API counted in the last one, and an estimate for what is new. */
export function tokensIn(view: Sized): number {
  return Math.round(estimateAll(view) * view.gauge.density + view.gauge.offset);
}

export function tokensOf(part: Part, { density }: Calibration): number {
  return Math.round(estimate(part) * density);
}

/** The calibration by which `view` comes to what the API counted. */
export function calibrated(view: Sized, counted: number): Calibration {
  const estimated = estimateAll(view);
  // Some gateways count only what they had not cached. To go by that would hide how full the window is.
  if (counted < estimated * DENSITY.least) return view.gauge;
  const density = Math.min(counted / estimated, DENSITY.most);
  return { density, offset: Math.max(0, counted - estimated * density) };
}

export function estimateJson(value: unknown): number {
  return Math.ceil(Buffer.byteLength(JSON.stringify(value)) / BYTES_PER_TOKEN);
}

/** A small window cannot spare the whole reserve. */
export function outputReserve({ model, settings }: SessionSetup): number {
  return Math.min(settings.context.outputReserve, model.maxOutputTokens, Math.ceil(model.contextWindow / 4));
}

/** What every threshold is a share of. */
export function workingWindow(setup: SessionSetup): number {
  return Math.min(setup.model.contextWindow - outputReserve(setup), setup.settings.context.maxTokens);
}

function estimateAll({ setup, parts }: Sized): number {
  return parts.reduce((total, part) => total + estimate(part), estimate(setup));
}

function estimate(thing: Part | SessionSetup): number {
  const tokens = estimates.get(thing) ?? measure(thing);
  estimates.set(thing, tokens);
  return tokens;
}

function measure(thing: Part | SessionSetup): number {
  if (!('kind' in thing)) return estimateJson([thing.system, thing.tools]);
  if (thing.kind !== 'round') return estimateJson(thing.text) + BLOCK_TOKENS + mediaTokens(thing);
  return thing.results.reduce(
    (total, result) => total + estimateJson(result.tools ?? result.text) + BLOCK_TOKENS + mediaTokens(result),
    estimateJson(thing.content),
  );
}

const MAX_ROUND_SHARE = 0.25;
const MAX_MEDIA_SHARE = 0.4;

export function withinMediaBudget<T extends MediaHolder>(holders: readonly T[], setup: SessionSetup): T[] {
  return withMediaWithin(holders, workingWindow(setup) * MAX_MEDIA_SHARE);
}

/** Keeps one round's results within their common budget, before the model sees any. The longest give way first. */
export async function withinRoundBudget(
  results: readonly CallResult[],
  setup: SessionSetup,
  outputs: Outputs,
): Promise<CallResult[]> {
  let spareChars = setup.settings.context.roundChars;
  // A character of Chinese takes three times as much of the window as one of English.
  let spareBytes = workingWindow(setup) * MAX_ROUND_SHARE * BYTES_PER_TOKEN;
  const count = (text: string, times: number): void => {
    spareChars -= times * text.length;
    spareBytes -= times * Buffer.byteLength(text);
  };
  for (const { text } of results) count(text, 1);

  const previews = new Map<CallResult, string>();
  for (const result of results.toSorted((a, b) => b.text.length - a.text.length)) {
    if (spareChars >= 0 && spareBytes >= 0) break;
    const preview = await outputs.fit(result.toolUseId, result.text, PREVIEW_CHARS);
    count(result.text, -1);
    count(preview, 1);
    previews.set(result, preview);
  }
  const fitted = results.map((result) => ({ ...result, text: previews.get(result) ?? result.text }));
  return withinMediaBudget(fitted, setup);
}
