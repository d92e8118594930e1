import { execFile, execFileSync } from 'node:child_process';
import net from 'node:net';
import { asKeyStore, asPem, certificatesAt, issue } from '../../../src/platform/proxy/certificates';
import type { Domains } from '../../../src/platform/proxy/destinations';
import { type Credential, DIRECT, type Egress, PLACEHOLDER } from '../../../src/platform/proxy/egress';
import { NetworkProxy } from '../../../src/platform/proxy/proxy';
import { proxyFor } from '../../../src/platform/proxy/upstream';
import { afterTest, scratch } from '../../support/scratch';
import {
  BEARER,
  BEHIND_PROXY,
  companyCa,
  companyProxy,
  listening,
  registry,
  socksProxy,
  TOKEN,
  withProgram,
} from '../registries/servers';

let issued: ReturnType<typeof issue> | undefined;
const token = (url: string, layout: Credential['layout'] = 'npm'): Credential => ({
  url,
  layout,
  headers: { authorization: BEARER },
});

/** A proxy, and curl as a command that uses it. */
async function proxied(domains: Partial<Domains>, egress: Partial<Egress> = {}) {
  const { authority, identity } = await (issued ??= issue(['127.0.0.1', BEHIND_PROXY]));
  const folder = scratch({ 'ca.pem': asPem([authority]) + (await companyCa()) });
  const refusals: string[] = [];
  const all = { allowedDomains: [], deniedDomains: [], ...domains };
  const proxy = new NetworkProxy(all, (refusal) => refusals.push(refusal));
  proxy.use({ ...DIRECT, identity, authorities: { caFiles: [], caTexts: [await companyCa()] }, ...egress });
  const listener = net.createServer();
  const { port } = await listening(listener);
  proxy.serve(listener);
  afterTest(() => proxy.close());
  const options = ['-qsS', '--max-time', '20', '-x', `127.0.0.1:${port}`, '--cacert', folder.path('ca.pem')];
  const curl = (...args: string[]) =>
    new Promise<string>((resolve) =>
      execFile('curl', [...options, ...args], { env: { PATH: process.env.PATH } }, (_error, out, err) =>
        resolve(out + err),
      ),
    );
  return { curl, refusals };
}

