import { readFileSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { tryOrUndefined, ignoring, succeeds } from '../../core/errors';
import { condaForge, executable, findProgram, inCache, obtain, type RunTool, type Source, toolsOf } from './install';

const PROGRAM = 'bin/bwrap';

/** By the names that /etc/os-release gives in ID and ID_LIKE. */
const INSTALL_COMMANDS: readonly (readonly [RegExp, string])[] = [
  [/\b(debian|ubuntu)\b/, 'sudo apt install bubblewrap'],
  [/\b(fedora|rhel|centos|amzn)\b/, 'sudo dnf install bubblewrap'],
  [/\barch\b/, 'sudo pacman -S bubblewrap'],
  [/suse\b/, 'sudo zypper install bubblewrap'],
  [/\balpine\b/, 'sudo apk add bubblewrap'],
  [/\bgentoo\b/, 'sudo emerge sys-apps/bubblewrap'],
  [/\bvoid\b/, 'sudo xbps-install bubblewrap'],
  [/\bnixos\b/, 'nix-env -iA nixos.bubblewrap'],
];

/**
 * The path of `bwrap`: from PATH but outside the `writable` folders, or else from Longhaul's cache, into which it is
 * fetched if need be. Throws a UserError that says how to install it on this system.
 */
export async function obtainBubblewrap(
  env: Environment,
  writable: readonly string[] = [],
  notify: (line: string) => void = () => {},
): Promise<string> {
  const found = await installedBubblewrap(env, writable);
  if (found) return found;
  if (await isLinked(env)) await fs.rm(cachedProgram(env), { force: true });
  const run = toolsOf(env, writable);
  // The whole environment is kept, since conda-forge's build loads libcap from beside itself.
  const sources = [...condaForge(run, 'bubblewrap', ''), apt(run)];
  const cached = inCache(env, 'bubblewrap');
  return obtain({ title: 'bubblewrap', cached, program: PROGRAM, sources, howToInstall: howToInstall() }, notify);
}

/** As `obtainBubblewrap`, but fetches nothing. */
export async function installedBubblewrap(
  env: Environment,
  writable: readonly string[] = [],
): Promise<string | undefined> {
  const onPath = await findProgram('bwrap', env, writable);
  if (onPath || !(await isLinked(env))) return onPath ?? executable(cachedProgram(env));
  const target = await fs.readlink(cachedProgram(env));
  return findProgram(path.basename(target), { PATH: path.dirname(target) }, writable);
}

/** Lets those with another PATH find the user's `program` too, such as the background worker and a start at login. */
export async function linkInCache(program: string, env: Environment): Promise<void> {
  const link = cachedProgram(env);
  if (await executable(link)) return;
  await fs.mkdir(path.dirname(link), { recursive: true, mode: 0o700 });
  await fs.rm(link, { force: true });
  await fs.symlink(program, link).catch(ignoring('EEXIST'));
}

function cachedProgram(env: Environment): string {
  return path.join(inCache(env, 'bubblewrap'), PROGRAM);
}

function isLinked(env: Environment): Promise<boolean> {
  return succeeds(fs.readlink(cachedProgram(env)));
}

/** A sentence with the command that installs bubblewrap on the system that `osRelease` describes. */
export function howToInstall(osRelease = tryOrUndefined(() => readFileSync('/etc/os-release', 'utf8')) ?? ''): string {
  const names = osRelease.match(/^ID(_LIKE)?=.*/gm)?.join(' ') ?? '';
  const command = INSTALL_COMMANDS.find(([family]) => family.test(names))?.[1];
  return command ? `Install it with \`${command}\`.` : "Install your system's `bubblewrap` package.";
}

/** Needs no root, and apt checks the package against its signed lists. */
function apt(run: RunTool): Source {
  return {
    name: "the system's packages, with apt-get",
    async fetchInto(folder) {
      // Lists of its own, since a new machine has none and only root may refresh the system's.
      const lists = ['-o', `Dir::State::Lists=${folder}/lists`, '-o', `Dir::Cache=${folder}/cache`];
      await run('apt-get', ['download', 'bubblewrap'], folder).catch(async () => {
        for (const name of ['lists', 'cache']) await fs.mkdir(path.join(folder, name, 'partial'), { recursive: true });
        await run('apt-get', [...lists, 'update'], folder);
        await run('apt-get', [...lists, 'download', 'bubblewrap'], folder);
      });
      const archives = (await fs.readdir(folder)).filter((name) => name.endsWith('.deb'));
      await run('dpkg-deb', ['--extract', ...archives, 'root'], folder);
      return path.join(folder, 'root', 'usr');
    },
  };
}
