import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { ServiceRegistry } from '../../../src/cli/services/service-registry';
import { runningServices } from '../../../src/cli/services/services';
import type { Environment } from '../../../src/core/environment';
import { isRunning, type ProcessIdentity, ps } from '../../../src/platform/processes/process-table';
import { Program } from '../../support/rig/program';
import { SCRIPTED_KEY, ScriptedModel } from '../../support/rig/scripted-model';
import { afterTest, until } from '../../support/scratch';

const ROOT = path.join(__dirname, '../../..');

const NO_NAMESPACES = '#!/bin/sh\necho "bwrap: No permissions to create new namespace" >&2\nexit 1\n';

export const NO_KEY = { ANTHROPIC_API_KEY: undefined };

/** As the ports of an earlier server, these keep a test away from the usual ones, which the developer may be using. */
export const ports = { port: 0, uiPort: 0 };

export type Installation = Awaited<ReturnType<typeof install>>;

/** An installation for the current test. */
export async function installation() {
  const installed = await install();
  afterTest(installed.remove);
  return installed;
}

/** A private copy of the built command line, with a HOME, a LONGHAUL_HOME and a scripted model of its own. */
export async function install(variables: Environment = {}) {
  const dir = fs.realpathSync(fs.mkdtempSync(path.join(tmpdir(), 'longhaul-test-')));
  const at = (name: string) => path.join(dir, name);
  const read = (name: string) => fs.readFileSync(at(name), 'utf8');
  for (const name of ['bin', 'project', 'state/services']) fs.mkdirSync(at(name), { recursive: true });
  fs.writeFileSync(at('state/services/server.json'), JSON.stringify({ pid: process.pid, ports }));
  execFileSync('cp', ['-R', 'dist', 'package.json', dir], { cwd: ROOT });
  fs.symlinkSync(path.join(ROOT, 'node_modules'), at('node_modules'));

  const model = await ScriptedModel.start();
  const [entry, cwd] = [at('dist/scripts/longhaul.js'), at('project')];
  const env: Environment = {
    PATH: [at('bin'), process.env.PATH].join(path.delimiter),
    HOME: dir,
    LONGHAUL_HOME: at('state'),
    TEMPORAL_CLI_PATH: process.env.TEMPORAL_CLI_PATH,
    ANTHROPIC_API_KEY: SCRIPTED_KEY,
    ANTHROPIC_BASE_URL: model.url,
    LONGHAUL_KEEP_AWAKE: '0',
    ...variables,
  };
  const registry = new ServiceRegistry(env);
  const start = (args: string[], more: Environment = {}) =>
    new Program(process.execPath, [entry, ...args], { cwd, env: { ...env, ...more } });
  const longhaul = (args: string[], more?: Environment) => start(args, more).ended;

  /** Fails unless all three processes run. */
  async function state() {
    const [manager, server, worker, endpoints] = await Promise.all([
      registry.manager.running(),
      registry.server.running(),
      registry.worker.running(),
      runningServices(env),
    ]);
    if (!manager || !server || !worker || !endpoints) throw new Error('Not all of the services run.');
    return { manager, server, worker, ...endpoints };
  }

  return {
    at,
    read,
    entry,
    cwd,
    env,
    model,
    registry,
    start,
    longhaul,
    state,
    up: async (more?: Environment) => {
      const { code, stderr } = await longhaul(['up'], more);
      if (code !== 0) throw new Error(stderr);
      return state();
    },
    /** The command lines of this installation's processes, as the system lists them and whatever the pid files say. */
    processes: async () => {
      const lines = (await ps('-A', '-ww', '-o', 'command=')).split('\n');
      // A worker's own helpers show their paths until they have named themselves, and bubblewrap shows the server's.
      return lines.filter((line) => line.includes(dir) && !/\/src\/platform\/|--unshare-net/.test(line));
    },
    /** The files under LONGHAUL_HOME that hold `text`. */
    filesWith: (text: string) =>
      fs
        .readdirSync(at('state'), { recursive: true, encoding: 'utf8' })
        .map((name) => `state/${name}`)
        .filter((name) => fs.statSync(at(name), { throwIfNoEntry: false })?.isFile() && read(name).includes(text)),
    /** Makes `code` the first thing that the worker's process does. */
    beforeWorker: (code: string) => {
      const main = fs.readFileSync(entry, 'utf8').replace(/^#!.*/, '');
      fs.writeFileSync(entry, `if (process.argv[2] === 'worker') { ${code} }\n${main}`);
    },
    breakBubblewrap: () => fs.writeFileSync(at('bin/bwrap'), NO_NAMESPACES, { mode: 0o755 }),
    remove: async () => {
      await longhaul(['down']);
      model.close();
      await fs.promises.rm(dir, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}

export async function crash(target: ProcessIdentity) {
  process.kill(target.pid, 'SIGKILL');
  await until(`process ${target.pid} to end`, async () => !(await isRunning(target)));
}
