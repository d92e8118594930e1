import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { rootCertificates } from 'node:tls';
import { scratch } from '../../support/scratch';
import { layer, machine, onLinux } from '../sandbox/confined';
import { BASIC, BEARER, BEHIND_PROXY, companyCa, companyProxy, LOGIN, registry, TOKEN, withProgram } from './servers';

const PNPM = path.join(__dirname, '../../../node_modules/.bin/pnpm');
const SLOW = { timeoutMs: 240_000 };

function archive(files: Record<string, string>, command: string) {
  const folder = scratch(files);
  execFileSync('sh', ['-ec', command], { cwd: folder.dir });
  return fs.readFileSync(folder.path('archive'));
}

const hash = (kind: string, bytes: Buffer | string) => createHash(kind).update(bytes);

/** Version managers keep their programs in the real home folder. */
const TOOLCHAINS = {
  RUSTUP_HOME: process.env.RUSTUP_HOME ?? `${process.env.HOME}/.rustup`,
  PYENV_ROOT: process.env.PYENV_ROOT ?? `${process.env.HOME}/.pyenv`,
};

onLinux("with no settings and a private registry over https behind the user's proxy", () => {
  async function setUp(authorization: string, scheme: 'http' | 'https' = 'https', name = BEHIND_PROXY) {
    const [server, proxy] = [await registry(scheme, authorization, name), await companyProxy()];
    async function confine(
      files: (home: string) => Record<string, string>,
      env: (home: string) => object = () => ({}),
    ) {
      const m = machine({ 'home/ca.pem': await companyCa() });
      for (const [file, text] of Object.entries(files(m.path('home')))) m.write(file, text);
      const all = { ...m.request.env, ...TOOLCHAINS, HTTPS_PROXY: proxy.url, ...env(m.path('home')) };
      const { run } = await m.confine({ env: all, allowRead: [path.dirname(path.dirname(PNPM))] });
      async function succeeds(script: string) {
        const exit = await run(script, SLOW);
        expect(exit).toEqual(expect.objectContaining({ code: 0 }));
        expect(proxy.seen.length > 0).toBe(name === BEHIND_PROXY);
        return exit.output;
      }
      /** Output is masked, so the search is made inside. */
      const seesToken = async () =>
        (await run(`(env; grep -rsa '' ~ .) | grep -ac '${TOKEN.slice(0, -1)}[${TOKEN.at(-1)}]'`)).output !== '0';
      return { ...m, run, succeeds, seesToken };
    }
    return { ...server, confine };
  }

  async function npmProject(scheme?: 'http' | 'https', name?: string) {
    const server = await setUp(BEARER, scheme, name);
    const manifest = { name: '@corp/a', version: '1.0.0' };
    const contents = {
      'package/package.json': JSON.stringify(manifest),
      'package/index.js': 'console.log("installed")',
    };
    const tgz = archive(contents, 'tar czf archive package');
    const tarball = `${server.origin}/npm/@corp/a/-/a-1.0.0.tgz`;
    const dist = { tarball, integrity: `sha512-${hash('sha512', tgz).digest('base64')}` };
    server.files['/npm/@corp/a/-/a-1.0.0.tgz'] = tgz;
    server.files['/npm/@corp/a'] = JSON.stringify({
      ...manifest,
      'dist-tags': { latest: '1.0.0' },
      versions: { '1.0.0': { ...manifest, dist } },
    });
    const confined = await server.confine((home) => ({
      'home/.npmrc': `registry=${server.origin}/npm/\n//${server.host}/npm/:_authToken=${TOKEN}\ncafile=${home}/ca.pem\nfetch-retries=0\nupdate-notifier=false\n`,
      'repo/package.json': JSON.stringify({ name: 'app', version: '1.0.0', dependencies: { '@corp/a': '1.0.0' } }),
    }));
    return { ...server, ...confined, tarball };
  }

  withProgram('npm')('npm', () => {
    test('installs, the lock file names the real URL, and nothing is published', async () => {
      const { succeeds, run, read, seesToken, seen, tarball } = await npmProject();

      expect(await succeeds('npm install --package-lock-only && npm ci && node -r @corp/a -e 0')).toMatch(/installed$/);
      expect(read('repo/package-lock.json')).toContain(tarball);
      expect((await run('npm publish', SLOW)).output).toContain('is open only for reading');
      expect(seen.filter(({ request }) => request.startsWith('PUT'))).toEqual([]);
      expect(await seesToken()).toBe(false);
    });

    test.each([
      ['http', '127.0.0.1'],
      ['https', 'localhost'],
    ] as const)('installs from one on the loopback too, over %s', async (scheme, name) => {
      const { succeeds, seesToken } = await npmProject(scheme, name);

      expect(await succeeds('npm install --no-audit && node -r @corp/a -e 0')).toMatch(/installed$/);
      expect(await seesToken()).toBe(false);
    });
  });

  test("with no login, npm keeps its cafile's authority, and no other Node program is given any", async () => {
    const server = await setUp(BEARER, 'https', 'localhost');
    const { succeeds } = await server.confine((home) => ({ 'home/.npmrc': `cafile=${home}/ca.pem\n` }));

    const isKept = `grep -qF "$(sed -n 2p ~/ca.pem)" "$(sed -n 's/^cafile=//p' ~/.npmrc)"`;
    expect(await succeeds(`${isKept} && echo "extras: $NODE_EXTRA_CA_CERTS."`)).toBe('extras: .');
  });

  test("Node is given a root that the user has added, even if the worker's own has it built in", async () => {
    const server = await setUp(BEARER, 'https', 'localhost');
    const { succeeds } = await server.confine(
      (home) => ({ 'home/.npmrc': `cafile=${home}/ca.pem\n`, 'home/root.pem': rootCertificates[0] }),
      (home) => ({ NODE_EXTRA_CA_CERTS: `${home}/root.pem` }),
    );

    const given = await succeeds(`tr -d '\\n' < "$NODE_EXTRA_CA_CERTS"`);
    expect(given).toBe(rootCertificates[0].replaceAll('\n', ''));
  });

  test('pnpm installs', async () => {
    const { succeeds } = await npmProject();

    expect(await succeeds(`${PNPM} install && node -r @corp/a -e 0`)).toMatch(/installed$/);
  });

  withProgram('pip')('pip', () => {
    test('installs', async () => {
      const { files, host, confine } = await setUp(BASIC);
      const wheel = {
        'a.py': 'print("installed")',
        'a-1.0.dist-info/METADATA': 'Metadata-Version: 2.1\nName: a\nVersion: 1.0\n',
        'a-1.0.dist-info/WHEEL': 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n',
        'a-1.0.dist-info/RECORD': '',
      };
      files['/py/packages/a-1.0-py3-none-any.whl'] = archive(
        wheel,
        'python3 -m zipfile -c archive a.py a-1.0.dist-info',
      );
      files['/py/simple/a/'] = '<a href="../../packages/a-1.0-py3-none-any.whl">a</a>';
      const { succeeds, seesToken } = await confine(
        (home) => ({
          'home/.config/pip/pip.conf': `[global]\ncert = ${home}/ca.pem\nretries = 0\ndisable-pip-version-check = true\n`,
        }),
        () => ({ PIP_INDEX_URL: `https://${LOGIN}@${host}/py/simple` }),
      );

      const venv = 'python3 -m venv --without-pip --system-site-packages .venv && . .venv/bin/activate';

      expect(await succeeds(`${venv} && python -m pip install a && python -m a`)).toMatch(/installed$/);
      expect(await seesToken()).toBe(false);
    });
  });

  withProgram('cargo')('cargo', () => {
    test('builds', async () => {
      const { files, origin, confine } = await setUp(TOKEN);
      const manifest = (crate: string) => `[package]\nname = "${crate}"\nversion = "1.0.0"\nedition = "2021"\n`;
      const sources = { 'dep-1.0.0/Cargo.toml': manifest('dep'), 'dep-1.0.0/src/lib.rs': 'pub const A: u8 = 1;' };
      const crate = archive(sources, 'tar czf archive dep-1.0.0');
      files['/index/config.json'] = JSON.stringify({
        dl: `${origin}/api/v1/crates`,
        api: origin,
        'auth-required': true,
      });
      files['/index/3/d/dep'] = JSON.stringify({
        name: 'dep',
        vers: '1.0.0',
        deps: [],
        features: {},
        cksum: hash('sha256', crate).digest('hex'),
      });
      files['/api/v1/crates/dep/1.0.0/download'] = crate;
      const { succeeds, read, seesToken } = await confine((home) => ({
        'home/.cargo/config.toml': `[registries.corp]\nindex = "sparse+${origin}/index/"\ncredential-provider = "cargo:token"\n[http]\ncainfo = "${home}/ca.pem"\n[net]\nretry = 0\n`,
        'home/.cargo/credentials.toml': `[registries.corp]\ntoken = "${TOKEN}"\n`,
        'repo/Cargo.toml': `${manifest('app')}[dependencies]\ndep = { version = "1", registry = "corp" }\n`,
        'repo/src/lib.rs': 'pub use dep::A;',
      }));

      expect(await succeeds('cargo build')).toContain('Compiling dep v1.0.0');
      expect(read('repo/Cargo.lock')).toContain(`sparse+${origin}/index/`);
      expect(await seesToken()).toBe(false);
    });
  });

  withProgram('mvn')('mvn', () => {
    test('resolves through a mirror', async () => {
      const { files, origin, confine } = await setUp(BASIC);
      const parent = '<groupId>corp</groupId><artifactId>parent</artifactId><version>1</version>';
      const pom = (inner: string) =>
        `<project><modelVersion>4.0.0</modelVersion><packaging>pom</packaging>${inner}</project>`;
      files['/m2/corp/parent/1/parent-1.pom'] = pom(parent);
      files['/m2/corp/parent/1/parent-1.pom.sha1'] = hash('sha1', pom(parent)).digest('hex');
      const { succeeds, seesToken, sh } = await confine(
        () => ({
          'home/.m2/settings.xml': `<settings>
          <servers><server><id>corp</id><username>me</username><password>${TOKEN}</password></server></servers>
          <mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>${origin}/m2</url></mirror></mirrors>
        </settings>`,
          'repo/pom.xml': pom(`<parent>${parent}</parent><artifactId>app</artifactId>`),
        }),
        (home) => ({
          MAVEN_OPTS: `-Duser.home=${home} -Djavax.net.ssl.trustStore=${home}/ca.p12 -Djavax.net.ssl.trustStorePassword=changeit`,
        }),
      );
      sh('keytool -importcert -noprompt -file ca.pem -keystore ca.p12 -storepass changeit', 'home');

      expect(await succeeds('mvn -B --strict-checksums test')).toContain('BUILD SUCCESS');
      expect(await seesToken()).toBe(false);
    });
  });
});

