import { PLACEHOLDER } from '../../../src/platform/proxy/egress';
import { credentialFor } from '../../../src/platform/proxy/registry-reader';
import { discover, originsOf, projectAt } from '../../../src/platform/registries/discovery';
import { scratch } from '../../support/scratch';
import { BASIC, BEARER, LOGIN, TOKEN } from './servers';

const R = 'https://r.test';
const base64 = (text: string) => Buffer.from(text).toString('base64');

/** Files are in the home folder, unless they are under `repo/`. */
function found(files: Record<string, string | Buffer>, env: Record<string, string> = {}, isTrusted = false) {
  const home = scratch(files);
  const only = Object.keys(files).map(home.path);
  const findings = discover(home.dir, env, projectAt(home.path('repo'), isTrusted), only);
  return {
    findings,
    origins: originsOf(findings),
    sent: (url: string, method = 'GET') =>
      credentialFor(method, new URL(url), findings.credentials)?.headers.authorization,
    copy: (name: string) => findings.copies.find(({ path }) => path === home.path(name))?.text,
    /** All that commands get to see. */
    shown: JSON.stringify([findings.copies, { ...env, ...findings.variables }, findings.registries]),
  };
}

const settings = (inner: string) =>
  `<?xml version="1.0"?>\n<settings xmlns="http://maven.apache.org/SETTINGS/1.0.0">\n${inner}\n</settings>\n`;
const mirror = `<mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>${R}/m2</url></mirror></mirrors>`;
const server = (password: string) =>
  `<servers><server><id>corp</id><username>me</username><password>${password}</password></server></servers>`;
const JAR = `${R}/m2/org/x/a/1.0/a-1.0.jar`;

