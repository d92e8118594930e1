/** The little of Markdown that instructions need: what is code, what is a comment, and what is an import. */

const FENCE = /^[ \t>]*(?:(?:[-*+]|\d+[.)])[ \t]+)?(`{3,}(?=[^`]*$)|~{3,})(.*)/;
const COMMENT_START = /^ {0,3}<!--/;
/** Bounded, so that backticks that are never closed cost little. */
const CODE_SPAN = /(?<!`)(`+)(?!`)(?:[^\n]|\n(?!\n)){0,2000}?(?<!`)\1(?!`)/g;
const MENTION = /(?<=^|[\s(*，。：；（])@((?:\\ |[^\s，。：；（）、])+)/g;
const PUNCTUATION = '.,;:!?)*"\'';

/** `text` without its block comments, and the paths that it mentions after an `@` outside code. */
export function scanMarkup(text: string): { text: string; mentions: string[] } {
  const [kept, prose]: [string[], string[]] = [[], []];
  const lines = text.split('\n');
  const lastCommentEnd = lines.findLastIndex((line) => line.includes('-->'));
  let fence: string | undefined;
  let isInComment = false;
  for (const [index, whole] of lines.entries()) {
    let line = whole;
    if (isInComment || (!fence && index <= lastCommentEnd && COMMENT_START.test(line))) {
      const end = line.indexOf('-->');
      isInComment = end < 0;
      line = isInComment ? '' : line.slice(end + '-->'.length).trim();
      if (line === '') continue;
    }
    const [, marks, after] = FENCE.exec(line) ?? [];
    kept.push(line);
    prose.push(fence || marks ? '' : line);
    if (!fence) fence = marks;
    else if (marks?.startsWith(fence) && after?.trim() === '') fence = undefined;
  }
  const mentions = prose.join('\n').replaceAll(CODE_SPAN, '`').matchAll(MENTION);
  return { text: kept.join('\n').trim(), mentions: [...new Set([...mentions].map(([, one = '']) => pathIn(one)))] };
}

function pathIn(mention: string): string {
  let written = mention.replace(/#.*/, '').replaceAll('\\ ', ' ');
  while (written !== '' && PUNCTUATION.includes(written.slice(-1))) written = written.slice(0, -1);
  return written;
}
