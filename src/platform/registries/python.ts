// pip and uv.
import path from 'node:path';
import { basicAuth, type Credential, PLACEHOLDER, webUrl } from '../proxy/egress';
import { type ConfigFormat, type ConfigTree, replaced, textAt, textsAt, toml, valuesAt } from './config-formats';
import type { Findings } from './findings';

const PYPI = 'https://pypi.org/simple/';
/** Mirrors of PyPI link to it too. */
const PYPI_FILES = 'https://files.pythonhosted.org/';
const URL_KEYS = ['index-url', 'extra-index-url', 'find-links'];

type Sections = Record<string, Record<string, string>>;

/** Python's dialect of INI, with `key: value` and indented lines that continue a value, which `ini` does not read. */
const PIP_CONF: ConfigFormat<Sections> = {
  parse(text) {
    const sections = new Map<string, Record<string, string>>();
    let [section, key, indent]: [Record<string, string>, string, number] = [{}, '', Infinity];
    for (const line of text.split('\n').filter((one) => !/^\s*([#;]|$)/.test(one))) {
      const [, name] = /^\s*\[(.+)\]/.exec(line) ?? [];
      const [, left, value = ''] = /^(.*?)[=:](.*)$/.exec(line) ?? [];
      if (line.search(/\S/) > indent) section[key] += ` ${line.trim()}`;
      else if (name !== undefined) {
        [section, indent] = [sections.get(name) ?? {}, Infinity];
        sections.set(name, section);
      } else if (left === undefined || sections.size === 0) throw new Error('This is no setting.');
      else {
        [key, indent] = [keyOf(left), line.search(/\S/)];
        section[key] = value.trim();
      }
    }
    return Object.fromEntries(sections);
  },
  clean: (sections) =>
    Object.entries(sections)
      .flatMap(([name, section]) => [
        `[${name}]\n`,
        ...Object.entries(section).map(([key, value]) => (key === 'proxy' ? '' : `${key} = ${value}\n`)),
      ])
      .join(''),
};

/** With `authenticate`, uv would insist on a login. */
export const UV_TOML = toml((content) => replaced(content, /^(authenticate|https?-proxy|no-proxy)$/));

export function uvIndexesIn(content: unknown): string[] {
  const tables = [content, ...valuesAt(content, 'pip')];
  return [...URL_KEYS.flatMap((key) => textsAt(tables, key)), ...textsAt(content, 'index', 'url')];
}

export function findPython(found: Findings): void {
  const netrc = found.readNetrc();
  const open = (url: string, headers?: Credential['headers']): URL | undefined =>
    found.registry('python', url, headers ?? netrc(webUrl(url)));

  const config = pipSources(found);
  const wordsAt = (key: string): string[] => textsAt(config, key).flatMap((value) => value.split(/\s+/));
  const urls = URL_KEYS.flatMap(wordsAt);
  const opened = (textAt(config, 'index-url') ? urls : [PYPI, ...urls]).flatMap((url) => open(url) ?? []);
  found.registry('python', PYPI_FILES);
  const trusted = wordsAt('trusted-host');
  for (const { host, hostname, origin } of opened)
    if (trusted.includes(host) || trusted.includes(hostname)) found.unverified.push(origin);
  const proxy = textAt(config, 'proxy');
  found.proxy('python', { http: proxy, https: proxy });
  found.trust(textAt(config, 'cert'));
  found.replace('PIP_PROXY', '');

  for (const { url, name = '' } of uvIndexes(found)) {
    const prefix = `UV_INDEX_${name.toUpperCase().replace(/\W/g, '_')}_`;
    const [user, password] = [found.env[`${prefix}USERNAME`], found.env[`${prefix}PASSWORD`]];
    open(url, password ? basicAuth(user ?? '', password) : undefined);
    found.replace(`${prefix}PASSWORD`, PLACEHOLDER);
  }
  found.hideLogins(/^(PIP|UV)_/);
}

/** In order of precedence. A virtual environment's file belongs to its project. */
function pipSources(found: Findings): ConfigTree[] {
  const { env } = found;
  const named = found.absolute(env.PIP_CONFIG_FILE);
  const shared = (env.XDG_CONFIG_DIRS || '/etc/xdg').split(path.delimiter);
  const files = [
    named,
    found.inConfig('pip/pip.conf'),
    found.inHome('Library/Application Support/pip/pip.conf'),
    found.inHome('.pip/pip.conf'),
    '/etc/pip.conf',
    ...shared.map((folder) => found.absolute(path.join(folder, 'pip/pip.conf'))),
  ].map((file) => found.read(file, PIP_CONF));
  const variables = Object.entries(env).filter(([name, value]) => name.startsWith('PIP_') && value);
  const fromEnv = Object.fromEntries(variables.map(([name, value]) => [keyOf(name.slice('PIP_'.length)), value]));
  const sections = files.flatMap((file) => Object.values(file ?? {}));
  return named === '/dev/null' ? [fromEnv] : [fromEnv, ...sections];
}

function uvIndexes(found: Findings): { url: string; name?: string | undefined }[] {
  const { env } = found;
  const files = [found.absolute(env.UV_CONFIG_FILE), found.inConfig('uv/uv.toml'), '/etc/uv/uv.toml'].map((file) =>
    found.read(file, UV_TOML),
  );
  const listed = [env.UV_DEFAULT_INDEX, env.UV_INDEX, env.UV_INDEX_URL, env.UV_EXTRA_INDEX_URL].join(' ');
  return [
    ...[...listed.matchAll(/(?:([\w.-]+)=)?(\S+)/g)].map(([, name, url = '']) => ({ url, name })),
    ...valuesAt(files, 'index').map((index) => ({ url: textAt(index, 'url') ?? '', name: textAt(index, 'name') })),
    ...uvIndexesIn(files).map((url) => ({ url })),
  ];
}

function keyOf(name: string): string {
  return name.trim().toLowerCase().replaceAll('_', '-').replace(/^--/, '');
}
