// The keys of Claude Code's settings files that have no effect here, and where some of them would.
import path from 'node:path';
import { z } from 'zod';
import { ignoredHookKeys } from '../../engines/hooks/settings';
import { permissionKeysSchema } from '../../engines/permissions/settings';
import { pluginSettingsSchema } from '../../engines/plugins/enabled';
import { droppedKeys, ignoredIn } from '../../platform/configuration/ignored-keys';
import { HONOURED_KEYS, type SettingsLayer } from '../../platform/configuration/layer';
import { ignoredSandboxKeys, sandboxSchema } from '../../platform/sandbox/settings';
import { SERVERS_BELONG, settingsSchema } from './settings';
import { ignoredVariablesOf } from './variables';

/**
 * One line for each settings file that has keys without effect. `home` is LONGHAUL_HOME. An agent's file is told of with the
 * other agents', and a skill's with the other skills'.
 */
export function ignoredKeyNotices(layers: readonly SettingsLayer[], home = '$LONGHAUL_HOME'): string[] {
  const withPlace = (key: string): string => {
    if (key === 'mcpServers') return `${key} (${SERVERS_BELONG})`;
    return Object.hasOwn(settingsSchema.shape, key)
      ? `${key} (it belongs in ${path.join(home, 'settings.json')})`
      : key;
  };
  return layers
    .filter(({ source }) => source.endsWith('.json'))
    .flatMap((layer) => {
      const written = layer.read(z.record(z.string(), z.unknown()));
      const isManagersOnly = (key: string): boolean => key.startsWith('allowManaged') && layer.scope !== 'managed';
      const known = [...HONOURED_KEYS, 'env', 'disabledMcpjsonServers'].filter((key) => !isManagersOnly(key));
      const { pluginConfigs, ...aboutPlugins } = layer.read(pluginSettingsSchema);
      const honoured = {
        ...Object.fromEntries(known.map((key) => [key, written[key]])),
        permissions: layer.read(permissionKeysSchema).permissions,
        ...layer.read(sandboxSchema),
        ...aboutPlugins,
        ...(layer.scope !== 'project' && layer.scope !== 'local' && { pluginConfigs }),
      };
      const nested = [ignoredVariablesOf, ignoredSandboxKeys, ignoredHookKeys].flatMap((keysOf) => keysOf(layer));
      return ignoredIn(layer.source, [...droppedKeys(written, honoured), ...nested], withPlace);
    });
}
