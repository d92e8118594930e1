import path from 'node:path';
import { compileGlob } from './compile-glob';
import { assertGlobFits, withinTime } from './glob-limits';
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
