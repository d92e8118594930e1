import type Anthropic from '@anthropic-ai/sdk';
import { SessionStore } from '../../agent/state/session-store';
import { UserError } from '../../core/errors';
import type { LoggedEvent } from '../../core/events';
import { clip, oneLine, plural } from '../../core/text';
import { type Line, linesOf } from '../../features/review/timeline';
import { placeOf, storageIn } from '../../platform/store/storage';
import { renderMarkdown } from '../view/markdown';
import { hasColour, indented, painterFor, printable, printableIn, printJson, printLine } from '../view/terminal';

const RESULT_LINES = 8;
const RESULT_CHARS = 1000;
const FIELD_CHARS = 200;
const UNLOGGED = new Set(['type', 'at', 'offset', 'id', 'key', 'content', 'usage', 'tools']);

interface ShowFlags {
  outputFormat: 'text' | 'jsonl';
  full?: boolean;
  from?: number;
}

/** The transcript. It needs only the store. */
export async function show(id: string, { outputFormat, full = false }: ShowFlags): Promise<void> {
  for await (const line of linesOf(storageIn(process.env), id)) {
    if (outputFormat === 'jsonl') await printJson({ ...line, session_id: id });
    else await printLine(`${textOf(printableIn(line), full)}\n`);
  }
}

/** The events so far. As text it leaves out what is streamed, which `show` has. */
export async function log(id: string, { outputFormat, from }: ShowFlags): Promise<void> {
  const storage = storageIn(process.env);
  const { events } = new SessionStore(storage, id);
  if ((await events.end()) === 0) throw new UserError(`There are no events of a session ${id} in ${placeOf(storage)}.`);
  for await (const event of events.read(from)) {
    if (outputFormat === 'jsonl') await printJson(event);
    else if (event.type !== 'text' && event.type !== 'tool_progress') await printLine(printable(logLineOf(event)));
  }
}

function logLineOf(event: LoggedEvent): string {
  const fields = Object.entries(event)
    .filter(([name]) => !UNLOGGED.has(name))
    .map(([name, value]) => `${name}=${clip(JSON.stringify(value), FIELD_CHARS)}`);
  return [new Date(event.at).toISOString(), event.type.padEnd(16), ...fields].join(' ');
}

function textOf(line: Line, isFull: boolean): string {
  const paint = painterFor(process.stdout);
  const short = (text: string): string => (isFull ? text : oneLine(text, FIELD_CHARS));
  if (line.type === 'system') return paint('dim', `(${short(line.text)})`);
  const { content } = line.message;
  if (typeof content === 'string') return paint('bold', indented(content, '> '));

  function blockOf(block: Anthropic.ContentBlockParam): string | [] {
    if (block.type === 'text') return hasColour(process.stdout) ? renderMarkdown(block.text, paint) : block.text;
    if (block.type === 'tool_use')
      return `${paint('yellow', '→')} ${block.name} ${short(printable(JSON.stringify(block.input)))}`;
    if (block.type !== 'tool_result' || typeof block.content !== 'string') return [];
    return indented(
      isFull ? block.content : beginningOf(block.content),
      block.is_error ? paint('red', '  ✗ ') : '  │ ',
    );
  }
  const heading = line.type === 'assistant' ? [paint('dim', `Turn ${line.turn}`)] : [];
  return [...heading, ...content.flatMap(blockOf)].join('\n');
}

function beginningOf(result: string): string {
  const lines = result.trimEnd().split('\n');
  const more = lines.length > RESULT_LINES ? `\n(${plural(lines.length - RESULT_LINES, 'more line')}; see --full)` : '';
  return clip(lines.slice(0, RESULT_LINES).join('\n'), RESULT_CHARS) + more;
}
