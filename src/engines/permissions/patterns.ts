// How the pattern of a rule matches a command, a name or a path.
import path from 'node:path';
import { compileGlob } from '../../platform/files/compile-glob';
import { below, realPath } from '../../platform/files/real-paths';
import { literal, literalValue, type SimpleCommand, type Word } from '../../platform/shell/script';
import { matchesWildcard, overlap } from '../../platform/shell/wildcard';

/** Stands for what is known only at run time. No command holds one. */
const HOLE = '\0';
/** How far a subcommand is looked for behind options. */
const MAX_LEADING_WORDS = 16;
/** These change how a program reports, never which code it runs. */
const SAFE_VARIABLES = new Set(
  `CGO_ENABLED CI COLUMNS DEBUG FORCE_COLOR GOARCH GOOS LANG LANGUAGE LC_ALL LC_COLLATE LC_CTYPE LC_TIME NODE_ENV NO_COLOR
    PYTHONDONTWRITEBYTECODE PYTHONUNBUFFERED RUST_BACKTRACE RUST_LOG TERM TZ`.split(/\s+/),
);

export function isSafeVariable(name: string): boolean {
  return SAFE_VARIABLES.has(name);
}

/** Every word is followed by a space, on both sides of the match, so that `ls *` fits `ls` and `ls -l` but not `lsof`. */
export function fitsPhrase(pattern: string, words: readonly string[]): boolean {
  return matchesWildcard(closed(pattern), phrase(words));
}

/** For allow rules, which take the program's name as written. */
export function allowsCommand(pattern: string, { assignments, words }: SimpleCommand): boolean {
  const settings = assignments.map(({ name, value }) => `${name}=${value.source}`);
  const namesSettings = assignments.length > 0 && pattern.startsWith(`${assignments[0]?.name}=`);
  if (!namesSettings && !assignments.every(({ name }) => isSafeVariable(name))) return false;
  // A space inside a word must not pass for one between two.
  const values = words.map((word) => valueOf(word).replaceAll(' ', HOLE));
  return [values, words.map(sourceOf)].some((form) =>
    fitsPhrase(pattern, namesSettings ? [...settings, ...form] : form),
  );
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

function phrase(words: readonly string[]): string {
  return `${words.join(' ')} `;
}

function closed(pattern: string): string {
  return pattern.endsWith('*') ? pattern : `${pattern} `;
}

// The path patterns of Read and Edit rules.

/** Whatever `glob` matches under `folder`, and all that is under a match. Without a glob, the folder itself. */
export interface PathPattern {
  readonly folder: string;
  readonly glob: string;
}

/** Where the kinds of pattern start. */
export interface Anchors {
  /** The workspace, then the other working roots. */
  readonly roots: readonly string[];
  readonly userHome: string;
  /** For `/x`. */
  readonly base: string;
}

const matchers = new WeakMap<PathPattern, (file: string) => boolean>();

/** Whether a pattern starts at the workspace. */
export function isRelative(pattern: string): boolean {
  return !/^(?:\/|~\/|~$)/.test(pattern);
}

/** A pattern that `restricts` is read widely: in every working root, and wherever its links lead. */
export async function pathPatternsOf(pattern: string, anchors: Anchors, restricts: boolean): Promise<PathPattern[]> {
  const { roots, userHome, base } = anchors;
  if (!isRelative(pattern)) {
    const start = pattern.startsWith('//') ? '/' : pattern.startsWith('/') ? base : userHome;
    return withLinksFollowed(patternUnder(start, pattern.replace(/^~/, '')));
  }
  const glob = pattern.replace(/^\.\//, '');
  const floats = restricts ? /^[^/]+(?:\/|\/\*\*)?$/.test(glob) : /^[^/]+\/?$/.test(pattern);
  const places = (restricts ? roots : roots.slice(0, 1)).map(async (root) => {
    const fixed = patternUnder(root, glob);
    const named = restricts ? await withLinksFollowed(fixed) : [fixed];
    return floats && !/^\.\.?(?:\/|$)/.test(glob) ? [...named, patternUnder(root, `**/${glob}`)] : named;
  });
  return (await Promise.all(places)).flat();
}

/** Some file systems ignore case, so a place that `restricts` does too. */
export function matchesPath(pattern: PathPattern, file: string, restricts: boolean): boolean {
  const rest = restricts ? below(pattern.folder.toLowerCase(), file.toLowerCase()) : below(pattern.folder, file);
  if (rest === undefined || pattern.glob === '') return rest !== undefined;
  const matches =
    matchers.get(pattern) ?? globTest([pattern.glob, `${pattern.glob}/**`], { dot: true, nocase: restricts });
  matchers.set(pattern, matches);
  return matches(rest);
}

/** Only `*`, `?` and brackets are special, as in .gitignore and in a shell. */
export function globTest(globs: string[], { dot = false, nocase = false }): (file: string) => boolean {
  const plain = globs.map((glob) => glob.replaceAll(/\\.|[(){}|+@"]/gs, (text) => text.padStart(2, '\\')));
  return compileGlob(plain, { dot, nonegate: true, posix: true, flags: nocase ? 'is' : 's' });
}

function patternUnder(start: string, pattern: string): PathPattern {
  const parts = pattern.split('/').filter(Boolean);
  while (parts.at(-1) === '**') parts.pop();
  const wild = parts.findIndex((part) => /[*?[\\]/.test(part));
  const plain = wild < 0 ? parts.length : wild;
  return { folder: path.join(start, ...parts.slice(0, plain)), glob: parts.slice(plain).join('/') };
}

async function withLinksFollowed(pattern: PathPattern): Promise<PathPattern[]> {
  const folder = await realPath(pattern.folder);
  return folder === pattern.folder ? [pattern] : [pattern, { ...pattern, folder }];
}
