import { existsSync } from 'node:fs';
import { z } from 'zod';
import { clip, plural, unicodeEscape } from '../../core/text';
import { absolutePath } from '../../platform/files/paths';
import { assertSmall, MAX_CHANGE_MB } from '../../platform/files/regular-file';
import { lineEndsOf, TextFile, withLf } from '../../platform/files/text-file';
import { existingPath } from '../../platform/sandbox/path-rules';
import { firstMaskIn, masksIn } from '../../platform/secrets/redaction';
import { changeOnce, type ChangeService, previewChange } from './change-once';
import { type BuiltInTool, defineTool } from './define-tool';
import type { ChangePlanner } from './masked-change';
import { nearMissOfPath } from './near-misses';

const MAX_LINES_NAMED = 10;
const MAX_QUOTED_CHARS = 500;
const BLANKS = /[^\S\n]/g;

const inputSchema = z.object({
  file_path: z.string().min(1).describe('The absolute path of the file'),
  old_string: z.string().describe('The text to replace'),
  new_string: z.string().describe('The text to put in its place, taken literally'),
  replace_all: z.boolean().optional().describe('Replace every occurrence'),
});

export const edit: BuiltInTool<ChangeService | 'sandbox'> = defineTool({
  name: 'Edit',
  description:
    'Replaces exact text in a file that you have Read, at least in part, since a command last changed it; cat or ' +
    'a search does not count. Copy old_string as Read shows it, tabs included and line numbers left out, with just enough ' +
    'context to occur once. Encoding and line ends are kept for you. ' +
    `For files of up to ${MAX_CHANGE_MB} MB.`,
  input: inputSchema,
  subject: (input) => input.file_path,
  validate({ old_string, new_string }) {
    if (old_string === '') return 'old_string is empty. Give the text to replace, or use Write to create a file.';
    if (withLf(old_string) === withLf(new_string)) {
      return 'old_string and new_string are the same, so there is nothing to change. To convert line ends, use Bash.';
    }
    if (!old_string.isWellFormed() || !new_string.isWellFormed()) {
      return 'old_string or new_string holds half of a surrogate pair. Send whole characters.';
    }
    return undefined;
  },
  sanitise: (input, { state, sandbox }) => ({
    ...input,
    file_path: existingPath(sandbox, absolutePath(state.cwd, input.file_path)),
  }),
  access: (input) => ({ kind: 'edit', paths: [input.file_path] }),
  isIdempotent: true,
  dryRun: (input, context) => previewChange(input.file_path, context, plannerFor(input)),
  async run(input, context) {
    const nearMiss = existsSync(input.file_path) ? '' : await nearMissOfPath(input.file_path, context);
    return changeOnce(input.file_path, context, plannerFor(input, nearMiss));
  },
});

function plannerFor(
  { file_path: file, old_string, new_string, replace_all = false }: z.infer<typeof inputSchema>,
  nearMiss = '',
): ChangePlanner {
  return (current, masks) => {
    if (!current)
      throw new Error(`${file} does not exist.${nearMiss || ' Check the path, or use Write to create it.'}`);
    const text = TextFile.from(file, current);
    if (!text) throw new Error(`${file} is a binary file, which Edit cannot change. Use Bash.`);
    const { bytes, where } = replace(text, old_string, new_string, replace_all, masks);
    return { bytes, message: `Replaced ${where} in ${file}.`, leavesMasks: !firstMaskIn(old_string + new_string) };
  };
}

/** A place in a file's text. Lines count from 0. */
interface TextPosition {
  offset: number;
  line: number;
}

/**
 * Replaces `oldText`, matched against what Read shows and with either line end, and leaves every other byte alone. A match
 * never begins or ends inside one of `masks`.
 */
function replace(
  file: TextFile,
  oldText: string,
  newText: string,
  all: boolean,
  masks: readonly string[],
): { bytes: Buffer; where: string } {
  const [content, before, after] = [withLf(file.shown), withLf(oldText), withLf(newText)];
  const ends = lineEndsOf(file.shown);
  const spans = masks.length > 0 ? masksIn(content).filter(({ mask }) => masks.includes(mask)) : [];
  const isInMask = (at: number): boolean => spans.some(({ start, end }) => start < at && at < end);
  const found = find(content, before, all ? before.length : 1);
  const matches = found.filter((at) => !isInMask(at) && !isInMask(at + before.length));
  if (found.length === 0) {
    const hint =
      whitespaceDifference(content, before) ?? 'Read that part again and copy it exactly, without line numbers.';
    const aboutMasks = spans.length > 0 ? ' A secret matches only as its mask.' : '';
    throw new Error(`old_string is not in ${file.name}, so nothing was changed. ${hint}${aboutMasks}`);
  }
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
  const middle = after.slice(lead, after.length - trail);
  const ranges = matches.map((match) => {
    const [from, to] = [placeOf(match + lead), placeOf(match + before.length - trail)];
    let line = from.line;
    const text = middle.replaceAll('\n', () => ends[Math.min(line++, to.line)] ?? ends.at(-1) ?? '\n');
    return { start: from.offset, end: to.offset, text };
  });
  return { bytes: file.splice(ranges, ({ text }, replaced) => file.encode(text, replaced)), where };
}

function find(content: string, wanted: string, step: number): number[] {
  const found: number[] = [];
  for (let at = content.indexOf(wanted); at !== -1; at = content.indexOf(wanted, at + step)) found.push(at);
  return found;
}

/** Maps offsets in the LF form of a text, asked for in rising order, to places in the text that has these `ends`. */
function placeFinder(content: string, ends: string[]): (offset: number) => TextPosition {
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

function describe(matches: number[], placeOf: (offset: number) => TextPosition): string {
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

/** Where `wanted` differs from a part of `content`, if only in whitespace. Both have LF line ends. */
function whitespaceDifference(content: string, wanted: string): string | undefined {
  const [bareContent, bareWanted] = [content.replace(BLANKS, ''), wanted.replace(BLANKS, '')];
  const at = bareContent.indexOf(bareWanted);
  if (at === -1 || bareWanted.trim() === '') return undefined;

  const first = bareContent.slice(0, at).split('\n').length - 1;
  const ours = wanted.split('\n');
  const theirs = content.split('\n').slice(first, first + ours.length);
  // The wanted text may begin and end in the middle of a line, but not between.
  const differing = ours.findIndex(
    (line, i) => !`\n${theirs[i]}\n`.includes(`${i > 0 ? '\n' : ''}${line}${i < ours.length - 1 ? '\n' : ''}`),
  );
  return [
    `It differs only in whitespace, first at line ${first + differing + 1} (→ is a tab, · a space):`,
    `file:       ${visible(theirs[differing])}`,
    `old_string: ${visible(ours[differing])}`,
    "Send it again with the file's whitespace.",
  ].join('\n');
}

function visible(line = ''): string {
  return clip(line, MAX_QUOTED_CHARS).replaceAll('\t', '→').replaceAll(' ', '·').replace(BLANKS, unicodeEscape);
}
