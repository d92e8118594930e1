// Reads one plugin's folder: its manifest, and where its skills, commands, agents, hooks and servers are.
import fs from 'node:fs/promises';
import path from 'node:path';
import { z } from 'zod';
import { messageOf, UserError } from '../../core/errors';
import { isMap, parseOrExplain } from '../../core/parse';
import { oneLine } from '../../core/text';
import { droppedKeys, ignoredIn } from '../../platform/configuration/ignored-keys';
import { openJsonFile } from '../../platform/configuration/json-file';
import { optionVariable, type SettingsLayer } from '../../platform/configuration/layer';
import { isFolder } from '../../platform/files/file-programs';
import { contains, realPath, statsOf } from '../../platform/files/paths';
import { type Plugin, PLUGIN_MANIFEST, type PluginPart } from '../extensions/definitions';
import { hooksSchema } from '../hooks/settings';

const COMPONENTS = ['skills', 'commands', 'agents', 'hooks', 'mcpServers'] as const;
/** These are for people, and have done their job when they are read in a listing. */
const METADATA = `displayName description author homepage repository license keywords category tags metadata source
  strict`.split(/\s+/);
/** What Claude Code finds in a plugin without being told, and Longhaul has no use for. */
const UNSUPPORTED = ['.lsp.json', 'output-styles', 'workflows', 'monitors', 'settings.json'];

/** It becomes part of a path, of a command's name and of a tool's. */
export const pluginNameSchema = z
  .string()
  .regex(/^\w[\w.-]{0,99}$/, 'must be one word of letters, digits, dots and dashes');

const map = z.record(z.string(), z.unknown());
const pathList = z.union([z.string(), z.array(z.string())], 'must be a path, or a list of paths');
const pathOrInline = z.union([z.string(), map]);
const partList = z.union([pathOrInline, z.array(pathOrInline)], 'must be a path, an object or a list of those');
export const optionSchema = z.union([z.string(), z.number(), z.boolean(), z.array(z.string())]);

const manifestSchema = z.object({
  name: pluginNameSchema.optional(),
  version: z.union([z.string(), z.number()]).transform(String).optional(),
  defaultEnabled: z.boolean().optional(),
  skills: pathList.optional(),
  commands: pathList.optional(),
  agents: pathList.optional(),
  hooks: partList.optional(),
  mcpServers: partList.optional(),
  userConfig: z
    .record(
      z.string(),
      z.looseObject({
        default: optionSchema.optional(),
        sensitive: z.boolean().optional(),
        required: z.boolean().optional(),
      }),
    )
    .optional(),
  ...Object.fromEntries(METADATA.map((key) => [key, z.unknown().optional()])),
});
type PluginManifest = z.infer<typeof manifestSchema> & { readonly file: string };

/** Where a plugin is, and what is known of it from outside its folder. */
export interface PluginLocation {
  readonly folder: string;
  /** `name@marketplace`. Without one, the manifest or the folder gives the name. */
  readonly id?: string;
  /** What its marketplace says of it, which may be all of its manifest. */
  readonly entry?: Readonly<Record<string, unknown>>;
  /** As `pluginConfigs` has them. */
  readonly options?: Readonly<Record<string, z.infer<typeof optionSchema>>>;
}

export interface PluginReading {
  readonly plugin: Plugin;
  readonly isOnByDefault: boolean;
  readonly notices: string[];
}

/** `home` is LONGHAUL_HOME. Throws a UserError if the folder or its manifest is unusable. Any other part is only skipped. */
export async function readPlugin(location: PluginLocation, home: string): Promise<PluginReading> {
  const { folder, entry } = location;
  const root = await realPath(folder);
  if (!(await isFolder(root))) throw new UserError(`${folder} is not a folder.`);
  const reader = new PluginReader(root);
  const manifests = await reader.manifests(location);
  const merged = manifests.reduce<Partial<PluginManifest>>((all, one) => ({ ...all, ...one }), {});
  // The folder of an installed plugin is named after its version.
  const given = merged.name ?? location.id?.split('@')[0];
  const name = given ?? parseOrExplain(pluginNameSchema, path.basename(root), `The name of the folder ${root}`);
  const id = location.id ?? `${name}@inline`;

  const listed = (kind: 'skills' | 'commands' | 'agents'): string[] => manifests.flatMap((one) => one[kind] ?? []);
  const orUsual = (kind: 'commands' | 'agents'): string[] =>
    listed(kind).length > 0 ? listed(kind) : reader.present(kind);
  // Several plugins may share their marketplace's folder, each with some of its skills.
  const isShared = entry?.skills !== undefined && typeof entry.source === 'string' && /^\.\/?$/.test(entry.source);
  const skills = [...(isShared ? [] : reader.present('skills')), ...listed('skills')];
  const plugin: Plugin = {
    name,
    id,
    root,
    version: merged.version,
    scope: 'user',
    isTrusted: true,
    variables: {
      ...reader.options(merged, { ...location, id }),
      CLAUDE_PLUGIN_ROOT: root,
      CLAUDE_PLUGIN_DATA: path.join(home, 'plugins', 'data', id),
    },
    skills: await reader.paths(skills.length > 0 ? skills : reader.present('SKILL.md')),
    commands: await reader.paths(orUsual('commands')),
    agents: await reader.paths(orUsual('agents')),
    hooks: await reader.parts('hooks', 'hooks/hooks.json', manifests),
    mcpServers: await reader.parts('mcpServers', '.mcp.json', manifests),
  };
  const notices = [...reader.notices];
  const unsupported = reader.present(...UNSUPPORTED);
  if (unsupported.length > 0) notices.push(`Longhaul has no use for ${unsupported.join(', ')} of the plugin ${name}.`);
  if (COMPONENTS.every((kind) => plugin[kind].length === 0) && reader.present('bin').length === 0)
    notices.push(`The plugin ${name} brings no skills, commands, agents, hooks or MCP servers.`);
  return { plugin, isOnByDefault: merged.defaultEnabled ?? true, notices };
}

