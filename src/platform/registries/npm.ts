// npm, pnpm and Yarn, which share registries and credentials.
import path from 'node:path';
import ini from 'ini';
import YAML from 'yaml';
import type { Environment } from '../../core/environment';
import { isLoopback } from '../proxy/destinations';
import { basicAuth, type Credential, folderOf, PLACEHOLDER, webUrl } from '../proxy/egress';
import { type ConfigFormat, type ConfigTree, entriesAt, replaced, textAt, textsAt, valuesAt } from './config-formats';
import type { Findings, ProjectRegistries } from './findings';

const NPMJS = 'https://registry.npmjs.org/';
const YARNPKG = 'https://registry.yarnpkg.com/';

const REGISTRY_KEY = /^(@[^:]+:)?registry$/;
const CREDENTIAL_KEY = /(^|:)(_auth|_auth-?token|_?password|username|token-?helper|key|otp)$/i;
const PROXY_KEY = /^(https?-)?proxy$|^no-?proxy$/;
const VARIABLE = /\$\{(\w+)(?:\?|:?-([^}]*))?\}/g;
/** A project may say which of these holds the token for one of the user's own registries. */
const USUAL_TOKEN_VARIABLES = ['NPM_TOKEN', 'NPM_AUTH_TOKEN', 'NODE_AUTH_TOKEN'];

const isDropped = (key: string): boolean => CREDENTIAL_KEY.test(key) || PROXY_KEY.test(key);

export const NPMRC: ConfigFormat<ConfigTree> = {
  parse: (text) => ini.parse(text),
  clean(content) {
    const entries = Object.entries(content).flatMap(([key, value]) => {
      if (key.endsWith(':_authToken')) return [[key, PLACEHOLDER]];
      return isDropped(key) ? [] : [[key, value]];
    });
    return ini.stringify(Object.fromEntries(entries));
  },
};

/** A cleaned .npmrc whose `cafile`, if it has one, is the sandbox's bundle. The user's own would shut out the proxy. */
export function withCaFile(npmrc: string, bundle: string | undefined): string {
  return npmrc.replace(/^cafile=.*\n/m, () => (bundle === undefined ? '' : ini.stringify({ cafile: bundle })));
}