describe.each(['http', 'https'] as const)('a private registry over %s', (scheme) => {
  async function setUp(domains: (host: string) => Partial<Domains> = () => ({})) {
    const server = await registry(scheme, BEARER);
    server.files['/npm/a'] = 'package';
    const credentials = [token(`${server.origin}/npm/`)];
    return { ...server, ...(await proxied({ registries: [server.origin], ...domains(server.host) }, { credentials })) };
  }

  test('is read with the token, on one connection, whatever the command sends', async () => {
    const { curl, origin, seen, sockets } = await setUp();
    const headers = [`Authorization: Bearer ${PLACEHOLDER}`, 'X-HTTP-Method-Override: DELETE', 'Host: other.test'];

    expect(await curl('-p', ...headers.flatMap((header) => ['-H', header]), `${origin}/npm/a`)).toBe('package');
    expect(await curl('-X', 'GET', '-d', 'body', `${origin}/npm/a`)).toBe('package');
    expect(Object.keys(seen[0]!.headers).sort()).toEqual([
      'accept',
      'authorization',
      'connection',
      'host',
      'user-agent',
    ]);
    expect(sockets).toHaveLength(1);
  });

  test('gets no token for its other paths or an audit, and no write at all', async () => {
    const { curl, origin, host, seen, authorized, refusals } = await setUp();
    for (const path of ['/other', '/npm/-/npm/v1/tokens', '/npm/../other']) await curl('--path-as-is', origin + path);
    await curl('-d', '{}', `${origin}/npm/-/npm/v1/security/advisories/bulk`);

    expect(await curl('-X', 'PUT', '-d', '{}', `${origin}/npm/a`)).toContain('is open only for reading');
    expect(refusals).toEqual([expect.stringContaining(`${host} in sandbox.network.allowedDomains`)]);
    expect([seen.length, authorized()]).toEqual([4, []]);
  });

  test("takes a write once it is an allowed domain, but only with the command's own token", async () => {
    const { curl, origin, seen } = await setUp((host) => ({ allowedDomains: [host] }));
    await curl('-X', 'PUT', `${origin}/npm/a`);
    await curl('-X', 'PUT', '-H', 'Authorization: own', `${origin}/npm/a`);

    expect(seen.map(({ headers }) => headers.authorization)).toEqual([undefined, 'own']);
  });

  test('is closed by a denied domain', async () => {
    const { curl, origin, sockets, refusals } = await setUp(() => ({ deniedDomains: ['127.0.0.1'] }));
    await curl(`${origin}/npm/a`);

    expect(refusals).toEqual([expect.stringContaining('deniedDomains')]);
    expect(sockets).toEqual([]);
  });

  test('cannot hand the token back, or a cookie for it', async () => {
    const { curl, origin, files } = await setUp();
    files['/npm/b'] = ({ headers }, response) =>
      response
        .writeHead(403, { 'set-cookie': 'session=1', 'x-was': headers.authorization })
        .end(`Bad: ${headers.authorization}`);
    files['/npm/c'] = (_request, response) => response.writeHead(404).end('No such package');

    expect(await curl('-i', `${origin}/npm/b`)).toMatch(/ 403 /);
    expect(await curl('-i', `${origin}/npm/b`)).not.toMatch(new RegExp(`${TOKEN}|session`));
    expect(await curl(`${origin}/npm/c`)).toBe('No such package');
  });

  test('may redirect to an open server, which gets no token, but not to another private one', async () => {
    const [open, closed] = [await registry(scheme), await registry(scheme)];
    const { curl, origin, files } = await setUp(() => ({ allowedDomains: [open.host] }));
    open.files['/a'] = 'stored';
    for (const [name, other] of Object.entries({ open, closed }))
      files[`/npm/${name}`] = (_request, response) => response.writeHead(302, { location: `${other.origin}/a` }).end();

    expect(await curl('-L', `${origin}/npm/open`)).toBe('stored');
    expect(await curl('-L', `${origin}/npm/closed`)).toContain('a local or private address');
    expect([open.authorized(), closed.sockets]).toEqual([[], []]);
  });
});

test("a registry's certificate is checked before it gets the token, unless the user's tool is told not to", async () => {
  const { origin, files, seen } = await registry('https', BEARER);
  files['/a'] = 'package';
  const egress = { credentials: [token(`${origin}/`)], authorities: DIRECT.authorities };

  expect(await (await proxied({ registries: [origin] }, egress)).curl(`${origin}/a`)).toMatch(
    /could not get through.*certificate/,
  );
  expect(seen).toEqual([]);
  expect(await (await proxied({ registries: [origin] }, { ...egress, unverified: [origin] })).curl(`${origin}/a`)).toBe(
    'package',
  );
});

test('TLS is left alone for a registry with no credential', async () => {
  const { origin, files } = await registry('https');
  files['/a'] = 'package';
  const { curl } = await proxied({ registries: [origin] }, { identity: undefined });

  expect(await curl(`${origin}/a`)).toBe('package');
});

test("crates get the token where the index says that they are, and the rest of Cargo's API does not", async () => {
  const { origin, files, authorized } = await registry('http', BEARER);
  files['/index/config.json'] = JSON.stringify({ dl: `${origin}/api/v1/crates` });
  const { curl } = await proxied({ registries: [origin] }, { credentials: [token(`${origin}/index/`, 'cargo')] });
  for (const path of ['crates/a/1.0.0/download', 'crates/a/owners', 'me/tokens'])
    await curl(`${origin}/api/v1/${path}`);

  expect(authorized()).toEqual(['GET /index/config.json', 'GET /api/v1/crates/a/1.0.0/download']);
});

