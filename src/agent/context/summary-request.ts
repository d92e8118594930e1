import { NO_SPEND } from '../../core/spend';
import type { ModelRequest } from '../../engines/model/model';
import { type ModelProfile, spendOf } from '../../engines/model/profiles';
import type { Part } from '../state/entries';
import { type Conversation, usersMessages, type View } from './conversation';
import { spanOf } from './layers';
import { asText, withoutMiddle } from './plain-text';
import { SUMMARISER_PROMPT, summaryInstruction } from './prompts';
import { lastSent, requestOnPrefix } from './request';
import { BYTES_PER_TOKEN, estimateJson, outputReserve, tokensIn, tokensOf } from './size';

/** Room for the summariser's thinking and notes too. */
const MAX_OUTPUT_TOKENS = 16_000;
const SUMMARY_TOKENS = { least: 150, most: 4000, shareOfOriginal: 0.08 };
const WORDS_PER_TOKEN = 0.7;
const TASK_SHARE = 0.1;
const SAFETY = 0.85;

export interface SummaryJob {
  readonly parts: readonly Part[];
  readonly view: View;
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

/** The summariser's notes are for itself. Undefined if it never got to the summary, or was cut off in it. */
export function summaryIn(answer: string): string | undefined {
  const text = withoutAnalysis(answer);
  const summary = text.includes('<summary>') ? /<summary>([^]*)<\/summary>/.exec(text)?.[1] : text;
  return summary?.trim() || undefined;
}

/** The notes may name the summary's tag, may lack their own closing tag, and need not come first. */
function withoutAnalysis(answer: string): string {
  const opening = /<(analysis|summary)>/.exec(answer);
  if (opening?.[1] !== 'analysis') return answer;
  const rest = answer.slice(opening.index);
  const end = /<\/analysis>/.exec(rest) ?? /(?=<summary>)/.exec(rest);
  return end ? rest.slice(end.index + end[0].length) : '';
}

function fromText(model: ModelProfile, parts: readonly Part[], view: View, instruction: string): SummaryRequest {
  // A limit that was learned from an overflow may be the gateway's, and so hold for every model.
  const window = Math.min(model.contextWindow, view.setup.model.contextWindow);
  const max_tokens = Math.min(MAX_OUTPUT_TOKENS, model.maxOutputTokens, Math.ceil(window / 4));
  const room = (window - max_tokens) * SAFETY;
  const task = usersMessages(view);

  // Tokens a character vary with the script, so the text is cut until its estimate fits.
  for (let chars = room * BYTES_PER_TOKEN; ; chars *= SAFETY) {
    const content = [
      `<task>\n${withoutMiddle(asText(task, chars * TASK_SHARE), chars * TASK_SHARE)}\n</task>`,
      `<record>\n${withoutMiddle(asText(parts, chars * (1 - TASK_SHARE)), chars * (1 - TASK_SHARE))}\n</record>`,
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
