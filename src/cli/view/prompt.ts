// Questions at the terminal.
import { createInterface } from 'node:readline/promises';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { printable, say } from './terminal';

export function hasTerminal(): boolean {
  // Stdin comes last, since it is slow to open.
  return process.stderr.isTTY && process.stdin.isTTY;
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

export async function confirms(question: string): Promise<boolean> {
  return isYes((await prompt(`${question} [y/N] `)) ?? '');
}

export function isYes(answer: string): boolean {
  return /^y(es)?$/i.test(answer);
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

// Keys that were pressed before a question was on the screen must not answer it.

/** Longer than the gap between two keys of a word, and too short to read a question in. */
const QUIET_MS = 300;
const CTRL_C = '\x03';
/** Linux keeps a Ctrl-D that was pressed while it edited the line as a NUL. */
const ENDS_OF_INPUT = ['\x04', '\0'];
/** Enter, and Ctrl-U, which erases the line. */
const ENDS_OF_LINE = ['\n', '\r', '\x15'];

/** Resolves once all that was typed has been read and no more has come for a moment, or once `signal` fires. */
export async function untilKeysRest(signal?: AbortSignal): Promise<void> {
  let wasHeard: boolean;
  const hear = (): void => void (wasHeard = true);
  process.stdin.on('data', hear);
  do {
    wasHeard = false;
    await sleep(QUIET_MS, undefined, { signal }).catch(() => undefined);
    // In a process that was held up, the timer fires before the waiting input is read.
    await setImmediate();
  } while (wasHeard && !signal?.aborted);
  process.stdin.off('data', hear);
}

type TypeAhead = 'nothing' | 'whole_lines' | 'mid_line' | 'closed';

/** Throws away what has been typed, and says how that ended. */
async function discardTypeAhead(signal?: AbortSignal): Promise<TypeAhead> {
  const { stdin } = process;
  if (!stdin.isTTY) return 'nothing';
  let last: string | undefined;
  const discard = (chunk: Buffer | string): void => {
    const keys = chunk.toString();
    last = keys.at(-1) ?? last;
    if (!keys.includes(CTRL_C)) return;
    stdin.setRawMode(false);
    process.kill(process.pid, 'SIGINT');
  };
  // Only in raw mode does the terminal give up a line that has not been ended.
  stdin.setRawMode(true).on('data', discard).resume();
  await untilKeysRest(signal);
  stdin.off('data', discard).pause();
  if (stdin.readableEnded) return 'closed';
  stdin.setRawMode(false);
  if (last === undefined) return 'nothing';
  if (ENDS_OF_INPUT.includes(last)) return 'closed';
  return ENDS_OF_LINE.includes(last) ? 'whole_lines' : 'mid_line';
}