describe("the user's proxy", () => {
  const kinds = { http: () => companyProxy(), https: () => companyProxy('https'), socks: socksProxy };

  test.each(Object.entries(kinds))('is gone through, for names that do not resolve here: %s', async (_kind, start) => {
    const { url, seen } = await start();
    const servers = [
      await registry('https', BEARER, BEHIND_PROXY),
      await registry('http', BEARER, BEHIND_PROXY),
      await registry('https', undefined, BEHIND_PROXY),
      await registry('http', undefined, BEHIND_PROXY),
    ];
    const registries = servers.slice(0, 2).map(({ origin }) => origin);
    const egress = { proxies: { http: url, https: url }, credentials: registries.map((origin) => token(`${origin}/`)) };
    const { curl } = await proxied({ registries, allowedDomains: servers.slice(2).map(({ host }) => host) }, egress);

    for (const { origin, files } of servers) {
      files['/a'] = 'package';
      expect(await curl(`${origin}/a`)).toBe('package');
    }
    expect(await curl('http://other.invalid/')).toContain('is not in sandbox.network.allowedDomains');
    expect(seen).toEqual(servers.map(() => expect.stringContaining(BEHIND_PROXY)));
  });

  test('of one tool also fetches what its registry redirects to, with no token, from a host that stays closed', async () => {
    const { url } = await companyProxy();
    const [server, store] = [
      await registry('http', BEARER, BEHIND_PROXY),
      await registry('http', undefined, 'store.invalid'),
    ];
    server.files['/a'] = (_request, response) => response.writeHead(307, { location: `${store.origin}/a` }).end();
    store.files['/a'] = 'stored';
    const egress = { toolProxies: { [server.origin]: { http: url } }, credentials: [token(`${server.origin}/`)] };
    const { curl } = await proxied({ registries: [server.origin] }, egress);

    expect(await curl(`${server.origin}/a`)).toBe('stored');
    expect(await curl(`${store.origin}/a`)).toContain('is not in sandbox.network.allowedDomains');
    expect(store.authorized()).toEqual([]);
  });

  test('is named without its password when it refuses', async () => {
    const { port } = await companyProxy();
    const proxies = { http: `http://you:${TOKEN}@127.0.0.1:${port}` };
    const { curl } = await proxied({ allowedDomains: [`${BEHIND_PROXY}:80`] }, { proxies });

    expect(await curl(`http://${BEHIND_PROXY}/`)).toMatch(new RegExp(`proxy at 127.0.0.1:${port} answered 407`));
  });

  test.each([
    ['a.test', 'a.test', false],
    ['b.a.test', 'x.test, .a.test', false],
    ['b.a.test', 'x.test|*.A.test', false],
    ['ba.test', 'a.test', true],
    ['a.test', 'a.test:443', false],
    ['a.test', 'a.test:80', true],
    ['a.test', '*', false],
    ['10.1.2.3', '10.0.0.0/8', false],
    ['11.1.2.3', '10.0.0.0/8,::1', true],
    ['[fd00::1]', 'fd00::/8', false],
    ['localhost', '', false],
  ])('for %s with NO_PROXY=%s is used: %s', (host, bypass, isUsed) => {
    const proxy = proxyFor({ host, port: 443 }, 'https', { ...DIRECT, proxies: { https: 'p.test:3128', bypass } });
    expect(proxy?.host).toBe(isUsed ? 'p.test:3128' : undefined);
  });
});

withProgram('keytool')('with keytool', () => {
  test("Java's key stores are read and written", async () => {
    const { authority } = await issue(['a.test']);
    const folder = scratch({ 'ours.jks': asKeyStore([authority]) });
    const [ours, theirs] = [folder.path('ours.jks'), folder.path('theirs.p12')];
    const passwords = ['-srcstorepass', 'changeit', '-deststorepass', 'made-up'];
    execFileSync('keytool', ['-importkeystore', '-srckeystore', ours, '-destkeystore', theirs, ...passwords], {
      stdio: 'pipe',
    });

    for (const file of [ours, theirs]) expect(asPem(await certificatesAt(file, 'made-up'))).toBe(asPem([authority]));
  });
});