type Case = [name: string, files: Record<string, string>, env: Record<string, string>, url: string, header: string];
const CASES: Case[] = [
  ['an npm token', { '.npmrc': `registry=${R}/npm\n//r.test/npm/:_authToken=${TOKEN}\n` }, {}, `${R}/npm/a`, BEARER],
  ['a scope', { '.npmrc': `@c:registry=${R}/\n//r.test/:_auth="${base64(LOGIN)}"\n` }, {}, `${R}/@c%2fa`, BASIC],
  [
    'an npm password',
    { '.npmrc': `//r.test/:username=me\n//r.test/:_password=${base64(TOKEN)}\n` },
    {},
    `${R}/a`,
    BASIC,
  ],
  ['a login with no host', { '.npmrc': `registry=${R}\n_auth=${base64(LOGIN)}\n` }, {}, `${R}/a`, BASIC],
  ['a variable in .npmrc', { '.npmrc': '//r.test/:_authToken=${CORP}\n' }, { CORP: TOKEN }, `${R}/a`, BEARER],
  ["npm's variables", {}, { NPM_CONFIG_REGISTRY: R, 'npm_config_//r.test/:_authToken': TOKEN }, `${R}/a`, BEARER],
  ["a login in npm's URL", {}, { npm_config_registry: `https://${LOGIN}@r.test` }, `${R}/a`, BASIC],
  ["pnpm's file", { '.config/pnpm/rc': `//r.test/:_authToken=${TOKEN}\n` }, {}, `${R}/a`, BEARER],
  ['Yarn 1', { '.yarnrc': `# x\nregistry "${R}"\n"//r.test/:_authToken" "${TOKEN}"\n` }, {}, `${R}/a`, BEARER],
  [
    'Yarn 4',
    { '.yarnrc.yml': `npmScopes:\n  c:\n    npmRegistryServer: ${R}\n    npmAuthToken: ${TOKEN}\n` },
    {},
    `${R}/@c%2fa`,
    BEARER,
  ],
  [
    'pip.conf',
    { '.config/pip/pip.conf': `[global]\nindex_url: https://${LOGIN}@r.test/py/simple\n` },
    {},
    `${R}/py/packages/a-1.whl`,
    BASIC,
  ],
  [
    'a continued line',
    { '.pip/pip.conf': `[install]\nextra-index-url =\n  https://o.test\n  # x\n  https://${LOGIN}@r.test/simple\n` },
    {},
    `${R}/simple/a/`,
    BASIC,
  ],
  ['PIP_INDEX_URL', {}, { PIP_INDEX_URL: `https://${LOGIN}@r.test/simple` }, `${R}/simple/a/`, BASIC],
  [
    '.netrc',
    { '.netrc': `machine o.test password other\nmachine r.test\n login me\n password "${TOKEN}"\n` },
    { PIP_INDEX_URL: `${R}/simple` },
    `${R}/simple/a/`,
    BASIC,
  ],
  [
    'uv',
    { '.config/uv/uv.toml': `[[index]]\nname = "my-corp"\nurl = "${R}/simple"\n` },
    { UV_INDEX_MY_CORP_USERNAME: 'me', UV_INDEX_MY_CORP_PASSWORD: TOKEN },
    `${R}/simple/a/`,
    BASIC,
  ],
  [
    'Cargo',
    {
      '.cargo/config.toml': `[registries.my-corp]\nindex = "sparse+${R}/index/"\n`,
      '.cargo/credentials.toml': `[registries.my-corp]\ntoken = "${TOKEN}"\n`,
    },
    {},
    `${R}/index/se/rd/serde`,
    TOKEN,
  ],
  [
    "Cargo's variables",
    { '.cargo/config.toml': `[registries]\nmy-corp = { index = "sparse+${R}/" }\n` },
    { CARGO_REGISTRIES_MY_CORP_TOKEN: TOKEN },
    `${R}/config.json`,
    TOKEN,
  ],
  ['a mirror', { '.m2/settings.xml': settings(server(TOKEN) + mirror) }, {}, JAR, BASIC],
  [
    'a variable in settings.xml',
    { '.m2/settings.xml': settings(server('${env.CORP}') + mirror) },
    { CORP: TOKEN },
    JAR,
    BASIC,
  ],
  [
    "a profile's repository",
    {
      '.m2/settings.xml': settings(
        `${server(`<![CDATA[${TOKEN}]]>`)}<profiles><profile><properties><gpg.passphrase>${TOKEN}</gpg.passphrase></properties><repositories><repository><id>corp</id><url>${R}/m2</url></repository></repositories></profile></profiles>`,
      ),
    },
    {},
    JAR,
    BASIC,
  ],
  [
    "a server's header",
    {
      '.m2/settings.xml': settings(
        `<servers><server><id>corp</id><configuration><httpHeaders><property><name>Authorization</name><value>${BEARER}</value></property></httpHeaders></configuration></server></servers>${mirror}`,
      ),
    },
    {},
    JAR,
    BEARER,
  ],
  ['GOPROXY', {}, { GOPROXY: `https://${LOGIN}@r.test/go,direct` }, `${R}/go/x.test/a/@v/list`, BASIC],
];

const SAVED: Record<string, (text: string) => string | Buffer> = {
  plainly: (text) => text,
  'with a BOM and CRLF': (text) => `\uFEFF${text.replaceAll('\n', '\r\n')}`,
  'in UTF-16': (text) => Buffer.from(`\uFEFF${text}`, 'utf16le'),
};

describe.each(Object.entries(SAVED))('saved %s', (_how, save) => {
  test.each(CASES)('%s opens its registry, and its credential is held back', (_name, files, env, url, header) => {
    const { origins, sent, shown } = found(
      Object.fromEntries(Object.entries(files).map(([name, text]) => [name, save(text)])),
      env,
    );

    expect(origins).toContain(R);
    expect(sent(url)).toBe(header);
    for (const secret of [TOKEN, base64(TOKEN), base64(LOGIN)]) expect(shown).not.toContain(secret);
  });
});

test('a tool that is not configured gets its public registry, and one that is does not', () => {
  const usual = ['registry.npmjs.org', 'pypi.org', 'index.crates.io', 'repo.maven.apache.org'].map(
    (host) => `https://${host}`,
  );
  const files = {
    '.npmrc': `registry=${R}`,
    '.cargo/config.toml': `[source.crates-io]\nreplace-with = "m"\n[source.m]\nregistry = "sparse+${R}/"`,
    '.m2/settings.xml': settings(mirror),
  };

  expect(found({}).origins).toEqual(expect.arrayContaining(usual));
  expect(found(files, { PIP_INDEX_URL: R }).origins).toEqual([
    R,
    'https://files.pythonhosted.org',
    'https://static.crates.io',
  ]);
});