onLinux('a private registry', () => {
  async function setUp() {
    const server = await registry('http', BEARER);
    server.files['/a'] = 'package';
    const npmrc = (token: string) => `registry=${server.origin}\n//${server.host}/:_authToken=${token}\n`;
    return { ...server, npmrc, m: machine({ 'home/.npmrc': npmrc(TOKEN) }), fetch: `curl -fsS ${server.origin}/a` };
  }

  test('leaves its token neither in the sandbox as it is stored nor in the store', async () => {
    const { m, fetch } = await setUp();
    const env = { ...m.request.env, HTTPS_PROXY: `http://${LOGIN}@p.test`, PIP_INDEX_URL: `https://${LOGIN}@r.test` };

    expect(await (await m.confine({ env })).possible(fetch)).toEqual([fetch]);
    expect(JSON.stringify(await m.decide({ env }))).not.toContain(TOKEN);
    expect(m.sh(`grep -rlE '${TOKEN}|PRIVATE KEY' .longhaul || true`, 'home')).toBe('');
  });

  test('gets a token that the user renews while the session runs', async () => {
    const { m, fetch, npmrc } = await setUp();
    m.write('home/.npmrc', npmrc('expired'));
    const { possible } = await m.confine();

    expect(await possible(fetch)).toEqual([]);
    m.write('home/.npmrc', npmrc(TOKEN));
    expect(await possible(fetch)).toEqual([fetch]);
  });

  test('is closed by `registries: false`, even from an untrusted file, and by a denied domain', async () => {
    const { m, fetch, sockets } = await setUp();
    const closed = layer('project', { network: { registries: false } }, { isTrusted: false });

    expect(
      await (await m.confine({}, [closed])).possible(fetch, '[ "$HTTPS_PROXY" ]', `grep ${TOKEN} ~/.npmrc`),
    ).toEqual([]);
    expect(await (await m.confine({ deniedDomains: ['127.0.0.1'] })).possible(fetch)).toEqual([]);
    expect(sockets).toEqual([]);
  });

  test("has the user's file as it is with allowRead, and no copy of it with denyRead", async () => {
    const { m } = await setUp();
    const [files, look] = [[m.path('home/.npmrc')], [`grep -q ${TOKEN} ~/.npmrc`, 'grep -q registry ~/.npmrc']];

    expect(await (await m.confine({ allowRead: files })).possible(...look)).toEqual(look);
    expect(await (await m.confine({ denyRead: files })).possible(...look)).toEqual([]);
  });

  test('that a command has written into the project is not opened to a child', async () => {
    const m = machine({ 'repo/.npmrc': '@a:registry=https://first.test' });
    const { toolConfig } = (await m.decide({ isTrusted: true })).sandbox!;
    m.write('repo/.npmrc', '@a:registry=https://later.test');
    const { registries } = (await m.decide({ isTrusted: true, toolConfig })).sandbox!;

    expect(registries?.filter((origin) => origin.endsWith('.test'))).toEqual(['https://first.test']);
  });
});
