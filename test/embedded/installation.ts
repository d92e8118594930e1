import { execFile } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { Roster } from '../../src/cli/embedded/roster';
import { runningServices } from '../../src/cli/embedded/services';
import type { Environment } from '../../src/settings/home';
import { isRunning, type ProcessIdentity, ps } from '../../src/workspace/process-identity';
import { afterTest, scratch, until } from '../support/scratch';

const ROOT = path.join(__dirname, '../..');

export const KEY = 'sk-test-first-key';

/** As the ports of an earlier server, these keep a test away from the usual ones, which the developer may be using. */
export const ports = { port: 0, uiPort: 0 };

/** A private copy of the built command line, with a HOME and a LONGHAUL_HOME of its own. */
export function installation() {
  const folder = scratch({
    'project/README.md': '',
    'state/services/server.json': JSON.stringify({ pid: process.pid, ports }),
  });
  for (const name of ['dist', 'package.json']) fs.cpSync(path.join(ROOT, name), folder.path(name), { recursive: true });
  fs.symlinkSync(path.join(ROOT, 'node_modules'), folder.path('node_modules'));
  const entry = folder.path('dist/scripts/longhaul.js');
  const env = {
    HOME: folder.dir,
    LONGHAUL_HOME: folder.path('state'),
    TEMPORAL_CLI_PATH: process.env.TEMPORAL_CLI_PATH,
    ANTHROPIC_API_KEY: KEY,
    ANTHROPIC_BASE_URL: 'http://127.0.0.1:1',
  };
  const roster = new Roster(env);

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
      roster.keeper.running(),
      roster.server.running(),
      roster.worker.running(),
    ]);
    const endpoints = await runningServices(env);
    if (!keeper || !server || !worker || !endpoints) throw new Error('Not all of the services run.');
    return { keeper, server, worker, ...endpoints };
  }

  return {
    folder,
    env,
    roster,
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
      // A worker's own helpers show their paths until they have named themselves.
      return lines.filter((line) => line.includes(folder.dir) && !line.includes('/src/workspace/'));
    },
    /** Makes `code` the first thing that the worker's process does. */
    beforeWorker: (code: string) => {
      const main = fs.readFileSync(entry, 'utf8').replace(/^#!.*/, '');
      fs.writeFileSync(entry, `if (process.argv[2] === 'worker') { ${code} }\n${main}`);
    },
  };
}

export async function crash(target: ProcessIdentity) {
  process.kill(target.pid, 'SIGKILL');
  await until(`process ${target.pid} to end`, async () => !(await isRunning(target)));
}
