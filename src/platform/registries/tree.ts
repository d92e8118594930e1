// Parsed configuration is read leniently: a value of the wrong type counts as absent, and its own tool complains of it.
import { parse, stringify } from 'smol-toml';
import { isMap } from '../../core/parse';
import type { ConfigFormat } from './findings';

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
