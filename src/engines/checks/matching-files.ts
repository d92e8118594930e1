import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { anchor } from '../../platform/files/glob-pattern';
import { absolutePath } from '../../platform/files/paths';
import { type IgnoreRules, isIgnored, type Rule } from './ignore-rules';
import { matcherOf } from './protect-patterns';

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
