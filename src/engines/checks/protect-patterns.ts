// The files that the `protect` option covers, and whether the work has left them alone.
import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { codeOf, ignoring, UserError } from '../../core/errors';
import { anchor, globMatcher, hasWildcard } from '../../platform/files/glob';
import { absolutePath } from '../../platform/files/paths';
import { chunksOf, startHash, withRegularFile } from '../../platform/files/regular-file';
import {
  type IgnoreRules,
  type IgnoreSource,
  isIgnored,
  readGitignore,
  rulesAbove,
  rulesIn,
} from '../../platform/files/walk';

const MAX_FILES = 50_000;
/** Installing and testing make these, whether or not the project has got round to ignoring them. */
const BY_PRODUCTS = /^(\.git|node_modules|site-packages|__pycache__|\.(pytest|mypy|ruff)_cache|\.DS_Store)$/;
/** The agent could make a folder named `[ab]`, so a pattern keeps its wildcards' meaning beside a folder's own name. */
const READINGS = [{ isWidest: false }, { isWidest: true }];

const unlessAbsent = ignoring('ENOENT', 'ENOTDIR', 'ENAMETOOLONG', 'ELOOP', 'EACCES', 'EPERM', 'ERR_INVALID_ARG_VALUE');

/** What is protected, as it was when the session started. */
export interface ProtectedFiles {
  readonly patterns: string[];
  readonly exceptions: string[];
  /** Git and ripgrep read these as they are now, and by then the agent may have added a line that hides its own file. */
  readonly ignoreFiles: [folder: string, text: string][];
  readonly files: [file: string, fingerprint: string][];
}

interface FileSearch extends IgnoreSource {
  /** Patterns whose files are left out. */
  readonly exceptions: readonly string[];
  readonly signal: AbortSignal;
}

/** Whether `protect` covers an absolute path, which need not exist. */
export function protectedBy(root: string, given: readonly string[]): (file: string) => boolean {
  const { patterns, exceptions } = patternsOf(root, given);
  return coveredBy(root, patterns, exceptions);
}

export async function recordProtectedFiles(
  root: string,
  given: readonly string[],
  notify: (text: string) => void,
  signal: AbortSignal,
): Promise<ProtectedFiles> {
  const { patterns, exceptions } = patternsOf(root, given);
  const [ignoreFiles, files] = [new Map<string, string>(), new Map<string, string>()];
  const gitignoreOf = async (folder: string): Promise<string> => {
    const text = ignoreFiles.get(folder) ?? (await readGitignore(folder));
    if (text) ignoreFiles.set(folder, text);
    return text;
  };
  for (const pattern of patterns) {
    const found = new Set<string>();
    for await (const file of filesMatching(pattern, { root, exceptions, gitignoreOf, signal })) {
      if (found.add(file).size > MAX_FILES) throw new UserError(`protect: ${pattern} matches over ${MAX_FILES} files.`);
    }
    if (found.size === 0) notify(`--protect ${pattern} matches no file. Adding one will fail the check.`);
    for (const file of found) files.set(file, files.get(file) ?? (await fingerprintOf(file, signal)));
  }
  return { patterns, exceptions, ignoreFiles: [...ignoreFiles], files: [...files] };
}

export async function alteredFiles({ files }: ProtectedFiles, root: string, signal: AbortSignal): Promise<string[]> {
  const altered: string[] = [];
  for (const [file, before] of files) {
    const now = await fingerprintOf(file, signal);
    if (now !== before) altered.push(`${path.relative(root, file)} (${now === 'ENOENT' ? 'deleted' : 'changed'})`);
  }
  return altered;
}

/** A new file among the tests can switch them off, as a conftest.py does. */
export async function addedFiles(recorded: ProtectedFiles, root: string, signal: AbortSignal): Promise<string[]> {
  const [known, ignoreFiles] = [new Map(recorded.files), new Map(recorded.ignoreFiles)];
  const gitignoreOf = async (folder: string): Promise<string | undefined> => ignoreFiles.get(folder);
  const added = new Set<string>();
  for (const pattern of recorded.patterns) {
    for await (const file of filesMatching(pattern, { root, exceptions: recorded.exceptions, gitignoreOf, signal })) {
      if (!known.has(file) && added.add(file).size > MAX_FILES) break;
    }
  }
  return [...added].map((file) => `${path.relative(root, file)} (added)`);
}

