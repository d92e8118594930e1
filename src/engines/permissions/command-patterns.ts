// How the pattern of a rule matches a command or a name.

import path from 'node:path';
import { literal, literalValue, setOf, type SimpleCommand, type Word } from '../../platform/shell/script';
import { matchesWildcard, overlap } from '../../platform/shell/wildcard';

/** Stands for what is known only at run time. No command holds one. */
const HOLE = '\0';
/** How far a subcommand is looked for behind options. */
const MAX_LEADING_WORDS = 16;
/** These change how a program reports, never which code it runs. */
export const SAFE_VARIABLES =
  setOf(`CGO_ENABLED CI COLUMNS DEBUG FORCE_COLOR GOARCH GOOS LANG LANGUAGE LC_ALL LC_COLLATE
  LC_CTYPE LC_TIME NODE_ENV NO_COLOR PYTHONDONTWRITEBYTECODE PYTHONUNBUFFERED RUST_BACKTRACE RUST_LOG TERM TZ`);

/** Every word is followed by a space, on both sides of the match, so that `ls *` fits `ls` and `ls -l` but not `lsof`. */
export function fitsPhrase(pattern: string, words: readonly string[]): boolean {
  return matchesWildcard(closed(pattern), `${words.join(' ')} `);
}

/** For allow rules, which take the program's name as written. */
export function allowsCommand(pattern: string, { assignments, words }: SimpleCommand): boolean {
  const settings = assignments.map(({ name, value }) => `${name}=${value.source}`);
  const namesSettings = assignments.length > 0 && pattern.startsWith(`${assignments[0]?.name}=`);
  if (!namesSettings && !assignments.every(({ name }) => SAFE_VARIABLES.has(name))) return false;
  // A space inside a word must not pass for one between two.
  const values = words.map((word) => valueOf(word).replaceAll(' ', HOLE));
  const prefix = namesSettings ? settings : [];
  return [values, words.map(sourceOf)].some((form) => fitsPhrase(pattern, [...prefix, ...form]));
}

/** For deny and ask rules, which see through quotes, folders and assignments. */
export function restrictsCommand(pattern: string, command: SimpleCommand): 'surely' | 'maybe' | undefined {
  const [first = literal(''), ...args] = command.words;
  const program = path.basename(valueOf(first));
  const names = [...new Set([valueOf(first), program, program.toLowerCase()])];
  const patterns = [pattern, pattern.replaceAll(/['"]/g, '').replaceAll(/\s+/g, ' ')];
  const settings = command.assignments.map(({ name, value }) => `${name}=${valueOf(value)}`);

  const forms = names.flatMap((name) => [args.map(valueOf), args.map(sourceOf)].map((rest) => [name, ...rest]));
  const isNamed = (form: string[]): boolean =>
    patterns.some((one) => fitsPhrase(one, form) || (one.includes('=') && fitsPhrase(one, [...settings, ...form])));
  if (forms.some(isNamed)) return 'surely';

  const outlines = withoutLeadingOptions(args).map((rest) => rest.map(outlineOf).join(''));
  const mayFit = (text: string): boolean => patterns.some((one) => overlap(closed(one).split('*'), text.split(HOLE)));
  return names.some((name) => outlines.some((rest) => mayFit(`${name} ${rest}`))) ? 'maybe' : undefined;
}

/** A pattern such as `curl * | sh` is about no one command, so it is looked for in the text. */
export function restrictsText(pattern: string, text: string): boolean {
  const spaced = (one: string): string => one.replaceAll(/[|;&<>()]+/g, ' $& ').replaceAll(/\s+/g, ' ');
  return /[|;&<>]/.test(pattern) && matchesWildcard(spaced(`* ${pattern} *`), spaced(` ${text} `));
}

/** `git -C app push` is `git push` too. Which options take a value is not known, so each may. */
function withoutLeadingOptions(args: readonly Word[]): (readonly Word[])[] {
  const isOption = (at: number): boolean => /^[-+]/.test(literalValue(args[at]) ?? '');
  const rests = [args];
  for (let at = 0; at < MAX_LEADING_WORDS && (isOption(at) || isOption(at - 1)); at++) rests.push(args.slice(at + 1));
  return rests;
}

/** A word that splits may vanish, and its space with it. */
function outlineOf(word: Word): string {
  if (word.kind === 'computed') return word.splits ? HOLE : `${HOLE} `;
  return word.kind === 'glob' ? `${word.prefix}${HOLE} ` : `${word.value} `;
}

function valueOf(word: Word): string {
  return word.kind === 'computed' ? sourceOf(word) : word.value;
}

/** What `xargs` appends has no source. */
function sourceOf({ source }: Word): string {
  return source || HOLE;
}

function closed(pattern: string): string {
  return pattern.endsWith('*') ? pattern : `${pattern} `;
}
