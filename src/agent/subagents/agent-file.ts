// What an agent's file adds to a session, whether it is the main agent or a subagent.

import { UserError } from '../../core/errors';
import { isLooser } from '../../core/modes';
import type { Catalog } from '../../engines/extensions/catalog';
import type { AgentFile } from '../../engines/extensions/definitions';
import { type McpServer, serversIn } from '../../engines/mcp/config';
import { withRules } from '../../engines/permissions/policy';
import type { FrozenLayer } from '../../platform/configuration/frozen-layers';
import type { InheritedConfig } from '../state/child-specs';

export function mainAgent({ agents, notices }: Catalog, name: string): AgentFile {
  const agent = agents.find((one) => one.name === name);
  if (agent) return agent;
  const known = agents.length > 0 ? `There are ${agents.map((one) => one.name).join(', ')}.` : 'There are none.';
  throw new UserError([`agent: no file in .claude/agents defines ${name}. ${known}`, ...notices].join('\n'));
}

/** Its mode, deny rules and hooks, as one more settings file. */
export function layerOf(agent: AgentFile, base: string, hooks = agent.hooks): FrozenLayer {
  const { scope, file, isTrusted, disallowedTools, permissionMode } = agent;
  const permissions = { deny: disallowedTools, defaultMode: permissionMode };
  return { scope, source: file, base, isTrusted, values: { permissions, hooks } };
}

export function withOwnServers(
  servers: readonly McpServer[],
  agent: AgentFile | undefined,
  notify: (text: string) => void,
): McpServer[] {
  const { found, notices } = serversIn(agent?.mcpServers ?? {}, agent?.file ?? '');
  for (const notice of notices) notify(notice);
  return [...servers.filter(({ name }) => !found.some((own) => own.name === name)), ...found];
}

/** A subagent's file can only narrow the rules, the mode and the tools that it inherits. */
export async function narrowedBy(
  agent: AgentFile,
  inherited: InheritedConfig,
  notify: (text: string) => void,
): Promise<InheritedConfig> {
  const { root, layers, mode, allowlists, mcpServers } = inherited;
  const layer = layerOf({ ...agent, permissionMode: undefined }, root, asSubagents(agent.hooks));
  const { policy } = await withRules(inherited.policy, { deny: agent.disallowedTools }, layer);
  const wanted = agent.permissionMode ?? mode;
  return {
    ...inherited,
    layers: [...layers, layer],
    policy,
    mode: isLooser(wanted, mode) ? mode : wanted,
    allowlists: agent.tools ? [...allowlists, agent.tools] : allowlists,
    mcpServers: withOwnServers(mcpServers, agent, notify),
  };
}

/** A subagent's end is a SubagentStop, though its own file calls it Stop. */
function asSubagents(hooks: unknown): unknown {
  if (typeof hooks !== 'object' || hooks === null || !('Stop' in hooks)) return hooks;
  const { Stop, ...others } = hooks;
  return { ...others, SubagentStop: [Stop, Reflect.get(others, 'SubagentStop') ?? []].flat() };
}
