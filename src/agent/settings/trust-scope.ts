// What trust in a workspace covers, and which changes to that need the user's consent.
import path from 'node:path';
import { z } from 'zod';
import { isMap } from '../../core/parse';
import type { ConfigLocations, TrustItem } from '../../engines/extensions/definitions';
import { commandsIn } from '../../engines/hooks/named-scripts';
import { openJsonFile } from '../../platform/configuration/json-file';
import { HONOURED_KEYS, thaw } from '../../platform/configuration/layer';
import { digest } from '../../platform/files/digest';
import { programSettings } from '../../platform/git/configured-programs';
import { redacted } from '../../platform/secrets/redaction';
import { secretVariablesIn } from '../../platform/secrets/variables';
import {
  COMMANDS,
  commandsOfPlugin,
  eachServer,
  filesUnder,
  HOOK_SCRIPT,
  hookCommandsOf,
  itemsIn,
  itemsOfPlugin,
  itemsOfSkills,
  PLUGIN_OPTIONS,
  scripts,
  SERVER_SCRIPT,
  skillsOf,
} from './trust-items';

export interface TrustChange extends Omit<TrustItem, 'lines'> {
  readonly before: readonly string[];
  readonly after: readonly string[];
}

const SETTINGS_FILES = ['.claude/settings.json', '.claude/settings.local.json'];
const HOOKS_FOLDER = '.claude/hooks';
/** A plugin may bring hooks. */
const CHOOSE_PLUGINS = ['enabledPlugins', 'extraKnownMarketplaces'];
const ENV_SCRIPT = 'script that a variable names';
const [GIT_PROGRAMS, GIT_SCRIPT] = ['programs that git runs', 'script that git runs'];

/** Each line of these grants something, so one that is gone needs no consent. */
const GRANTS = [
  'permissions.allow',
  'permissions.additionalDirectories',
  'passEnv',
  'env',
  'mcpServers',
  'allowed-tools',
  'registries',
  COMMANDS,
  GIT_PROGRAMS,
];
/** Each line of these takes something away, so a new one needs none. */
const LIMITS = ['permissions.deny', 'permissions.ask', 'disabledMcpjsonServers'];

const HOLDS_OPTIONS = /(_OPTIONS|_OPTS?|OPT|STARTUP|_COMMAND|ASKPASS|_WRAPPER)$|^(ENV|SHELL)$/;
const NAMES_FILES = /^(GIT_(SSH|EXTERNAL_DIFF|CONFIG_(GLOBAL|SYSTEM))|LD_PRELOAD)$/i;
const NPM_LOADS = /^npm_config_(node[-_]options|script[-_]shell)$/i;

export async function trustItemsOf(places: ConfigLocations): Promise<TrustItem[]> {
  const { root, userHome } = places;
  // Every command that starts work loads this file, and few of them need the readers.
  const { scan } = await import('../../engines/extensions/catalog.js');
  const { registriesNamedIn } = await import('../../platform/registries/discovery.js');
  const [settings, servers, { skills, agents }, ofGit] = await Promise.all([
    Promise.all(SETTINGS_FILES.map(async (file) => ({ file, values: await valuesIn(root, file) }))),
    valuesIn(root, '.mcp.json').then(({ mcpServers }) => mcpServers),
    scan({ ...places, isTrusted: true, isBare: false, plugins: [] }),
    programSettings(root, { PATH: process.env.PATH, HOME: userHome }),
  ]);
  const ownAgents = agents.filter(({ scope }) => scope === 'project');
  const ownSkills = skills.filter(({ scope }) => scope === 'project');
  const ofSkills = hookCommandsOf(root, ownSkills);
  const hooks = [...settings.map(({ values }) => values.hooks), ...ownAgents.map((agent) => agent.hooks)];
  const plugins = await ownPlugins(places, settings);
  const declaredServers = [servers, ownAgents.map((agent) => agent.mcpServers)];
  const gitCommands = ofGit.map(({ value }) => value);
  const hookFiles = hooks.some(Boolean) || ofSkills.length > 0 ? await filesUnder(root, HOOKS_FOLDER) : [];
  return [
    ...settings.flatMap(({ file, values }) => itemsIn(file, honoured(values))),
    ...itemsIn('.mcp.json', { mcpServers: eachServer(servers) }),
    ...registriesNamedIn(root).flatMap(({ file, registries }) =>
      itemsIn(file, { registries: registries.map(({ url }) => url) }),
    ),
    ...itemsOfSkills(root, ownSkills),
    ...plugins.flatMap(({ items }) => items),
    ...ownAgents.flatMap((agent) =>
      itemsIn(path.relative(root, agent.file), {
        hooks: agent.hooks,
        mcpServers: eachServer(agent.mcpServers),
        permissionMode: agent.permissionMode,
        initialPrompt: agent.initialPrompt?.trimStart().startsWith('/') ? agent.initialPrompt : undefined,
      }),
    ),
    ...itemsIn('.git/config', { [GIT_PROGRAMS]: ofGit.map(({ key, value }) => ({ [key]: value })) }),
    ...(await scripts(
      root,
      HOOK_SCRIPT,
      [...commandsIn(hooks), ...ofSkills, ...plugins.flatMap((one) => one.ofHooks)],
      hookFiles,
    )),
    ...(await scripts(root, SERVER_SCRIPT, [
      ...commandsIn(declaredServers),
      ...plugins.flatMap((one) => one.ofServers),
    ])),
    ...(await scripts(root, GIT_SCRIPT, gitCommands)),
    ...(await scripts(
      root,
      ENV_SCRIPT,
      settings.flatMap(({ values }) => optionsIn(values.env)),
    )),
  ];
}

