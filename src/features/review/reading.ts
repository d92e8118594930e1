import type Anthropic from '@anthropic-ai/sdk';
import type { Entry, Part, Words } from '../../agent/state/entries';
import { SessionStore } from '../../agent/state/session-store';
import type { Storage } from '../../platform/store/storage';
import { Timeline } from './timeline';

/** A line of a transcript, as `show` prints it. */
export type Line = { readonly turn: number } & (
  | { readonly type: 'user' | 'assistant'; readonly message: Anthropic.MessageParam }
  | { readonly type: 'system'; readonly subtype: string; readonly text: string }
);

/** All that was said in a session, oldest first, including what has since been compacted away. */
export async function* linesOf(storage: Storage, id: string): AsyncGenerator<Line> {
  let unanswered: string | undefined;
  for (const { sessionId, head, turn } of (await Timeline.of(storage, id)).moments) {
    const entry = await new SessionStore(storage, sessionId).transcript.get(head);
    if (entry.kind === 'answer') {
      unanswered = undefined;
      yield { type: 'assistant', turn, message: { role: 'assistant', content: entry.answer.content } };
      continue;
    }
    const results = (entry.kind === 'input' ? entry.results : []).map(
      ({ toolUseId, text, status }) =>
        ({ type: 'tool_result', tool_use_id: toolUseId, content: text, is_error: status !== 'ok' }) as const,
    );
    if (results.length > 0) yield { type: 'user', turn, message: { role: 'user', content: results } };
    for (const { kind, text } of wordsIn(entry, unanswered)) {
      if (kind === 'user') yield { type: 'user', turn, message: { role: 'user', content: (unanswered = text) } };
      else yield { type: 'system', turn, subtype: kind, text };
    }
  }
}

/** An epoch repeats what came before it. Of a start, only the prompt is new, unless it was already waiting. */
function wordsIn(entry: Exclude<Entry, { kind: 'answer' }>, unanswered: string | undefined): readonly Words[] {
  if (entry.kind === 'input') return entry.prose;
  const { change, snapshot } = entry;
  if (change.cause === 'compaction') {
    return change.applied.map(({ layer, freedTokens }) => ({
      kind: 'marker',
      text: `Compacted (${layer}), which freed ${freedTokens} tokens.`,
    }));
  }
  if (change.cause !== 'start') return [{ kind: 'marker', text: change.why }];
  const last: Part | undefined = snapshot.parts.findLast(({ kind }) => kind === 'user' || kind === 'round');
  return last?.kind === 'user' && last.text !== unanswered ? [last] : [];
}
