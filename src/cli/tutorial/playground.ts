// A throwaway installation: the sample project, a home, services of its own and the stand-in model.
import { execFile } from 'node:child_process';
import fs from 'node:fs/promises';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import type { Environment } from '../../core/environment';
import { ignoring, messageOf } from '../../core/errors';
import { schemaModeline } from '../../features/batch/drafting/draft';
import { pick } from '../../platform/configuration/variables';
import { removeTree } from '../../platform/files/file-programs';
import { checkoutsHome } from '../../platform/git/checkout-folders';
import { workingPrograms } from '../../platform/sandbox/probe';
import { discardSandboxIn } from '../../platform/sandbox/sandbox';
import { COMMAND_LINE } from '../services/environment';
import { type Notify, ServiceRegistry } from '../services/service-registry';
import { down } from '../services/services';
import { findTemporalCli } from '../services/temporal-cli';
import { SAMPLE_JOB, sampleFiles } from './sample-project';
import { startStandInModel } from './stand-in-model';

const TERMINAL = /^(TERM|COLORTERM|NO_COLOR|LANG|LC_\w+)$/;
const AUTHOR = '[user]\n  name = Longhaul tutorial\n  email = tutorial@example.com\n';

export interface Playground extends AsyncDisposable {
  readonly project: string;
  /** Where the sample's slow build keeps its marks. */
  readonly buildFolder: string;
  /** It has none of the user's keys, settings or endpoints. */
  readonly env: Environment;
  readonly hasSandbox: boolean;
}

/** For where `longhaul plan` does not write it. */
export async function writeSampleJob({ project, hasSandbox }: Playground): Promise<void> {
  const file = path.join(project, 'job.yaml');
  const modeline = await schemaModeline(file, path.join(project, '.git'));
  await fs.writeFile(file, `${modeline}${SAMPLE_JOB}sandbox: ${hasSandbox}\n`);
}

export async function openPlayground(userEnv: Environment, notify: Notify): Promise<Playground> {
  // These two go into the user's own cache, so that they are installed only once.
  const temporalCli = await findTemporalCli(userEnv, notify);
  const sandbox = await workingPrograms(userEnv, [], notify).catch((error: unknown) =>
    notify(`The sandbox does not work here, so the sample's commands will run without it: ${messageOf(error)}\n`),
  );

  const dir = await fs.realpath(await fs.mkdtemp(path.join(tmpdir(), 'longhaul-tutorial-')));
  const at = (...names: string[]): string => path.join(dir, ...names);
  const model = await startStandInModel();
  const programs = [at('bin'), path.dirname(process.execPath), userEnv.PATH, sandbox && path.dirname(sandbox.program)];
  const env = {
    ...pick(userEnv, TERMINAL),
    PATH: programs.filter(Boolean).join(path.delimiter),
    HOME: dir,
    LONGHAUL_HOME: at('.longhaul'),
    LONGHAUL_KEEP_AWAKE: '0',
    TEMPORAL_CLI_PATH: temporalCli,
    ANTHROPIC_API_KEY: 'key-of-the-stand-in-model',
    ANTHROPIC_BASE_URL: `http://127.0.0.1:${(model.address() as AddressInfo).port}`,
  };
  const playground = {
    project: at('shop'),
    buildFolder: at('build'),
    env,
    hasSandbox: Boolean(sandbox),
    async [Symbol.asyncDispose]() {
      // A build that ended later would have its result stored, and so bring the folder back.
      await fs.writeFile(at('build', 'finish'), '').catch(ignoring('ENOENT'));
      await down(env);
      model.close().closeAllConnections();
      await discardSandboxes(env.LONGHAUL_HOME);
      await removeTree(dir);
    },
  };
  await furnish(dir, playground).catch(async (error: unknown) => {
    await playground[Symbol.asyncDispose]();
    throw error;
  });
  return playground;
}

async function furnish(home: string, { project, buildFolder, env }: Playground): Promise<void> {
  const { server, database } = new ServiceRegistry(env);
  const [bin, settings] = [path.join(home, 'bin'), path.join(home, '.claude')];
  for (const folder of [project, buildFolder, bin, settings, path.dirname(database)])
    await fs.mkdir(folder, { recursive: true, mode: 0o700 });
  await fs.symlink(COMMAND_LINE, path.join(bin, 'longhaul'));
  await fs.writeFile(path.join(home, '.gitconfig'), AUTHOR);
  const permissions = { additionalDirectories: [buildFolder] };
  await fs.writeFile(path.join(settings, 'settings.json'), JSON.stringify({ permissions }));
  // A server tries the ports of the last one, and 0 stands for any. That leaves the usual ones to the user's own server.
  await server.record({ pid: process.pid, startedAt: '', ready: false, attempt: 0, ports: { port: 0, uiPort: 0 } });

  for (const [name, content] of Object.entries(sampleFiles(buildFolder)))
    await fs.writeFile(path.join(project, name), content);
  const git = (...args: string[]): Promise<unknown> => promisify(execFile)('git', args, { cwd: project, env });
  await git('init', '--quiet', '--initial-branch=main');
  await git('add', '.');
  await git('commit', '--quiet', '--message', 'Add the shop');
}

/** Those of work that has not ended outlive its worker, with the commands in them. */
async function discardSandboxes(home: string): Promise<void> {
  for (const parent of [path.join(home, 'sessions'), path.join(checkoutsHome(home), 'worktrees')]) {
    const names = (await fs.readdir(parent).catch(ignoring('ENOENT'))) ?? [];
    await Promise.all(names.map((name) => discardSandboxIn(path.join(parent, name))));
  }
}
