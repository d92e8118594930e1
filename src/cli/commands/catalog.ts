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
import type { Wiring } from '../services/wiring';
import { printable, printJson, printLine, say } from '../view/terminal';

const BUILT_IN = 'built in';

export interface CatalogFlags {
  outputFormat: 'text' | 'json';
  trust?: boolean;
  mcpConfig?: string[];
}

interface Listed {
  readonly kind: 'agent' | 'skill' | 'tool' | 'prompt';
  readonly name: string;
  readonly description: string;
  readonly source: string;
}

/** What a session that started here would find. It needs neither Temporal nor a key. */
export async function catalog(flags: CatalogFlags, { env }: Wiring): Promise<void> {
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
  for (const notice of [...notices, ...servers.notices, ...skills.flatMap((skill) => lacks(skill, env))]) say(notice);

  await using pool = new McpPool(home);
  const mcp = new McpServers(pool, {
    servers: servers.found,
    cwd: root,
    settings: settings.mcp,
    environment: () => new Environments(home, env).forUsersPrograms(undefined),
    isOffered: () => true,
    notify: say,
  });
  const all: Listed[] = [];
  const add = (
    kind: Listed['kind'],
    { name, description }: Pick<Listed, 'name' | 'description'>,
    source: string,
  ): number => all.push({ kind, name, description, source });
  for (const [name, { purpose }] of AGENT_TYPES) {
    if (!agents.some((agent) => agent.name === name)) add('agent', { name, description: purpose }, BUILT_IN);
  }
  for (const agent of agents) add('agent', agent, agent.file);
  for (const skill of skills) add('skill', skill, skill.file);
  for (const tool of builtIn) add('tool', tool, BUILT_IN);
  for (const [name, outcome] of modules.outcomes) {
    if (typeof outcome === 'string') say(`Skipped the tool module ${name}: ${outcome}`);
    else for (const tool of outcome) add('tool', tool, name);
  }
  all.push(...(await mcp.inventory(new AbortController().signal)));
  await (flags.outputFormat === 'json' ? printJson(all) : printLine(tableOf(all)));
}

function lacks({ name, requiredEnv }: Skill, env: Environment): string[] {
  const missing = requiredEnv.filter((variable) => !env[variable]);
  return missing.length > 0 ? [`The skill ${name} needs ${missing.join(', ')}, which this environment lacks.`] : [];
}

function tableOf(all: readonly Listed[]): string {
  const width = Math.max(...all.map(({ name }) => name.length));
  const rows = all.map(
    ({ kind, name, source }) => `${kind.padEnd(6)}  ${name.padEnd(width)}  ${oneLine(source, Infinity)}`,
  );
  return printable(rows.join('\n'));
}
