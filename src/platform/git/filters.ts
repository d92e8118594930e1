// Git filters, such as LFS and git-crypt. They come from the user's config, which nothing in a checkout can change.
import type { Environment } from '../../settings/home';
import { joinNames, type Name, splitNames, textOf } from '../../workspace/checkpoints/names';
import type { TreeChange } from './commits';
import type { Config } from './config';
import type { FolderGit } from './folder-git';

const NO_FILTER = ['unspecified', 'unset'];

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
export async function unfilteredAmong(git: FolderGit, config: Config, files: Name[]): Promise<Name[]> {
  if (files.length === 0) return [];
  const [before, now] = await Promise.all([filtersOf(git, files, '--cached'), filtersOf(git, files)]);
  const drivers = driversIn(config);
  return files.filter((_, at) => {
    const wanted = before[at] ?? now[at];
    return wanted !== undefined && (wanted !== now[at] || !drivers.includes(wanted));
  });
}

/** Those of the new `files` that have no filter, and the content of a filtered file that is `gone`: it was renamed. */
export async function movedOutOfFilter(git: FolderGit, gone: readonly TreeChange[], files: Name[]): Promise<Name[]> {
  if (gone.length === 0 || files.length === 0) return [];
  const before = await filtersOf(
    git,
    gone.map(({ path }) => path),
    '--cached',
  );
  // What LFS stores is no secret.
  const secrets = gone.filter((_, at) => before[at] !== undefined && before[at] !== 'lfs');
  if (secrets.length === 0) return [];
  const inClear = await Promise.all(
    secrets.map(async ({ path, before: { id } }) =>
      git.text(['hash-object', '--stdin'], await git.run(['cat-file', '--filters', `--path=${textOf(path)}`, id])),
    ),
  );
  const filters = await filtersOf(git, files);
  const moved: Name[] = [];
  for (const file of files.filter((_, at) => filters[at] === undefined))
    if (inClear.includes(await git.text(['hash-object', '--no-filters', '--', textOf(file)]).catch(() => '')))
      moved.push(file);
  return moved;
}

async function filtersOf(git: FolderGit, files: Name[], ...options: string[]): Promise<(string | undefined)[]> {
  return splitNames(await git.run(['check-attr', ...options, '-z', '--stdin', 'filter'], joinNames(files)))
    .filter((_, at) => at % 3 === 2)
    .map((driver) => (NO_FILTER.includes(driver) ? undefined : driver));
}

function driversIn({ all }: Config): string[] {
  const drivers = Object.entries(all).map(([key, value]) => value && /^filter\.(.+)\.(clean|process)$/.exec(key)?.[1]);
  return [...new Set(drivers.flatMap((driver) => driver || []))];
}
