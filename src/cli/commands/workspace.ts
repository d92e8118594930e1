// What a session that started in this folder would go by.
import fs from 'node:fs/promises';
import { instructionOptions } from '../../agent/extensions/pinned-context';
import { type Flags, loadLayers, placesOf, trustNotices } from '../../agent/settings/layers';
import { loadSettings } from '../../agent/settings/settings';
import { ignoredKeyNotices } from '../../agent/settings/unused-keys';
import { variablesOf } from '../../agent/settings/variables';
import { scan } from '../../engines/extensions/catalog';
import type { ConfigLocations } from '../../engines/extensions/definitions';
import { findInstructions } from '../../engines/extensions/instructions';
import { hooksOf } from '../../engines/hooks/settings';
import { findServers } from '../../engines/mcp/config';
import { policyOf } from '../../engines/permissions/policy';
import { freeze, type SettingsLayer } from '../../platform/configuration/layer';
import { longhaulHome } from '../../platform/configuration/variables';
import { choose } from '../../platform/sandbox/settings';

/** Reads the settings files, and whether the folder is trusted. */
export async function loadWorkspace(
  flags: Flags = {},
): Promise<{ home: string; places: ConfigLocations; layers: SettingsLayer[] }> {
  const { env } = process;
  const sources = { root: await fs.realpath(process.cwd()), env, home: longhaulHome(env), flags };
  const places = await placesOf(sources);
  return { home: sources.home, places, layers: await loadLayers(sources, places) };
}

export interface ProjectSummary {
  readonly root: string;
  readonly isTrusted: boolean;
  readonly needsSandbox: boolean;
  readonly found: Readonly<Record<'instructions' | 'settings' | 'skills' | 'agents' | 'MCP servers', string[]>>;
  /** What would be skipped, and why. */
  readonly notices: readonly string[];
}

/** Only reads files: no hook runs and no MCP server starts. Throws whatever would keep a session from starting. */
export async function surveyProject(): Promise<ProjectSummary> {
  const { home, places, layers } = await loadWorkspace();
  const { root } = places;
  const { caps } = await loadSettings(home);
  const rules = await policyOf(layers, { root, userHome: places.userHome, home, outputFolders: [] });
  const [instructions, catalog, servers] = await Promise.all([
    findInstructions(places, instructionOptions({ policy: rules.policy, layers: layers.map(freeze) })),
    scan(places),
    findServers(places, layers, []),
  ]);
  return {
    root,
    isTrusted: places.isTrusted,
    needsSandbox: choose(layers, caps.requireSandbox || undefined).isOn,
    found: {
      instructions: instructions.found.map(({ file }) => file),
      settings: layers.filter(({ scope, variables }) => scope !== 'flags' && !variables).map(({ source }) => source),
      skills: catalog.skills.map(({ name }) => name),
      agents: catalog.agents.map(({ name }) => name),
      'MCP servers': servers.found.map(({ name }) => name),
    },
    notices: [
      ...trustNotices(places),
      ...ignoredKeyNotices(layers, home),
      ...[rules, hooksOf(layers), variablesOf(layers), instructions, catalog, servers].flatMap(
        ({ notices }) => notices,
      ),
    ],
  };
}
