// Turns a commit into a folder.
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { digest } from '../files/digest';
import { despiteModes, isFolder, removeTree } from '../files/file-programs';
import { textOf } from '../files/raw-names';
import { listTree, SUBMODULE, type TreeEntry } from '../git/commits';
import type { Git } from '../git/git';
import { copyIndex, type GitDirSpec, writeGitDir } from '../git/git-dir';
import { findLayout } from '../git/layout';

/** A folder of files, with an index that only Longhaul writes. */
export interface WorkTree {
  readonly git: Git;
  readonly root: string;
  readonly index: string;
}

interface FillOptions extends WorkTree, GitDirSpec {
  readonly commit: string;
  /** From the root: untracked entries that stay. */
  readonly spared: readonly string[];
}

/** Leaves exactly the commit's files, and writes only those that differ. Ignored files go too. */
export async function fill(options: FillOptions): Promise<void> {
  const { git, root, commit, spared } = options;
  if (!(await isFolder(root))) {
    await fs.rm(root, { force: true });
    await fs.mkdir(root, { recursive: true });
  }
  const [folders] = await Promise.all([
    foldersIn(git, commit),
    withIndex(options, 'keep', async (indexed) => {
      const clean = (): Promise<unknown> => indexed.run(['clean', '-ffdxq', ...excluding(spared)]);
      const hadSubmodules = existsSync(path.join(root, '.gitmodules'));
      // First, since through a link that is not tracked, tracked files can seem to be in place.
      await clean();
      await checkOut(indexed, commit);
      if (hadSubmodules) await clean();
    }),
  ]);
  // `git clean` passes over a repository that was made among tracked files.
  for (const { mode, path: folder } of folders)
    if (mode !== SUBMODULE && existsSync(`${root}/${folder}/.git`)) await removeTree(`${root}/${folder}/.git`);
  await writeGitDir(options);
  for (const { mode, path: name, id } of folders) if (mode === SUBMODULE) await fillSubmodule(options, name, id);
}

/** Submodules too. Their paths are text. */
async function foldersIn(git: Git, commit: string): Promise<TreeEntry[]> {
  return (await listTree(git, commit, ['-r', '-d'])).map((entry) => ({ ...entry, path: textOf(entry.path) }));
}

export async function submodulesIn(git: Git, commit: string): Promise<TreeEntry[]> {
  return (await foldersIn(git, commit)).filter(({ mode }) => mode === SUBMODULE);
}

export async function checkOut(git: Git, tree: string): Promise<void> {
  await git.run(['read-tree', '--reset', '-u', tree]);
}

/** Options that have git take these entries for ignored. */
export function excluding(entries: readonly string[]): string[] {
  return entries.map((entry) => `--exclude=/${entry.replace(/[\\*?[ ]/g, '\\$&')}`);
}

/** Each try works on a copy, so a git that was killed leaves no lock in the way. */
export function withIndex<T>(
  { git, root, index }: WorkTree,
  then: 'keep' | 'discard',
  work: (git: Git) => Promise<T>,
): Promise<T> {
  return despiteModes(root, async () => {
    const copy = `${index}-${randomUUID()}`;
    try {
      await copyIndex(index, copy);
      const result = await work(git.with({ GIT_WORK_TREE: root, GIT_INDEX_FILE: copy }, root));
      if (then === 'keep') await fs.rename(copy, index);
      return result;
    } finally {
      await fs.rm(copy, { force: true });
    }
  });
}

/** As the user has it: checked out if theirs is and has that commit, and otherwise empty. */
async function fillSubmodule(outer: FillOptions, name: string, commit: string): Promise<void> {
  const [root, theirs] = [path.join(outer.root, name), path.join(outer.layout.top, name)];
  // A sparse checkout may leave it out.
  if (!(await isFolder(root))) return;
  const layout = existsSync(path.join(theirs, '.git')) ? await findLayout(theirs, outer.layout.env) : undefined;
  if (!layout || !(await layout.git.answer(['cat-file', '-e', commit])).isYes) {
    await removeTree(root);
    return fs.mkdir(root);
  }
  const [gitDir, index] = [path.join(outer.gitDir, 'modules', name), `${outer.index}.${digest(name)}`];
  const spared = outer.spared.flatMap((entry) => (entry.startsWith(`${name}/`) ? entry.slice(name.length + 1) : []));
  const tree = { git: layout.git, root, index };
  await fill({ ...tree, layout, objects: [], gitDir, commit, head: commit, spared, mayPush: true });
}
