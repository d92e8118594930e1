import { loadSettings } from '../../agent/settings/settings';
import { ignoredKeyNotices } from '../../agent/settings/unused-keys';
import { variablesOf } from '../../agent/settings/variables';
import { builtInTools, ToolModules } from '../../agent/tools/tool-registry';
import { oneLine } from '../../core/text';
import { AGENT_TYPES } from '../../engines/extensions/agent-types';
import { scan } from '../../engines/extensions/catalog';
import { lackedBy } from '../../engines/extensions/skills';
import { hooksOf } from '../../engines/hooks/settings';
import { findServers } from '../../engines/mcp/config';
import { McpPool } from '../../engines/mcp/pool';
import { McpServers } from '../../engines/mcp/servers';
import { Environments } from '../../platform/commands/environment';
import { columns, printable, printJson, printLine, say } from '../view/terminal';
import { loadWorkspace } from './workspace';

const BUILT_IN = 'built in';
const HINT_CHARS = 40;

interface CatalogFlags {
  outputFormat: 'text' | 'json';
  trust?: boolean;
  mcpConfig?: string[];
  pluginDir?: string[];
}

interface CatalogEntry {
  readonly kind: 'plugin' | 'agent' | 'skill' | 'tool' | 'prompt';
  readonly name: string;
  readonly description: string;
  readonly source: string;
  /** What to type after a skill's name. */
  readonly argumentHint?: string;
}

type Described = Pick<CatalogEntry, 'name' | 'description' | 'argumentHint'>;

/** What a session that started here would find. It needs neither Temporal nor a key. */
export async function catalog(flags: CatalogFlags): Promise<void> {
  const { home, places, layers } = await loadWorkspace(flags);
  const env = { ...process.env, ...variablesOf(layers).variables };
  const [settings, builtIn] = await Promise.all([loadSettings(home), builtInTools()]);
  const [{ skills, agents, notices }, servers, modules] = await Promise.all([
    scan(places),
    findServers(places, layers, flags.mcpConfig ?? []),
    ToolModules.load(home, settings.toolModules, builtIn),
  ]);
  const aboutSettings = [...hooksOf(layers).notices, ...ignoredKeyNotices(layers, home)];
  for (const notice of [...notices, ...servers.notices, ...aboutSettings]) say(notice);
  for (const skill of skills) {
    const missing = Object.values(await lackedBy(skill, env)).flat();
    if (missing.length > 0) say(`The skill ${skill.name} needs ${missing.join(', ')}, which this environment lacks.`);
  }

  await using pool = new McpPool(home);
  const mcp = new McpServers(pool, {
    servers: servers.found,
    cwd: places.root,
    settings: settings.mcp,
    environment: () => new Environments(home, env).forUsersPrograms(undefined),
    isOffered: () => true,
    notify: say,
  });
  const builtInAgents = [...AGENT_TYPES]
    .filter(([name]) => !agents.some((agent) => agent.name === name))
    .map(([name, { purpose }]) => entryOf('agent', { name, description: purpose }, BUILT_IN));
  const plugins = places.plugins?.filter(({ isTrusted }) => isTrusted) ?? [];
  const all = [
    ...plugins.map(({ name, id, root }) => entryOf('plugin', { name, description: id }, root)),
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
  if (flags.outputFormat === 'json') return printJson(all);
  const rows = all.map(({ kind, name, argumentHint, source }: CatalogEntry) => [
    kind.padEnd(6),
    printable(argumentHint ? `${name} ${oneLine(argumentHint, HINT_CHARS)}` : name),
    oneLine(source, Infinity),
  ]);
  await printLine(printable(columns(rows).join('\n')));
}

function entryOf(
  kind: CatalogEntry['kind'],
  { name, description, argumentHint }: Described,
  source: string,
): CatalogEntry {
  return { kind, name, description, source, argumentHint };
}
