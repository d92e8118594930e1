import { type Outputs, PREVIEW_CHARS } from '../../platform/store/outputs';
import type { CallResult, Setup } from '../state/entries';
import { BYTES_PER_TOKEN, workingWindow } from './size';

const MAX_ROUND_SHARE = 0.25;

/** Keeps one round's results within their common budget, before the model sees any. The longest give way first. */
export async function withinRoundBudget(
  results: readonly CallResult[],
  setup: Setup,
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
  return results.map((result) => ({ ...result, text: previews.get(result) ?? result.text }));
}
