import fs from 'node:fs/promises';
import { homedir } from 'node:os';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { joined, withHome } from './real-paths';

/** A leading `~` is the home folder, as in a shell: nobody who writes it wants a folder of that name. */
export function absolutePath(cwd: string, written: string): string {
  return path.resolve(cwd, written.startsWith('~') ? withHome(homedir(), written) : written);
}

/** The shortest plain name by which a tool that is called from `cwd` finds the file. */
export function shortPath(cwd: string, file: string): string {
  return file.startsWith(`${cwd}/`) ? file.slice(cwd.length + 1) : file;
}

/** Where a write to `file` lands once every link is followed, whether or not anything is there yet. */
export async function realTarget(file: string): Promise<string> {
  const real = await fs.realpath(file).catch(ignoring('ENOENT'));
  if (real !== undefined) return real;
  const folder = await realTarget(path.dirname(file));
  // EINVAL: another writer has just made it, and it is no link.
  const link = await fs.readlink(file).catch(ignoring('ENOENT', 'EINVAL'));
  if (link === undefined) return path.join(folder, path.basename(file));
  return realTarget(joined(folder, link));
}

/** From the top of the file system down to `folder`. */
export function foldersDownTo(folder: string): string[] {
  const parent = path.dirname(folder);
  return parent === folder ? [folder] : [...foldersDownTo(parent), folder];
}
