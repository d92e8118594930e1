import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { compileGlob } from '../../platform/files/compile-glob';
import { anchor, globMatcher } from '../../platform/files/glob-pattern';
import { absolutePath, foldersDownTo } from '../../platform/files/paths';
import { withRegularFile } from '../../platform/files/regular-file';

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

const unlessAbsent = ignoring('ENOENT', 'ENOTDIR', 'ENAMETOOLONG', 'ELOOP', 'EACCES', 'EPERM', 'ERR_INVALID_ARG_VALUE');

export interface Search {
  readonly root: string;
  /** Patterns whose files are left out. */
  readonly exceptions: readonly string[];
  readonly ignores: IgnoreRules;
  readonly signal: AbortSignal;
}

/**
 * As Glob matches, and a folder stands for all that is in it. A path that is named outright counts even if ignored.
 * A link counts as a file, and is not followed. A file may come twice.
 */
export async function* filesMatching(pattern: string, search: Search): AsyncGenerator<string> {
  const { root, ignores } = search;
  const matches = matcherOf(root, pattern);
  const exceptions = search.exceptions.map((exception) => matcherOf(root, exception));
  const named = absolutePath(root, pattern);
  const stats = await fs.stat(named).catch(unlessAbsent);
  const counts = (file: string): boolean => matches(file) && !exceptions.some((isExcepted) => isExcepted(file));
  if (stats && !stats.isDirectory() && counts(named)) yield named;

  const folders = stats?.isDirectory() ? [named] : [];
  // A bare name matches at any depth too.
  if (!stats || !pattern.includes('/')) folders.push(anchor(root, pattern).folder);
  for (const folder of folders) {
    for await (const file of walk(folder, await ignores.above(folder, root), search)) if (counts(file)) yield file;
  }
}

async function* walk(folder: string, outer: readonly Rule[], search: Search): AsyncGenerator<string> {
  search.signal.throwIfAborted();
  const entries = (await fs.readdir(folder, { withFileTypes: true }).catch(unlessAbsent)) ?? [];
  const rules = [...outer, ...(await search.ignores.of(folder))];
  for (const entry of entries) {
    const file = path.join(folder, entry.name);
    if (isIgnored(file, entry.isDirectory(), rules)) continue;
    if (entry.isDirectory()) yield* walk(file, rules, search);
    else yield file;
  }
}

/** Installing and testing make these, whether or not the project has got round to ignoring them. */
const BY_PRODUCTS = /^(\.git|node_modules|site-packages|__pycache__|\.(pytest|mypy|ruff)_cache|\.DS_Store)$/;
const GIT_SYNTAX = { dot: true, posix: true, nobrace: true, noextglob: true, nonegate: true };

export type IgnoreFiles = [folder: string, text: string][];

export interface Rule {
  readonly matches: (file: string, isFolder: boolean) => boolean;
  readonly isException: boolean;
}

/**
 * A workspace's .gitignore files, which can be saved and applied later. Git and ripgrep read them as they are now,
 * and by then the agent may have added a line that hides its own file.
 */
export class IgnoreRules {
  private readonly texts: Map<string, string>;

  /** Without `saved`, the files are read from the disk. */
  constructor(private readonly saved?: IgnoreFiles) {
    this.texts = new Map(saved);
  }

  get files(): IgnoreFiles {
    return [...this.texts];
  }

  async of(folder: string): Promise<Rule[]> {
    if (!this.saved && !this.texts.has(folder)) {
      const text = await withRegularFile(path.join(folder, '.gitignore'), (file) => file.readFile('utf8')).catch(
        () => '',
      );
      if (text) this.texts.set(folder, text);
    }
    return (this.texts.get(folder) ?? '').split('\n').flatMap((line) => ruleIn(folder, line.trim()) ?? []);
  }

  /** The rules of the folders above `folder`, as far up as its repository goes, or else as far as `root`. */
  async above(folder: string, root: string): Promise<Rule[]> {
    const folders = foldersDownTo(folder);
    const marks = await Promise.all(folders.map((one) => fs.stat(path.join(one, '.git')).catch(() => undefined)));
    // A repository that the agent makes inside the workspace must not cut off the workspace's rules.
    const top = folders.findLastIndex((one, i) => marks[i] && !one.startsWith(`${root}/`));
    const within = folders.slice(top >= 0 ? top : folders.indexOf(root), -1);
    return (await Promise.all(within.map((one) => this.of(one)))).flat();
  }
}

/** The last rule that matches decides. */
export function isIgnored(file: string, isFolder: boolean, rules: readonly Rule[]): boolean {
  const rule = rules.findLast(({ matches }) => matches(file, isFolder));
  return BY_PRODUCTS.test(path.basename(file)) || rule?.isException === false;
}

function ruleIn(folder: string, line: string): Rule | undefined {
  const [, bang, glob, slash] = /^(!?)(.*?)(\/?)$/.exec(line) ?? [];
  if (!glob || glob === '/' || line.startsWith('#')) return undefined;
  const isMatch = compileGlob(
    glob
      .replace(/^\//, '')
      .replace(/(?<!\\)[()|]/g, '\\$&')
      .replace(/\/\*\*$/, '/**/*'),
    GIT_SYNTAX,
  );
  const start = path.join(folder, '/').length;
  const nameOf = (file: string): string => (glob.includes('/') ? file.slice(start) : path.basename(file));
  return { isException: bang === '!', matches: (file, isFolder) => (isFolder || !slash) && isMatch(nameOf(file)) };
}
