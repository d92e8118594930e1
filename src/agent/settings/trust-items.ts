// What a workspace or a plugin runs and grants, as lines that can be shown and compared.
import fs from 'node:fs/promises';
import path from 'node:path';
import { isMap } from '../../core/parse';
import { inlineCommandsOf, variablesOfSkill } from '../../engines/extensions/arguments';
import {
  type ConfigLocations,
  type Plugin,
  PLUGIN_MANIFEST,
  type Skill,
  type TrustItem,
} from '../../engines/extensions/definitions';
import {
  commandsIn,
  existing,
  packageScriptsOf,
  recipeFilesOf,
  scriptsNamedBy,
  withLoadedFiles,
} from '../../engines/hooks/named-scripts';
import { optionVariable, withVariables } from '../../platform/configuration/layer';
import { digest } from '../../platform/files/digest';
import { contains, realPath } from '../../platform/files/paths';
import { hashOf, MB, readSmallFile } from '../../platform/files/regular-file';

export const HOOK_SCRIPT = 'script of a hook';
export const SERVER_SCRIPT = 'script of a server';
export const COMMANDS = 'inline commands';
export const PLUGIN_OPTIONS = 'defaults of options';

const MAX_SHOWN_SCRIPT_BYTES = 100_000;
const MAX_SCRIPT_MB = 64;
const SECRET_NAME = /token|secret|password|authorization|key$|^credential\./i;

/** Its files are named from its own folder, so that two versions can be compared. */
export async function itemsOfPlugin(plugin: Plugin, places: ConfigLocations): Promise<TrustItem[]> {
  const { root, hooks, mcpServers } = plugin;
  const skills = await skillsOf(plugin, places);
  const { ofHooks, ofServers } = commandsOfPlugin(root, plugin, skills);
  const others = [...(await filesUnder(root, 'hooks')), ...(await filesUnder(root, 'bin'))];
  return [
    ...hooks.flatMap(({ source, declared }) => itemsIn(path.relative(root, source), { hooks: declared })),
    ...mcpServers.flatMap(({ source, declared }) =>
      itemsIn(path.relative(root, source), { mcpServers: eachServer(declared) }),
    ),
    ...itemsOfSkills(root, skills),
    // An option's default may be the very program that a hook or a server runs.
    ...(ofHooks.length + ofServers.length > 0 ? itemsIn(PLUGIN_MANIFEST, { [PLUGIN_OPTIONS]: optionsOf(plugin) }) : []),
    ...(await scripts(root, HOOK_SCRIPT, ofHooks, others)),
    ...(await scripts(root, SERVER_SCRIPT, ofServers)),
  ];
}

export async function skillsOf(plugin: Plugin, places: ConfigLocations): Promise<Skill[]> {
  const { findSkills } = await import('../../engines/extensions/skills.js');
  return (await findSkills({ ...places, isBare: true, plugins: [plugin] })).found.filter((one) => one.plugin);
}

/** With the plugin's folder written out from `root`. */
export function commandsOfPlugin(
  root: string,
  { hooks, mcpServers, variables }: Plugin,
  skills: readonly Skill[],
): Record<'ofHooks' | 'ofServers', string[]> {
  const commandsOf = (parts: Plugin['hooks']): string[] =>
    parts.flatMap(({ declared }) => commandsFrom(root, declared, variables));
  return { ofHooks: [...commandsOf(hooks), ...hookCommandsOf(root, skills)], ofServers: commandsOf(mcpServers) };
}

function optionsOf({ variables }: Plugin): Record<string, string> {
  return Object.fromEntries(Object.entries(variables).filter(([name]) => name.startsWith(optionVariable(''))));
}

export function itemsOfSkills(root: string, skills: readonly Skill[]): TrustItem[] {
  return skills.flatMap(({ file, allowedTools, body, hooks }) =>
    itemsIn(path.relative(root, file), { 'allowed-tools': allowedTools, [COMMANDS]: inlineCommandsOf(body), hooks }),
  );
}

