// Text from a model or a file, as it may stand in a pull request's title, its body, a comment or a commit.
import { oneLine } from '../../core/text';

/** It has no width. */
const JOINER = '\u2060';
/**
 * Where a mention or a reference to an issue would begin. A keyword closes nothing without a reference. Code is no
 * shelter, since a squash merge makes a commit's message of the body, and bots read their commands from anywhere.
 */
const LIVE = /@(?=\S)|[#!](?=\d)|GH(?=-\d)|\/(?:issues|pulls?)(?=\/\d)|<(?=!--)|^[ \t]*(?=\/[a-z-]+(?:\s|$))/gim;
/** Such as `[skip ci]`, or Gitea's mark of a draft. */
const DIRECTIVE = /\[(?=(?:skip|no)[ -](?:ci|actions)\]|(?:ci|actions) skip\]|WIP\])|^WIP(?=:)/gi;
/** Controls, and the marks that reorder text. */
const DISGUISE = /(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu;
const IN_AN_ADDRESS = new RegExp(`(?<=[a-z\\d]@)${JOINER}`, 'gi');
const MARKER = /\n<!-- longhaul:([\w.:/-]+) -->\s*$/;

function defused(text: string): string {
  const plain = text.toWellFormed().replace(/\r\n?/g, '\n').replace(DISGUISE, '');
  return plain.replace(LIVE, `$&${JOINER}`).replace(DIRECTIVE, `$&${JOINER}`);
}

/** For a title, which is not read as Markdown. */
export function inertLine(text: string): string {
  return defused(oneLine(text, Infinity));
}

/** For a commit's message. An address mentions nobody, and a trailer such as `Co-authored-by` needs it whole. */
export function inertMessage(text: string): string {
  return defused(text).replace(IN_AN_ADDRESS, '');
}

/** Shows as it was written, with no HTML, image, link or heading. */
export function inertMarkdown(text: string): string {
  return defused(text)
    .replace(/:(?=\/\/)|www(?=\.)/gi, `$&${JOINER}`)
    .replace(
      /[\\`*_[\]<>&|~#$]|^[ \t]*[-+=]|(?<=^[ \t]*\d{1,9})[.)]/gm,
      (mark) => `${mark.slice(0, -1)}\\${mark.at(-1)}`,
    )
    .replace(/^[ \t]+/gm, (indent) => '\u00A0'.repeat(indent.length));
}

export function codeSpan(text: string): string {
  const line = inertLine(text);
  const fence = '`'.repeat((line.match(/`+/g) ?? []).reduce((most, { length }) => Math.max(most, length), 0) + 1);
  return line.includes('`') || !line ? `${fence} ${line} ${fence}` : fence + line + fence;
}

export function withMarker(body: string, marker: string): string {
  const marked = `${body}\n\n<!-- longhaul:${marker} -->`;
  if (markerIn(marked) !== marker) throw new Error(`${JSON.stringify(marker)} cannot be a marker.`);
  return marked;
}

/** Only at the very end, so that a reply which quotes the comment has none. */
export function markerIn(body: string): string | undefined {
  return MARKER.exec(body)?.[1];
}
