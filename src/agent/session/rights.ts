import path from 'node:path';
import { z } from 'zod';
import { passEnvSchema, type SessionOptions } from '../../core/session-input';
import { hooksOf } from '../../engines/hooks/settings';
import { hiddenTools, type Policy, policyOf, sandboxLimits } from '../../engines/permissions/policy';
import { assertWellFormed } from '../../engines/permissions/rules';
import { freeze, type SettingsLayer, thaw } from '../../platform/configuration/layer';
import { checkoutFolderOf, isInOwnFolder } from '../../platform/git/checkout-folders';
import { sandboxOf, type SandboxRequest } from '../../platform/sandbox/policy';
import { scratchIn } from '../../platform/sandbox/sandbox';
import { userHomeOf } from '../settings/layers';
import { enforceCaps } from '../settings/settings';
import { ignoredKeyNotices } from '../settings/unused-keys';
import { variablesOf } from '../settings/variables';
import type { ParentRights } from '../state/child-specs';
import type { SessionSetup } from '../state/entries';
import type { WorkerHost } from './host';

export type Rights = Pick<SessionSetup, 'layers' | 'policy' | 'hooks' | 'sandbox' | 'passEnv' | 'environmentId'>;

/** A session, or a batch for its own commands. */
export interface RightsHolder {
  readonly host: Pick<WorkerHost, 'home' | 'environments'>;
  /** Its folder gets the sandbox's temporary files. */
  readonly store: { readonly folder: string };
}

type RightsSources = Pick<SessionSetup, 'root' | 'settings' | 'environmentId'> & {
  /** The id for an environment, if none was handed over and the settings have variables. */
  readonly runId?: string;
  readonly layers: readonly SettingsLayer[];
  readonly options: SessionOptions;
  readonly isTrusted?: boolean;
  readonly outputFolders: readonly string[];
  readonly pluginFolders?: readonly string[];
};

/** What a session may do. It is worked out once, from files that the session cannot change afterwards to any effect. */
export async function rightsOf(
  holder: RightsHolder,
  sources: RightsSources,
  notify: (text: string) => void,
): Promise<Rights> {
  const { root, layers, options, settings, outputFolders, isTrusted, pluginFolders = [] } = sources;
  const { home, environments } = holder.host;
  assertWellFormed(options.allowedTools);
  const { variables, notices: aboutVariables } = variablesOf(layers);
  const granted = Object.keys(variables);
  const id = sources.environmentId ?? sources.runId;
  const environmentId =
    granted.length > 0 && id !== undefined
      ? await environments.handOver(await environments.ofCaller(sources.environmentId, variables), id)
      : sources.environmentId;
  const env = await environments.forCommands(environmentId);
  const folders = { root, userHome: userHomeOf(env), home, outputFolders, isTrusted };
  const { policy: ruled, notices: aboutRules } = await policyOf(layers, folders);
  // A plugin's hooks and servers run outside the sandbox, so its files may be read and run, but not changed.
  const policy = { ...ruled, pluginFolders, vitalPaths: [...ruled.vitalPaths, ...pluginFolders] };
  const { hooks, notices: aboutHooks } = hooksOf(layers);
  const { passEnv, notices: aboutSecrets } = passEnvOf(layers, options, settings, { passEnv: granted });
  const { trust, mcpConfig, pluginDir } = options;
  const wanted = { root, extraRoots: policy.extraRoots, mode: policy.mode, trust, mcpConfig, pluginDir };

  // Before anything is made or run for a session that may not be.
  await enforceCaps(settings.caps, { ...wanted, isSandboxed: true });
  const flag = options.sandbox ?? (settings.caps.requireSandbox || undefined);
  const { sandbox, notices: aboutSandbox } = await sandboxFor(holder, layers, policy, settings, {
    flag,
    env,
    callersEnv: await environments.ofCaller(environmentId),
    runsNoCommands: runsNoCommands(policy, options),
    notify,
  });
  await enforceCaps(settings.caps, { ...wanted, isSandboxed: sandbox !== undefined });

  const notices = [aboutRules, aboutHooks, aboutVariables, aboutSecrets, aboutSandbox, ignoredKeyNotices(layers, home)];
  for (const notice of notices.flat()) notify(notice);
  return { layers: layers.map(freeze), policy, hooks, sandbox, passEnv, environmentId };
}

