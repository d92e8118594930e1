import { NO_SPEND } from '../../core/spend';
import type { ModelRequest } from '../../engines/model/model';
import { type ModelProfile, spendOf } from '../../engines/model/profiles';
import type { Part } from '../state/entries';
import type { Conversation, ContextView } from './conversation';
import { isFromUser } from './decisions';
import { spanOf } from './layers';
import { asText, withoutMiddle } from './plain-text';
import { lastSent } from './prompt-cache';
import { SUMMARISER_PROMPT, summaryInstruction } from './prompts';
import { requestOnPrefix } from './request';
import { BYTES_PER_TOKEN, estimateJson, outputReserve, tokensIn, tokensOf } from './size';

/** Room for the summariser's thinking too. */
const MAX_OUTPUT_TOKENS = 16_000;
const SUMMARY_TOKENS = { least: 150, most: 4000, shareOfOriginal: 0.08 };
const WORDS_PER_TOKEN = 0.7;
const TASK_SHARE = 0.1;
const LATER_SHARE = 0.05;
const SAFETY = 0.85;

export interface SummaryJob {
  readonly parts: readonly Part[];
  readonly view: ContextView;
  /** The conversation as it was last sent, if the summary may be asked for at its end. */
  readonly cached?: Conversation;
  readonly instructions?: string;
  /** After a failure the session's own model is asked, which is known to be there. */
  readonly failures: number;
}

export interface SummaryRequest {
  readonly model: ModelProfile;
  readonly request: ModelRequest;
}

/** The cheaper way to get a summary: the cheap model reads the text, or the session's model its cached prefix. */
export function summaryRequest({ parts, view, cached, instructions, failures }: SummaryJob): SummaryRequest {
  const { model, cheapModel } = view.setup;
  const { least, most, shareOfOriginal } = SUMMARY_TOKENS;
  const original = parts.reduce((total, part) => total + tokensOf(part, view.gauge), 0);
  const output_tokens = Math.min(Math.max(original * shareOfOriginal, least), most);
  const instruction = summaryInstruction(spanOf(parts), Math.round(output_tokens * WORDS_PER_TOKEN), instructions);
  const onText = fromText(failures > 0 ? model : cheapModel, parts, view, instruction);
  if (!cached || failures > 0) return onText;
  // `maxTokens` caps what turns cost. One request that is read from the cache need only fit the model.
  if (tokensIn(cached) + estimateJson(instruction) + outputReserve(view.setup) > model.contextWindow) return onText;

  const input_tokens = estimateJson(onText.request) * view.gauge.density;
  const textCost = spendOf({ ...NO_SPEND.usage, input_tokens, output_tokens }, onText.model).costUsd;
  const sent = lastSent(cached);
  const cache_read_input_tokens = sent.length > 0 ? tokensIn({ ...cached, parts: sent }) : 0;
  const uncached = tokensIn(cached) - cache_read_input_tokens;
  const prefixUsage = { ...NO_SPEND.usage, cache_read_input_tokens, input_tokens: uncached, output_tokens };
  const prefixCost = spendOf(prefixUsage, model).costUsd;
  return prefixCost > 0 && prefixCost < textCost
    ? { model: cached.setup.model, request: requestOnPrefix(cached, instruction) }
    : onText;
}

/** Undefined if the summary is empty, or was cut off. */
export function summaryIn(answer: string): string | undefined {
  const summary = answer.includes('<summary>') ? /<summary>([^]*)<\/summary>/.exec(answer)?.[1] : answer;
  return summary?.trim() || undefined;
}

/** `parts` with what the user said among them, and what the user said before and after. */
function inOrder(parts: readonly Part[], view: ContextView): Record<'before' | 'during' | 'after', Part[]> {
  const own = new Set(parts);
  const shown = view.parts.filter((part) => own.has(part) || isFromUser(part));
  const [start, end] = [shown.findIndex((part) => own.has(part)), shown.findLastIndex((part) => own.has(part)) + 1];
  return { before: shown.slice(0, start), during: shown.slice(start, end), after: shown.slice(end) };
}

function fromText(model: ModelProfile, parts: readonly Part[], view: ContextView, instruction: string): SummaryRequest {
  // A limit that was learned from an overflow may be the gateway's, and so hold for every model.
  const window = Math.min(model.contextWindow, view.setup.model.contextWindow);
  const max_tokens = Math.min(MAX_OUTPUT_TOKENS, model.maxOutputTokens, Math.ceil(window / 4));
  const room = (window - max_tokens) * SAFETY;
  const { before, during, after } = inOrder(parts, view);

  // Tokens a character vary with the script, so the text is cut until its estimate fits.
  for (let chars = room * BYTES_PER_TOKEN; ; chars *= SAFETY) {
    const section = (tag: string, of: readonly Part[], share: number): string[] =>
      of.length > 0 ? [`<${tag}>\n${withoutMiddle(asText(of, chars * share), chars * share)}\n</${tag}>`] : [];
    const content = [
      ...section('task', before, TASK_SHARE),
      ...section('record', during, 1 - TASK_SHARE - LATER_SHARE),
      ...section('later', after, LATER_SHARE),
      instruction,
    ].join('\n\n');
    const request: ModelRequest = {
      model: model.id,
      max_tokens,
      system: SUMMARISER_PROMPT,
      // The user's instructions, and a summary that was written a moment ago, have not been through the transcript.
      messages: [{ role: 'user', content: content.toWellFormed() }],
    };
    if (estimateJson(request) * Math.max(1, view.gauge.density) <= room || chars < 1) return { model, request };
  }
}