async function fingerprintOf(file: string, signal: AbortSignal): Promise<string> {
  try {
    return await withRegularFile(file, async (handle, { mode }) => {
      const hash = startHash().update(mode & 0o100 ? 'x' : '-');
      for await (const chunk of chunksOf(handle, signal)) hash.update(chunk);
      return hash.digest('hex');
    });
  } catch (error) {
    signal.throwIfAborted();
    return codeOf(error) ?? 'not a file';
  }
}

const isException = (pattern: string): boolean => /^![^(]/.test(pattern);

/** Exceptions alone protect everything else. */
function patternsOf(root: string, given: readonly string[]): { patterns: string[]; exceptions: string[] } {
  const patterns = given.filter((one) => !isException(one)).map((one) => fromWorkspace(root, one));
  const exceptions = given.filter(isException).map((one) => fromWorkspace(root, one.slice(1)));
  return { patterns: patterns.length === 0 && exceptions.length > 0 ? ['.'] : patterns, exceptions };
}

/** `/tests` means the workspace's own, as in .gitignore, unless it can only be an absolute path. */
function fromWorkspace(root: string, pattern: string): string {
  const [, first] = /^\/([^/]*)/.exec(pattern) ?? [];
  if (first === undefined || `${pattern}/`.startsWith(`${root}/`)) return pattern;
  return existsSync(`/${first}`) && !existsSync(path.join(root, first)) ? pattern : `.${pattern}`;
}

function coveredBy(
  root: string,
  patterns: readonly string[],
  exceptions: readonly string[],
): (file: string) => boolean {
  const covering = patterns.flatMap((pattern) => READINGS.map((reading) => matcherOf(root, pattern, reading)));
  const excepting = exceptions.map((pattern) => matcherOf(root, pattern));
  return (file) => covering.some((matches) => matches(file)) && !excepting.some((matches) => matches(file));
}

function matcherOf(root: string, pattern: string, reading?: { isWidest: boolean }): (file: string) => boolean {
  const named = absolutePath(root, pattern);
  const { folder, glob } = anchor(root, pattern, reading);
  const matchers = [glob, glob.includes('/') ? `${glob}/**` : `**/${glob}/**`].map((one) => globMatcher(folder, one));
  return (file) => `${file}/`.startsWith(`${named}/`) || matchers.some((matches) => matches(file));
}

/**
 * As Glob matches, and a folder stands for all that is in it. A path that is named outright counts even if ignored.
 * A link counts as a file, and is not followed. A file may come twice.
 */
async function* filesMatching(pattern: string, search: FileSearch): AsyncGenerator<string> {
  const { root } = search;
  const counts = coveredBy(root, [pattern], search.exceptions);
  const named = absolutePath(root, pattern);
  const stats = await fs.stat(named).catch(unlessAbsent);
  if (stats && !stats.isDirectory() && counts(named)) yield named;

  const folders = stats?.isDirectory() ? [named] : [];
  // A bare name matches at any depth too.
  if (!stats || !pattern.includes('/') || hasWildcard(pattern))
    folders.push(...READINGS.map((reading) => anchor(root, pattern, reading).folder));
  for (const folder of new Set(folders)) {
    for await (const file of walk(folder, await rulesAbove(folder, search), search)) if (counts(file)) yield file;
  }
}

async function* walk(folder: string, outer: IgnoreRules, search: FileSearch): AsyncGenerator<string> {
  search.signal.throwIfAborted();
  const entries = (await fs.readdir(folder, { withFileTypes: true }).catch(unlessAbsent)) ?? [];
  const rules = await rulesIn(folder, outer, search);
  for (const entry of entries) {
    const file = path.join(folder, entry.name);
    if (BY_PRODUCTS.test(entry.name) || isIgnored(file, entry.isDirectory(), rules)) continue;
    if (entry.isDirectory()) yield* walk(file, rules, search);
    else yield file;
  }
}
