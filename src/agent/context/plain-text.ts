import { head, tail } from '../../core/text';
import type { Part } from '../state/entries';
import { callsIn, textIn } from './conversation';

/** Parts as a text to be read, by a summariser or with Read. Over `maxChars`, the longest pieces lose their middles. */
export function asText(parts: readonly Part[], maxChars = Infinity): string {
  const pieces = parts.flatMap(piecesOf);
  const limit = fairShare(
    pieces.map(({ length }) => length + 2),
    maxChars,
  );
  return pieces.map((piece) => withoutMiddle(piece, limit - 2)).join('\n\n');
}

export function withoutMiddle(text: string, length: number): string {
  const end = Math.max(0, Math.floor((length - 3) / 2));
  return text.length <= length ? text : `${head(text, end)} … ${tail(text, end)}`;
}

function piecesOf(part: Part): string[] {
  if (part.kind !== 'round') return [`[${part.kind === 'user' ? 'User' : `Runtime ${part.kind}`}]\n${part.text}`];
  const words = textIn(part.content);
  return [
    ...(words ? [`[Agent, turn ${part.turn}]\n${words}`] : []),
    ...callsIn(part.content).flatMap(({ name, input }, index) => {
      const result = part.results[index];
      return [
        `[Call, turn ${part.turn}] ${name} ${JSON.stringify(input)}`,
        `[Result: ${result?.status}]\n${result?.text}`,
      ];
    }),
  ];
}

/** The greatest limit under which `lengths`, each cut to it, add up to no more than `total`. */
function fairShare(lengths: number[], total: number): number {
  let room = total;
  for (const [index, length] of lengths.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(room / (lengths.length - index));
    if (length > share) return share;
    room -= length;
  }
  return Infinity;
}

/** JSON in which no text can close the tag around it. */
export function escapedJson(value: unknown): string {
  return JSON.stringify(value).replaceAll('<', '\\u003c');
}

/** For another's text inside a note. What followed the end of the note would read as the user's own words. */
export function withoutTags(text: string): string {
  return text.replaceAll(/<(?=[\s/]*longhaul)/gi, '&lt;');
}
