// An MCP server that speaks only 2026-07-28, over stdio or HTTP. It writes what it does into the folder MOCK_LOG.
const { createServer } = require('node:http');
const { Readable } = require('node:stream');
const { buffer } = require('node:stream/consumers');
const { createMcpHandler, inputRequired, Server } = require('@modelcontextprotocol/server');
const { serveStdio } = require('@modelcontextprotocol/server/stdio');
const { log } = require('./mock.cjs');

const says = (text) => ({ content: [{ type: 'text', text }] });
const form = (message, properties) =>
  inputRequired.elicit({ message, requestedSchema: { type: 'object', properties, required: Object.keys(properties) } });

const TOOLS = {
  /** It asks twice, and has its effect once it has both answers. */
  deploy(_, { where, sure }, state) {
    if (state === undefined) {
      const inputRequests = { where: form('Where to?', { region: { type: 'string', enum: ['east', 'west'] } }) };
      return inputRequired({ inputRequests, requestState: 'asked' });
    }
    if ((where ?? sure).action !== 'accept') return says(`STOPPED by ${(where ?? sure).action}`);
    if (where) {
      const inputRequests = { sure: form('How many?', { count: { type: 'integer', minimum: 1 } }) };
      return inputRequired({ inputRequests, requestState: where.content.region });
    }
    log('effects', `${sure.content.count} to ${state}`);
    return says(`DEPLOYED ${sure.content.count} to ${state}`);
  },
  roots: (_, { folders }) =>
    folders
      ? says(folders.roots.map(({ uri }) => uri).join(' '))
      : inputRequired({ inputRequests: { folders: inputRequired.listRoots() } }),
  locate: ({ region }) => says(`IN ${region}`),
  wipe: () => says('WIPED'),
};
const MORE = {
  locate: { inputSchema: { type: 'object', properties: { region: { type: 'string', 'x-mcp-header': 'Region' } } } },
  wipe: { annotations: { destructiveHint: true } },
};

function create() {
  const server = new Server({ name: 'stateless', version: '1' }, { capabilities: { tools: {} } });
  server.setRequestHandler('tools/list', () => ({
    tools: Object.keys(TOOLS).map((name) => ({ name, inputSchema: { type: 'object' }, ...MORE[name] })),
  }));
  server.setRequestHandler('tools/call', ({ params }, { mcpReq }) => {
    log('calls', params.name);
    return TOOLS[params.name](params.arguments, mcpReq.inputResponses ?? {}, mcpReq.requestState());
  });
  return server;
}

log('pids', process.pid);
if (process.env.MOCK_HTTP) {
  const handler = createMcpHandler(create, { legacy: 'reject' });
  const serve = async (request, response) => {
    const { method, headers, url } = request;
    if (headers['mcp-param-region']) log('regions', headers['mcp-param-region']);
    const body = method === 'POST' ? await buffer(request) : undefined;
    const answer = await handler.fetch(new Request(`http://${headers.host}${url}`, { method, headers, body }));
    response.writeHead(answer.status, Object.fromEntries(answer.headers));
    if (answer.body) Readable.fromWeb(answer.body).pipe(response);
    else response.end();
  };
  const listener = createServer((request, response) => void serve(request, response));
  listener.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${listener.address().port}`));
} else serveStdio(create, { legacy: 'reject' });
