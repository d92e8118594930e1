// Text from a model or a user, made to stay text in the Web UI's Markdown.
import { INVISIBLE, oneLine, unicodeEscape, visible } from './text';

const MAX_SPAN_CHARS = 2000;
const MIN_FENCE = 3;
/** The Web UI replaces `{namespace}`, `{workflowId}` and `{runId}` with their values, even in code. */
const PLACEHOLDER_BRACE = /\{(?=(?:namespace|workflowId|runId)\})/g;
const WORD_JOINER = '\u2060';

/**
 * Outside a code span, the Web UI would make a dash of `--` and a formula of two dollar signs. Do not begin a line
 * with one, where three backticks would open a block.
 */
export function codeSpan(text: string): string {
  const line = literal(oneLine(visible(text), MAX_SPAN_CHARS));
  const fence = fenceFor(line, 1);
  return `${fence} ${line} ${fence}`;
}

export function codeBlock(text: string): string {
  const fence = fenceFor(text, MIN_FENCE);
  return `${fence}\n${literal(visible(text)).replace(/\n$/, '')}\n${fence}`;
}

/** JSON on one line, which means the same once it has been copied off the page. */
export function jsonBlock(value: object): string {
  const json = JSON.stringify(value, null, 1).replace(/(,?)\n */g, (_, comma: string) => comma && ', ');
  const escaped = (chars: string): string => chars.split('').map(unicodeEscape).join('');
  return codeBlock(json.replace(INVISIBLE, escaped).replace(PLACEHOLDER_BRACE, escaped));
}

function literal(text: string): string {
  return text.replace(PLACEHOLDER_BRACE, `{${WORD_JOINER}`);
}

function fenceFor(text: string, least: number): string {
  return '`'.repeat((text.match(/`+/g) ?? []).reduce((most, { length }) => Math.max(most, length + 1), least));
}
