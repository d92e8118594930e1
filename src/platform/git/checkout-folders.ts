// Where Longhaul's checkouts are. Every `home` here is the real path of LONGHAUL_HOME.
import fs from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';
import { tryOrUndefined } from '../../core/errors';
import { contains, statsOf, trace } from '../files/paths';
import { FILES } from './git-dir';

/**
 * Some programs refuse any file that has a hidden folder in its path, as Express's `sendFile` does, so a project's tests
 * would fail in a checkout under `~/.longhaul`. Such a home has `~/longhaul-checkouts` beside it.
 */
function besideHome(home: string): string | undefined {
  const name = /^\.+(.*)/s.exec(path.basename(home))?.[1];
  return name === undefined ? undefined : path.join(path.dirname(home), `${name}-checkouts`);
}

/** The folders that are Longhaul's own, and so closed to agents and left out of checkpoints. */
export function ownFolders(home: string): string[] {
  const beside = besideHome(home);
  return beside === undefined ? [home] : [home, beside];
}

export function isInOwnFolder(home: string, file: string): boolean {
  return ownFolders(home).some((folder) => contains(folder, file));
}

/**
 * The folder that gets new checkouts. A home keeps them if it is a volume of its own, since what is around it may not
 * last, or if it is in a project, where they would be taken for the user's files.
 */
export function checkoutsHome(home: string): string {
  const around = path.dirname(home);
  const isWritable = tryOrUndefined(() => (fs.accessSync(around, fs.constants.W_OK), true));
  const isProject = statsOf(path.join(around, '.git')) && around !== trace(homedir()).target;
  return (isWritable && !isProject && statsOf(home)?.dev === statsOf(around)?.dev && besideHome(home)) || home;
}

/** The folder of an agent's checkout. One that is in the home, as release 0.1.0 left them, stays there while it is in use. */
export function worktreeFolder(home: string, name: string): string {
  const inHome = path.join(home, 'worktrees', name);
  return statsOf(inHome) ? inHome : path.join(checkoutsHome(home), 'worktrees', name);
}

/** The folder of the agent's checkout that holds the real path `file`, if one does. */
export function checkoutFolderOf(home: string, file: string): string | undefined {
  const own = ownFolders(home).find((folder) => contains(folder, file));
  if (own === undefined) return undefined;
  const [first, name = '', part] = path.relative(own, file).split('/');
  return first === 'worktrees' && part === FILES ? path.join(own, first, name) : undefined;
}
