import path from 'node:path';
import { z } from 'zod';
import type { SettingsLayer } from '../configuration/layer';
import { withHome } from '../files/paths';

const list = z.array(z.string().min(1)).default([]);

export const sandboxSchema = z.object({
  sandbox: z
    .object({
      enabled: z.boolean().optional(),
      failIfUnavailable: z.boolean().optional(),
      autoAllowBashIfSandboxed: z.boolean().optional(),
      allowUnsandboxedCommands: z.boolean().optional(),
      excludedCommands: list,
      credentials: z.unknown().optional(),
      filesystem: z.object({ allowWrite: list, denyWrite: list, allowRead: list, denyRead: list }).prefault({}),
      network: z
        .object({
          allowedDomains: list,
          deniedDomains: list,
          registries: z.boolean().optional(),
          allow: list,
          ask: list,
          deny: list,
          allowUnixSockets: list,
          allowLocalBinding: z.boolean().optional(),
        })
        .prefault({}),
    })
    .prefault({}),
});

const keysOf = (layer: SettingsLayer): z.infer<typeof sandboxSchema>['sandbox'] => layer.read(sandboxSchema).sandbox;

export type SandboxLists = Readonly<
  Record<'allowWrite' | 'denyWrite' | 'allowRead' | 'denyRead' | 'allowedDomains' | 'deniedDomains', readonly string[]>
>;

/** `layers` are in order of precedence. `managedBy` is the managed file that decided, if one did. */
export function choose(
  layers: readonly SettingsLayer[],
  flag: boolean | undefined,
): { isOn: boolean; managedBy?: string } {
  const [first] = layers.flatMap((layer) => {
    const { enabled } = keysOf(layer);
    return enabled || (enabled === false && layer.isTrusted) ? [{ layer, enabled }] : [];
  });
  if (first?.layer.scope === 'managed') return { isOn: first.enabled, managedBy: first.layer.source };
  return { isOn: flag ?? first?.enabled ?? true };
}

/** The file, if any, by which no command may leave the sandbox. Managed settings that turn it on mean that too. */
export function requirerOf(layers: readonly SettingsLayer[]): string | undefined {
  for (const layer of layers) {
    const { enabled, allowUnsandboxedCommands } = keysOf(layer);
    const isAllowed = allowUnsandboxedCommands ?? (layer.scope === 'managed' && enabled ? false : undefined);
    if (isAllowed === false) return layer.source;
    if (isAllowed && layer.isTrusted) return undefined;
  }
  return undefined;
}

/** The first file that says anything decides, but an untrusted one can only close them. */
export function opensRegistries(layers: readonly SettingsLayer[]): boolean {
  const choices = layers.map((layer) => ({ ...layer, isOpen: keysOf(layer).network.registries }));
  return choices.find(({ isOpen, isTrusted }) => isOpen === false || (isOpen && isTrusted))?.isOpen ?? true;
}

export function listsOf(layer: SettingsLayer, userHome: string): SandboxLists {
  const { filesystem, network } = keysOf(layer);
  const granted = (entries: string[]): string[] => (layer.isTrusted ? entries : []);
  const absolute = (entry: string): string => path.resolve(layer.base, withHome(userHome, entry));
  return {
    allowWrite: granted(filesystem.allowWrite).map(absolute),
    allowRead: granted([...filesystem.allowRead, ...network.allowUnixSockets]).map(absolute),
    denyWrite: filesystem.denyWrite.map(absolute),
    denyRead: filesystem.denyRead.map(absolute),
    allowedDomains: granted([...network.allowedDomains, ...network.allow]),
    // A running command has nobody to ask.
    deniedDomains: [...network.deniedDomains, ...network.deny, ...network.ask],
  };
}

export function noticesAbout(layer: SettingsLayer): string[] {
  const { filesystem, network, ...keys } = keysOf(layer);
  const grants = namesOf({
    enabled: keys.enabled === false,
    'filesystem.allowWrite': filesystem.allowWrite.length,
    'filesystem.allowRead': filesystem.allowRead.length,
    'network.allowedDomains': network.allowedDomains.length,
    'network.registries': network.registries,
    'network.allow': network.allow.length,
    'network.allowUnixSockets': network.allowUnixSockets.length,
  });
  return grants.length > 0 && !layer.isTrusted
    ? [`${layer.source}: skipped ${grants.join(', ')}, because the workspace is not trusted.`]
    : [];
}

/** A value that asks for what Longhaul does anyway is not among them. */
export function ignoredSandboxKeys(layer: SettingsLayer): string[] {
  const { network, ...keys } = keysOf(layer);
  return namesOf({
    excludedCommands: keys.excludedCommands.length,
    autoAllowBashIfSandboxed: keys.autoAllowBashIfSandboxed,
    failIfUnavailable: keys.failIfUnavailable === false,
    credentials: keys.credentials,
    'network.ask (those domains are refused)': network.ask.length,
    'network.allowLocalBinding': network.allowLocalBinding === false,
  });
}

function namesOf(keys: Record<string, unknown>): string[] {
  return Object.entries(keys).flatMap(([name, isSet]) => (isSet ? [`sandbox.${name}`] : []));
}
