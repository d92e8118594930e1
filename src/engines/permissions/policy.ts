import path from 'node:path';
import { z } from 'zod';
import { UserError } from '../../core/errors';
import { isLooser, type Mode } from '../../core/session-api';
import { plural } from '../../core/text';
import type { SettingsLayer } from '../../platform/configuration/layer';
import { contains, realPath, withHome } from '../../platform/files/paths';
import { ownFolders } from '../../platform/git/checkout-folders';
import type { Sandbox } from '../../platform/sandbox/sandbox';
import { commandsIn, scriptsNamedBy } from '../hooks/named-scripts';
import { type Protection, vitalPathsOf } from './protected';
import { compileRules, isBare, namesTool, patternOf, type Rule, type RuleLists } from './rules';
import { type PermissionKeys, permissionKeysSchema } from './settings';

/** All that a decision depends on. It is plain JSON, stored at the start, so a session cannot widen its own rights. */
export interface Policy extends Protection {
  /** The mode in which the session starts. */
  readonly mode: Mode;
  readonly rules: readonly Rule[];
  /** The working roots besides the workspace. */
  readonly extraRoots: readonly string[];
  readonly userHome: string;
  /** Whether the workspace is. */
  readonly isTrusted?: boolean;
  /** Added for each call, from where the session keeps it. */
  readonly sandbox?: Sandbox | undefined;
  /** The files of the workspace that hooks run. They are among the vital paths. */
  readonly hookScripts?: readonly string[];
  /** Each switch that is on, with the file that turned it on. */
  readonly switches: Partial<Record<(typeof SWITCHES)[number], string>>;
}

/** What the checks of one call go by. */
export interface PermissionContext {
  readonly policy: Policy;
  readonly mode: Mode;
  readonly cwd: string;
}

type Locations = Pick<Policy, 'root' | 'userHome' | 'home' | 'outputFolders' | 'isTrusted'>;

interface PolicyAndNotices {
  readonly policy: Policy;
  /** For the user: what was skipped, and why. */
  readonly notices: string[];
}

const SWITCHES = [
  'blockReadsOutsideWorkingDirectories',
  'blockWritesOutsideWorkingDirectories',
  'denyInsteadOfPrompting',
  'disableBypassPermissionsMode',
  'allowManagedPermissionRulesOnly',
] as const;

type LayerPermissions = SettingsLayer & PermissionKeys & { readonly allowManagedPermissionRulesOnly?: boolean };

/** A rule for one of these covers the others. */
const FAMILIES = new Map(Object.entries({ Glob: 'Read', Grep: 'Read', Write: 'Edit' }));
const UNTRUSTED = 'this workspace is not trusted. Run `longhaul trust`, or pass --trust';

export async function policyOf(layers: readonly SettingsLayer[], locations: Locations): Promise<PolicyAndNotices> {
  const all = layers.map(permissionsOf);
  const { userHome, isTrusted } = locations;
  const root = await realPath(locations.root);
  const notices: string[] = [];
  const switches = switchesOf(all);
  const mode = modeOf(all, notices);
  if (mode === 'bypassPermissions' && switches.disableBypassPermissionsMode) {
    throw new UserError(`${switches.disableBypassPermissionsMode} disables bypassPermissions. Choose another mode.`);
  }

  const settingsFiles = all.filter(({ scope }) => scope !== 'flags').map(({ source }) => source);
  const hookScripts = await hookScriptsOf(layers, root);
  let policy: Policy = {
    mode,
    rules: [],
    switches,
    root,
    extraRoots: await extraRootsOf(all, userHome, notices),
    userHome,
    isTrusted,
    home: await realPath(locations.home),
    outputFolders: await Promise.all(locations.outputFolders.map(realPath)),
    hookScripts,
    vitalPaths: await vitalPathsOf([root, userHome], [...settingsFiles, ...hookScripts]),
  };
  for (const settings of all) {
    const added = await withRules(policy, settings, settings);
    policy = added.policy;
    notices.push(...added.notices);
  }
  return { policy, notices };
}

/** Adds the rules of one more source, such as a skill or an agent's file. */
export async function withRules(
  policy: Policy,
  { allow = [], ask, deny }: RuleLists,
  { scope, source, base, isTrusted }: Omit<SettingsLayer, 'read'>,
): Promise<PolicyAndNotices> {
  const manager = scope === 'managed' ? undefined : policy.switches.allowManagedPermissionRulesOnly;
  const bar = manager ? `${manager} permits only managed ones` : isTrusted ? undefined : UNTRUSTED;
  const anchors = { roots: workingRoots(policy), userHome: policy.userHome, base };
  const { rules, notices } = await compileRules({ allow: bar ? [] : allow, ask, deny }, source, anchors);
  if (bar && allow.length > 0) notices.push(`Skipped ${plural(allow.length, 'allow rule')} in ${source}: ${bar}.`);
  return { policy: { ...policy, rules: [...policy.rules, ...rules] }, notices };
}

