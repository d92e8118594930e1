import path from 'node:path';
import vm from 'node:vm';
import picomatch from 'picomatch';
import { tryOrUndefined, codeOf, UserError } from '../../core/errors';
import { oneLine, plural } from '../../core/text';
import { absolutePath, statsOf } from './paths';

const WILDCARD = /[*?[{\\]|[@+!]\(/;
export const CHOICE_IN_BRACES = /\{.*(,|\.\.)/;

/**
 * How many of the leading `parts` of a glob are plain names under `folder`. One that exists is meant as it is written,
 * whatever brackets it holds.
 */
export function plainLength(folder: string, parts: readonly string[], wildcard = WILDCARD): number {
  const isThere = (at: number): boolean => !!statsOf(absolutePath(folder, parts.slice(0, at + 1).join('/')));
  const wild = parts.findIndex((part, at) => wildcard.test(part) && (/[*?]/.test(part) || !isThere(at)));
  return wild < 0 ? parts.length : wild;
}

/**
 * Moves the plain folders at the start of a glob into the folder to search, so that the folder says where it reaches.
 * No folder that exists can narrow a choice in braces, nor any other wildcard if `isWidest`.
 */
export function anchor(folder: string, glob: string, { isWidest = false } = {}): { folder: string; glob: string } {
  const parts = glob.replace(/\/$/, '/**').split('/');
  if (parts.length === 1 || glob.startsWith('!')) return { folder, glob };
  const wild = parts.findIndex((part) => (isWidest ? WILDCARD : CHOICE_IN_BRACES).test(part));
  const plain = plainLength(folder, parts.slice(0, wild));
  const base = parts.slice(0, plain).map((part) => `${part}/`);
  return { folder: absolutePath(folder, base.join('')), glob: `./${parts.slice(plain).join('/')}` };
}

export const hasWildcard = (glob: string): boolean => WILDCARD.test(glob);

/**
 * Tests the absolute paths of files under `folder`. As in .gitignore, a glob without a slash matches at any depth.
 * ripgrep's own --glob is of no use here, since it brings back every ignored file that it matches.
 */
export function globMatcher(folder: string, glob: string, { nocase = false } = {}): (file: string) => boolean {
  assertGlobFits(glob);
  if (glob.startsWith('!') && !glob.startsWith('!(')) {
    const excluded = [glob.slice(1), `${glob.slice(1).replace(/\/$/, '')}/**`].map((one) => globMatcher(folder, one));
    return (file) => !excluded.some((matches) => matches(file));
  }
  const pattern = glob.includes('/') ? glob : `**/${glob}`;
  const matches = withinTime(glob, compileGlob(pattern, { dot: true, posix: true, nocase }));
  return (file) => matches(path.relative(folder, file) || path.basename(file));
}

/** Use this and never picomatch itself, which miscounts a long run of backslashes and loops for ever if one ends a glob. */
export function compileGlob(globs: string | string[], options: picomatch.PicomatchOptions): (file: string) => boolean {
  const spelled = [globs]
    .flat()
    .map(withRealNames)
    .map((glob) => glob.replaceAll(/\\{3,}/g, (run) => run.replaceAll('\\\\', '\\x5c')));
  const matches = picomatch(spelled, options);
  return (file) => matches(file);
}

/** An escape, a class, the start of a group, or any other character. */
const TOKEN = /\\.|\[[!^][^[\]\\]+\]|\[[!^]?\]?(?:\[:\w+:\]|\\.|\[(?!:\w+:\])|[^[\]\\/])*\]|[@+!?*]?\(|./gs;
/** How a template puts one character of an item into a glob. */
const QUOTED_CHARACTER = /^\[\\(?:.|x5c)\]$/s;

interface OpenGroup {
  readonly opener: string;
  text: string;
  isInnermost: boolean;
  hasChoice: boolean;
}

/**
 * Lets each class and group also match its own spelling, since real names hold them: `[...slug]`, `(shop)`, `{a,b}`.
 * One that offers no choice, is not closed, or is no valid class, as `[post-id]` is not, matches nothing else.
 */
function withRealNames(glob: string): string {
  const opened = (opener: string): OpenGroup => ({ opener, text: '', isInnermost: true, hasChoice: false });
  const outer: OpenGroup[] = [];
  let group = opened('');
  const close = (closer: string): void => {
    const text = spelledGroup(group, closer);
    group = outer.pop() ?? group;
    group.text += text;
  };
  for (const [token] of glob.matchAll(TOKEN)) {
    const inBraces = group.opener === '{';
    if (token === '{' || /^[@+!?*]?\($/.test(token)) {
      group.isInnermost = false;
      outer.push(group);
      group = opened(token);
    } else if (outer.length > 0 && token === (inBraces ? '}' : ')')) {
      close(token);
    } else {
      group.hasChoice ||= inBraces ? token === ',' || (token === '.' && /^\w+\.$/.test(group.text)) : token === '|';
      group.isInnermost &&= !token.startsWith('[');
      group.text += /^\[./s.test(token) ? spelledClass(token) : token.replace(/^[[\])}]$/, '\\$&');
    }
  }
  while (outer.length > 0) close('');
  return group.text;
}

function spelledClass(written: string): string {
  if (QUOTED_CHARACTER.test(written)) return written;
  const isValid = written !== '[]' && tryOrUndefined(() => new RegExp(written));
  return isValid
    ? `{${literal(written)},${written}}`
    : written.replaceAll(/\\.|[[\](){}|+"]/gs, (text) => text.padStart(2, '\\'));
}

function spelledGroup({ opener, text, isInnermost, hasChoice }: OpenGroup, closer: string): string {
  const [lead, start] = [opener.slice(0, -1), opener.slice(-1)];
  if (!closer || (!lead && !hasChoice)) return `${lead}\\${start}${text}${closer && `\\${closer}`}`;
  const written = opener + text + closer;
  // What follows `!(…)` is part of its meaning, so it cannot be wrapped.
  if (!isInnermost || lead === '!' || text.includes('/')) return written;
  return /[*?]/.test(lead) ? `{${lead}${literal(written.slice(1))},${written}}` : `{${literal(written)},${written}}`;
}

/** Between braces, picomatch reads two dots as a range even if they are escaped. */
function literal(written: string): string {
  const hex = (char: string): string => `\\x${char.charCodeAt(0).toString(16)}`;
  return written.replaceAll(/\\(.)/gs, '$1').replaceAll(/[!-/:-@[-^`{-~]/g, hex);
}

/** The longest path. */
const MAX_GLOB_CHARS = 4096;
/** A glob becomes a regular expression, in which each star of a name multiplies the ways to fail. */
const MAX_STARS_IN_NAME = 8;
/** The time to compile a glob grows with the cube of their depth. */
const MAX_GROUPS = 100;
/** With no more than these, and no parentheses, a glob has few ways to fail. A choice is a brace, or a star in a name. */
const PLAIN = { chars: 100, choices: 4 };
/** Any other is timed. It may fall this far behind a pace of `PACE_MS` for each file. */
const MAX_LAG_MS = 2000;
const PACE_MS = 2;

let stopwatch: { script: vm.Script; context: vm.Context } | undefined;

/** Why a glob cannot be matched in good time, if it cannot. */
export function globExcess(glob: string): string | undefined {
  if (glob.length > MAX_GLOB_CHARS) return `a glob may have ${plural(MAX_GLOB_CHARS, 'character')} at most`;
  const unescaped = glob.replaceAll(/\\./gs, '_');
  if (unescaped.split('(').length - 1 > MAX_GROUPS)
    return `a glob may have ${MAX_GROUPS} groups in parentheses at most`;
  const names = unescaped.split(/[/,|]/);
  const isCrowded = names.some((name) => (name.match(/\*+/g) ?? []).length > MAX_STARS_IN_NAME);
  return isCrowded ? `a glob may have ${MAX_STARS_IN_NAME} stars at most in one name` : undefined;
}

export function assertGlobFits(glob: string): void {
  const excess = globExcess(glob);
  if (excess) throw new UserError(`\`${oneLine(glob)}\` is refused: ${excess}.`);
}

/** No count of stars or braces tells every slow glob, and only `vm` can interrupt a regular expression. */
function withinTime(glob: string, matches: (file: string) => boolean): (file: string) => boolean {
  const choices = glob.replaceAll(/(?<=^|\/)\*\*(?=\/|$)/g, '').match(/\*+|\{/g)?.length ?? 0;
  if (glob.length <= PLAIN.chars && choices <= PLAIN.choices && !/(?<!\\)\(/.test(glob)) return matches;
  const { script, context } = (stopwatch ??= { script: new vm.Script('match()'), context: vm.createContext() });
  const refusal = (): UserError =>
    new UserError(`\`${oneLine(glob)}\` is refused: it takes over ${MAX_LAG_MS / 1000} s to match. Simplify it.`);
  let lagMs = 0;
  return (file) => {
    if (lagMs > MAX_LAG_MS) throw refusal();
    context.match = (): boolean => {
      const began = performance.now();
      const isMatch = matches(file);
      lagMs = Math.max(0, lagMs + performance.now() - began - PACE_MS);
      return isMatch;
    };
    try {
      return script.runInContext(context, { timeout: Math.max(1, Math.ceil(MAX_LAG_MS - lagMs)) }) === true;
    } catch (error) {
      throw codeOf(error) === 'ERR_SCRIPT_EXECUTION_TIMEOUT' ? refusal() : error;
    }
  };
}