export function hookCommandsOf(root: string, skills: readonly Skill[]): string[] {
  return skills.flatMap((skill) => commandsFrom(root, skill.hooks, variablesOfSkill(skill)));
}

/** With the options filled in, and the folders that they name written out from `root`. */
function commandsFrom(root: string, declared: unknown, variables: Plugin['variables']): string[] {
  return commandsIn(declared).map((text) =>
    withVariables(text).replaceAll(/\$\{?(CLAUDE_\w+)\}?(?:"(?=\/))?/g, (written, name: string) => {
      const value = variables[name];
      return value !== undefined && path.isAbsolute(value) ? `./${path.relative(root, value)}` : (value ?? written);
    }),
  );
}

export function eachServer(servers: unknown): object[] {
  return Object.entries(isMap(servers) ? servers : {}).map(([name, entry]) => ({ [name]: entry }));
}

export function itemsIn(file: string, values: Readonly<Record<string, unknown>>): TrustItem[] {
  return Object.entries(values)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => ({ file, key, lines: linesOf(value) }))
    .filter(({ lines }) => lines.length > 0)
    .sort((a, b) => (a.key < b.key ? -1 : 1));
}

/** A line for each entry of a list, and for each entry of the lists in a map, as with the events of `hooks`. */
function linesOf(value: unknown): string[] {
  if (Array.isArray(value)) return value.map(jsonOf);
  if (!isMap(value)) return [jsonOf(value)];
  return Object.keys(value)
    .sort()
    .flatMap((key) => [value[key]].flat().map((entry) => `${jsonOf(key)}: ${jsonOf(entry)}`));
}

/** The same whatever the order of keys. A secret is neither stored nor shown, but a change to it is noticed. */
function jsonOf(value: unknown): string {
  return JSON.stringify(value, (key, part: unknown) => {
    if (typeof part === 'string' && SECRET_NAME.test(key) && !part.includes('$')) return `(hidden, ${digest(part)})`;
    return isMap(part) ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1))) : part;
  });
}

export async function filesUnder(root: string, folder: string): Promise<string[]> {
  const entries = await fs.readdir(path.join(root, folder), { withFileTypes: true }).catch(() => []);
  const found = entries
    .filter(({ name }) => !name.startsWith('.') && name !== 'node_modules')
    .map(async (entry) => {
      const file = path.join(folder, entry.name);
      return entry.isDirectory() ? filesUnder(root, file) : [file];
    });
  return (await Promise.all(found)).flat();
}

/** What the commands run of the workspace. `others` may be run too. */
export async function scripts(
  root: string,
  key: string,
  commands: readonly string[],
  others: readonly string[] = [],
): Promise<TrustItem[]> {
  const ofPackage = await packageScriptsOf(root, commands);
  const all = [...commands, ...ofPackage.values()];
  const named = [
    ...(await scriptsNamedBy(root, all)),
    ...(await existing(root, root, others, { mustLookLikeScript: true })),
  ];
  const files = new Set([...(await withLoadedFiles(root, named)), ...(await recipeFilesOf(root, all))]);
  const items = itemsIn('package.json', { [key]: Object.fromEntries(ofPackage) });
  for (const file of [...files].sort()) {
    const lines = await scriptLines(root, file).catch(() => undefined);
    if (lines) items.push({ file: path.relative(root, file), key, lines });
  }
  return items;
}

async function scriptLines(root: string, file: string): Promise<string[]> {
  const stats = await fs.stat(file);
  const real = await realPath(file);
  if (!contains(root, real)) return [`(a link to ${real})`];
  const bytes = await readSmallFile(file, MAX_SCRIPT_MB * MB);
  if (!bytes) return [`(${stats.size} bytes, changed at ${stats.mtime.toISOString()})`];
  const text = bytes.length <= MAX_SHOWN_SCRIPT_BYTES && !bytes.includes(0) ? bytes.toString() : '\uFFFD';
  return text.includes('\uFFFD') ? [`(${bytes.length} bytes, SHA-256 ${hashOf(bytes)})`] : text.trimEnd().split('\n');
}