export function workingRoots({ root, extraRoots }: Policy): string[] {
  return [root, ...extraRoots];
}

/** Those of `names` that the model should not be offered. */
export function hiddenTools({ rules }: Policy, names: readonly string[]): string[] {
  const bans = rules.filter((rule) => rule.behaviour === 'deny' && isBare(rule));
  return names.filter((name) => bans.some((rule) => namesTool(rule, name) || rule.tool === FAMILIES.get(name)));
}

/** Hooks run outside the sandbox, and may be what guards the session. */
function hookScriptsOf(layers: readonly SettingsLayer[], root: string): Promise<string[]> {
  const running = layers.filter(({ isTrusted, hasTrustedHooks }) => isTrusted || hasTrustedHooks);
  const hooks = running.map((layer) => layer.read(z.object({ hooks: z.unknown().optional() })).hooks);
  return scriptsNamedBy(root, commandsIn(hooks));
}

function permissionsOf(layer: SettingsLayer): LayerPermissions {
  const { permissions, allowManagedPermissionRulesOnly: isExclusive } = layer.read(permissionKeysSchema);
  return {
    ...layer,
    ...permissions,
    allowManagedPermissionRulesOnly: layer.scope === 'managed' ? isExclusive : undefined,
  };
}

/** Each switch takes rights away, so an untrusted file may turn it on but not off. */
function switchesOf(all: readonly LayerPermissions[]): Policy['switches'] {
  const switches: Policy['switches'] = {};
  for (const name of SWITCHES) {
    const decider = all.find((settings) => settings[name] || (settings.isTrusted && settings[name] === false));
    if (decider?.[name]) switches[name] = decider.source;
  }
  return switches;
}

function modeOf(all: readonly LayerPermissions[], notices: string[]): Mode {
  let mode: Mode = 'default';
  for (const { scope, source, isTrusted, defaultMode } of all.toReversed()) {
    if (!defaultMode) continue;
    const skipped = `Skipped the mode ${defaultMode} in ${source}`;
    if ((scope === 'project' || scope === 'local') && isLooser(defaultMode, 'acceptEdits')) {
      notices.push(`${skipped}: a project cannot choose it. Pass --permission-mode ${defaultMode}.`);
    } else if (!isTrusted && isLooser(defaultMode, mode)) {
      notices.push(`${skipped}: ${UNTRUSTED}.`);
    } else {
      mode = defaultMode;
    }
  }
  return mode;
}

async function extraRootsOf(all: readonly LayerPermissions[], userHome: string, notices: string[]): Promise<string[]> {
  const folders: string[] = [];
  for (const { source, base, isTrusted, additionalDirectories: wanted } of all) {
    if (isTrusted) folders.push(...wanted.map((folder) => path.resolve(base, withHome(userHome, folder))));
    else if (wanted.length > 0) notices.push(`Skipped additionalDirectories in ${source}: ${UNTRUSTED}.`);
  }
  return [...new Set(await Promise.all(folders.map(realPath)))];
}

/** What the rules say in terms that a sandbox can enforce on programs whose effects no analysis shows. */
interface SandboxLimits {
  /** Absolute paths or globs. Each covers what is under it too. A rule's `!` exceptions are not carried over. */
  readonly denyRead: string[];
  readonly denyWrite: string[];
  /** What allow rules name outside the workspace. A bare rule names nothing. */
  readonly allowRead: string[];
  readonly allowWrite: string[];
  /** Hosts, which may hold `*`. A bare WebFetch rule is about the tool, and names none. */
  readonly allowedDomains: string[];
  readonly deniedDomains: string[];
}

export function sandboxLimits(policy: Policy): SandboxLimits {
  const allows = policy.rules.filter(({ behaviour }) => behaviour === 'allow');
  const denies = policy.rules.filter(({ behaviour }) => behaviour === 'deny');
  const granted = (tool: string): string[] =>
    pathsOf(allows.filter((rule) => rule.tool === tool && !rule.exceptions?.length)).filter(
      (file) => ![...workingRoots(policy), ...ownFolders(policy.home)].some((folder) => contains(folder, file)),
    );
  return {
    allowRead: granted('Read'),
    allowWrite: granted('Edit'),
    denyRead: pathsOf(denies.filter(({ tool }) => tool === 'Read')),
    denyWrite: [...pathsOf(denies), ...(policy.hookScripts ?? [])],
    allowedDomains: domainsOf(allows),
    deniedDomains: domainsOf(denies),
  };
}

function pathsOf(rules: readonly Rule[]): string[] {
  return [...new Set(rules.flatMap(({ places = [] }) => places).map(({ folder, glob }) => path.join(folder, glob)))];
}

function domainsOf(rules: readonly Rule[]): string[] {
  return [...new Set(rules.flatMap((rule) => patternOf(rule, 'domain') ?? []))];
}
