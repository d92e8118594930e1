import { clip, unicodeEscape } from '../../core/text';

const MAX_QUOTED_CHARS = 500;
const BLANKS = /[^\S\n]/g;

/** Why `wanted` is not in `content`, as exactly as can be told. Both have LF line ends. */
export function explainMiss(name: string, content: string, wanted: string): string {
  const hint =
    whitespaceDifference(content, wanted) ?? 'Read that part again and copy it exactly, without line numbers.';
  return `old_string is not in ${name}, so nothing was changed. ${hint}`;
}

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
