import { UserError } from '../core/errors';
import { oneLine, plural } from '../core/text';

/** The longest path. */
const MAX_GLOB_CHARS = 4096;
/** A glob becomes a regular expression, in which each star of a name multiplies the ways to fail. */
const MAX_STARS_IN_NAME = 8;

/** Why a glob cannot be matched in good time, if it cannot. */
export function globExcess(glob: string): string | undefined {
  if (glob.length > MAX_GLOB_CHARS) return `a glob may have ${plural(MAX_GLOB_CHARS, 'character')} at most`;
  const names = glob.replaceAll(/\\./gs, '_').split(/[/,|]/);
  const isCrowded = names.some((name) => (name.match(/\*+/g) ?? []).length > MAX_STARS_IN_NAME);
  return isCrowded ? `a glob may have ${MAX_STARS_IN_NAME} stars at most in one name` : undefined;
}

export function assertGlobFits(glob: string): void {
  const excess = globExcess(glob);
  if (excess) throw new UserError(`\`${oneLine(glob)}\` is refused: ${excess}.`);
}
