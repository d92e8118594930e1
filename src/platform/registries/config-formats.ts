import { parse, stringify } from 'smol-toml';
import { isMap } from '../../core/parse';
import { MB } from '../files/regular-file';
import { basicAuth, type Credential } from '../proxy/egress';
import { smallText } from '../secrets/secret-files';

const MAX_FILE_BYTES = 2 * MB;

export interface ConfigFormat<T> {
  /** Throws if the text is malformed. */
  parse(text: string): T;
  /** The file as commands see it, with no credential, proxy or comment. */
  clean(content: T, text: string): string;
}

/** Undefined unless it is a regular file of text that can be read. Lines end with LF. */
export function configFileText(file: string): string | undefined {
  return smallText(file, MAX_FILE_BYTES)?.replace(/\r\n?/g, '\n');
}

// Parsed configuration is read leniently: a value of the wrong type counts as absent, and its own tool complains of it.

export type ConfigTree = Readonly<Record<string, unknown>>;

/** Every value at a path of keys, through any lists on the way. `*` stands for every key. */
export function valuesAt(value: unknown, ...keys: readonly string[]): unknown[] {
  const [key, ...rest] = keys;
  if (Array.isArray(value)) return value.flatMap((one) => valuesAt(one, ...keys));
  if (key === undefined) return value === undefined ? [] : [value];
  return isMap(value) ? valuesAt(key === '*' ? Object.values(value) : value[key], ...rest) : [];
}

export function textsAt(value: unknown, ...keys: readonly string[]): string[] {
  return valuesAt(value, ...keys).flatMap((one) =>
    typeof one === 'string' || typeof one === 'boolean' ? `${one}` : [],
  );
}

export function textAt(value: unknown, ...keys: readonly string[]): string | undefined {
  return textsAt(value, ...keys)[0];
}

export function entriesAt(value: unknown, ...keys: readonly string[]): [string, unknown][] {
  return valuesAt(value, ...keys).flatMap((one) => (isMap(one) ? Object.entries(one) : []));
}

/** Replaces each text whose key matches `keys`, at any depth. Without `by`, the key goes. */
export function replaced(value: unknown, keys: RegExp, by?: string): unknown {
  if (Array.isArray(value)) return value.map((one) => replaced(one, keys, by));
  if (!isMap(value) || value instanceof Date) return value;
  const entries = Object.entries(value).map(
    ([key, one]) => [key, keys.test(key) && !isMap(one) ? by : replaced(one, keys, by)] as const,
  );
  return Object.fromEntries(entries.filter(([, one]) => one !== undefined));
}

export function toml(clean: (content: ConfigTree) => unknown): ConfigFormat<ConfigTree> {
  return { parse: (text) => parse(text), clean: (content) => stringify(clean(content)) };
}

/** The logins by host. */
export const NETRC: ConfigFormat<ReadonlyMap<string, Credential['headers']>> = {
  parse(text) {
    const entries = text.replace(/^\s*#.*$/gm, '').replace(/^\s*macdef\s.*(\n.+)*/gm, '');
    const words = [...entries.matchAll(/"((?:\\.|[^"\\])*)"|\S+/g)].map(
      ([word, quoted]) => quoted?.replace(/\\(.)/g, '$1') ?? word,
    );
    const machines: Record<string, string | undefined>[] = [];
    for (let word; (word = words.shift()) !== undefined;) {
      if (word === 'machine' || word === 'default') machines.unshift({});
      if (machines[0] && ['machine', 'login', 'password', 'account'].includes(word)) machines[0][word] = words.shift();
    }
    return new Map(
      machines.flatMap(({ machine, login = '', password }) =>
        machine && password ? [[machine.toLowerCase(), basicAuth(login, password)] as const] : [],
      ),
    );
  },
  clean: () => '',
};
