import fs from 'node:fs';
import { discoverOAuthServerInfo } from '@modelcontextprotocol/sdk/client/auth.js';
import { fetchFor } from '../../../src/engines/mcp/http';
import { logIn } from '../../../src/engines/mcp/login';
import { LoginFile } from '../../../src/engines/mcp/oauth';
import { LONGHAUL, Program } from '../../support/rig/program';
import { afterTest, scratch, until } from '../../support/scratch';
import { pooled, remoteMock } from './support';

function cli(home: string, verb: string, entry: object, name = 'mock') {
  const args = [LONGHAUL, 'mcp', verb, name, '--mcp-config', JSON.stringify({ mcpServers: { mock: entry } })];
  const program = new Program(process.execPath, args, { cwd: home, env: { HOME: home, LONGHAUL_HOME: home } });
  afterTest(() => program.kill());
  return program;
}

const linkFrom = async ({ output }: Program) =>
  new URL(await until('the link', () => /^http\S+(?=\n)/m.exec(output.stderr)?.[0]));

/** A home that has a login to the server. */
async function loggedIn(entry) {
  const home = scratch().dir;
  await logIn({ ...entry, headers: {} }, home, (link) => void fetch(link));
  return home;
}

test('a server of each type is called with its headers, and an idle session is ended there', async () => {
  const { base, log } = await remoteMock();

  for (const [type, route] of Object.entries({ http: '/mcp', 'streamable-http': '/mcp', sse: '/sse' })) {
    const mock = { type, url: `\${BASE:-${base}}${route}`, headers: { 'X-Team': '${TEAM:-blue}' } };
    expect(await pooled({ mock }, { idleSeconds: 0.2 }).run('echo', { text: type })).toBe(`ECHO ${type}`);
  }

  await until('the farewell', () => log.lines('calls').includes('farewell'));
  expect(new Set(log.lines('teams'))).toEqual(new Set(['blue']));
});

test.each([
  ['http', '/mcp', 'ECONNREFUSED'],
  // Under jest, the library for these events does not see the cause. A test of sessions does.
  ['sse', '/sse', 'could not be reached'],
])(
  'when an %s server dies, the call in flight is unknown, the next is not sent, and a restart mends it',
  async (type, route, cause) => {
    const { base, log } = await remoteMock();
    const { run } = pooled({ mock: { type, url: base + route } });

    expect(await run('crash')).toMatch(/^unknown: /);
    expect(await run('echo', { text: 'back' })).toMatch(new RegExp(`^unsent: .*${cause}`));
    await remoteMock({ MOCK_PORT: new URL(base).port }, log);
    expect(await run('echo', { text: 'back' })).toBe('ECHO back');
    expect(log.lines('calls')).toEqual(['crash', 'echo']);
  },
);

test('a login is stored privately, refreshed by the worker, and ended by a logout', async () => {
  const { entry, log } = await remoteMock({ MOCK_OAUTH: '1' });
  const [mock, home] = [{ ...entry, headers: { 'X-Team': 'blue' } }, scratch()];
  const { run, survey } = pooled({ mock }, {}, home.dir);
  const modes = () =>
    fs.readdirSync(home.path('mcp-logins')).map((file) => fs.statSync(home.path(`mcp-logins/${file}`)).mode & 0o777);
  expect((await survey()).failures.join()).toContain('`longhaul mcp login mock`');

  const login = cli(home.dir, 'login', mock);
  await fetch(await linkFrom(login));
  expect(await login.ended).toMatchObject({ code: 0, stdout: 'Logged in to mock.\n' });
  await survey();
  for (const text of ['once', 'twice']) {
    fs.rmSync(log.path('access'));
    expect(await run('echo', { text })).toBe(`ECHO ${text}`);
  }
  expect([log.lines('grants'), modes()]).toEqual([['code', 'refresh', 'refresh'], [0o600]]);

  await cli(home.dir, 'logout', mock).ended;
  expect(await run('echo', { text: 'out' })).toMatch(/^unsent: .*`longhaul mcp login mock`/);
  expect(modes()).toEqual([]);
  expect(new Set(log.lines('teams-at-issuer'))).toEqual(new Set(['none']));
});

test('connections that share a login outlast its expiry together, and are told when it is revoked', async () => {
  const { entry, log } = await remoteMock({ MOCK_OAUTH: '1' });
  const home = await loggedIn(entry);
  const survey = () => pooled({ a: entry, b: entry, c: entry }, {}, home).survey();

  fs.rmSync(log.path('access'));
  expect([...(await survey()).tools.keys()].filter((name) => name.endsWith('__echo'))).toHaveLength(3);

  for (const token of ['access', 'refresh']) fs.rmSync(log.path(token));
  expect((await survey()).failures.join()).toContain('`longhaul mcp login b`');
});

test('connections that were refused with the same token share one refresh, even if one comes late', async () => {
  const { entry, log } = await remoteMock({ MOCK_OAUTH: '1' });
  const home = await loggedIn(entry);
  const login = new LoginFile(home, new URL(entry.url));
  const { client, tokens } = await login.read();
  const [early, late] = [fetchFor({ ...entry, headers: {} }), fetchFor({ ...entry, headers: {} })];
  const { authorizationServerUrl } = await discoverOAuthServerInfo(entry.url, {
    resourceMetadataUrl: new URL('/about', entry.url),
  });
  const renew = async (send, refresh_token) => {
    const body = new URLSearchParams({ grant_type: 'refresh_token', refresh_token, client_id: client.client_id });
    return (await send(new URL('/token', authorizationServerUrl), { method: 'POST', body })).json();
  };
  fs.rmSync(log.path('access'));
  for (const send of [early, late])
    await send(entry.url, { method: 'POST', headers: { authorization: `Bearer ${tokens.access_token}` } });

  const first = await renew(early, tokens.refresh_token);
  const second = await renew(late, first.refresh_token);

  expect([first.access_token, second.access_token]).toEqual(Array(2).fill(log.read('access')));
});

test('a login ignores a callback with another state, and reports a refusal', async () => {
  const { entry, log } = await remoteMock({ MOCK_OAUTH: '1' });
  const program = cli(scratch().dir, 'login', entry);
  const url = await linkFrom(program);
  const callback = url.searchParams.get('redirect_uri');

  expect((await fetch(`${callback}?code=abc&state=other`)).status).toBe(404);
  await fetch(`${callback}?error=access_denied&state=${url.searchParams.get('state')}`);

  const { code, stderr } = await program.ended;
  expect(code).not.toBe(0);
  expect(stderr).toContain('it was refused (access_denied)');
  expect(log.lines('grants')).toEqual([]);
});

test('a login to a local or an unknown server says what to do instead', async () => {
  expect((await cli(scratch().dir, 'login', { command: 'true' }).ended).stderr).toContain(
    'Give it credentials in "env"',
  );
  expect((await cli(scratch().dir, 'login', { command: 'true' }, 'other').ended).stderr).toContain('There are: mock.');
});
