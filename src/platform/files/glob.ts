import path from 'node:path';
import vm from 'node:vm';
import picomatch from 'picomatch';
import { codeOf, UserError } from '../../core/errors';
import { oneLine, plural } from '../../core/text';
import { absolutePath } from './paths';

const WILDCARD = /[*?[{\\]|[@+!]\(/;
/** Parentheses as in `app/(shop)/`, which picomatch would take for a group. */
const PLAIN_PARENTHESES = /(?<![@?+*!\\])\(([^()|]*)\)/g;

/** Moves the plain folders at the start of a glob into the folder to search, so that the folder says where it reaches. */
export function anchor(folder: string, glob: string): { folder: string; glob: string } {
  const parts = glob.replace(/\/$/, '/**').split('/');
  if (parts.length === 1 || glob.startsWith('!')) return { folder, glob };
  const plain = parts.findIndex((part, i) => WILDCARD.test(part) || i === parts.length - 1);
  const base = parts.slice(0, plain).map((part) => `${part}/`);
  return { folder: absolutePath(folder, base.join('')), glob: `./${parts.slice(plain).join('/')}` };
}

/**
 * Tests the absolute paths of files under `folder`. As in .gitignore, a glob without a slash matches at any depth.
 * ripgrep's own --glob is of no use here, since it brings back every ignored file that it matches.
 */
export function globMatcher(folder: string, glob: string): (file: string) => boolean {
  assertGlobFits(glob);
  if (glob.startsWith('!') && !glob.startsWith('!(')) {
    const excluded = [glob.slice(1), `${glob.slice(1).replace(/\/$/, '')}/**`].map((one) => globMatcher(folder, one));
    return (file) => !excluded.some((matches) => matches(file));
  }
  const pattern = (glob.includes('/') ? glob : `**/${glob}`).replace(PLAIN_PARENTHESES, '\\($1\\)');
  const matches = withinTime(glob, compileGlob(pattern, { dot: true, posix: true }));
  return (file) => matches(path.relative(folder, file) || path.basename(file));
}

/** Use this and never picomatch itself, which miscounts a long run of backslashes and loops for ever if one ends a glob. */
export function compileGlob(globs: string | string[], options: picomatch.PicomatchOptions): (file: string) => boolean {
  const spelled = [globs].flat().map((glob) => glob.replaceAll(/\\{3,}/g, (run) => run.replaceAll('\\\\', '\\x5c')));
  const matches = picomatch(spelled, options);
  return (file) => matches(file);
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