/** The real path of what a manifest or a marketplace names. Throws a UserError if that is not in `root`. */
export async function pathWithin(root: string, written: string): Promise<string> {
  const named = path.resolve(root, written.replaceAll('\\', '/'));
  const real = await fs.realpath(named).catch(() => undefined);
  if (!contains(root, real ?? named)) throw new UserError(`The path ${oneLine(written)} leads out of ${root}.`);
  if (real === undefined) throw new UserError(`${oneLine(named, Infinity)} does not exist.`);
  return real;
}

class PluginReader {
  readonly notices: string[] = [];

  constructor(private readonly root: string) {}

  present(...names: string[]): string[] {
    return names.filter((name) => statsOf(path.join(this.root, name)));
  }

  /** The marketplace's entry and the plugin's own manifest, as far as there are any. */
  async manifests({ entry, id }: PluginLocation): Promise<PluginManifest[]> {
    const file = path.join(this.root, PLUGIN_MANIFEST);
    const entrysName = `The marketplace's entry for ${id}`;
    const manifestIn = (label: string, read: SettingsLayer['read'] | undefined): PluginManifest | undefined => {
      const keys = read?.(manifestSchema);
      this.notices.push(...ignoredIn(label, droppedKeys(read?.(map), keys)));
      return keys && { ...keys, file };
    };
    const hasOwn = this.present(PLUGIN_MANIFEST).length > 0;
    const readOwn = hasOwn ? await openJsonFile(await pathWithin(this.root, PLUGIN_MANIFEST)) : undefined;
    const listed = manifestIn(
      `the marketplace's entry for ${id}`,
      entry && ((schema) => parseOrExplain(schema, entry, entrysName)),
    );
    const own = manifestIn(file, readOwn);
    if (own && !own.name) this.notices.push(`${file} is empty, or lacks a name.`);
    if (entry?.strict === false && COMPONENTS.some((kind) => own?.[kind] !== undefined))
      throw new UserError(`${entrysName} has "strict": false, so ${file} must not declare components too.`);
    return [listed, own].filter((one) => one !== undefined);
  }

  /** Without those that lie in another, which would be read twice. */
  async paths(written: readonly string[]): Promise<string[]> {
    const found = await Promise.all(written.map((one) => this.attempt(() => pathWithin(this.root, one))));
    const all = [...new Set(found.filter((one) => one !== undefined))];
    return all.filter((one) => !all.some((other) => other !== one && contains(other, one)));
  }

  async parts(key: 'hooks' | 'mcpServers', usual: string, manifests: readonly PluginManifest[]): Promise<PluginPart[]> {
    const given = manifests.flatMap(({ file, [key]: parts = [] }) => [parts].flat().map((part) => ({ file, part })));
    const files = given.flatMap(({ part }) => (typeof part === 'string' ? part : []));
    const parts: PluginPart[] = [];
    const add = (read: () => Promise<PluginPart[]>): Promise<unknown> =>
      this.attempt(async () => parts.push(...(await read())));
    for (const file of await this.paths([...this.present(usual), ...files]))
      await add(async () => this.part(key, file, await openJsonFile(file)));
    for (const { file, part } of given)
      if (isMap(part)) await add(async () => this.part(key, file, (schema) => parseOrExplain(schema, part, file)));
    return parts;
  }

  /** A secret is never read from a settings file, since a session stores these. It comes from the environment. */
  options({ userConfig = {} }: Partial<PluginManifest>, { id, options = {} }: PluginLocation): Record<string, string> {
    const variables: Record<string, string> = {};
    for (const [key, { default: usual, sensitive, required }] of Object.entries(userConfig)) {
      const value = sensitive ? undefined : (options[key] ?? usual);
      const what = `The plugin ${id} takes its option ${oneLine(key)} from`;
      if (value !== undefined) variables[optionVariable(key)] = String(value);
      else if (sensitive) this.notices.push(`${what} the variable ${optionVariable(key)}, since it is a secret.`);
      else if (required) this.notices.push(`${what} pluginConfigs in your settings, where it is missing.`);
    }
    return variables;
  }

  /** Published plugins come both with and without the key around their hooks or servers. */
  private part(key: 'hooks' | 'mcpServers', source: string, read: SettingsLayer['read'] | undefined): PluginPart[] {
    if (!read) return [];
    const written = read(map);
    if (Object.keys(written).length === 0) throw new UserError(`${source} declares nothing.`);
    const isWrapped = key in written;
    const { description: _, $schema: __, ...bare } = written;
    if (isWrapped)
      this.notices.push(
        ...ignoredIn(
          source,
          Object.keys(bare).filter((one) => one !== key),
        ),
      );
    if (key === 'hooks') read<unknown>(isWrapped ? hooksSchema : hooksSchema.shape.hooks);
    const declared = isWrapped ? read(z.object({ [key]: map }))[key] : bare;
    return declared && Object.keys(declared).length > 0 ? [{ source, declared }] : [];
  }

  private attempt<T>(read: () => Promise<T>): Promise<T | undefined> {
    return read().catch((error: unknown) => void this.notices.push(`Skipped part of a plugin. ${messageOf(error)}`));
  }
}
