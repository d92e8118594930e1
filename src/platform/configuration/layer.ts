import { z } from 'zod';
import { parseOrExplain } from '../../core/parse';

/** In order of precedence. */
export type SettingsScope = 'managed' | 'flags' | 'local' | 'project' | 'user';

/** One settings file in Claude Code's format, or the flags. Each part of Longhaul reads its own keys from it. */
export interface SettingsLayer {
  readonly scope: SettingsScope;
  /** The file's path, or a word for the flags. Decisions and errors name it. */
  readonly source: string;
  /** The folder from which its relative paths start. */
  readonly base: string;
  /** False for the project's and the local file until the workspace is trusted. It may then only take rights away. */
  readonly isTrusted: boolean;
  /** Set if the trust has lapsed. Hooks are often guards, so they go on running unless it lapsed over them. */
  readonly hasTrustedHooks?: boolean;
  /** For the hooks of a plugin or a skill, such as `CLAUDE_PLUGIN_ROOT`. */
  readonly variables?: Readonly<Record<string, string>>;
  /** Set for a skill's file, whose hooks run only while that skill is loaded. */
  readonly skill?: string;
  /** Its content, as far as `schema` describes it. Throws a UserError that names the file and the line. */
  readonly read: <T>(schema: z.ZodType<T>) => T;
}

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

/** The keys that say which plugins load. Only the start of a session reads them. */
export const PLUGIN_KEYS = ['enabledPlugins', 'extraKnownMarketplaces', 'pluginConfigs'];

export const optionVariable = (key: string): string => `CLAUDE_PLUGIN_OPTION_${key.replace(/\W/g, '_').toUpperCase()}`;

/** Fills in each `${NAME}` of `variables`, and leaves the others. `${user_config.KEY}` names a plugin's option. */
export function withVariables(text: string, variables: SettingsLayer['variables'] = {}): string {
  return text
    .replaceAll(/\$\{user_config\.([\w-]+)\}/g, (_, key: string) => `\${${optionVariable(key)}}`)
    .replaceAll(/\$\{(CLAUDE_\w+)\}/g, (written, name: string) => variables[name] ?? written);
}

/** A layer as it was when a session started. The session's children go by it, not by what the file says later. */
export interface FrozenLayer extends Omit<SettingsLayer, 'read'> {
  readonly values: Readonly<Record<string, unknown>>;
}

export function freeze({ read, ...layer }: SettingsLayer): FrozenLayer {
  const all = Object.entries(read(z.record(z.string(), z.unknown())));
  return { ...layer, values: Object.fromEntries(all.filter(([key]) => HONOURED_KEYS.includes(key))) };
}

export function thaw({ values, ...layer }: FrozenLayer): SettingsLayer {
  return { ...layer, read: (schema) => parseOrExplain(schema, values, layer.source) };
}
