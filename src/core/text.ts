/** Text may be cut anywhere; these cuts never leave half of a surrogate pair, which the API refuses. */

export function head(text: string, length: number): string {
  return text
    .slice(0, length)
    .replace(/[\uD800-\uDBFF]$/, '')
    .toWellFormed();
}

export function tail(text: string, length: number): string {
  return text
    .slice(Math.max(0, text.length - length))
    .replace(/^[\uDC00-\uDFFF]/, '')
    .toWellFormed();
}

/** At most `length` characters, with an ellipsis where some were cut. */
export function clip(text: string, length: number): string {
  return text.length > length ? `${head(text, length - 1)}…` : text.toWellFormed();
}

/** Temporal allows a summary 400 bytes of JSON, and a character can take three. */
const SUMMARY_CHARS = 120;

/** One short line without control characters, for timelines and terminals. */
export function oneLine(text: string, length = SUMMARY_CHARS): string {
  return clip(text.replace(/[\s\p{Cc}]+/gu, ' ').trim(), length);
}

/** As JSON would write it. */
export function unicodeEscape(char: string): string {
  return `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** Small sums get the digits that tell them apart. */
export function dollars(usd: number, isEstimate?: boolean): string {
  return `${isEstimate ? '~' : ''}$${usd.toFixed(usd < 1 && usd > 0 ? 4 : 2)}`;
}

/** The first use of a locale takes 20 ms, and messages about limits are worded as the command line loads. */
export function plural(count: number, noun: string): string {
  const isWhole = Number.isSafeInteger(count);
  const digits = isWhole ? String(count).replace(/\B(?=(\d{3})+$)/g, ',') : count.toLocaleString('en-US');
  return `${digits} ${noun}${count === 1 ? '' : 's'}`;
}

/** A copy of a JSON value in which no string or key holds half of a surrogate pair. */
export function wellFormed<T>(value: T): T {
  if (typeof value === 'string') return value.toWellFormed() as T;
  if (Array.isArray(value)) return value.map(wellFormed) as T;
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(wellFormed)) as T;
}

/** Those that are there, with a blank line between them. */
export function paragraphs(...texts: (string | false | undefined)[]): string {
  return texts.filter(Boolean).join('\n\n');
}

/** The first `count` lines, and one that says how many more there are. */
export function firstOf(lines: readonly string[], count: number): string[] {
  return lines.length > count ? [...lines.slice(0, count), `and ${lines.length - count} more`] : [...lines];
}

/** The first `count`, with commas between them. */
export function namesUpTo(names: readonly string[], count: number): string {
  const others = names.length - count;
  return `${names.slice(0, count).join(', ')}${others > 0 ? ` and ${others} more` : ''}`;
}

const MAX_NAMED = 5;

/** The first few of a list, on one line. */
export function some(names: readonly string[]): string {
  return namesUpTo(
    names.map((name) => oneLine(name)),
    MAX_NAMED,
  );
}

/** Controls, marks that reorder text, and whatever looks like nothing or like a plain space. */
export const INVISIBLE = /(?![ \n\t])[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;

/** For text that somebody has to judge: each character that could disguise it is spelled out, as in `<U+202E>`. */
export function visible(text: string): string {
  const hexOf = (char: string): string => (char.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, '0');
  return text.replace(INVISIBLE, (char) => `<U+${hexOf(char)}>`);
}

const BYTE_UNITS = ['B', 'kB', 'MB', 'GB', 'TB'];

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), BYTE_UNITS.length - 1);
  return `${(bytes / 1000 ** power).toFixed(power === 0 ? 0 : 1)} ${BYTE_UNITS[power]}`;
}

/** As many of the first as take no more than `chars` as JSON. */
export function fitting<T>(list: readonly T[], chars: number): T[] {
  let room = chars;
  return list.filter((one) => (room -= JSON.stringify(one).length) >= 0);
}

/** One word for a POSIX shell, whatever it holds. */
export function shellQuoted(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}

/** For a command that the user may paste. */
export function shellWord(text: string): string {
  return /^[\w./:@+-]+$/.test(text) ? text : shellQuoted(text);
}

/** The source of a pattern that matches just this text. */
export function escapeRegExp(text: string): string {
  return text.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
}

/** The source of a pattern that matches any of the patterns between the spaces. */
export function anyWordOf(words: string): string {
  return `(?:${words.trim().split(/\s+/).join('|')})`;
}
