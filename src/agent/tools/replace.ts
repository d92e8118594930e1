import { plural } from '../../core/text';
import { assertSmall } from '../../platform/files/size-limit';
import { lineEndsOf, type TextFile, withLf } from '../../platform/files/text-file';
import { masksIn } from '../../platform/secrets/redaction';
import { explainMiss } from './near-miss';

const MAX_LINES_NAMED = 10;
const MASKS_COUNT = ' A secret matches only as its mask.';

export interface Replaced {
  bytes: Buffer;
  /** How many matches there were, and on which lines. */
  where: string;
}

/** A place in a file's text. Lines count from 0. */
interface Place {
  offset: number;
  line: number;
}

/**
 * Replaces `oldText`, matched against what Read shows and with either line end, and leaves every other byte alone. A match
 * never begins or ends inside one of `masks`.
 */
export function replace(
  file: TextFile,
  oldText: string,
  newText: string,
  all: boolean,
  masks: readonly string[] = [],
): Replaced {
  const [content, before, after] = [withLf(file.shown), withLf(oldText), withLf(newText)];
  const ends = lineEndsOf(file.text);
  const spans = masks.length > 0 ? masksIn(content).filter(({ mask }) => masks.includes(mask)) : [];
  const isInMask = (at: number): boolean => spans.some(({ start, end }) => start < at && at < end);
  const found = find(content, before, all ? before.length : 1);
  const matches = found.filter((at) => !isInMask(at) && !isInMask(at + before.length));
  if (found.length === 0)
    throw new Error(explainMiss(file.name, content, before) + (spans.length > 0 ? MASKS_COUNT : ''));
  if (matches.length === 0)
    throw new Error(`old_string cuts through a mask in ${file.name}, so nothing was changed. Take all of it or none.`);
  const where = describe(matches, placeFinder(content, ends));
  if (matches.length > 1 && !all) {
    throw new Error(
      `old_string has ${where} in ${file.name}, so nothing was changed. ` +
        'Include more of the text around the one that you mean, or set replace_all.',
    );
  }
  assertSmall(`The new content of ${file.name}`, matches.length * after.length);

  // What the two texts share at either end is only context: leaving it in place keeps its own line ends.
  const { lead, trail } = sharedEnds(before, after);
  const placeOf = placeFinder(content, ends);
  let result = '';
  let copied = 0;
  for (const match of matches) {
    const from = placeOf(match + lead);
    const to = placeOf(match + before.length - trail);
    const replaced = file.text.slice(from.offset, to.offset);
    let line = from.line;
    const inserted = file
      .spell(after.slice(lead, after.length - trail), replaced)
      .replaceAll('\n', () => ends[Math.min(line++, to.line)] ?? ends.at(-1) ?? '\n');
    result += file.text.slice(copied, from.offset) + inserted;
    copied = to.offset;
  }
  return { bytes: file.bytesOf(result + file.text.slice(copied)), where };
}

function find(content: string, wanted: string, step: number): number[] {
  const found: number[] = [];
  for (let at = content.indexOf(wanted); at !== -1; at = content.indexOf(wanted, at + step)) found.push(at);
  return found;
}

/** Maps offsets in the LF form of a text, asked for in rising order, to places in the text that has these `ends`. */
function placeFinder(content: string, ends: string[]): (offset: number) => Place {
  let line = 0;
  let returns = 0;
  let newline = content.indexOf('\n');
  return (offset) => {
    for (; newline !== -1 && newline < offset; newline = content.indexOf('\n', newline + 1)) {
      if (ends[line++] === '\r\n') returns++;
    }
    return { offset: offset + returns, line };
  };
}

function describe(matches: number[], placeOf: (offset: number) => Place): string {
  const lines = [...new Set(matches.slice(0, MAX_LINES_NAMED).map((match) => placeOf(match).line + 1))];
  const more = matches.length > MAX_LINES_NAMED ? ', …' : '';
  return `${plural(matches.length, 'occurrence')} (${lines.length > 1 ? 'lines' : 'line'} ${lines.join(', ')}${more})`;
}

/** The lengths of the common start and the common end, in whole characters and without overlap. */
function sharedEnds(a: string, b: string): { lead: number; trail: number } {
  const [x, y] = [Array.from(a), Array.from(b)];
  const most = Math.min(x.length, y.length);
  let lead = 0;
  while (lead < most && x[lead] === y[lead]) lead++;
  let trail = 0;
  while (lead + trail < most && x.at(-1 - trail) === y.at(-1 - trail)) trail++;
  return { lead: x.slice(0, lead).join('').length, trail: x.slice(x.length - trail).join('').length };
}
