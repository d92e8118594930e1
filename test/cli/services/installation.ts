import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { ServiceRegistry } from '../../../src/cli/services/service-registry';
import { runningServices } from '../../../src/cli/services/services';
import type { Environment } from '../../../src/core/environment';
import { isRunning, type ProcessIdentity, ps } from '../../../src/platform/processes/process-identity';
import { Program } from '../../support/rig/program';
import { SCRIPTED_KEY, ScriptedModel } from '../../support/rig/scripted-model';
import { afterTest, scratch, until } from '../../support/scratch';

const ROOT = path.join(__dirname, '../../..');

const NO_NAMESPACES = '#!/bin/sh\necho "bwrap: No permissions to create new namespace" >&2\nexit 1\n';

export const KEY = 'sk-test-first-key';

/** As the ports of an earlier server, these keep a test away from the usual ones, which the developer may be using. */
export const ports = { port: 0, uiPort: 0 };

/** A private copy of the built command line, with a HOME and a LONGHAUL_HOME of its own. */
export function installation({ hasNamespaces = true } = {}) {
  const folder = scratch({
    'project/README.md': '',
    'state/services/server.json': JSON.stringify({ pid: process.pid, ports }),
  });
  for (const name of ['dist', 'package.json']) fs.cpSync(path.join(ROOT, name), folder.path(name), { recursive: true });
  fs.symlinkSync(path.join(ROOT, 'node_modules'), folder.path('node_modules'));
  const bubblewrap = folder.path('bin/bwrap');
  fs.mkdirSync(folder.path('bin'));
  if (!hasNamespaces) fs.writeFileSync(bubblewrap, NO_NAMESPACES, { mode: 0o755 });
  const entry = folder.path('dist/scripts/longhaul.js');
  const env = {
    PATH: [folder.path('bin'), process.env.PATH].join(path.delimiter),
    HOME: folder.dir,
    LONGHAUL_HOME: folder.path('state'),
    TEMPORAL_CLI_PATH: process.env.TEMPORAL_CLI_PATH,
    ANTHROPIC_API_KEY: KEY,
    ANTHROPIC_BASE_URL: 'http://127.0.0.1:1',
  };
  const registry = new ServiceRegistry(env);

  const longhaul = (command: string, overrides: Environment = {}) =>
    new Promise<{ ok: boolean; output: string }>((resolve) => {
      const options = { cwd: folder.path('project'), env: { ...env, ...overrides } };
      execFile(process.execPath, [entry, command], options, (error, stdout, stderr) => {
        resolve({ ok: !error, output: stdout + stderr });
      });
    });
  afterTest(() => longhaul('down'));

  /** Fails unless all three processes run. */
  async function state() {
    const [keeper, server, worker] = await Promise.all([
      registry.keeper.running(),
      registry.server.running(),
      registry.worker.running(),
    ]);
    const endpoints = await runningServices(env);
    if (!keeper || !server || !worker || !endpoints) throw new Error('Not all of the services run.');
    return { keeper, server, worker, ...endpoints };
  }

  return {
    folder,
    env,
    registry,
    longhaul,
    state,
    up: async (overrides?: Environment) => {
      const { ok, output } = await longhaul('up', overrides);
      if (!ok) throw new Error(output);
      return state();
    },
    /** The command lines of this installation's processes, as the system lists them and whatever the pid files say. */
    processes: async () => {
      const lines = (await ps('-A', '-ww', '-o', 'command=')).split('\n');
      // A worker's own helpers show their paths until they have named themselves, and bubblewrap shows the server's.
      return lines.filter((line) => line.includes(folder.dir) && !/\/src\/platform\/|--unshare-net/.test(line));
    },
    /** Makes `code` the first thing that the worker's process does. */
    beforeWorker: (code: string) => {
      const main = fs.readFileSync(entry, 'utf8').replace(/^#!.*/, '');
      fs.writeFileSync(entry, `if (process.argv[2] === 'worker') { ${code} }\n${main}`);
    },
  };
}

/** An installation with a scripted model, and the two command lines of its owner. */
export async function installationWithModel(options?: Parameters<typeof installation>[0]) {
  const model = await ScriptedModel.start();
  afterTest(() => model.close());
  const installed = installation(options);
  const { folder, env, state } = installed;
  Object.assign(env, { ANTHROPIC_API_KEY: SCRIPTED_KEY, ANTHROPIC_BASE_URL: model.url });
  const cwd = folder.path('project');
  const cli = (args: string[], more: Environment = {}) =>
    new Program(process.execPath, [folder.path('dist/scripts/longhaul.js'), ...args], { cwd, env: { ...env, ...more } })
      .ended;
  const temporal = async (...args: string[]) =>
    new Program(env.TEMPORAL_CLI_PATH, [...args, '--address', (await state()).address], { cwd, env }).ended;
  return { ...installed, model, cwd, cli, temporal };
}

export async function crash(target: ProcessIdentity) {
  process.kill(target.pid, 'SIGKILL');
  await until(`process ${target.pid} to end`, async () => !(await isRunning(target)));
}
