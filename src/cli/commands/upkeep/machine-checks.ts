import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../../core/environment';
import { messageOf } from '../../../core/errors';
import { formatBytes } from '../../../features/gc/sizes';
import { longhaulHome } from '../../../platform/configuration/home';
import { Git } from '../../../platform/git/git';
import { OLDEST_GIT } from '../../../platform/git/layout';
import { howToInstall, installedBubblewrap } from '../../../platform/programs/bubblewrap';
import { workingPrograms } from '../../../platform/sandbox/probe';
import { workerEnvironment } from '../../services/environment';
import { fail, type Finding, ok, warn } from './finding';

const OLDEST_NODE = '20.20';
const LOW_DISK_BYTES = 1e9;

export function checkNode(): Finding {
  const { node } = process.versions;
  return isOlder(node, OLDEST_NODE) ? fail(`${node} is too old.`, `Install Node ${OLDEST_NODE} or later.`) : ok(node);
}

export async function checkHome(env: Environment): Promise<Finding> {
  const home = longhaulHome(env);
  let nearest = home;
  while (!existsSync(nearest)) nearest = path.dirname(nearest);
  const [stats, disk] = await Promise.all([fs.stat(nearest), fs.statfs(nearest)]);
  const isWritable = await fs.access(nearest, fs.constants.W_OK).then(
    () => stats.isDirectory(),
    () => false,
  );
  if (!isWritable)
    return fail(`${nearest} is not a folder that you can write.`, 'Make it one, or set LONGHAUL_HOME to another.');

  const free = disk.bavail * disk.bsize;
  const detail = `${home}${nearest === home ? '' : ' (not made yet)'}, with ${formatBytes(free)} free`;
  return free < LOW_DISK_BYTES ? warn(detail, 'Make room, as with `longhaul gc --older-than 30d`.') : ok(detail);
}

export async function checkGit(env: Environment): Promise<Finding> {
  // The background worker does not get this shell's PATH.
  const { PATH = '' } = env.TEMPORAL_ADDRESS ? env : workerEnvironment(env);
  const said = await Git.on({ PATH })
    .run('/', ['version'])
    .then(String, () => '');
  const [version] = /\d+(\.\d+)+/.exec(said) ?? [];
  const mend = `Install git ${OLDEST_GIT} or later, in one of ${PATH}.`;
  if (!version) return fail("There is no working git on the worker's PATH, so no checkpoints or worktrees.", mend);
  return isOlder(version, OLDEST_GIT) ? warn(`${version} is too old for worktrees.`, mend) : ok(version);
}

export async function checkSandbox(own: Environment, isNeeded: boolean): Promise<Finding> {
  if (!isNeeded) return warn('The settings turn it off, so commands have all your rights.', 'Remove sandbox.enabled.');
  const writable = [process.cwd()].filter((folder) => folder !== '/');
  if (process.platform === 'linux' && !(await installedBubblewrap(own, writable)))
    return warn('There is no bubblewrap yet. The first session installs it.', howToInstall());
  try {
    return ok(`${(await workingPrograms(own, writable)).program} confines commands`);
  } catch (error) {
    return fail(`It does not work here: ${messageOf(error)}`, 'Until it does, a session needs --no-sandbox.');
  }
}

function isOlder(version: string, than: string): boolean {
  return version.localeCompare(than, 'en', { numeric: true }) < 0;
}
