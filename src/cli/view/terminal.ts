import { once } from 'node:events';
import { createInterface } from 'node:readline/promises';
import { unicodeEscape } from '../../core/text';
import { discardTypeAhead } from './type-ahead';

/** Text from a model or a tool may hold escape sequences, which a terminal would obey, or marks that reorder it. */
export function printable(text: string): string {
  return text.replaceAll('\r\n', '\n').replace(/[^\P{Cc}\n\t]|\p{Bidi_Control}/gu, '\uFFFD');
}

/** A copy of a JSON value that is printable throughout. A carriage return, as in a progress bar, ends a line. */
export function printableIn<T>(value: T): T {
  const revive = (_: string, part: unknown): unknown =>
    typeof part === 'string' ? printable(part.replace(/\r(?!\n)/g, '\n')) : part;
  return JSON.parse(JSON.stringify(value), revive) as T;
}

/** JSON leaves some control characters as they are. */
function jsonOf(value: unknown): string {
  return JSON.stringify(value).replace(/[\p{Cc}\p{Bidi_Control}]/gu, unicodeEscape);
}

/** Resolves once the reader of stdout is ready for more. */
export async function printLine(line: string): Promise<void> {
  if (!process.stdout.write(`${line}\n`)) await once(process.stdout, 'drain');
}

export function printJson(value: object): Promise<void> {
  return printLine(jsonOf(value));
}

/** For a command that the user may paste. */
export function shellWord(text: string): string {
  return /^[\w./:@+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** A result for the terminal. It may hold paths and names from a repository, which can be any text. */
export function print(text: string): void {
  console.log(printable(text));
}

/** A line for the person at the terminal. Stdout is kept for results. */
export function say(line: string): void {
  process.stderr.write(`${printable(line)}\n`);
}

export function hasTerminal(): boolean {
  return process.stdin.isTTY && process.stderr.isTTY;
}

/** Whether a line is under way that was not begun as an answer to the next question. It outlasts a dropped one. */
let isMidLine = false;

/**
 * One line that the person at the terminal began after they saw the question. Undefined if they close the input, or
 * `signal` fires first.
 */
export async function prompt(question: string, signal?: AbortSignal): Promise<string | undefined> {
  // Readline would wait for an end that has already come.
  while (!process.stdin.readableEnded) {
    const typed = await discardTypeAhead(signal);
    if (typed !== 'nothing') isMidLine = typed === 'mid_line';
    if (typed === 'closed' || signal?.aborted) break;
    if (isMidLine) say('\nThe line that you were typing answers nothing. End it with Enter, and then answer.');
    const line = await readLine(question, signal);
    if (line === undefined || !isMidLine) return line;
    isMidLine = false;
  }
  return undefined;
}

async function readLine(question: string, signal?: AbortSignal): Promise<string | undefined> {
  // The terminal edits the line itself, so Ctrl-C stays a signal.
  const lines = createInterface({ input: process.stdin, terminal: false, signal });
  process.stderr.write(printable(question));
  for await (const line of lines) {
    lines.close();
    return line.trim();
  }
  return undefined;
}