/**
 * A child has its parent's rights. In a worktree they apply there, and the parent's restrictions still hold too.
 * Without `options`, they are for a command and not for a session.
 */
export async function inheritedRights(
  holder: RightsHolder,
  inherited: ParentRights,
  root: string,
  ownOutputs: readonly string[],
  options?: SessionOptions,
): Promise<Rights> {
  const { policy: parents, settings, mode, isSandboxed, scratch, environmentId } = inherited;
  const { home, environments } = holder.host;
  const frozen = inherited.layers.map((layer) => (layer.base === inherited.root ? { ...layer, base: root } : layer));
  const layers = frozen.map(thaw);
  const outputFolders = [...new Set([...parents.outputFolders, ...ownOutputs])];
  const { policy: own } = await policyOf(layers, { root, userHome: parents.userHome, home, outputFolders });
  const restrictions = parents.rules.filter(({ behaviour }) => behaviour !== 'allow');
  const rules = root === inherited.root ? parents.rules : [...own.rules, ...restrictions];
  const vitalPaths = [...new Set([...parents.vitalPaths, ...own.vitalPaths])];
  const { extraRoots, isTrusted, pluginFolders } = parents;
  const policy = { ...own, mode, rules, vitalPaths, extraRoots, isTrusted, pluginFolders };
  const env = await environments.forCommands(environmentId);
  const { sandbox } = await sandboxFor(holder, layers, policy, settings, {
    flag: isSandboxed,
    env,
    callersEnv: await environments.ofCaller(environmentId),
    toolConfig: inherited.toolConfig,
    runsNoCommands: options && runsNoCommands(policy, options),
    parentsScratch: scratch,
  });
  return { layers: frozen, policy, hooks: hooksOf(layers).hooks, sandbox, passEnv: inherited.passEnv, environmentId };
}

function runsNoCommands(policy: Policy, { verify }: SessionOptions): boolean {
  return verify === undefined && hiddenTools(policy, ['Bash']).length > 0;
}

/** All that works in one folder shares a /tmp and a loopback: a parent and its children, or an item and its setup. */
function sandboxFor(
  { host, store }: RightsHolder,
  layers: readonly SettingsLayer[],
  policy: Policy,
  { caps }: SessionSetup['settings'],
  {
    parentsScratch,
    ...request
  }: Pick<SandboxRequest, 'flag' | 'env' | 'callersEnv' | 'toolConfig' | 'runsNoCommands' | 'notify'> & {
    parentsScratch?: string | undefined;
  },
): ReturnType<typeof sandboxOf> {
  const { root, extraRoots, userHome, outputFolders, pluginFolders = [] } = policy;
  const checkout = checkoutFolderOf(policy.home, root);
  // The parent may be on another host.
  const shared =
    checkout === undefined && parentsScratch && isInOwnFolder(policy.home, parentsScratch) && parentsScratch;
  const scratchFolder = shared || scratchIn(checkout ?? store.folder);
  const places = { root, extraRoots, userHome, home: host.home, outputFolders, scratchFolder };
  const ruled = sandboxLimits(policy);
  const limits = {
    ...ruled,
    allowRead: [...ruled.allowRead, ...pluginFolders],
    denyWrite: [...ruled.denyWrite, ...pluginFolders],
  };
  const denyRead = [...limits.denyRead, ...host.environments.credentialFiles];
  const requiredBy = caps.requireSandbox ? path.join(host.home, 'settings.json') : undefined;
  return sandboxOf(layers, { ...limits, denyRead, ...places, isTrusted: policy.isTrusted, requiredBy, ...request });
}

const keySchema = z.object({ passEnv: passEnvSchema.default([]) });

/** The secrets that a session's commands get: all that its input, Longhaul's settings and the trusted files name or set. */
function passEnvOf(
  layers: readonly SettingsLayer[],
  ...given: readonly { passEnv?: readonly string[] }[]
): { passEnv: string[]; notices: string[] } {
  const files = layers.map((layer) => ({ ...layer, ...layer.read(keySchema) }));
  const granting = [...given, ...files.filter(({ isTrusted }) => isTrusted)];
  return {
    passEnv: [...new Set(granting.flatMap(({ passEnv = [] }) => passEnv))],
    notices: files
      .filter(({ isTrusted, passEnv }) => !isTrusted && passEnv.length > 0)
      .map(({ source }) => `passEnv in ${source} is ignored until the workspace is trusted.`),
  };
}
