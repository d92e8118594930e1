import { plural } from '../../core/text';
import type { Doubt } from './script';

export const MAX_COMMAND_CHARS = 100_000;
/**
 * Recovering from a syntax error takes time and memory quadratic in the number of tokens. A step is a hundred parser
 * operations, so this admits a few thousand tokens and, unlike a deadline, gives the same answer on every machine.
 */
export const MAX_PARSER_STEPS = 200;
/** A backstop for malformed text on which each step rescans the whole input. Parsing blocks the event loop. */
export const MAX_PARSE_MS = 2_000;
/** Keeps the recursive walks within the stack. Each link of an `&&` chain is one level. */
export const MAX_TREE_DEPTH = 200;
/** How many wrappers, `eval`s and `sh -c`s may stand inside one another. */
export const MAX_WRAPPER_DEPTH = 8;

const PASSED: Partial<Record<Doubt['reason'], string>> = {
  'too-long': `is over ${plural(MAX_COMMAND_CHARS, 'character')} long`,
  'too-intricate': 'has more than the few thousand words and operators that are parsed',
  'too-deep': `is nested over ${MAX_TREE_DEPTH} levels deep`,
  'too-wrapped': `is inside over ${MAX_WRAPPER_DEPTH} wrappers`,
};

/** The limit behind a doubt, if there is one, in words that follow "it". */
export function limitPassed(reason: Doubt['reason']): string | undefined {
  return PASSED[reason];
}
