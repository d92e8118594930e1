import fs from 'node:fs/promises';
import path from 'node:path';
import { joinNames, type Name, splitNames, statOf } from '../../workspace/checkpoints/names';
import type { FolderGit } from './folder-git';

const PLACEHOLDER = '.longhaul-placeholder';
/** A process that keeps writing files would keep the cleaning going for ever. */
const CLEANING_ROUNDS = 8;

/**
 * Brings the index up to date with the files, and returns its tree. `git add` will not do: it leaves out what is in a
 * nested repository, and runs git in each submodule under that one's config.
 */
export async function stageAll(git: FolderGit, root: string): Promise<string> {
  const update = async (options: string[], names: Name[]): Promise<void> => {
    if (names.length > 0) await git.run(['update-index', '-z', ...options], joinNames(names));
  };
  const fields = splitNames(await git.run(['diff-files', '-z', '--name-status', '--ignore-submodules=dirty']));
  const gone: Name[] = [];
  const changed: Name[] = [];
  for (let at = 0; at < fields.length; at += 2) {
    const [status, name = ''] = fields.slice(at, at + 2);
    const stats = status === 'D' ? undefined : statOf(root, name);
    const isSubmodule = status === 'M' && stats?.isDirectory();
    (stats?.isFile() || stats?.isSymbolicLink() || isSubmodule ? changed : gone).push(name);
  }
  await update(['--force-remove', '--stdin'], gone);

  for (;;) {
    const untracked = splitNames(await git.run(['ls-files', '-z', '--others', '--exclude-standard']));
    const placeholders = untracked.filter((name) => name.endsWith('/')).map((nested) => nested + PLACEHOLDER);
    // Git refuses some names, such as `.GIT`, and so would list the same folder for ever.
    const fresh = placeholders.filter((name) => !changed.includes(name));
    if (fresh.length === 0) {
      await update(['--add', '--remove', '--replace', '--stdin'], [...changed, ...untracked]);
      return git.text(['write-tree']);
    }
    // Git walks into a nested repository once the index has a file there. Being missing, this one is dropped again.
    const blob = await git.text(['hash-object', '--stdin']);
    await update(
      ['--index-info'],
      fresh.map((name) => `100644 ${blob}\t${name}`),
    );
    changed.push(...fresh);
  }
}

export async function checkOut(git: FolderGit, tree: string): Promise<void> {
  await git.run(['read-tree', '--reset', '-u', tree]);
}

/** What is cleaned away may have hidden more: a .gitignore, or a link through which tracked files seemed in place. */
export async function checkOutExactly(git: FolderGit, tree: string): Promise<void> {
  for (let round = 0; round < CLEANING_ROUNDS; round++) {
    await checkOut(git, tree);
    if ((await git.text(['clean', '-ffd'])) === '') return;
  }
}

/** Tries again with the owner's rights restored, since tools leave read-only folders, as Go does in its cache. */
export async function despiteModes<T>(root: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch {
    await restoreRights(root);
    return work();
  }
}

export function removeAll(folder: string): Promise<void> {
  return despiteModes(folder, () => fs.rm(folder, { recursive: true, force: true, maxRetries: 3 }));
}

async function restoreRights(file: string): Promise<void> {
  const stats = await fs.lstat(file).catch(() => undefined);
  if (!stats || stats.isSymbolicLink()) return;
  const needed = stats.isDirectory() ? 0o700 : 0o400;
  if ((stats.mode & needed) !== needed) await fs.chmod(file, stats.mode | needed);
  if (stats.isDirectory()) for (const name of await fs.readdir(file)) await restoreRights(path.join(file, name));
}
