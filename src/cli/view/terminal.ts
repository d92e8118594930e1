import { once } from 'node:events';
import { stripVTControlCharacters, styleText } from 'node:util';
import { unicodeEscape } from '../../core/text';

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

/** Resolves once the reader of stdout is ready for more. */
export async function printLine(line: string): Promise<void> {
  if (!process.stdout.write(`${line}\n`)) await once(process.stdout, 'drain');
}

export function printJson(value: object): Promise<void> {
  // JSON leaves some control characters as they are.
  return printLine(JSON.stringify(value).replace(/[\p{Cc}\p{Bidi_Control}]/gu, unicodeEscape));
}

/** A result for the terminal. It may hold paths and names from a repository, which can be any text. */
export function print(text: string): void {
  console.log(printable(text));
}

/** A line for the person at the terminal. Stdout is kept for results. */
export function say(line: string): void {
  process.stderr.write(`${printable(line)}\n`);
}

type TextStyle = Parameters<typeof styleText>[0];

export type Paint = (format: TextStyle, text: string) => string;

/** Never in a pipe. On a terminal, Node's answer takes NO_COLOR and TERM into account. */
export function hasColour(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY && stream.hasColors();
}

export function painterFor(stream: NodeJS.WriteStream): Paint {
  return hasColour(stream) ? (format, text) => styleText(format, text, { validateStream: false }) : (_, text) => text;
}

const DIFF_LINES: readonly [RegExp, TextStyle][] = [
  [/^(diff |index |--- |\+\+\+ )/, 'bold'],
  [/^@@/, 'cyan'],
  [/^\+/, 'green'],
  [/^-/, 'red'],
];

export function paintDiffLine(line: string, paint: Paint): string {
  const [, format] = DIFF_LINES.find(([start]) => start.test(line)) ?? [];
  return format ? paint(format, line) : line;
}

export function indented(text: string, margin: string): string {
  return margin + text.replaceAll('\n', `\n${margin}`);
}

/** One line for each row, with its cells in columns. */
export function columns(rows: readonly (readonly string[])[]): string[] {
  const widthOf = (cell = ''): number => stripVTControlCharacters(cell).length;
  const widths = (rows[0] ?? []).map((_, column) => Math.max(...rows.map((row) => widthOf(row[column]))));
  const padded = (cell: string, column: number): string => cell + ' '.repeat((widths[column] ?? 0) - widthOf(cell));
  return rows.map((row) => row.map(padded).join('  ').trimEnd());
}
