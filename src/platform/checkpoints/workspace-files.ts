import fs from 'node:fs';
import { locate, type Name, statOf } from '../files/raw-names';
import type { Limits } from './limits';

const OTHERS_PERMISSIONS = 0o077;

/** Looks at many files of a workspace, never through a symbolic link. */
export class WorkspaceFiles {
  private readonly realFolders = new Map<Name, boolean>();

  constructor(private readonly root: string) {}

  stat(name: Name): fs.Stats | undefined {
    const slash = name.lastIndexOf('/');
    return slash < 0 || this.isRealFolder(name.slice(0, slash)) ? statOf(this.root, name) : undefined;
  }

  private isRealFolder(folder: Name): boolean {
    let isReal = this.realFolders.get(folder);
    if (isReal === undefined) this.realFolders.set(folder, (isReal = this.stat(folder)?.isDirectory() ?? false));
    return isReal;
  }
}

export function isStorable(stats: fs.Stats, { fileBytes }: Limits): boolean {
  return stats.isSymbolicLink() || (stats.isFile() && stats.size <= fileBytes);
}

export function isPrivate(stats: fs.Stats): boolean {
  return stats.isFile() && (stats.mode & OTHERS_PERMISSIONS) === 0;
}

export function isReadable(root: string, name: Name): boolean {
  try {
    fs.accessSync(locate(root, name), fs.constants.R_OK);
    return true;
  } catch {
    return false;
  }
}
