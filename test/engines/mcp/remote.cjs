// The mock over HTTP on loopback. With MOCK_OAUTH, it is behind the SDK's authorisation server, on another port.
const { randomUUID } = require('node:crypto');
const fs = require('node:fs');
const { createServer } = require('node:http');
const path = require('node:path');
const { InvalidGrantError } = require('@modelcontextprotocol/sdk/server/auth/errors.js');
const { mcpAuthRouter } = require('@modelcontextprotocol/sdk/server/auth/router.js');
const { createMcpExpressApp } = require('@modelcontextprotocol/sdk/server/express.js');
const { SSEServerTransport } = require('@modelcontextprotocol/sdk/server/sse.js');
const { StreamableHTTPServerTransport } = require('@modelcontextprotocol/sdk/server/streamableHttp.js');
const { createMock, log } = require('./mock.cjs');

const fileOf = (name) => path.join(process.env.MOCK_LOG, name);
const holds = (name, token) => fs.existsSync(fileOf(name)) && fs.readFileSync(fileOf(name), 'utf8') === token;

async function listen(handler, port = 0) {
  const server = createServer(handler).listen(port, '127.0.0.1');
  await new Promise((resolve) => server.once('listening', resolve));
  return `http://127.0.0.1:${server.address().port}`;
}

/** The valid tokens are the files `access` and `refresh`, so a test revokes one by removing it. */
function issue(grant) {
  const [access_token, refresh_token] = [randomUUID(), randomUUID()];
  fs.writeFileSync(fileOf('access'), access_token);
  fs.writeFileSync(fileOf('refresh'), refresh_token);
  log('grants', grant);
  return { access_token, refresh_token, token_type: 'Bearer' };
}

async function authorisationServer() {
  const clients = new Map();
  const challenges = new Map();
  const provider = {
    clientsStore: {
      getClient: (id) => clients.get(id),
      registerClient: (client) => clients.set(client.client_id, client).get(client.client_id),
    },
    authorize(_, { redirectUri, state, codeChallenge }, response) {
      const code = randomUUID();
      challenges.set(code, codeChallenge);
      response.redirect(`${redirectUri}?${new URLSearchParams({ code, state }).toString()}`);
    },
    challengeForAuthorizationCode: (_, code) => challenges.get(code),
    exchangeAuthorizationCode: () => issue('code'),
    exchangeRefreshToken(_, token) {
      if (!holds('refresh', token)) throw new InvalidGrantError('This refresh token is used up.');
      return issue('refresh');
    },
  };
  const app = createMcpExpressApp();
  const url = await listen((request, response) => {
    log('teams-at-issuer', request.headers['x-team'] ?? 'none');
    app(request, response);
  });
  app.use(mcpAuthRouter({ provider, issuerUrl: new URL(url) }));
  return `${url}/`;
}

async function main() {
  const issuer = process.env.MOCK_OAUTH && (await authorisationServer());
  const sessions = new Map();
  const base = await listen(
    async (request, response) => {
      const url = new URL(request.url, base);
      log('teams', request.headers['x-team'] ?? 'none');
      if (url.pathname === '/about') {
        return response.end(JSON.stringify({ resource: `${base}/mcp`, authorization_servers: [issuer] }));
      }
      if (issuer && !holds('access', request.headers.authorization?.slice('Bearer '.length))) {
        return response.writeHead(401, { 'www-authenticate': `Bearer resource_metadata="${base}/about"` }).end();
      }
      if (url.pathname === '/sse') {
        const transport = new SSEServerTransport('/messages', response);
        sessions.set(transport.sessionId, transport);
        return createMock().connect(transport);
      }
      if (url.pathname === '/messages') {
        return sessions.get(url.searchParams.get('sessionId')).handlePostMessage(request, response);
      }
      const id = request.headers['mcp-session-id'];
      if (id)
        return sessions.has(id) ? sessions.get(id).handleRequest(request, response) : response.writeHead(404).end();
      const transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (newId) => sessions.set(newId, transport),
        onsessionclosed: () => log('calls', 'farewell'),
      });
      await createMock().connect(transport);
      return transport.handleRequest(request, response);
    },
    Number(process.env.MOCK_PORT ?? 0),
  );
  console.log(base);
}

void main();
