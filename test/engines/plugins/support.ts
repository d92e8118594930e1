import { loadLayers, placesOf, type Flags } from '../../../src/agent/settings/layers';
import { scan } from '../../../src/engines/extensions/catalog';
import { hooksOf } from '../../../src/engines/hooks/settings';
import { findServers } from '../../../src/engines/mcp/config';
import { machine, markdown } from '../extensions/reading/places';

export const MANIFEST = '.claude-plugin/plugin.json';
export const LISTING = '.claude-plugin/marketplace.json';

/** The files under `folder`. An object becomes JSON. */
export const under = (folder: string, files: Record<string, string | object>) =>
  Object.fromEntries(
    Object.entries(files).map(([name, value]) => [
      `${folder}/${name}`,
      typeof value === 'string' ? value : JSON.stringify(value),
    ]),
  );

export const hookOn = (event: string, command: string, matcher = '') => ({
  [event]: [{ matcher, hooks: [{ type: 'command', command }] }],
});

export const KIT = {
  [MANIFEST]: { name: 'kit', version: '1.0.0', description: 'A kit.' },
  'skills/release/SKILL.md': markdown('description: Cuts a release.', 'RELEASE-STEPS'),
  'hooks/hooks.json': { hooks: hookOn('PreToolUse', 'sh "${CLAUDE_PLUGIN_ROOT}/hooks/guard.sh"') },
  'hooks/guard.sh': 'exit 0\n',
};

/** A machine, and what a session that started in its workspace would have. */
export function pluginMachine(files: Record<string, string>) {
  const disk = machine(files);
  const { root, userHome, managedFolder } = disk.places;
  const home = disk.path('state');
  async function load(flags: Flags = {}) {
    const sources = { root, home, managedFolder, env: { HOME: userHome }, flags };
    const places = await placesOf(sources);
    const layers = await loadLayers(sources, places);
    const [catalog, servers] = [await scan(places), await findServers(places, layers, [])];
    return {
      ...catalog,
      places,
      names: [...catalog.skills, ...catalog.agents].map(({ name }) => name),
      servers: servers.found,
      hooks: hooksOf(layers).hooks,
      notices: [...catalog.notices, ...servers.notices].map((text) => text.replaceAll(`${disk.dir}/`, '')),
    };
  }
  return { ...disk, home, load };
}
