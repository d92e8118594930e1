import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { type Bin, changedAt, type Kind, pathsIn } from './bin';
import { sessionFolders } from './holding';

const DRAFT = /^\.[0-9a-f-]{36}\.draft$/;
const FLAT_FOLDERS = ['.', 'answers', 'environments', 'services', 'trusted'];

/** Removes the drafts of writers that were killed. */
export async function removeDrafts(home: string, before: number, bin: Bin): Promise<void> {
  const folders = FLAT_FOLDERS.map((name) => path.join(home, name));
  for (const session of await sessionFolders(home)) {
    // What is in `scratch` was written by commands.
    folders.push(session, ...(await pathsIn(session)).filter((part) => path.basename(part) !== 'scratch'));
  }
  for (const folder of folders) {
    const drafts = (await pathsIn(folder)).filter((file) => DRAFT.test(path.basename(file)));
    const stats = drafts.length > 0 ? await fs.stat(folder).catch(ignoring('ENOENT')) : undefined;
    await removeOld('leftover file', drafts, before, bin);
    // The age of a session is read off its folders.
    if (stats && !bin.isDryRun) await fs.utimes(folder, stats.atime, stats.mtime);
  }
}

export async function removeOld(kind: Kind, files: readonly string[], before: number, bin: Bin): Promise<void> {
  for (const file of files) if ((await changedAt(file)) < before) await bin.take(kind, file);
}

export async function recordsIn(folder: string): Promise<string[]> {
  return (await pathsIn(folder)).filter((file) => file.endsWith('.json'));
}
