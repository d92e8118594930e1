import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { succeeds } from '../../core/errors';
import { isFolder } from '../files/file-programs';
import { SUBMODULE } from '../git/commits';
import { readConfig, withoutFilters } from '../git/config';
import { configured, FolderGit } from '../git/folder-git';
import { Git } from '../git/git';
import type { RepoLayout } from '../git/layout';

/** Running a submodule's code leaves these, whether or not it ignores them. */
const CACHES = /(^|\/)(__pycache__|\.(pytest|mypy|ruff)_cache)\//;

export interface Submodule {
  readonly path: string;
  readonly id: string;
}

export async function foldersIn(git: FolderGit, tree: string): Promise<{ folders: string[]; submodules: Submodule[] }> {
  const entries = [
    ...(await git.text(['ls-tree', '-r', '-d', '-z', '--full-tree', tree])).matchAll(/(\d+) \w+ (\w+)\t([^\0]+)\0/g),
  ];
  return {
    folders: entries.flatMap(([, mode, , name = '']) => (mode === SUBMODULE ? [] : name)),
    submodules: entries.flatMap(([, mode, id = '', name = '']) => (mode === SUBMODULE ? { id, path: name } : [])),
  };
}

export async function submodulesIn(git: FolderGit, tree: string): Promise<Submodule[]> {
  return (await foldersIn(git, tree)).submodules;
}

/**
 * What was done inside submodules that no commit of the outer repository can hold, as paths from `root`: changed files,
 * and a submodule that is at a commit which exists only here. `recorded` has the commits that they started at.
 */
export async function editsInside(
  layout: RepoLayout,
  root: string,
  submodules: readonly Submodule[],
  recorded: readonly Submodule[],
): Promise<string[]> {
  const edits: string[] = [];
  for (const { path: name, id } of submodules) {
    const folder = path.join(root, name);
    if (!(await isFolder(folder))) continue;
    const isMoved = !recorded.some((one) => one.path === name && one.id === id);
    const inner = existsSync(path.join(folder, '.git'))
      ? await editsIn({ ...layout, top: path.join(layout.top, name) }, folder, isMoved ? id : undefined)
      : await fs.readdir(folder);
    edits.push(...inner.map((file) => path.join(name, file)));
  }
  return edits;
}

async function editsIn(layout: RepoLayout, folder: string, newCommit: string | undefined): Promise<string[]> {
  const { HOME, XDG_CONFIG_HOME } = layout.env;
  const gitIn = (top: string): FolderGit =>
    new FolderGit(Git.on(layout.env), top).with({ HOME, XDG_CONFIG_HOME, GIT_DIR: '.git', GIT_WORK_TREE: '.' });
  // Its config is the agent's to write.
  const git = gitIn(folder).with(configured(withoutFilters(await readConfig(gitIn(folder)))));
  const status = ['status', '--porcelain', '-z', '--no-renames', '--untracked-files=all', '--ignore-submodules=dirty'];
  const files = (await git.text(status)).split('\0').flatMap((line) => line.slice(3) || []);
  const isUnpublished =
    newCommit !== undefined &&
    (await git.text(['rev-list', '-1', newCommit, '--not', '--remotes'])) !== '' &&
    !(await succeeds(gitIn(layout.top).run(['cat-file', '-e', newCommit])));
  const nested = await submodulesIn(git, 'HEAD');
  return [
    ...(isUnpublished ? ['.'] : []),
    ...files.filter((file) => !CACHES.test(file)),
    ...(await editsInside(layout, folder, nested, nested)),
  ];
}
