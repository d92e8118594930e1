import { z } from 'zod';
import { parseOrExplain } from '../../core/parse';
import type { Layer } from './layer';

/** The rest of a settings file is not Longhaul's business, and may hold secrets. */
export const HONOURED_KEYS = [
  'permissions',
  'hooks',
  'sandbox',
  'passEnv',
  'claudeMdExcludes',
  'disableAllHooks',
  'allowManagedHooksOnly',
  'allowManagedPermissionRulesOnly',
];

/** A layer as it was when a session started. The session's children go by it, not by what the file says later. */
export interface FrozenLayer extends Omit<Layer, 'read'> {
  readonly values: Readonly<Record<string, unknown>>;
}

export function freeze({ read, ...layer }: Layer): FrozenLayer {
  const all = Object.entries(read(z.record(z.string(), z.unknown())));
  return { ...layer, values: Object.fromEntries(all.filter(([key]) => HONOURED_KEYS.includes(key))) };
}

export function thaw({ values, ...layer }: FrozenLayer): Layer {
  return { ...layer, read: (schema) => parseOrExplain(schema, values, layer.source) };
}