/** Their commands start in the workspace, and may run its scripts as well as their own. */
async function ownPlugins(
  places: ConfigLocations,
  settings: readonly { file: string; values: Record<string, unknown> }[],
): Promise<{ items: TrustItem[]; ofHooks: string[]; ofServers: string[] }[]> {
  if (!settings.some(({ values }) => values.extraKnownMarketplaces)) return [];
  const { projectsOwnPlugins } = await import('../../engines/plugins/enabled.js');
  const { root } = places;
  const layers = settings
    .toReversed()
    .map(({ file, values }) => thaw({ scope: 'project', source: file, base: root, isTrusted: false, values }));
  const described = (await projectsOwnPlugins(places, layers).catch(() => [])).map(async (plugin) => {
    const items = await itemsOfPlugin(plugin, places);
    return {
      items: items.map((item) => ({ ...item, file: path.relative(root, path.join(plugin.root, item.file)) })),
      ...commandsOfPlugin(root, plugin, await skillsOf(plugin, places)),
    };
  });
  return Promise.all(described);
}

/** The differences that need the user's consent. */
export function changesBetween(trusted: readonly TrustItem[], current: readonly TrustItem[]): TrustChange[] {
  const idOf = ({ file, key }: TrustItem): string => `${file}\0${key}`;
  const [old, now] = [trusted, current].map((items) => new Map(items.map((item) => [idOf(item), item.lines])));
  const all = new Map([...trusted, ...current].map((item) => [idOf(item), item]));
  return [...all]
    .map(([id, { file, key }]) => ({ file, key, before: old?.get(id) ?? [], after: now?.get(id) ?? [] }))
    .filter(needsConsent);
}

/** Small enough for a session to keep. It shows only whether the item has changed. */
export function digested(item: TrustItem): TrustItem {
  return { ...item, lines: [digest(item.lines)] };
}

export function concernsHooks({ key }: TrustChange): boolean {
  return ['hooks', HOOK_SCRIPT, PLUGIN_OPTIONS, ...CHOOSE_PLUGINS].includes(key);
}

function needsConsent({ key, before, after }: TrustChange): boolean {
  const added = (): string[] => after.filter((line) => !before.includes(line));
  if (GRANTS.includes(key)) return added().length > 0;
  // A rule such as `Read(!a)` is an exemption from those before it.
  if (LIMITS.includes(key))
    return before.some((line) => !after.includes(line)) || added().some((line) => line.includes('(!'));
  if ([HOOK_SCRIPT, SERVER_SCRIPT, GIT_SCRIPT, ENV_SCRIPT].includes(key) && after.length === 0) return false;
  return before.join('\n') !== after.join('\n');
}

/** A file that cannot be read grants nothing. Whoever loads it says why. */
async function valuesIn(root: string, file: string): Promise<Record<string, unknown>> {
  const read = await openJsonFile(path.join(root, file)).catch(() => undefined);
  return read?.(z.record(z.string(), z.unknown()).catch({})) ?? {};
}

function honoured({ permissions, ...values }: Record<string, unknown>): Record<string, unknown> {
  const keys = [
    ...HONOURED_KEYS.filter((key) => key !== 'claudeMdExcludes'),
    'disabledMcpjsonServers',
    ...CHOOSE_PLUGINS,
  ];
  return Object.fromEntries([
    ...Object.entries(isMap(permissions) ? permissions : {}).map(([key, value]) => [`permissions.${key}`, value]),
    ...keys.map((key) => [key, values[key]]),
    ['env', eachVariable(values.env)],
  ]) as Record<string, unknown>;
}

/** Of a value that only holds a secret, the rest is shown. No variable's secret may hide what another one says. */
function eachVariable(env: unknown): string[] {
  return Object.entries(isMap(env) ? env : {})
    .map(([name, value]) => {
      const text = String(value);
      const line = `${name}=${text}`;
      if (loadsCode(name)) return line;
      const { names, secrets } = secretVariablesIn({ [name]: text });
      const shown = redacted(line, secrets);
      if (shown !== line) return `${shown} (${digest(text)})`;
      return names.includes(name) ? `${name}=(hidden, ${digest(text)})` : line;
    })
    .sort();
}

/** As `NODE_OPTIONS` does, these can have any program load a script of the workspace. */
function loadsCode(name: string): boolean {
  return [HOLDS_OPTIONS, NAMES_FILES, NPM_LOADS].some((names) => names.test(name));
}

function optionsIn(env: unknown): string[] {
  return Object.entries(isMap(env) ? env : {}).flatMap(([name, value]) => {
    const text = String(value);
    // A library or a configuration file does not look like a script, but whatever is sourced counts as one.
    const files = NAMES_FILES.test(name) ? text.split(/[\s:]+/).map((file) => `source ${file}`) : [];
    return loadsCode(name) ? [text, ...files] : [];
  });
}
