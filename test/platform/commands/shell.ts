import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { SessionStore } from '../../../src/agent/state/session-store';
import { type Command, stderrKey } from '../../../src/platform/commands/command-runner';
import { Commands, SupervisorLink } from '../../../src/platform/commands/commands';
import { discardSandboxIn } from '../../../src/platform/sandbox/sandbox';
import { afterTest } from '../../support/scratch';

const SUPERVISOR = path.join(__dirname, '../../../dist/src/platform/commands/supervisor.js');

const shared = new SupervisorLink(SUPERVISOR);
afterAll(() => shared[Symbol.dispose]());

/** For a test that needs a second supervisor, or lets one go. */
export function ownSupervisor() {
  const link = new SupervisorLink(SUPERVISOR);
  afterTest(() => link[Symbol.dispose]());
  return link;
}

/** A session's commands under a real supervisor. Whatever they leave running is ended after the test. */
export function shellIn(
  home: string,
  defaults: Partial<Command> & { cwd: string },
  env: Record<string, string> = {},
  link = shared,
) {
  const store = new SessionStore({ home }, 'test');
  const commands = new Commands(store, link, async () => ({ PATH: process.env.PATH, ...env }));
  afterTest(async () => {
    await commands.endAll();
    await discardSandboxIn(store.folder);
  });
  const read = async (key: string) => (await store.outputs.excerpt(key, 100_000)).trimEnd();

  async function run(script: string, more: Partial<Command> = {}, key: string = randomUUID()) {
    const watcher = { signal: new AbortController().signal, progress: () => undefined };
    const exit = await commands.run(key, { script, timeoutMs: 30_000, ...defaults, ...more }, watcher);
    return { ...exit, output: await read(key), stderr: await read(stderrKey(key)) };
  }

  return { store, link, commands, read, run };
}
