import path from 'node:path';
import { PLACEHOLDER } from '../proxy/egress';
import { entriesAt, replaced, textAt, textsAt, toml } from './config-formats';
import type { Findings } from './findings';

const CRATES_IO = 'https://index.crates.io/';
/** Mirrors of the index point to it too. */
const CRATES_IO_FILES = 'https://static.crates.io/';

export const CARGO_TOML = toml((content) =>
  replaced(replaced(content, /^token$/, PLACEHOLDER), /^(proxy|secret-key)$/),
);

export function cargoRegistriesIn(content: unknown): string[] {
  return [...textsAt(content, 'registries', '*', 'index'), ...textsAt(content, 'source', '*', 'registry')];
}

/** A token goes only to the index that the user's own configuration gives its name. */
export function findCargo(found: Findings): void {
  const { env } = found;
  const home = found.absolute(env.CARGO_HOME) ?? found.inHome('.cargo');
  const files = [
    ...['credentials', 'credentials.toml'].map((name) =>
      found.read(path.join(home, name), CARGO_TOML, { isHidden: true }),
    ),
    ...['config', 'config.toml'].map((name) => found.read(path.join(home, name), CARGO_TOML)),
  ];

  const fromEnv = Object.entries(env).flatMap(([variable, value]) => {
    const [, name, key] = /^CARGO_REGISTRIES_(\w+)_(INDEX|TOKEN)$/.exec(variable) ?? [];
    if (key === 'TOKEN') found.replace(variable, PLACEHOLDER);
    return name && key && value ? [[name, { [key.toLowerCase()]: value }] as const] : [];
  });
  const entries = [...fromEnv, ...entriesAt(files, 'registries')];
  const sameName = (name: string): string => name.toUpperCase().replaceAll('-', '_');
  for (const name of new Set(entries.map(([one]) => sameName(one)))) {
    const tables = entries.flatMap(([other, table]) => (sameName(other) === name ? [table] : []));
    const token = textAt(tables, 'token');
    found.registry('cargo', textAt(tables, 'index'), token ? { authorization: token } : undefined);
  }
  for (const url of textsAt(files, 'source', '*', 'registry')) found.registry('cargo', url);
  if (!textAt(files, 'source', 'crates-io', 'replace-with')) found.registry('cargo', CRATES_IO);
  found.registry('cargo', CRATES_IO_FILES);

  const proxy = env.CARGO_HTTP_PROXY ?? textAt(files, 'http', 'proxy');
  found.proxy('cargo', { http: proxy, https: proxy });
  const caFile = env.CARGO_HTTP_CAINFO ?? textAt(files, 'http', 'cainfo');
  found.trust(caFile && path.resolve(home, '..', caFile));
  found.replace('CARGO_REGISTRY_TOKEN', PLACEHOLDER);
  found.hideLogins(/^CARGO_(REGISTRIES|HTTP)_/);
}
