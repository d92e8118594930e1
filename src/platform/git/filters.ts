// Git filters, such as LFS and git-crypt. They come from the user's config, which nothing in a checkout can change.
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { joinNames, type RawPath, statOf, textOf } from '../files/raw-names';
import { readBlob } from './commits';
import type { Config } from './config';
import type { Git } from './git';

const NO_FILTER = ['unspecified', 'unset'];

/** A file that is so much larger than every filtered one is no copy of any. */
const MAX_ADDED_BYTES = 1 << 20;

/** Holds the top of the user's checkout. */
export const TOP_VARIABLE = 'LONGHAUL_GIT_TOP';

/** A filter is not confined. Started among an agent's files, `./filter.sh` or `python -m x` would run the agent's code. */
const IN_USERS_CHECKOUT = `cd "$${TOP_VARIABLE}" || exit; export GIT_WORK_TREE="$PWD"; unset GIT_INDEX_FILE; `;

/** LFS takes a file's size from the disk, so it has to stay where the file is. */
const IS_LFS = /^\S*git[- ]lfs /;

export function filterSettings(config: Config): Environment {
  const settings: Record<string, string> = {};
  for (const driver of driversIn(config)) {
    // Otherwise git stores the file as it is when the filter fails.
    settings[`filter.${driver}.required`] = 'true';
    settings[`filter.${driver}.smudge`] = 'cat';
    for (const key of ['clean', 'smudge', 'process'].map((step) => `filter.${driver}.${step}`)) {
      const command = config.all[key];
      if (command) settings[key] = IS_LFS.test(command) ? command : IN_USERS_CHECKOUT + command;
    }
  }
  return settings;
}

/**
 * Those of `files` that would be stored in clear, though they should pass through a filter: this machine lacks it, or
 * the attributes on the disk no longer name the one that the index does.
 */
export async function unfilteredAmong(git: Git, config: Config, files: RawPath[]): Promise<RawPath[]> {
  if (files.length === 0) return [];
  const [before, now] = await Promise.all([filtersOf(git, files, '--cached'), filtersOf(git, files)]);
  const drivers = driversIn(config);
  return files.filter((_, at) => {
    const wanted = before[at] ?? now[at];
    return wanted !== undefined && (wanted !== now[at] || !drivers.includes(wanted));
  });
}

/** Those of the new `files` that have no filter, and most of what a filter hides in some file: a rename, a copy or a backup. */
export async function copiedOutOfFilter(git: Git, config: Config, root: string, files: RawPath[]): Promise<RawPath[]> {
  // What LFS stores is no secret.
  const drivers = driversIn(config).filter((driver) => driver !== 'lfs');
  if (drivers.length === 0 || files.length === 0) return [];
  const filters = await filtersOf(git, files);
  const plain = files.filter((file, at) => filters[at] === undefined && statOf(root, file)?.isFile());
  const secrets = plain.length > 0 ? await hiddenLines(git, drivers) : [];
  const largest = Math.max(0, ...secrets.map(sizeOf));
  const copies: RawPath[] = [];
  for (const file of secrets.length > 0 ? plain : []) {
    if ((statOf(root, file)?.size ?? 0) > 2 * largest + MAX_ADDED_BYTES) continue;
    const lines = linesOf(await fs.readFile(path.join(root, textOf(file))));
    if (secrets.some((secret) => 2 * sizeOf(secret.filter((line) => lines.has(line))) > sizeOf(secret)))
      copies.push(file);
  }
  return copies;
}

/** For each file of the index that one of `drivers` filters: the lines that it has in a checkout, and not as it is stored. */
async function hiddenLines(git: Git, drivers: readonly string[]): Promise<string[][]> {
  const entries = (await git.names(['ls-files', '-z', '--stage'])).filter((entry) => entry.startsWith('100'));
  const names = entries.map((entry) => entry.slice(entry.indexOf('\t') + 1));
  const filters = await filtersOf(git, names, '--cached');
  const secrets: string[][] = [];
  for (const [at, name] of names.entries()) {
    if (!drivers.includes(filters[at] ?? '')) continue;
    const [, id = ''] = entries[at]?.split(' ') ?? [];
    const stored = linesOf(await readBlob(git, id));
    const inClear = linesOf(await git.run(['cat-file', '--filters', `--path=${textOf(name)}`, id]));
    secrets.push([...inClear].filter((line) => !stored.has(line)));
  }
  return secrets.filter((lines) => lines.length > 0);
}

function linesOf(content: Buffer): Set<string> {
  const lines = content.toString('latin1').split('\n');
  return new Set(lines.flatMap((line) => line.trim() || []));
}

const sizeOf = (lines: readonly string[]): number => lines.reduce((size, line) => size + line.length, 0);

async function filtersOf(git: Git, files: RawPath[], ...options: string[]): Promise<(string | undefined)[]> {
  return (await git.names(['check-attr', ...options, '-z', '--stdin', 'filter'], joinNames(files)))
    .filter((_, at) => at % 3 === 2)
    .map((driver) => (NO_FILTER.includes(driver) ? undefined : driver));
}

function driversIn({ all }: Config): string[] {
  const drivers = Object.entries(all).map(([key, value]) => value && /^filter\.(.+)\.(clean|process)$/.exec(key)?.[1]);
  return [...new Set(drivers.flatMap((driver) => driver || []))];
}
