import vm from 'node:vm';
import { codeOf, UserError } from '../../core/errors';
import { oneLine, plural } from '../../core/text';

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
export function withinTime(glob: string, matches: (file: string) => boolean): (file: string) => boolean {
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
