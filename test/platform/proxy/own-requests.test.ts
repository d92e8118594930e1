import dns from 'node:dns';
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import net from 'node:net';
import path from 'node:path';
import undiciTimers from 'undici/lib/util/timers';
import { ModelRouter } from '../../../src/engines/model/model-router';
import { asPem, issue } from '../../../src/platform/proxy/certificates';
import { fetchIn, outgoingFetch } from '../../../src/platform/proxy/fetch';
import { fetchPage } from '../../../src/platform/web/fetch-page';
import { send } from '../../../src/platform/web/http';
import { LONGHAUL, Program } from '../../support/rig/program';
import { afterTest, scratch } from '../../support/scratch';
import { serve } from '../web/server';

const LOGIN = `Basic ${btoa('me:p@ss')}`;

async function listening(server: net.Server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close());
  return (server.address() as net.AddressInfo).port;
}

/** It looks up no name: every tunnel leads to `port` on loopback, and it answers a plain request itself. */
async function userProxy(port?: number) {
  const asked: string[] = [];
  const admits = ({ method, url, headers }: http.IncomingMessage) =>
    headers['proxy-authorization'] === LOGIN && asked.push(`${method} ${url}`);
  const server = http.createServer((request, response) =>
    response.writeHead(admits(request) ? 200 : 407, { connection: 'close' }).end('relayed'),
  );
  server.on('connect', (request, client: net.Socket) => {
    if (!admits(request) || !port) return client.end('HTTP/1.1 403 Forbidden\r\n\r\n');
    const upstream = net.connect(port, '127.0.0.1', () => client.write('HTTP/1.1 200 OK\r\n\r\n'));
    for (const socket of [client, upstream]) socket.on('error', () => undefined);
    return client.pipe(upstream).pipe(client);
  });
  return { url: `http://me:p%40ss@127.0.0.1:${await listening(server)}`, asked };
}

function setEnv(variables: Record<string, string>) {
  const before = { ...process.env };
  Object.assign(process.env, variables);
  afterTest(() => {
    for (const name of Object.keys(variables)) delete process.env[name];
    Object.assign(process.env, before);
  });
}

/** No name is asked of a real server. */
function resolving(addresses: Record<string, string>) {
  const lookUp = async (host: string) => {
    if (!addresses[host]) throw new Error('ENOTFOUND');
    return [{ address: addresses[host], family: 4 }];
  };
  jest.spyOn(dns.promises, 'lookup').mockImplementation(lookUp);
  jest.spyOn(dns, 'lookup').mockImplementation((host, { all }, done) => {
    void lookUp(host).then((found) => (all ? done(null, found) : done(null, found[0].address, 4)), done);
  });
  afterTest(() => jest.restoreAllMocks());
}

const CLIENTS = `
  const env = process.env;
  const { signal } = new AbortController();
  const { ModelRouter } = require('./engines/model/model-router');
  const ask = (more, model = 'claude-opus-5-6') =>
    new ModelRouter({ ...env, ...more }).stream({ model, messages: [] }, { stallMs: 60000, signal });
  const { destinationsIn } = require('./features/telemetry/destinations');
  const otlp = require('./features/telemetry/otlp').openOtlp(destinationsIn(env), env, console.error);
  otlp.send({ event: { type: 'notice' }, at: 1, labels: {}, attributes: {}, ends: [] });
  Promise.allSettled([
    ask({ ANTHROPIC_API_KEY: 'key', ANTHROPIC_BASE_URL: 'https://api.invalid' }),
    ask({ OPENAI_API_KEY: 'key', OPENAI_BASE_URL: 'https://openai.invalid' }, 'openai/gpt-5'),
    ask({ CLAUDE_CODE_USE_BEDROCK: '1', ANTHROPIC_BEDROCK_BASE_URL: 'https://bedrock.invalid' }),
    ask({ CLAUDE_CODE_USE_VERTEX: '1', ANTHROPIC_VERTEX_BASE_URL: 'https://vertex.invalid' }),
    require('./platform/web/fetch-page').fetchPage('https://page.invalid', { signal, mayVisit() {}, allowsPrivate: () => true }),
    require('./engines/mcp/http').fetchFor({ url: 'https://mcp.invalid', headers: {} })('https://mcp.invalid'),
    require('./platform/store/bucket').Bucket.from(env).blobs('a').replace('b', Buffer.alloc(3e6)),
    require('./cli/services/temporal-cli').findTemporalCli(env, () => {}, { url: 'https://download.invalid', digests: {} }),
    otlp.shutdown(),
  ]).then(() => process.exit());`;
const ROLE =
  '<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>ID</AccessKeyId>' +
  '<SecretAccessKey>S</SecretAccessKey><SessionToken>T</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>' +
  '</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>';