test('a copy keeps the settings, and loses proxies and comments', () => {
  const { copy, findings } = found({
    '.npmrc': `; //r.test/:_authToken=${TOKEN}\nsave-exact=true\nhttps-proxy=http://${LOGIN}@p.test:1\n//r.test/:_authToken=x\n`,
    '.config/pip/pip.conf': `[global]\n# password ${TOKEN}\ntimeout = 5\nproxy = http://p.test:2\n`,
    '.cargo/config.toml': `[http]\nproxy = "p.test:3" # ${TOKEN}\ntimeout = 5\n`,
    '.m2/settings.xml': settings(
      `<!-- ${TOKEN} --><offline>false</offline><proxies><proxy><host>p.test</host><port>4</port></proxy></proxies>`,
    ),
    '.gradle/gradle.properties': `a.b=c\nrepoPassword=${TOKEN}\nsystemProp.https.proxyHost=p.test\n`,
  });

  expect(copy('.npmrc')).toBe(`save-exact=true\n//r.test/:_authToken=${PLACEHOLDER}\n`);
  expect(copy('.config/pip/pip.conf')).toBe('[global]\ntimeout = 5\n');
  expect(copy('.cargo/config.toml')).toBe('[http]\ntimeout = 5\n');
  expect(copy('.m2/settings.xml')).toMatch(/^\s*<settings [^>]*>\s*<offline>false<\/offline>\s*<\/settings>\s*$/);
  expect(copy('.gradle/gradle.properties')).toBe(`a.b=c\nrepoPassword=${PLACEHOLDER}\n`);
  expect(Object.values(findings.proxies).map((proxy) => proxy.https)).toEqual([
    `http://${LOGIN}@p.test:1`,
    'http://p.test:2',
    'p.test:3',
    'http://p.test:4',
  ]);
});

test.each([
  ['.cargo/credentials.toml', `token = ${TOKEN}`],
  ['.m2/settings.xml', `<settings>${server(TOKEN).replace('</servers>', '')}</settings>`],
  ['.pip/pip.conf', `index-url = https://${LOGIN}@r.test`],
  ['.yarnrc.yml', `npmAuthToken: [${TOKEN}`],
])('a malformed %s is hidden, with no copy', (name, text) => {
  expect(found({ [name]: text }).findings.copies).toEqual([{ path: expect.stringContaining(name), text: undefined }]);
});

test.each(['p@ss', 'p/ss', 'p#ss'])('the password %s leaves a URL, even unescaped', (password) => {
  const { findings } = found(
    {},
    { PIP_INDEX_URL: `https://me:${password}@r.test/simple`, npm_config_registry: 'http://r.test:1/@c/' },
  );
  expect(findings.variables).toEqual({ PIP_INDEX_URL: `${R}/simple` });
});

test('a password that Maven has encrypted is sent decrypted', () => {
  // What Maven 3.8.7 gave for `mvn -emp made-up`, and then for `mvn -ep` with TOKEN.
  const master = '{bXjoqO/6dLkHEyD+hqw0vYu5O1yrUFaTzDO7E3EYX/c=}';
  const password = '{MAfhEO1PljgHrtdjFW/ohj+HzdrdbwuJ3eDtC0aOsfw/s3iiDpdjNZMKL9t0grIt}';
  const { sent, copy } = found({
    '.m2/settings-security.xml': `<settingsSecurity><master>${master}</master></settingsSecurity>`,
    '.m2/settings.xml': settings(server(password) + mirror),
  });

  expect(sent(JAR)).toBe(BASIC);
  expect(copy('.m2/settings-security.xml')).toBe('<settingsSecurity/>');
});

