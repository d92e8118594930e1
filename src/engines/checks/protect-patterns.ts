import { existsSync } from 'node:fs';
import path from 'node:path';
import { anchor, globMatcher } from '../../platform/files/glob-pattern';
import { absolutePath } from '../../platform/files/paths';

const isException = (pattern: string): boolean => /^![^(]/.test(pattern);

/** Exceptions alone protect everything else. */
export function patternsOf(root: string, given: readonly string[]): { patterns: string[]; exceptions: string[] } {
  const patterns = given.filter((one) => !isException(one)).map((one) => fromWorkspace(root, one));
  const exceptions = given.filter(isException).map((one) => fromWorkspace(root, one.slice(1)));
  return { patterns: patterns.length === 0 && exceptions.length > 0 ? ['.'] : patterns, exceptions };
}

/** Whether `protect` covers an absolute path, which need not exist. */
export function protectedBy(root: string, given: readonly string[]): (file: string) => boolean {
  const { patterns, exceptions } = patternsOf(root, given);
  const covering = patterns.map((pattern) => matcherOf(root, pattern));
  const excepting = exceptions.map((pattern) => matcherOf(root, pattern));
  return (file) => covering.some((matches) => matches(file)) && !excepting.some((matches) => matches(file));
}

export function matcherOf(root: string, pattern: string): (file: string) => boolean {
  const named = absolutePath(root, pattern);
  const { folder, glob } = anchor(root, pattern);
  const matchers = [glob, glob.includes('/') ? `${glob}/**` : `**/${glob}/**`].map((one) => globMatcher(folder, one));
  return (file) => `${file}/`.startsWith(`${named}/`) || matchers.some((matches) => matches(file));
}

/** `/tests` means the workspace's own, as in .gitignore, unless it can only be an absolute path. */
function fromWorkspace(root: string, pattern: string): string {
  const [, first] = /^\/([^/]*)/.exec(pattern) ?? [];
  if (first === undefined || `${pattern}/`.startsWith(`${root}/`)) return pattern;
  return existsSync(`/${first}`) && !existsSync(path.join(root, first)) ? pattern : `.${pattern}`;
}
