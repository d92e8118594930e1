// Finds a program on PATH, or installs one that the machine lacks into Longhaul's cache, from the first source that has it.
import { execFile } from 'node:child_process';
import { accessSync, existsSync, realpathSync, statSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { promisify } from 'node:util';
import type { Environment } from '../../core/environment';
import { messageOf, UserError } from '../../core/errors';
import { longhaulHome } from '../configuration/variables';
import { contains } from '../files/paths';
import { withLock } from '../processes/lock';

export const INSTALL_LIMIT_MS = 10 * 60_000;

export interface Source {
  readonly name: string;
  /** Returns the file or folder that is to enter the cache, somewhere in the empty `folder`. */
  fetchInto(folder: string): Promise<string>;
}

interface Package {
  /** As a sentence names it. */
  readonly title: string;
  /** A file or a folder in the cache. */
  readonly cached: string;
  /** The path of the program in that folder, or '' if the file is the program. */
  readonly program: string;
  readonly sources: readonly Source[];
  readonly howToInstall: string;
}

/** Runs a tool from PATH in `folder`. */
export type RunTool = (name: string, args: readonly string[], folder: string) => Promise<void>;

export function inCache(env: Environment, name: string): string {
  return path.join(longhaulHome(env), 'cache', name);
}

/** The path of the package's program. Of several processes that ask at once, one installs it. */
export async function obtain(wanted: Package, notify: (line: string) => void): Promise<string> {
  const program = path.join(wanted.cached, wanted.program);
  if (await executable(program)) return program;
  await withLock(`${wanted.cached}.lock`, notify, async () => {
    if (!(await executable(program))) await install(wanted, notify);
  });
  return program;
}

async function install(wanted: Package, notify: (line: string) => void): Promise<void> {
  const { title, cached } = wanted;
  notify(`Installing ${title} as ${cached}. This happens once.`);
  const staging = `${cached}.staging`;
  const failures = ['PATH: not there', `${cached}: not there`];
  await fs.mkdir(staging, { recursive: true });
  try {
    for (const source of wanted.sources) {
      try {
        // A folder for each try, since the package manager of an interrupted install may still be writing to its own.
        const folder = await fs.mkdtemp(path.join(staging, 'try-'));
        return await admit(await source.fetchInto(folder), `${folder}.draft`, wanted);
      } catch (error) {
        failures.push(`${source.name}: ${messageOf(error).trim().replaceAll('\n', '\n    ')}`);
      }
    }
  } finally {
    await fs.rm(staging, { recursive: true, force: true, maxRetries: 3 });
  }
  const tried = failures.map((failure) => `  ${failure}\n`).join('');
  throw new UserError(`Longhaul needs ${title} and could not get it. It tried:\n${tried}${wanted.howToInstall}`);
}

/** Only a program that is whole, on disk, and runs away from where it was unpacked enters the cache. */
async function admit(fetched: string, draft: string, { cached, program }: Package): Promise<void> {
  await fs.rename(fetched, draft);
  const handle = await fs.open(path.join(draft, program));
  await handle.sync().finally(() => handle.close());
  await promisify(execFile)(path.join(draft, program), ['--version'], { env: {}, timeout: INSTALL_LIMIT_MS });
  await fs.rm(cached, { recursive: true, force: true });
  await fs.rename(draft, cached);
}

/** Neither a tool nor what it runs in turn comes from the `writable` folders. */
export function toolsOf(env: Environment, writable: readonly string[] = []): RunTool {
  const PATH = trustedFolders(env, writable).join(path.delimiter);
  return async (name, args, cwd) => {
    const tool = await findProgram(name, env, writable);
    if (!tool) throw new Error(`no \`${name}\` on PATH`);
    await promisify(execFile)(tool, args, { cwd, env: { ...env, PATH }, timeout: INSTALL_LIMIT_MS });
  };
}

/** The package managers check what they fetch against the channel's digests. `kept` is a path in the environment. */
export function condaForge(run: RunTool, spec: string, kept: string): Source[] {
  return ['micromamba', 'conda'].map((manager) => ({
    name: `conda-forge, with ${manager}`,
    async fetchInto(folder) {
      const prefix = path.join(folder, 'env');
      const channel = ['--override-channels', '--channel', 'conda-forge'];
      await run(manager, ['create', '--yes', '--quiet', '--prefix', prefix, ...channel, spec], folder);
      return path.join(prefix, kept);
    },
  }));
}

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
    const real = realpathSync.native(file);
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
  // Most folders of PATH lack it, and the thread pool and an exception would cost ten times more.
  if (!existsSync(file)) return undefined;
  try {
    accessSync(file, fs.constants.X_OK);
    return statSync(file).isFile() ? file : undefined;
  } catch {
    return undefined;
  }
}