describe("a project's files", () => {
  const P = 'https://p.test';

  test.each([
    ['.npmrc', `@c:registry=${P}`],
    ['.yarnrc', `registry "${P}"`],
    ['.yarnrc.yml', `npmRegistryServer: "${P}"`],
    ['requirements.txt', `--extra-index-url ${P}/simple\na==1`],
    ['pyproject.toml', `[[tool.uv.index]]\nurl = "${P}"`],
    ['pyproject.toml', `[[tool.poetry.source]]\nurl = "${P}"`],
    ['.cargo/config.toml', `[registries.c]\nindex = "sparse+${P}/"`],
    ['pom.xml', `<project><repositories><repository><url>${P}</url></repository></repositories></project>`],
  ])('open a host only if it is trusted: %s', (name, text) => {
    expect(found({ [`repo/${name}`]: text }, {}, true).origins).toContain(P);
    expect(found({ [`repo/${name}`]: text }).origins).not.toContain(P);
  });

  test("get none of the user's tokens for a host of theirs, or in the clear", () => {
    const { findings } = found(
      {
        '.npmrc': `_authToken=${TOKEN}\n//r.test/:_authToken=${TOKEN}`,
        '.netrc': `default login me password ${TOKEN}`,
        '.cargo/credentials.toml': `[registries.corp]\ntoken = "${TOKEN}"`,
        '.m2/settings.xml': settings(server(TOKEN)),
        'repo/.npmrc': `registry=${P}\n//p.test/:_authToken=\${NPM_TOKEN}\n@c:registry=http://r.test/`,
        'repo/requirements.txt': `-i ${P}`,
        'repo/.cargo/config.toml': `[registries.corp]\nindex = "sparse+${P}/"`,
        'repo/pom.xml': `<project><repositories><repository><id>corp</id><url>${P}</url></repository></repositories></project>`,
      },
      { NPM_TOKEN: TOKEN },
      true,
    );
    expect(new Set(findings.credentials.map(({ url }) => url))).toEqual(
      new Set(['https://registry.npmjs.org/', `${R}/`]),
    );
  });

  test("may name NPM_TOKEN for the user's own registry, once trusted", () => {
    const files = { '.npmrc': `registry=${R}`, 'repo/.npmrc': '//r.test/:_authToken=${NPM_TOKEN}' };
    expect(found(files, { NPM_TOKEN: TOKEN }, true).sent(`${R}/a`)).toBe(BEARER);
    expect(found(files, { NPM_TOKEN: TOKEN }).sent(`${R}/a`)).toBeUndefined();
  });
});

describe('a credential', () => {
  const npm = () => found({ '.npmrc': `registry=${R}/npm/\n//r.test/:_authToken=${TOKEN}` }).sent;

  test.each([
    'npm/a',
    'npm/@c%2Fa',
    'npm/a/1.0.0',
    'npm/a/-/a-1.0.0.tgz',
    'npm/-/v1/search?text=a',
    'projects/1/@c/a/-/@c/a-1.tgz',
  ])('goes with a request for /%s', (path) => expect(npm()(`${R}/${path}`)).toBe(BEARER));

  test.each([
    'other',
    'npmx/a',
    'npm/-/npm/v1/tokens',
    'npm/%2d/whoami',
    'npm/-%2fwhoami',
    'npm/auth/scope',
    'npm//-/npm/v1/tokens',
    'npm/../other',
    'npm/..%2fother',
    'npm/%252e%252e%252fother',
    'npm/..;/a.tgz',
    'npm/a/tokens%3f.tgz',
    'npm/a?_method=DELETE',
  ])('does not go with a request for /%s', (path) => expect(npm()(`${R}/${path}`)).toBeUndefined());

  test('does not go to another origin, or with a write', () => {
    const sent = npm();
    const others = ['http://r.test', 'https://r.test:444', 'https://r.test.o.test'].map((origin) =>
      sent(`${origin}/npm/a`),
    );
    const writes = ['PUT', 'POST', 'DELETE', 'PATCH'].map((method) => sent(`${R}/npm/a`, method));
    expect([...others, ...writes, sent(`${R}/npm/-/npm/v1/security/advisories/bulk`, 'POST')].filter(Boolean)).toEqual(
      [],
    );
  });

  test.each(['api/v1/me/tokens', 'api/security/apiKey', 'me', 'service/rest/v1/security/users.json'])(
    'of a registry at the root of its host does not go with /%s',
    (path) => {
      const env = {
        CARGO_REGISTRIES_C_INDEX: `sparse+${R}/`,
        CARGO_REGISTRIES_C_TOKEN: TOKEN,
        PIP_INDEX_URL: `https://${LOGIN}@r.test/simple`,
      };
      const files = { '.m2/settings.xml': settings(server(TOKEN) + mirror.replace('/m2', '')) };
      expect(found(files, env).sent(`${R}/${path}`)).toBeUndefined();
    },
  );
});
