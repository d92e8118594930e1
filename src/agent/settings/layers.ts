import fs from 'node:fs/promises';
import { homedir } from 'node:os';
import path from 'node:path';
import { z } from 'zod';
import type { Environment } from '../../core/environment';
import { ignoring } from '../../core/errors';
import { parseOrExplain } from '../../core/parse';
import { some } from '../../core/text';
import type { ConfigLocations } from '../../engines/extensions/definitions';
import { ignoredHookKeys } from '../../engines/hooks/settings';
import { splitRules } from '../../engines/permissions/rule-syntax';
import { permissionKeysSchema } from '../../engines/permissions/settings';
import { droppedKeys, ignoredIn } from '../../platform/configuration/ignored-keys';
import { openJsonFile } from '../../platform/configuration/json-file';
import { HONOURED_KEYS, type SettingsLayer } from '../../platform/configuration/layer';
import { realPath } from '../../platform/files/paths';
import { ignoredSandboxKeys, sandboxSchema } from '../../platform/sandbox/settings';
import { reviewTrust } from './trust';
import { changesBetween, concernsHooks, digested, trustItemsOf } from './trust-scope';
import { ignoredVariablesOf } from './variables';

const MANAGED_FOLDER = process.platform === 'darwin' ? '/Library/Application Support/ClaudeCode' : '/etc/claude-code';

export interface Flags {
  readonly allowedTools?: readonly string[];
  readonly disallowedTools?: readonly string[];
  readonly permissionMode?: string;
  readonly addDir?: readonly string[];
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

/** The flags and each settings file that exists, highest precedence first. */
export async function loadLayers(sources: LayerSources, places?: ConfigLocations): Promise<SettingsLayer[]> {
  const { flags, root, managedFolder = MANAGED_FOLDER } = sources;
  const layers = [
    ...(await open(await managedFiles(managedFolder))),
    flagsLayer(flags, root),
    ...(flags.bare ? [] : await open(await ownFiles(places ?? (await placesOf(sources))))),
  ];
  for (const layer of layers) layer.read(permissionKeysSchema);
  return layers;
}

export async function placesOf(sources: LayerSources): Promise<ConfigLocations> {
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

/** One line for each settings file that has keys without effect. An agent's file is told of with the other agents'. */
export function ignoredKeyNotices(layers: readonly SettingsLayer[]): string[] {
  return layers
    .filter(({ source }) => source.endsWith('.json'))
    .flatMap((layer) => {
      const written = layer.read(z.record(z.string(), z.unknown()));
      const isManagersOnly = (key: string): boolean => key.startsWith('allowManaged') && layer.scope !== 'managed';
      const known = [...HONOURED_KEYS, 'env', 'disabledMcpjsonServers'].filter((key) => !isManagersOnly(key));
      const honoured = {
        ...Object.fromEntries(known.map((key) => [key, written[key]])),
        permissions: layer.read(permissionKeysSchema).permissions,
        ...layer.read(sandboxSchema),
      };
      const nested = [ignoredVariablesOf, ignoredSandboxKeys, ignoredHookKeys].flatMap((keysOf) => keysOf(layer));
      return ignoredIn(layer.source, [...droppedKeys(written, honoured), ...nested]);
    });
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
