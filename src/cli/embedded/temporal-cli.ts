import { execFile } from 'node:child_process';
import fs from 'node:fs/promises';
import path from 'node:path';
import { promisify } from 'node:util';
import { messageOf, UserError } from '../../core/errors';
import { type Environment, longhaulHome } from '../../settings/home';
import { withLock } from '../../workspace/lock';

const OFFICIAL_DOWNLOAD = 'https://temporal.download/cli/archive/latest';
const INSTALL_LIMIT_MS = 10 * 60_000;
const HOW_TO_INSTALL =
  'Install it with `brew install temporal` or from https://docs.temporal.io/cli, ' +
  'then put it on PATH or name it in TEMPORAL_CLI_PATH.';

interface Source {
  name: string;
  /** Returns the path of the program, somewhere in the empty `folder`. */
  fetchInto(folder: string): Promise<string>;
}

/** The path of the Temporal CLI, which is installed in Longhaul's cache if the machine has none. */
export async function findTemporalCli(
  env: Environment,
  notify: (line: string) => void,
  downloadUrl = OFFICIAL_DOWNLOAD,
): Promise<string> {
  const found = await installedTemporalCli(env);
  if (found) return found;

  const cached = cachedIn(env);
  const sources = [condaForge('micromamba', env), condaForge('conda', env), download(downloadUrl, env)];
  return withLock(`${cached}.lock`, notify, async () => (await executable(cached)) ?? install(cached, sources, notify));
}

export async function installedTemporalCli(env: Environment): Promise<string | undefined> {
  if (env.TEMPORAL_CLI_PATH) return chosenByUser(path.resolve(env.TEMPORAL_CLI_PATH));
  return (await onPath('temporal', env)) ?? executable(cachedIn(env));
}

function cachedIn(env: Environment): string {
  return path.join(longhaulHome(env), 'cache', 'temporal');
}

async function chosenByUser(file: string): Promise<string> {
  if (await executable(file)) return file;
  throw new UserError(`TEMPORAL_CLI_PATH names ${file}, which is not an executable file. Correct it or unset it.`);
}

async function install(cached: string, sources: Source[], notify: (line: string) => void): Promise<string> {
  notify(`Installing the Temporal CLI as ${cached}. This happens once.`);
  const staging = `${cached}.staging`;
  const failures = ['PATH: no `temporal` there', `${cached}: not there`];
  await fs.mkdir(staging, { recursive: true });
  try {
    for (const source of sources) {
      try {
        // A folder for each try, since the package manager of an interrupted install may still be writing to its own.
        const folder = await fs.mkdtemp(path.join(staging, 'try-'));
        await admit(await source.fetchInto(folder), `${folder}.temporal`, cached);
        return cached;
      } catch (error) {
        failures.push(`${source.name}: ${messageOf(error).trim().replaceAll('\n', '\n    ')}`);
      }
    }
  } finally {
    await fs.rm(staging, { recursive: true, force: true, maxRetries: 3 });
  }
  const tried = failures.map((failure) => `  ${failure}\n`).join('');
  throw new UserError(`Longhaul needs the Temporal CLI and could not get it. It tried:\n${tried}${HOW_TO_INSTALL}`);
}

/** Only a program that is whole, on disk, and runs away from its package enters the cache. */
async function admit(program: string, draft: string, cached: string): Promise<void> {
  await fs.rename(program, draft);
  const handle = await fs.open(draft);
  await handle.sync().finally(() => handle.close());
  await run(draft, ['--version'], {});
  await fs.rename(draft, cached);
}

function condaForge(manager: string, env: Environment): Source {
  return {
    name: `conda-forge, with ${manager}`,
    async fetchInto(folder) {
      const program = await onPath(manager, env);
      if (!program) throw new Error(`no \`${manager}\` on PATH`);
      const prefix = path.join(folder, 'env');
      const channel = ['--override-channels', '--channel', 'conda-forge'];
      await run(program, ['create', '--yes', '--quiet', '--prefix', prefix, ...channel, 'temporalio-cli'], env);
      return path.join(prefix, 'bin', 'temporal');
    },
  };
}

function download(baseUrl: string, env: Environment): Source {
  const url = `${baseUrl}?platform=${process.platform}&arch=${process.arch === 'x64' ? 'amd64' : process.arch}`;
  return {
    name: url,
    async fetchInto(folder) {
      const response = await fetch(url, { signal: AbortSignal.timeout(INSTALL_LIMIT_MS) }).catch((error: Error) => {
        throw error.cause ?? error; // The message of fetch itself is only "fetch failed".
      });
      if (!response.ok || !response.body) throw new Error(`HTTP ${response.status}`);
      const archive = path.join(folder, 'temporal.tar.gz');
      await fs.writeFile(archive, response.body);
      await run('tar', ['-xzf', archive, '-C', folder, 'temporal'], { PATH: env.PATH });
      return path.join(folder, 'temporal');
    },
  };
}

async function run(program: string, args: string[], env: Environment): Promise<void> {
  await promisify(execFile)(program, args, { env, timeout: INSTALL_LIMIT_MS });
}

async function onPath(name: string, env: Environment): Promise<string | undefined> {
  // A relative entry would let the repository in which Longhaul is run supply the program.
  const folders = (env.PATH ?? '').split(path.delimiter).filter((folder) => path.isAbsolute(folder));
  const candidates = await Promise.all(folders.map((folder) => executable(path.join(folder, name))));
  return candidates.find(Boolean);
}

async function executable(file: string): Promise<string | undefined> {
  try {
    await fs.access(file, fs.constants.X_OK);
    return (await fs.stat(file)).isFile() ? file : undefined;
  } catch {
    return undefined;
  }
}
