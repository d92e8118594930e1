import fs from 'node:fs/promises';
import { homedir } from 'node:os';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { ignoring } from '../../core/errors';
import { parseOrExplain } from '../../core/parse';
import { some } from '../../core/text';
import type { ConfigLocations, Plugin } from '../../engines/extensions/definitions';
import { splitRules } from '../../engines/permissions/rule-syntax';
import { permissionKeysSchema, savedRulesLayer } from '../../engines/permissions/settings';
import { openJsonFile } from '../../platform/configuration/json-file';
import { type SettingsLayer, thaw } from '../../platform/configuration/layer';
import { realPath } from '../../platform/files/paths';
import { reviewTrust } from './trust';
import { changesBetween, concernsHooks, digested, trustItemsOf } from './trust-scope';

const MANAGED_FOLDER = process.platform === 'darwin' ? '/Library/Application Support/ClaudeCode' : '/etc/claude-code';

export interface Flags {
  readonly allowedTools?: readonly string[];
  readonly disallowedTools?: readonly string[];
  readonly permissionMode?: string;
  readonly addDir?: readonly string[];
  readonly pluginDir?: readonly string[];
  /** Trusts the workspace for this session only. */
  readonly trust?: boolean;
  /** Skips every file but the managed ones. */
  readonly bare?: boolean;
}

export interface LayerSources {
  /** The workspace's real path. */
  readonly root: string;
  readonly env: Environment;
  /** LONGHAUL_HOME. */
  readonly home: string;
  readonly flags: Flags;
  readonly managedFolder?: string;
  /** Set if `flags.trust` is left over from the run that is resumed, and so covers only what that run found. */
  readonly earlierTrustedByFlag?: ConfigLocations['trustedByFlag'];
}

type LayerFile = Omit<SettingsLayer, 'read'>;

/** The flags, each settings file that exists and the plugins' hooks, highest precedence first. */
export async function loadLayers(sources: LayerSources, places?: ConfigLocations): Promise<SettingsLayer[]> {
  const { flags, root, managedFolder = MANAGED_FOLDER } = sources;
  const found = places ?? (await placesOf(sources));
  const layers = [
    ...(await open(await managedFiles(managedFolder))),
    flagsLayer(flags, root),
    ...(flags.bare ? [] : await open([savedRulesLayer(sources.home, root)])),
    ...(flags.bare ? [] : await open(await ownFiles(found))),
    ...(found.plugins ?? []).flatMap(layersOfPlugin),
  ];
  for (const layer of layers) layer.read(permissionKeysSchema);
  return layers;
}

export async function placesOf(sources: LayerSources): Promise<ConfigLocations> {
  const { home, env, flags } = sources;
  const places = await placesWithTrust(sources);
  const given = flags.pluginDir ?? [];
  // The command line loads this file to start a session, and leaves the plugins to the worker.
  const { findPlugins } = await import('../../engines/plugins/enabled.js');
  const { found, notices } = await findPlugins(places, await loadLayers(sources, places), { home, env, given });
  return found.length + notices.length > 0 ? { ...places, plugins: found, pluginNotices: notices } : places;
}

export function layersOfPlugin({ hooks, scope, root, isTrusted, hasTrustedHooks, variables }: Plugin): SettingsLayer[] {
  return hooks.map(({ source, declared }) =>
    thaw({ scope, source, base: root, isTrusted, hasTrustedHooks, variables, values: { hooks: declared } }),
  );
}

async function placesWithTrust(sources: LayerSources): Promise<ConfigLocations> {
  const { home, flags, earlierTrustedByFlag } = sources;
  const untrusted = untrustedPlaces(sources);
  const current = flags.trust ? (await trustItemsOf(untrusted)).map(digested) : undefined;
  const trustedByFlag = earlierTrustedByFlag ?? current;
  const sinceFlag = trustedByFlag && current && changesBetween(trustedByFlag, current);
  const changes = sinceFlag?.length === 0 ? sinceFlag : ((await reviewTrust(home, untrusted))?.changes ?? sinceFlag);

  const places = { ...untrusted, trustedByFlag, isTrusted: changes?.length === 0 };
  if (!changes?.length) return places;
  const files = [...new Set(changes.map(({ file }) => file))];
  return { ...places, lapse: { files, concernsHooks: changes.some(concernsHooks) } };
}

export function untrustedPlaces(sources: Omit<LayerSources, 'home'>): ConfigLocations {
  const { root, env, flags, managedFolder = MANAGED_FOLDER } = sources;
  return { root, userHome: userHomeOf(env), managedFolder, isTrusted: false, isBare: flags.bare === true };
}

/** For the user, if the workspace has lost its trust. */
export function trustNotices({ lapse }: ConfigLocations): string[] {
  if (!lapse) return [];
  const cure = '`longhaul trust` shows the difference, and trusts it again';
  return [`This workspace is no longer trusted, because of changes to ${some(lapse.files)}. ${cure}.`];
}

export function userHomeOf(env: Environment): string {
  return path.resolve(env.HOME || homedir());
}

/** A drop-in file overrides those whose names sort before it, and all override the main file. */
async function managedFiles(base: string): Promise<LayerFile[]> {
  const folder = path.join(base, 'managed-settings.d');
  const names = (await fs.readdir(folder).catch(ignoring('ENOENT', 'ENOTDIR'))) ?? [];
  const dropIns = names.filter((name) => name.endsWith('.json') && !name.startsWith('.')).sort();
  return [path.join(base, 'managed-settings.json'), ...dropIns.map((name) => path.join(folder, name))]
    .reverse()
    .map((source) => ({ scope: 'managed', source, base, isTrusted: true }));
}

async function ownFiles({ root, userHome, isTrusted, lapse }: ConfigLocations): Promise<LayerFile[]> {
  const trust = { isTrusted, ...(lapse && { hasTrustedHooks: !lapse.concernsHooks }) };
  const userFolder = path.join(userHome, '.claude');
  const projectFolder = path.join(root, '.claude');
  const files: LayerFile[] = [
    { scope: 'local', source: path.join(projectFolder, 'settings.local.json'), base: root, ...trust },
    { scope: 'project', source: path.join(projectFolder, 'settings.json'), base: root, ...trust },
    { scope: 'user', source: path.join(userFolder, 'settings.json'), base: userFolder, isTrusted: true },
  ];
  // In the home folder, what looks like the project's file is the user's own.
  const isAtHome = (await realPath(projectFolder)) === (await realPath(userFolder));
  return files.filter(({ scope }) => !(isAtHome && scope === 'project'));
}

async function open(files: readonly LayerFile[]): Promise<SettingsLayer[]> {
  const layers: SettingsLayer[] = [];
  for (const file of files) {
    const read = await openJsonFile(file.source);
    if (read) layers.push({ ...file, read });
  }
  return layers;
}

function flagsLayer(flags: Flags, base: string): SettingsLayer {
  const permissions = {
    allow: flags.allowedTools?.flatMap(splitRules),
    deny: flags.disallowedTools?.flatMap(splitRules),
    defaultMode: flags.permissionMode,
    additionalDirectories: flags.addDir,
  };
  const read: SettingsLayer['read'] = (schema) => parseOrExplain(schema, { permissions }, 'A flag');
  return { scope: 'flags', source: 'the flags', base, isTrusted: true, read };
}
