// Turns a commit into a folder.
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignoring } from '../../core/errors';
import { digest } from '../files/digest';
import { despiteModes, isFolder, removeTree } from '../files/file-programs';
import { textOf } from '../files/raw-names';
import { listTree, SUBMODULE, type TreeEntry } from '../git/commits';
import type { Git } from '../git/git';
import { type GitDirSpec, writeGitDir } from '../git/git-dir';
import { findLayout } from '../git/layout';
import { stamp } from './mirror';

/** Reading the files again, as git does more than once, takes about this much of the time that writing them took. */
const REREAD_SHARE = 0.6;
/** The clock that dates files is behind by up to one of its steps. */
const CLOCK_LAG_MS = 10;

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
  const [isNew, startedAt] = [!existsSync(options.index), Date.now()];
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
  if (isNew) await outwaitRacyEntries(options.index, (Date.now() - startedAt) * REREAD_SHARE);
  // `git clean` passes over a repository that was made among tracked files.
  for (const { mode, path: folder } of folders)
    if (mode !== SUBMODULE && existsSync(`${root}/${folder}/.git`)) await removeTree(`${root}/${folder}/.git`);
  await writeGitDir(options);
  for (const { mode, path: name, id } of folders) if (mode === SUBMODULE) await fillSubmodule(options, name, id);
}

/**
 * Git reads each file that was written in the same second as the index, every time, since its times would not show an
 * edit. If that second is nearly over, it is cheaper to let it pass before anyone has the files, and date the index then.
 */
async function outwaitRacyEntries(index: string, maxWaitMs: number): Promise<void> {
  const nextSecond = Math.floor((await fs.stat(index)).mtimeMs / 1000) + 1;
  const waitMs = nextSecond * 1000 + CLOCK_LAG_MS - Date.now();
  if (waitMs > maxWaitMs) return;
  await sleep(Math.max(waitMs, 0));
  if ((await stamp(`${index}.now`)) >= nextSecond * 1000) await fs.utimes(index, nextSecond, nextSecond);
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

/** Each try has its own name for the index, so a git that was killed leaves no lock in the way. */
export function withIndex<T>(
  { git, root, index }: WorkTree,
  then: 'keep' | 'discard',
  work: (git: Git) => Promise<T>,
): Promise<T> {
  return despiteModes(root, async () => {
    const copy = `${index}-${randomUUID()}`;
    try {
      // Git replaces an index and never edits one, so a link is as good as a copy, and it keeps the time.
      await fs.link(index, copy).catch(ignoring('ENOENT'));
      const result = await work(git.with({ GIT_WORK_TREE: root, GIT_INDEX_FILE: copy }, root));
      if (then === 'keep') await fs.rename(copy, index);
      return result;
    } finally {
      await removeTree(copy);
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