test('every client reaches its server over TLS through HTTPS_PROXY, whose password no server sees', async () => {
  const hosts = 'api bedrock download mcp openai otlp page s3 sts vertex'.split(' ').map((name) => `${name}.invalid`);
  const { authority, identity } = await issue(hosts);
  const seen: http.IncomingHttpHeaders[] = [];
  const server = https.createServer(identity, (request, response) => {
    seen.push(request.headers);
    request.resume().on('end', () => response.end(request.headers.host === 'sts.invalid' ? ROLE : ''));
  });
  const proxy = await userProxy(await listening(server));
  const home = scratch({ 'ca.pem': asPem([authority]), token: 'dummy' });
  const env = {
    HOME: home.dir,
    HTTPS_PROXY: proxy.url,
    NODE_EXTRA_CA_CERTS: home.path('ca.pem'),
    AWS_REGION: 'eu-west-1',
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_ROLE_ARN: 'arn:aws:iam::123456789012:role/dummy',
    AWS_WEB_IDENTITY_TOKEN_FILE: home.path('token'),
    AWS_ENDPOINT_URL_STS: 'https://sts.invalid',
    AWS_ENDPOINT_URL_S3: 'https://s3.invalid',
    LONGHAUL_STORE: 's3://bucket',
    CLAUDE_CODE_SKIP_VERTEX_AUTH: '1',
    CLOUD_ML_REGION: 'global',
    ANTHROPIC_VERTEX_PROJECT_ID: 'acme',
    OTEL_EXPORTER_OTLP_ENDPOINT: 'https://otlp.invalid',
  };

  const { stderr } = await new Program(process.execPath, ['-e', CLIENTS], {
    cwd: path.join(LONGHAUL, '../../src'),
    env,
  }).ended;

  expect([stderr, ...new Set(seen.map(({ host }) => String(host)).toSorted())]).toEqual([expect.any(String), ...hosts]);
  expect(seen.filter((headers) => 'proxy-authorization' in headers)).toEqual([]);
});

test('a plain request is handed to HTTP_PROXY, unless its host is in NO_PROXY or is this machine', async () => {
  const [proxy, direct] = [await userProxy(), await serve((response) => response.end())];
  resolving({ 'near.invalid': '127.0.0.1' });
  setEnv({ http_proxy: proxy.url, no_proxy: 'near.invalid' });

  for (const url of ['http://far.invalid:81/a?b', `http://near.invalid:${direct.port}/`, direct.url]) {
    await (await outgoingFetch(url)).text();
    (await send(new URL(url), { method: 'POST' }, '{}')).destroy();
  }

  expect(proxy.asked).toEqual(['GET http://far.invalid:81/a?b', 'POST http://far.invalid:81/a?b']);
  expect(direct.requests.map(({ headers }) => headers['proxy-authorization'])).toEqual(Array(4).fill(undefined));
});

test('behind a proxy, WebFetch still refuses what it can tell is private', async () => {
  const proxy = await userProxy();
  resolving({ 'inside.invalid': '127.0.0.9' });
  setEnv({ http_proxy: proxy.url, no_proxy: 'none.invalid' });
  const { signal } = new AbortController();
  const get = (host: string, isNamed = false) =>
    fetchPage(`http://${host}/`, { signal, mayVisit: async () => undefined, allowsPrivate: () => isNamed });

  for (const host of ['inside.invalid', '[::ffff:127.0.0.9]', 'wiki', 'wiki.', 'wiki.internal', 'app.localhost'])
    await expect(get(host)).rejects.toThrow('not a public address');
  expect(proxy.asked).toEqual([]);
  expect([await get('outside.invalid'), await get('wiki', true)]).toMatchObject([
    { text: 'relayed' },
    { text: 'relayed' },
  ]);
});

test("a proxy's refusal or a mistake in its URL is named, and its password is not", async () => {
  const proxy = await userProxy();
  const check = (HTTPS_PROXY: string) =>
    new ModelRouter({ ANTHROPIC_API_KEY: 'key', ANTHROPIC_BASE_URL: 'https://api.invalid', HTTPS_PROXY }).check(
      'model',
    );

  const found = [await check(proxy.url), await check(proxy.url.replace('http', 'ftp'))];

  expect(found).toEqual([
    { kind: 'unreachable', why: expect.stringContaining('answered 403 for api.invalid:443') },
    { kind: 'refused', why: expect.stringContaining('Check HTTPS_PROXY') },
  ]);
  expect(JSON.stringify(found)).not.toMatch(/p(@|%40)ss/);
});

test('a request may be silent for an hour, before its headers and after them', async () => {
  // The first step starts a timer that is new, and the second runs it out.
  const anHourPasses = () => [1000, 3_600_000].forEach((ms) => undiciTimers.tick(ms));
  let open: http.ServerResponse;
  const { url } = await serve((response) => {
    anHourPasses();
    (open = response).write('Wait. ');
  });

  const response = await fetchIn({})(url);
  anHourPasses();
  open.end('Done.');

  expect([response instanceof Response, response.url, await response.text()]).toEqual([true, `${url}/`, 'Wait. Done.']);
});
