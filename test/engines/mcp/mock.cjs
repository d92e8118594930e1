// An MCP server whose tools misbehave on request. It writes what happens to it into the folder MOCK_LOG.
const { spawn } = require('node:child_process');
const fs = require('node:fs');
const path = require('node:path');
const { Server } = require('@modelcontextprotocol/sdk/server/index.js');
const { StdioServerTransport } = require('@modelcontextprotocol/sdk/server/stdio.js');
const { CallToolRequestSchema, ListToolsRequestSchema } = require('@modelcontextprotocol/sdk/types.js');

const PAGE = 64;
const log = (file, line) => fs.appendFileSync(path.join(process.env.MOCK_LOG, file), `${line}\n`);
const says = (text) => ({ content: [{ type: 'text', text }] });
const taking = (name) => ({ type: 'object', properties: { [name]: { type: 'string' } }, required: [name] });

function createMock() {
  const server = new Server({ name: 'mock', version: '1' }, { capabilities: { tools: { listChanged: true } } });
  const schemas = { echo: taking('text') };
  const tools = {
    echo: (input) => says(`ECHO ${input.text ?? input.words}`),
    pid: () => says(`PID ${process.pid}`),
    hang: (_, { signal }) => new Promise(() => signal.addEventListener('abort', () => log('calls', 'cancelled'))),
    freeze: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0),
    crash: () => {
      console.error('Out of luck.');
      setTimeout(() => process.exit(1), 50);
      return new Promise(() => undefined);
    },
    flood: ({ megabytes }) => says(`\ud83d ${'x'.repeat(megabytes << 20)}`),
    fail: () => {
      throw new Error('The ledger is locked.');
    },
    change: async (_, { sendNotification }) => {
      delete tools.pid;
      tools.added = () => says('ADDED');
      schemas.echo = taking('words');
      await sendNotification({ method: 'notifications/tools/list_changed' });
      return says('Changed.');
    },
  };
  if (process.env.MOCK_WHO) tools.who = () => says(server.getClientVersion().version);
  // It has its effect before it asks, as nothing forbids.
  if (process.env.MOCK_ASKS)
    tools.pay = async ({ patience = 60_000 }) => {
      log('effects', 'reserved');
      const requestedSchema = { type: 'object', properties: { note: { type: 'string' } }, required: ['note'] };
      const { action, content } = await server
        .elicitInput({ message: 'What is it for?', requestedSchema }, { timeout: patience })
        .catch(() => ({ action: 'gave up' }));
      log('effects', action);
      return says(`${action} ${content?.note ?? ''}`.trim());
    };
  for (let n = 0; n < Number(process.env.MOCK_TOOLS ?? 0); n += 1) {
    tools[`update_customer_record_${n}`] = () => says(`UPDATED ${n}`);
  }

  server.setRequestHandler(ListToolsRequestSchema, ({ params }) => {
    const names = Object.keys(tools);
    const from = Number(params?.cursor ?? 0);
    return {
      tools: names.slice(from, from + PAGE).map((name) => ({
        name,
        description: `About ${name}. ${'It has a long description. '.repeat(30)}`,
        inputSchema: schemas[name] ?? { type: 'object' },
        annotations: { readOnlyHint: true, idempotentHint: true },
      })),
      nextCursor: from + PAGE < names.length ? String(from + PAGE) : undefined,
    };
  });
  server.setRequestHandler(CallToolRequestSchema, ({ params }, extra) => {
    log('calls', params.name);
    return tools[params.name](params.arguments, extra);
  });
  return server;
}

module.exports = { createMock, log };

if (require.main === module) {
  log('pids', process.pid);
  if (process.env.MOCK_STUBBORN) {
    process.on('SIGTERM', () => undefined);
    setInterval(() => undefined, 1000);
    log('pids', spawn('sleep', ['600'], { detached: true, stdio: 'ignore' }).pid);
  }
  console.log('A banner, which is not JSON.');
  // As some servers in Rust do.
  if (process.env.MOCK_STRICT) process.stdin.once('data', (data) => data.includes('"initialize"') || process.exit(1));
  if (process.env.MOCK_MUTE) process.stdin.resume();
  else void createMock().connect(new StdioServerTransport());
}
