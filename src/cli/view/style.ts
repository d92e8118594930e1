import { styleText } from 'node:util';

export type Format = Parameters<typeof styleText>[0];
export type Paint = (format: Format, text: string) => string;

/** Never in a pipe. On a terminal, Node's answer takes NO_COLOR and TERM into account. */
export function hasColour(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY && stream.hasColors();
}

export function painterFor(stream: NodeJS.WriteStream): Paint {
  return hasColour(stream) ? (format, text) => styleText(format, text, { validateStream: false }) : (_, text) => text;
}

const DIFF_LINES: readonly [RegExp, Format][] = [
  [/^(diff |index |--- |\+\+\+ )/, 'bold'],
  [/^@@/, 'cyan'],
  [/^\+/, 'green'],
  [/^-/, 'red'],
];

export function paintDiffLine(line: string, paint: Paint): string {
  const [, format] = DIFF_LINES.find(([start]) => start.test(line)) ?? [];
  return format ? paint(format, line) : line;
}
