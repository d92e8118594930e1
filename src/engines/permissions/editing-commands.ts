// The commands that acceptEdits takes for edits.

import fs from 'node:fs';
import { readArguments } from '../../platform/shell/options';
import { type SimpleCommand, literalValue, type Word } from '../../platform/shell/script';
import type { PathUse } from './touches';

/** `cp -r` is left out: it would write through the links in its target. */
const FLAGS = new Map(Object.entries({ cp: '-fnpv', mkdir: '-pv --parents', mv: '-fnv', touch: '-acm' }));

/** Whether the command changes its operands and nothing else. */
export function isPlainEdit({ assignments, words: [first, ...words] }: SimpleCommand): boolean {
  const flags = FLAGS.get(literalValue(first) ?? '');
  const args = flags !== undefined && assignments.length === 0 ? readArguments(words, { flags }) : undefined;
  return args !== undefined && !args.mayHideOptions && args.operands.every(isPlainPath);
}

/** The rest of a script is judged by where links led before such a move. */
export function mayMoveLinks({ use, isDeep, named, real }: PathUse): boolean {
  try {
    return use === 'edit' && isDeep && (named !== real || !fs.lstatSync(real).isFile());
  } catch {
    return true;
  }
}

/** `mkdir -p a/../b` makes `a` too, and before bash 5.2 `.*` matches `..`. */
function isPlainPath(word: Word): boolean {
  if (word.kind === 'computed' || word.value === '-') return false;
  const parts = word.value.replace(/^(?:\.\.?\/)+/, '').split('/');
  return !parts.some((part) => part === '..' || (word.kind === 'glob' && /^\.\.?[*?[]/.test(part)));
}
