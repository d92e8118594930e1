// The path patterns of Read and Edit rules.

import path from 'node:path';
import { compileGlob, plainLength } from '../../platform/files/glob';
import { below, realPath } from '../../platform/files/paths';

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
    return withLinksFollowed(readingsUnder(start, pattern.replace(/^~/, ''), restricts));
  }
  const glob = pattern.replace(/^\.\//, '');
  const floats = restricts ? /^[^/]+(?:\/|\/\*\*)?$/.test(glob) : /^[^/]+\/?$/.test(pattern);
  const places = (restricts ? roots : roots.slice(0, 1)).map(async (root) => {
    const fixed = readingsUnder(root, glob, restricts);
    const named = restricts ? await withLinksFollowed(fixed) : fixed;
    return floats && !/^\.\.?(?:\/|$)/.test(glob) ? [...named, ...readingsUnder(root, `**/${glob}`, restricts)] : named;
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

const WILDCARD = /[*?[\\]/;

/** A grant for a folder `[id]` that exists is for that folder alone. A restriction holds for `i` and `d` too. */
function readingsUnder(start: string, pattern: string, restricts: boolean): PathPattern[] {
  const parts = pattern.split('/').filter(Boolean);
  while (parts.at(-1) === '**') parts.pop();
  const wild = parts.findIndex((part) => WILDCARD.test(part));
  const lengths = new Set([plainLength(start, parts, WILDCARD), ...(restricts && wild >= 0 ? [wild] : [])]);
  return [...lengths].map((plain) => ({
    folder: path.join(start, ...parts.slice(0, plain)),
    glob: parts.slice(plain).join('/'),
  }));
}

async function withLinksFollowed(patterns: readonly PathPattern[]): Promise<PathPattern[]> {
  const real = await Promise.all(patterns.map(async (one) => ({ ...one, folder: await realPath(one.folder) })));
  return [...patterns, ...real.filter(({ folder }, at) => folder !== patterns[at]?.folder)];
}
