import { randomUUID } from 'node:crypto';
import path from 'node:path';
import { serversIn } from '../../../src/engines/mcp/config';
import { outputOf } from '../../../src/engines/mcp/content';
import { mcpSettingsSchema } from '../../../src/engines/mcp/entry';
import { McpPool } from '../../../src/engines/mcp/pool';
import { McpServers } from '../../../src/engines/mcp/servers';
import { identify } from '../../../src/platform/processes/process-table';
import { Program } from '../../support/rig/program';
import { call } from '../../support/rig/script';
import { afterTest, scratch, until } from '../../support/scratch';

export const search = (query: string, more: object = {}) => call('ToolSearch', { query, ...more });
export const use = (tool: string, input: object = {}) => call(`mcp__mock__${tool}`, input);

/** The part of a scenario that gives it these servers, and allows their tools. */
export const serving = (mcpServers: Record<string, object>, mcp: object = {}) => ({
  mcpConfig: [JSON.stringify({ mcpServers })],
  allowedTools: Object.keys(mcpServers).map((name) => `mcp__${name}`),
  settings: { mcp },
});

export const official = (name: string, ...args: string[]) => ({
  command: process.execPath,
  args: [require.resolve(`@modelcontextprotocol/server-${name}/dist/index.js`), ...args],
});

export function localMock(env: Record<string, string> = {}, script = 'mock.cjs') {
  const log = scratch();
  const pids = () => log.lines('pids').map(Number);
  const alive = async () => (await Promise.all(pids().map(identify))).filter(Boolean);
  return {
    // A shell stays between the worker and the server, as npx does.
    entry: {
      command: 'sh',
      args: ['-c', '"$@"; exit', 'sh', process.execPath, path.join(__dirname, script)],
      env: { MOCK_LOG: log.dir, ...env },
    },
    pids,
    alive,
    effects: () => log.lines('effects'),
    calls: () => log.lines('calls'),
    gone: () => until('the processes of the server to end', async () => (await alive()).length === 0),
  };
}

export async function remoteMock(env: Record<string, string> = {}, log = scratch(), script = 'remote.cjs') {
  const options = { cwd: log.dir, env: { MOCK_LOG: log.dir, ...env } };
  const program = new Program(process.execPath, [path.join(__dirname, script)], options);
  afterTest(() => program.kill());
  const base = await until('the remote server', () => program.output.stdout.trim());
  return { base, log, program, entry: { type: 'http', url: `${base}/mcp` } };
}

/** These servers as a session's tools reach them, in a pool of their own. */
export function pooled(entries: Record<string, object>, settings: object = {}, home = scratch().dir) {
  const folder = scratch();
  const pool = new McpPool(home);
  afterTest(() => pool[Symbol.asyncDispose]());
  const session = () =>
    new McpServers(pool, {
      servers: serversIn(entries, 'test').found,
      cwd: folder.dir,
      settings: mcpSettingsSchema.parse(settings),
      environment: async () => ({ PATH: process.env.PATH, HOME: home }),
      isOffered: () => true,
      notify: () => undefined,
    });
  return {
    folder,
    session,
    survey: () => session().survey(new AbortController().signal),
    /** The output of a tool of the server `mock`, or else what became of the request, and why. */
    run: (tool: string, input = {}) =>
      session()
        .call(`mcp__mock__${tool}`, input, { id: randomUUID() })
        .then(
          async (result) => (await outputOf(result, folder.path('output'))).text,
          ({ outcome, message }) => `${outcome}: ${message}`,
        ),
  };
}
