import fs from 'node:fs/promises';
import path from 'node:path';
import { UserError } from '../../core/errors';
import { executable, findProgram } from '../../platform/programs/find';
import {
  condaForge,
  inCache,
  INSTALL_LIMIT_MS,
  obtain,
  type RunTool,
  type Source,
  toolsOf,
} from '../../platform/programs/install';
import type { Environment } from '../../settings/home';

const OFFICIAL_DOWNLOAD = 'https://temporal.download/cli/archive/latest';
const HOW_TO_INSTALL =
  'Install it with `brew install temporal` or from https://docs.temporal.io/cli, ' +
  'then put it on PATH or name it in TEMPORAL_CLI_PATH.';

/** The path of the Temporal CLI, which is installed in Longhaul's cache if the machine has none. */
export async function findTemporalCli(
  env: Environment,
  notify: (line: string) => void,
  downloadUrl = OFFICIAL_DOWNLOAD,
): Promise<string> {
  const found = await installedTemporalCli(env);
  if (found) return found;

  const run = toolsOf(env);
  const sources = [...condaForge(run, 'temporalio-cli', 'bin/temporal'), download(downloadUrl, run)];
  const cached = inCache(env, 'temporal');
  return obtain({ title: 'the Temporal CLI', cached, program: '', sources, howToInstall: HOW_TO_INSTALL }, notify);
}

export async function installedTemporalCli(env: Environment): Promise<string | undefined> {
  if (env.TEMPORAL_CLI_PATH) return chosenByUser(path.resolve(env.TEMPORAL_CLI_PATH));
  return (await findProgram('temporal', env)) ?? executable(inCache(env, 'temporal'));
}

async function chosenByUser(file: string): Promise<string> {
  if (await executable(file)) return file;
  throw new UserError(`TEMPORAL_CLI_PATH names ${file}, which is not an executable file. Correct it or unset it.`);
}

function download(baseUrl: string, run: RunTool): Source {
  const url = `${baseUrl}?platform=${process.platform}&arch=${process.arch === 'x64' ? 'amd64' : process.arch}`;
  return {
    name: url,
    async fetchInto(folder) {
      const response = await fetch(url, { signal: AbortSignal.timeout(INSTALL_LIMIT_MS) }).catch((error: Error) => {
        throw error.cause ?? error; // The message of fetch itself is only "fetch failed".
      });
      if (!response.ok || !response.body) throw new Error(`HTTP ${response.status}`);
      await fs.writeFile(path.join(folder, 'temporal.tar.gz'), response.body);
      await run('tar', ['-xzf', 'temporal.tar.gz', 'temporal'], folder);
      return path.join(folder, 'temporal');
    },
  };
}
