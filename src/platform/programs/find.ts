import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { contains } from '../files/real-paths';

/**
 * The first `name` on PATH. A program that runs unconfined must not be one that a command could have put there, so none
 * in the `writable` folders counts. Where there are such folders, the real path is given, which no command can redirect.
 */
export async function findProgram(
  name: string,
  env: Environment,
  writable: readonly string[] = [],
): Promise<string | undefined> {
  for (const folder of trustedFolders(env, writable)) {
    const file = await executable(path.join(folder, name));
    if (!file) continue;
    if (writable.length === 0) return file;
    const real = await fs.realpath(file);
    if (!writable.some((other) => contains(other, real))) return real;
  }
  return undefined;
}

/** A relative entry of PATH would let the repository in which Longhaul is run supply a program. */
export function trustedFolders(env: Environment, writable: readonly string[]): string[] {
  return (env.PATH ?? '')
    .split(path.delimiter)
    .filter((folder) => path.isAbsolute(folder) && !writable.some((other) => contains(other, folder)));
}

export async function executable(file: string): Promise<string | undefined> {
  try {
    await fs.access(file, fs.constants.X_OK);
    return (await fs.stat(file)).isFile() ? file : undefined;
  } catch {
    return undefined;
  }
}
