import { createHash } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import {
  condaForge,
  executable,
  findProgram,
  inCache,
  INSTALL_LIMIT_MS,
  obtain,
  type RunTool,
  type Source,
  toolsOf,
} from '../../platform/programs/install';

const VERSION = '1.7.0';

interface Release {
  readonly url: string;
  /** The SHA-256 of the archive for each platform. */
  readonly digests: Readonly<Record<string, string>>;
}

const RELEASE: Release = {
  url: `https://github.com/temporalio/cli/releases/download/v${VERSION}`,
  digests: {
    linux_amd64: '8b5de72e622f4ae062d0d5d948ca398de6212d63b2f25766a1cb810a3dc2d0ed',
    linux_arm64: 'f78d8cf0353b4e04c9024f11e66eaba372f07efe9956de0f41cf03bd31c302f3',
    darwin_amd64: 'a289156e464bdbb667a125b5e94abeab98a74814771ea4828731970cab4e907c',
    darwin_arm64: '88a59ea7b1a51309a873e2a914360865123d5b36528d55f8d7c34c6d79007fda',
  },
};

const HOW_TO_INSTALL =
  'Install it with `brew install temporal` or from https://docs.temporal.io/cli, ' +
  'then put it on PATH or name it in TEMPORAL_CLI_PATH.';

/** The path of the Temporal CLI, which is installed in Longhaul's cache if the machine has none. */
export async function findTemporalCli(
  env: Environment,
  notify: (line: string) => void,
  release = RELEASE,
): Promise<string> {
  const found = await installedTemporalCli(env);
  if (found) return found;

  const run = toolsOf(env);
  const sources = [...condaForge(run, `temporalio-cli=${VERSION}`, 'bin/temporal'), download(release, run)];
  const cached = inCache(env, 'temporal');
  return obtain({ title: 'the Temporal CLI', cached, program: '', sources, howToInstall: HOW_TO_INSTALL }, notify);
}

export async function installedTemporalCli(env: Environment): Promise<string | undefined> {
  if (!env.TEMPORAL_CLI_PATH) return (await findProgram('temporal', env)) ?? executable(inCache(env, 'temporal'));
  const file = path.resolve(env.TEMPORAL_CLI_PATH);
  if (await executable(file)) return file;
  throw new UserError(`TEMPORAL_CLI_PATH names ${file}, which is not an executable file. Correct it or unset it.`);
}

function download(release: Release, run: RunTool): Source {
  const platform = `${process.platform}_${process.arch === 'x64' ? 'amd64' : process.arch}`;
  const url = `${release.url}/temporal_cli_${VERSION}_${platform}.tar.gz`;
  return {
    name: url,
    async fetchInto(folder) {
      const { outgoingFetch } = await import('../../platform/proxy/fetch.js');
      const response = await outgoingFetch(url, { signal: AbortSignal.timeout(INSTALL_LIMIT_MS) }).catch(
        (error: Error) => {
          throw error.cause ?? error; // The message of fetch itself is only "fetch failed".
        },
      );
      if (!response.ok) throw new Error(`HTTP ${response.status}`);
      const archive = Buffer.from(await response.arrayBuffer());
      const digest = createHash('sha256').update(archive).digest('hex');
      if (digest !== release.digests[platform]) throw new Error(`its SHA-256 is ${digest}, which is not the release's`);
      await fs.writeFile(path.join(folder, 'temporal.tar.gz'), archive);
      await run('tar', ['-xzf', 'temporal.tar.gz', 'temporal'], folder);
      return path.join(folder, 'temporal');
    },
  };
}
