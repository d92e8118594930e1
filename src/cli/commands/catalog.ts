import fs from 'node:fs/promises';
import { loadLayers, placesOf } from '../../agent/settings/layers';
import { loadSettings } from '../../agent/settings/settings';
import { ToolModules } from '../../agent/tools/tool-modules';
import { builtInTools } from '../../agent/tools/tool-registry';
import type { Environment } from '../../core/environment';
import { oneLine } from '../../core/text';
import { AGENT_TYPES } from '../../engines/extensions/agent-types';
import { scan } from '../../engines/extensions/catalog';
import type { Skill } from '../../engines/extensions/definitions';
import { findServers } from '../../engines/mcp/config';
import { McpPool } from '../../engines/mcp/pool';
import { McpServers } from '../../engines/mcp/servers';
import { Environments } from '../../platform/commands/environment';
import { longhaulHome } from '../../platform/configuration/home';
import { printable, printJson, printLine, say } from '../view/terminal';

const BUILT_IN = 'built in';

export interface CatalogFlags {
  outputFormat: 'text' | 'json';
  trust?: boolean;
  mcpConfig?: string[];
}

interface CatalogEntry {
  readonly kind: 'agent' | 'skill' | 'tool' | 'prompt';
  readonly name: string;
  readonly description: string;
  readonly source: string;
}

type Described = Pick<CatalogEntry, 'name' | 'description'>;

/** What a session that started here would find. It needs neither Temporal nor a key. */
export async function catalog(flags: CatalogFlags): Promise<void> {
  const { env } = process;
  const [root, home] = [await fs.realpath(process.cwd()), longhaulHome(env)];
  const sources = { root, env, home, flags };
  const [places, layers, settings, builtIn] = await Promise.all([
    placesOf(sources),
    loadLayers(sources),
    loadSettings(home),
    builtInTools(),
  ]);
  const [{ skills, agents, notices }, servers, modules] = await Promise.all([
    scan(places),
    findServers(places, layers, flags.mcpConfig ?? []),
    ToolModules.load(home, settings.toolModules, builtIn),
  ]);
  for (const notice of [
    ...notices,
    ...servers.notices,
    ...skills.flatMap((skill) => missingVariableNotices(skill, env)),
  ])
    say(notice);

  await using pool = new McpPool(home);
  const mcp = new McpServers(pool, {
    servers: servers.found,
    cwd: root,
    settings: settings.mcp,
    environment: () => new Environments(home, env).forUsersPrograms(undefined),
    isOffered: () => true,
    notify: say,
  });
  const builtInAgents = [...AGENT_TYPES]
    .filter(([name]) => !agents.some((agent) => agent.name === name))
    .map(([name, { purpose }]) => entryOf('agent', { name, description: purpose }, BUILT_IN));
  const all = [
    ...builtInAgents,
    ...agents.map((agent) => entryOf('agent', agent, agent.file)),
    ...skills.map((skill) => entryOf('skill', skill, skill.file)),
    ...builtIn.map((tool) => entryOf('tool', tool, BUILT_IN)),
  ];
  for (const [name, outcome] of modules.outcomes) {
    if (typeof outcome === 'string') say(`Skipped the tool module ${name}: ${outcome}`);
    else all.push(...outcome.map((tool) => entryOf('tool', tool, name)));
  }
  all.push(...(await mcp.inventory(new AbortController().signal)));
  await (flags.outputFormat === 'json' ? printJson(all) : printLine(tableOf(all)));
}

function entryOf(kind: CatalogEntry['kind'], { name, description }: Described, source: string): CatalogEntry {
  return { kind, name, description, source };
}

function missingVariableNotices({ name, requiredEnv }: Skill, env: Environment): string[] {
  const missing = requiredEnv.filter((variable) => !env[variable]);
  return missing.length > 0
    ? [`The skill ${name} needs ${missing.join(', ')}, which this environment missingVariableNotices.`]
    : [];
}

function tableOf(all: readonly CatalogEntry[]): string {
  const width = Math.max(...all.map(({ name }) => name.length));
  const rows = all.map(
    ({ kind, name, source }) => `${kind.padEnd(6)}  ${name.padEnd(width)}  ${oneLine(source, Infinity)}`,
  );
  return printable(rows.join('\n'));
}