/** Yarn 1's. */
export const YARNRC: ConfigFormat<Record<string, string>> = {
  parse(text) {
    const lines = [...text.matchAll(/^(?:"(.*?)"|([^\s#"]\S*?)):?[ \t]+(?:"(.*)"|(\S+))/gm)];
    return Object.fromEntries(
      lines.map(([, quotedKey, key = '', quoted, value = '']) => [quotedKey ?? key, quoted ?? value]),
    );
  },
  clean: (content) =>
    Object.entries(content)
      .filter(([key]) => !isDropped(key) && key !== 'cafile')
      .map(([key, value]) => `"${key}" ${/^(true|false|\d+)$/.test(value) ? value : `"${value}"`}\n`)
      .join(''),
};

export const YARNRC_YML: ConfigFormat<unknown> = {
  parse: (text): unknown => YAML.parse(text, { logLevel: 'error' }) ?? {},
  clean: (content) =>
    YAML.stringify(replaced(replaced(content, /^npmAuth(Token|Ident)$/, PLACEHOLDER), /Proxy$|caFilePath$/i)),
};

export function npmRegistriesIn(content: ConfigTree): string[] {
  return Object.keys(content).flatMap((key) => (REGISTRY_KEY.test(key) ? textsAt(content, key) : []));
}

export function yarnRegistriesIn(content: unknown): string[] {
  return [...textsAt(content, 'npmRegistryServer'), ...textsAt(content, 'npmScopes', '*', 'npmRegistryServer')];
}

/** The variables that a file's credentials are taken from, each with its key. */
export function tokenVariablesIn(content: unknown): ProjectRegistries['tokenVariables'] {
  return entriesAt(content).flatMap(([key, value]) => {
    if (typeof value !== 'string') return tokenVariablesIn(value);
    const isCredential = CREDENTIAL_KEY.test(key) || /^npmAuth(Token|Ident)$/.test(key);
    return isCredential ? [...value.matchAll(VARIABLE)].map(([, name = '']) => ({ key, name })) : [];
  });
}

export function findNpm(found: Findings, project: ProjectRegistries): void {
  const sources = npmSources(found);
  for (const { name } of tokenVariablesIn(sources)) found.replace(name, PLACEHOLDER);
  const config = expanded(sources, found.env);
  const main = textAt(config, 'registry') || NPMJS;
  const own = [main, ...config.flatMap(npmRegistriesIn)].flatMap((url) => found.registry('npm', url) ?? []);
  if (own.some(({ href }) => href === NPMJS)) found.registry('npm', YARNPKG);

  const keyed = credentialsIn(config, webUrl(main));
  for (const { key, name } of project.tokenVariables) {
    const [scope, token] = [scopeOf(key.replace(/:_authToken$/, '')), found.env[name]];
    const isUsers = own.some((url) => scopeOf(folderOf(url)) === scope) && !keyed.has(scope);
    if (!USUAL_TOKEN_VARIABLES.includes(name)) continue;
    found.replace(name, PLACEHOLDER);
    if (token && isUsers && project.isTrusted) keyed.set(scope, bearer(token));
  }
  // A project must not have a token sent in the clear.
  const projects = project.registries
    .flatMap(({ tool, url }) => (tool === 'npm' && webUrl(url)) || [])
    .filter((url) => url.protocol === 'https:' || isLoopback(url.hostname));
  for (const [scope, headers] of keyed) addCredential(found, scope, headers, [...own, ...projects]);

  const proxy = textsAt(config, 'proxy').find(isSet);
  const https = textsAt(config, 'https-proxy').find(isSet) ?? proxy;
  found.proxy('npm', { http: https, https, bypass: textsAt(config, 'noproxy').join() });
  found.takeOverTrust(textAt(config, 'cafile'));
  found.authorities.caTexts.push(...textsAt(config, 'ca').map((pem) => pem.replaceAll('\\n', '\n')));
  findYarn(found);
  if (textAt(config, 'strict-ssl') === 'false')
    found.unverified.push(...found.registries.flatMap(({ tool, url }) => (tool === 'npm' ? new URL(url).origin : [])));
  found.hideLogins(/^(p?npm_config_|yarn_|corepack_)/i);
}

/** In order of precedence. */
function npmSources(found: Findings): ConfigTree[] {
  const variables = Object.entries(found.env).flatMap(([name, value]) => {
    const [, rest] = /^(?:p?npm_config|yarn(?=_registry$))_(.+)$/i.exec(name) ?? [];
    if (!rest || !value) return [];
    const key = rest.startsWith('//') ? rest : rest.replace(/(?!^)_/g, '-').toLowerCase();
    if (CREDENTIAL_KEY.test(key)) found.replace(name, key.endsWith(':_authToken') ? PLACEHOLDER : '');
    if (PROXY_KEY.test(key)) found.replace(name, '');
    return [[key, value] as const];
  });
  const fromEnv = Object.fromEntries(variables);
  const userFile = found.absolute(fromEnv.userconfig) ?? found.inHome('.npmrc');
  const user = found.read(userFile, NPMRC, { isHidden: true, variable: 'npm_config_userconfig' }) ?? {};
  // Yarn reads it whatever npm is told.
  found.read(found.inHome('.npmrc'), NPMRC, { isHidden: true });
  const setting = (key: string): string | undefined =>
    found.absolute(textAt(expanded([fromEnv, user], found.env), key));
  const prefix = setting('prefix') ?? found.absolute(found.env.PREFIX) ?? found.installationOf('node');
  const others = [
    found.inConfig('pnpm/auth.ini'),
    found.inConfig('pnpm/rc'),
    setting('globalconfig') ?? (prefix && path.join(prefix, 'etc/npmrc')),
    prefix === '/usr' ? '/etc/npmrc' : undefined,
  ].map((file) => found.read(file, NPMRC) ?? {});
  const yarn = found.read(found.inHome('.yarnrc'), YARNRC) ?? {};
  return [fromEnv, user, ...others, yarn];
}

/** By `//host/path/`. */
function credentialsIn(config: ConfigTree[], main: URL | undefined): Map<string, Credential['headers']> {
  const prefixes = config.flatMap(Object.keys).flatMap((key) => /^\/\/.*:(?=_\w+$)/.exec(key)?.[0] ?? []);
  const keyed = new Map<string, Credential['headers']>();
  // A credential with no prefix is for the main registry.
  for (const prefix of ['', ...prefixes]) {
    const at = (name: string): string | undefined => textAt(config, prefix + name);
    const [token, auth, user, password] = [at('_authToken'), at('_auth'), at('username'), at('_password')];
    const login = user && password && basicAuth(user, Buffer.from(password, 'base64').toString());
    const headers = (token && bearer(token)) || (auth && { authorization: `Basic ${auth}` }) || login;
    const scope = prefix.slice(0, -1) || (main && folderOf(main));
    if (headers && scope) keyed.set(scopeOf(scope), headers);
  }
  return keyed;
}

/** A scope may be wider than its registries, as on GitLab, where tarballs lie elsewhere under it. */
function addCredential(found: Findings, scope: string, headers: Credential['headers'], known: readonly URL[]): void {
  const onHost = known.filter((url) => scope.startsWith(`//${url.host}/`));
  const url = webUrl((onHost[0]?.protocol ?? 'https:') + scope);
  if (!url) return;
  const within = onHost.map(folderOf).filter((folder) => folder.startsWith(url.href));
  for (const folder of within.length > 0 ? within : [url.href]) found.registry('npm', folder, headers);
  found.credential(url.href, 'npmTarballs', headers);
}

/** Yarn 2 and later. */
function findYarn(found: Findings): void {
  const { env } = found;
  const file = found.read(found.inHome('.yarnrc.yml'), YARNRC_YML);
  for (const { name } of tokenVariablesIn(file)) found.replace(name, PLACEHOLDER);
  const at = (from: unknown, key: string): string | undefined => expand(textAt(from, key) ?? '', env) || undefined;
  const login = (from: unknown): Credential['headers'] | undefined => {
    const [token, ident] = [at(from, 'npmAuthToken'), at(from, 'npmAuthIdent')];
    if (token || !ident) return token ? bearer(token) : undefined;
    return { authorization: `Basic ${ident.includes(':') ? Buffer.from(ident).toString('base64') : ident}` };
  };
  const top = [
    { npmRegistryServer: env.YARN_NPM_REGISTRY_SERVER },
    { npmAuthToken: env.YARN_NPM_AUTH_TOKEN, npmAuthIdent: env.YARN_NPM_AUTH_IDENT },
    file,
  ];
  for (const name of ['YARN_NPM_AUTH_TOKEN', 'YARN_NPM_AUTH_IDENT']) found.replace(name, PLACEHOLDER);

  for (const [url, entry] of entriesAt(file, 'npmRegistries'))
    found.registry('npm', url.replace(/^\/\//, 'https://'), login(entry));
  for (const entry of [top, ...valuesAt(file, 'npmScopes', '*')]) {
    const [url, headers] = [at(entry, 'npmRegistryServer') ?? at(top, 'npmRegistryServer'), login(entry)];
    if (url ?? headers) found.registry('npm', url ?? YARNPKG, headers);
  }
  const [http, https] = [env.YARN_HTTP_PROXY ?? at(file, 'httpProxy'), env.YARN_HTTPS_PROXY ?? at(file, 'httpsProxy')];
  found.proxy('npm', { http, https });
  const caFile = found.absolute(at(file, 'httpsCaFilePath') ?? at(file, 'caFilePath'));
  found.takeOverTrust(caFile);
  if (caFile) found.nodeCaFiles.push(caFile);
}

function expanded(sources: readonly ConfigTree[], env: Environment): ConfigTree[] {
  const entry = ([key, value]: [string, unknown]): [string, unknown] => [
    expand(key, env),
    typeof value === 'string' ? expand(value, env) : value,
  ];
  return sources.map((source) => Object.fromEntries(Object.entries(source).map(entry)));
}

function expand(text: string, env: Environment): string {
  return text.replace(VARIABLE, (_all, name: string, fallback?: string) => env[name] || fallback || '');
}

const scopeOf = (url: string): string => url.replace(/^https?:/, '').replace(/\/*$/, '/');
const bearer = (token: string): Credential['headers'] => ({ authorization: `Bearer ${token}` });
const isSet = (value: string): boolean => !['', 'false', 'null'].includes(value);
