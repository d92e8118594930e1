import type Anthropic from '@anthropic-ai/sdk';
import { mediaDataIn } from '../../engines/model/blocks';
import type { Fault, ModelRequest } from '../../engines/model/model';
import { isThinking, type ContextView } from './conversation';
import { mediaBytes, type MediaHolder, mediaHoldersIn, mediaOf, withoutMedia } from './media';
import { calibrated, tokensIn } from './size';

/** Where the API does not name its limit, it is taken to lie this far below the prompt that it refused. */
const GUESSED_LIMIT = 0.9;

/** The view without whatever the API rejected. Undefined if it holds nothing of the kind. */
export function repaired(
  view: ContextView,
  fault: Extract<Fault, { kind: 'rejected' }>,
  request: ModelRequest,
): ContextView | undefined {
  const rounds = view.parts.filter((part) => part.kind === 'round');
  // A new epoch has no thinking.
  if (fault.what === 'thinking') return rounds.some(({ content }) => content.some(isThinking)) ? view : undefined;

  const shown = mediaHoldersIn(view.parts);
  const blamed = fault.paths.flatMap((path) => blockAt(path, request) ?? []);
  const named = shown.filter((holder) => blamed.some((block) => isMadeOf(block, holder)));
  const dropped = fault.what === 'bytes' ? olderHalf(shown) : named.length > 0 ? named : shown.slice(-1);
  if (dropped.length === 0) return undefined;

  const mended = <T extends MediaHolder>(holder: T): T => {
    if (!dropped.includes(holder)) return holder;
    const [what, other] = mediaOf(holder).some((one) => 'pages' in one)
      ? ['PDF', 'fewer pages, or get its text with Bash']
      : ['image', 'a smaller copy'];
    const note = `[The ${what} was removed, because the API refused it: ${fault.said} If you need it, read ${other}.]`;
    return withoutMedia(holder, note);
  };
  const parts = view.parts.map((part) =>
    part.kind === 'round' ? { ...part, results: part.results.map(mended) } : mended(part),
  );
  return { ...view, parts };
}

/** By their bytes. */
function olderHalf(holders: readonly MediaHolder[]): MediaHolder[] {
  let due = holders.reduce((sum, holder) => sum + mediaBytes(holder), 0) / 2;
  return holders.slice(0, holders.findIndex((holder) => (due -= mediaBytes(holder)) <= 0) + 1);
}

/** The view once it has learned, from a prompt that was too long, how large it and the window really are. */
export function afterOverflow(view: ContextView, { tokens, limit }: { tokens?: number; limit?: number }): ContextView {
  const { setup } = view;
  const learned = limit ?? Math.floor((tokens ?? tokensIn(view)) * GUESSED_LIMIT);
  const model = { ...setup.model, contextWindow: Math.min(setup.model.contextWindow, learned) };
  return { ...view, setup: { ...setup, model }, gauge: calibrated(view, tokens ?? 0) };
}

/** The block at a path such as `messages.4.content.0.content.1`, or the result that holds it. */
function blockAt(path: string, { messages }: ModelRequest): Anthropic.ContentBlockParam | undefined {
  const [message = NaN, position = NaN] = (path.match(/\d+/g) ?? []).map(Number);
  const block = messages[message]?.content[position];
  return typeof block === 'object' ? block : undefined;
}

function isMadeOf(block: Anthropic.ContentBlockParam, holder: MediaHolder): boolean {
  if (block.type === 'tool_result') return 'toolUseId' in holder && holder.toolUseId === block.tool_use_id;
  return mediaOf(holder).some(({ data }) => mediaDataIn(block).includes(data));
}
