import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { overwrite } from '../../store/files';
import { removeAll } from './files';

/** `modules` holds the repositories of submodules that were set up in the worktree. */
const LASTING = ['locked', 'commondir', 'HEAD', 'gitdir', 'modules'];

/**
 * Makes `root` a linked worktree, detached at `commit`, with no trace of what was going on there. This writes the
 * layout of gitrepository-layout(5) itself: `git worktree add` fails on the half-written files of another, whether
 * that one is running or was killed.
 */
export async function register(dir: string, root: string, commit: string, index: string): Promise<void> {
  if (!(await isFolder(dir))) await fs.rm(dir, { force: true });
  await fs.mkdir(dir, { recursive: true });
  const dotGit = path.join(root, '.git');
  // Git passes over a folder that has no `gitdir`, and does not prune one that is locked.
  await overwrite(path.join(dir, 'locked'), 'Longhaul is preparing it\n');
  for (const name of await fs.readdir(dir)) if (!LASTING.includes(name)) await removeAll(path.join(dir, name));
  await overwrite(path.join(dir, 'commondir'), '../..\n');
  await overwrite(path.join(dir, 'HEAD'), `${commit}\n`);
  await copyIndex(index, path.join(dir, 'index'));
  await removeAll(dotGit);
  await fs.writeFile(dotGit, `gitdir: ${dir}\n`);
  await overwrite(path.join(dir, 'gitdir'), `${dotGit}\n`);
  await fs.rm(path.join(dir, 'locked'));
}

export async function unregister(dir: string): Promise<void> {
  if (await isFolder(dir)) await removeAll(path.join(dir, 'gitdir'));
  await removeAll(dir);
}

/** Git rereads the files that are no older than its index, so a copy that looked newer would hide their changes. */
export async function copyIndex(from: string, to: string): Promise<void> {
  const stats = await fs.stat(from).catch(ignoring('ENOENT'));
  if (!stats) return;
  await fs.copyFile(from, to);
  await fs.utimes(to, stats.atime, Math.floor(stats.mtimeMs / 1000));
}

/** A link to a folder is not one: it may lead to the user's checkout. */
export async function isFolder(file: string): Promise<boolean> {
  return (await fs.lstat(file).catch(ignoring('ENOENT', 'ENOTDIR')))?.isDirectory() ?? false;
}
