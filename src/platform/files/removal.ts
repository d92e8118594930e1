import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';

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

/** A link to a folder is not one: it may lead to the user's checkout. */
export async function isFolder(file: string): Promise<boolean> {
  return (await fs.lstat(file).catch(ignoring('ENOENT', 'ENOTDIR')))?.isDirectory() ?? false;
}

async function restoreRights(file: string): Promise<void> {
  const stats = await fs.lstat(file).catch(() => undefined);
  if (!stats || stats.isSymbolicLink()) return;
  const needed = stats.isDirectory() ? 0o700 : 0o400;
  if ((stats.mode & needed) !== needed) await fs.chmod(file, stats.mode | needed);
  if (stats.isDirectory()) for (const name of await fs.readdir(file)) await restoreRights(path.join(file, name));
}
