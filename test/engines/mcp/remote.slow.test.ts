import fs from 'node:fs';
import path from 'node:path';
import { discoverOAuthServerInfo } from '@modelcontextprotocol/sdk/client/auth.js';
import { fetchFor } from '../../../src/engines/mcp/http';
import { LoginFile } from '../../../src/engines/mcp/oauth';
import { rounds, wait } from '../../support/rig/script';
import { useRuntime } from '../../support/runtime';
import { afterTest, until } from '../../support/scratch';
import { remoteMock, search, serving, use } from './support';

const runtime = useRuntime();

const LOAD = [search('mock', { max_results: 20 })];
const ECHO = rounds(LOAD, [use('echo', { text: 'far' })]);

const cli = (verb: string, entry: object, name = 'mock') =>
  runtime.rig.longhaul(['mcp', verb, name, '--mcp-config', JSON.stringify({ mcpServers: { mock: entry } })]);

async function beginLogin(entry: object) {
  const program = cli('login', entry);
  afterTest(() => program.kill());
  const url = new URL(await until('the link', () => /^http\S+(?=\n)/m.exec(program.output.stderr)?.[0]));
  return { program, url, callback: url.searchParams.get('redirect_uri') };
}

async function logIn(entry: object) {
  const { program, url } = await beginLogin(entry);
  await fetch(url);
  expect(await program.ended).toMatchObject({ code: 0, stdout: 'Logged in to mock.\n' });
}

test.each([
  ['http', '/mcp'],
  ['streamable-http', '/mcp'],
  ['sse', '/sse'],
])('a server of type %s is called with its headers', async (type, route) => {
  const { base, log } = await remoteMock();
  const mock = { type, url: `\${BASE:-${base}}${route}`, headers: { 'X-Team': '${TEAM:-blue}' } };

  const { model } = await runtime.run(ECHO, serving({ mock }));

  expect(model.resultOf(1).text).toBe('ECHO far');
  expect(new Set(log.lines('teams'))).toEqual(new Set(['blue']));
});

test('an idle session is ended at the server', async () => {
  const { entry, log } = await remoteMock();

  await runtime.run(rounds(LOAD), serving({ mock: entry }, { idleSeconds: 0.2 }));

  expect(await until('the farewell', () => log.lines('calls')[0])).toBe('farewell');
});

test.each([
  ['http', '/mcp'],
  ['sse', '/sse'],
])(
  'when an %s server dies, the call in flight is unknown, the next is not run, and a restart mends it',
  async (type, route) => {
    const { base, log } = await remoteMock();
    const restart = () => remoteMock({ MOCK_PORT: new URL(base).port }, log);
    const echo = use('echo', { text: 'back' });
    const script = rounds(LOAD, [use('crash')], [echo], [wait(restart), echo]);

    const { model } = await runtime.run(script, serving({ mock: { type, url: base + route } }));

    expect([1, 2, 3].map((round) => model.resultOf(round).text)).toEqual([
      expect.stringMatching(/^Outcome unknown/),
      expect.stringMatching(/^Not run.*ECONNREFUSED/),
      'ECHO back',
    ]);
    expect(log.lines('calls')).toEqual(['crash', 'echo']);
  },
);

test('a login is stored privately, refreshed by the worker, and ended by a logout', async () => {
  const remote = await remoteMock({ MOCK_OAUTH: '1' });
  const { log } = remote;
  const mock = { ...remote.entry, headers: { 'X-Team': 'blue' } };
  const before = await runtime.run(rounds(LOAD), serving({ mock }));
  expect(before.model.resultOf(0).text).toContain('`longhaul mcp login mock`');

  await logIn(mock);
  const expire = wait(() => fs.rmSync(log.path('access')));
  const echo = use('echo', { text: 'in' });
  const folder = path.join(runtime.rig.home, 'mcp-logins');
  const modes = () => fs.readdirSync(folder).map((file) => fs.statSync(path.join(folder, file)).mode & 0o777);
  let refreshedModes;
  const logOut = wait(() => {
    refreshedModes = modes();
    return cli('logout', mock).ended;
  });
  const { model } = await runtime.run(rounds(LOAD, [expire, echo], [expire, echo], [logOut, echo]), serving({ mock }));

  expect([1, 2, 3].map((round) => model.resultOf(round).text)).toEqual([
    'ECHO in',
    'ECHO in',
    expect.stringMatching(/^Not run.*`longhaul mcp login mock`/),
  ]);
  expect(log.lines('grants')).toEqual(['code', 'refresh', 'refresh']);
  expect([refreshedModes, modes()]).toEqual([[0o600], []]);
  expect(new Set(log.lines('teams-at-issuer'))).toEqual(new Set(['none']));
});

test('connections that share a login outlast its expiry together, and are told when it is revoked', async () => {
  const { entry, log } = await remoteMock({ MOCK_OAUTH: '1' });
  await logIn(entry);
  const scenario = serving({ a: entry, b: entry, c: entry });
  const script = rounds([search('select:mcp__a__echo,mcp__b__echo,mcp__c__echo')]);

  fs.rmSync(log.path('access'));
  const expired = await runtime.run(script, scenario);
  expect(JSON.parse(expired.model.resultOf(0).text)).toHaveLength(3);

  for (const token of ['access', 'refresh']) fs.rmSync(log.path(token));
  const revoked = await runtime.run(script, scenario);
  expect(revoked.model.resultOf(0).text).toContain('`longhaul mcp login b`');
});

test('connections that were refused with the same token share one refresh, even if one comes late', async () => {
  const { entry, log } = await remoteMock({ MOCK_OAUTH: '1' });
  await logIn(entry);
  const login = new LoginFile(runtime.rig.home, new URL(entry.url));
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
  const { program, url, callback } = await beginLogin(entry);

  expect((await fetch(`${callback}?code=abc&state=other`)).status).toBe(404);
  await fetch(`${callback}?error=access_denied&state=${url.searchParams.get('state')}`);

  const { code, stderr } = await program.ended;
  expect(code).not.toBe(0);
  expect(stderr).toContain('it was refused (access_denied)');
  expect(log.lines('grants')).toEqual([]);
});

test('a login to a local or an unknown server says what to do instead', async () => {
  expect((await cli('login', { command: 'true' }).ended).stderr).toContain('Give it credentials in "env"');
  expect((await cli('login', { command: 'true' }, 'other').ended).stderr).toContain('There are: mock.');
});
