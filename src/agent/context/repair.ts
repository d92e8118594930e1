import type { Fault, ModelRequest } from '../../engines/model/model';
import type { CallResult } from '../state/entries';
import { isThinking, type View } from './conversation';
import { calibrated, tokensIn } from './size';

/** Where the API does not name its limit, it is taken to lie this far below the prompt that it refused. */
const GUESSED_LIMIT = 0.9;

/** The view without whatever the API rejected. Undefined if it holds nothing of the kind. */
export function repaired(
  view: View,
  fault: Extract<Fault, { kind: 'rejected' }>,
  request: ModelRequest,
): View | undefined {
  const rounds = view.parts.filter((part) => part.kind === 'round');
  // A new epoch has no thinking.
  if (fault.what === 'thinking') return rounds.some(({ content }) => content.some(isThinking)) ? view : undefined;

  const shown = rounds.flatMap(({ results }) => results.filter(({ image }) => image));
  const named = shown.filter(({ toolUseId }) => fault.paths.some((path) => callAt(path, request) === toolUseId));
  const olderHalf = shown.slice(0, Math.ceil(shown.length / 2));
  const dropped = fault.what === 'bytes' ? olderHalf : named.length > 0 ? named : shown.slice(-1);
  if (dropped.length === 0) return undefined;

  const note = `[The image was removed, because the API refused it: ${fault.said} If you need it, read a smaller copy.]`;
  const mended = (result: CallResult): CallResult =>
    dropped.includes(result) ? { ...result, image: undefined, text: `${result.text}\n${note}` } : result;
  const parts = view.parts.map((part) =>
    part.kind === 'round' ? { ...part, results: part.results.map(mended) } : part,
  );
  return { ...view, parts };
}

/** The view once it has learned, from a prompt that was too long, how large it and the window really are. */
export function afterOverflow(view: View, { tokens, limit }: { tokens?: number; limit?: number }): View {
  const { setup } = view;
  const learned = limit ?? Math.floor((tokens ?? tokensIn(view)) * GUESSED_LIMIT);
  const model = { ...setup.model, contextWindow: Math.min(setup.model.contextWindow, learned) };
  return { ...view, setup: { ...setup, model }, gauge: calibrated(view, tokens ?? 0) };
}

/** The call whose result holds the block at a path such as `messages.4.content.0.content.1`. */
function callAt(path: string, { messages }: ModelRequest): string | undefined {
  const [message = NaN, position = NaN] = (path.match(/\d+/g) ?? []).map(Number);
  const block = messages[message]?.content[position];
  return typeof block === 'object' && block.type === 'tool_result' ? block.tool_use_id : undefined;
}
