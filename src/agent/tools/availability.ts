// Which tools a session has. What it may do with them is for the permission rules to say.

import type { ToolState } from '../../core/effects';
import { matching } from '../../engines/hooks/hook';
import type { McpServer } from '../../engines/mcp/config';
import { decidePermission } from '../../engines/permissions/decide';
import { hiddenTools, type Policy } from '../../engines/permissions/policy';
import { compileRules, coversCall } from '../../engines/permissions/rules';
import { matchesWildcard } from '../../platform/shell/wildcard';
import type { SessionSetup } from '../state/entries';
import { type ToolCall, type Refusal, requestOf } from './tool-registry';

export type ToolLimits = Pick<SessionSetup, 'allowlists' | 'places' | 'settings' | 'mcpServers' | 'policy'>;
type Allowlists = SessionSetup['allowlists'];

/** Whether an agent's list of tools, a flag or a setting keeps a tool from the session. */
export function isWithheld(setup: ToolLimits, name: string): boolean {
  const { allowlists, places, settings } = setup;
  if (name === 'ToolSearch') return serversOf(setup).length === 0;
  if (name === 'ExitPlanMode') return false;
  const isMemory = name === 'MemoryRead' || name === 'MemoryWrite';
  if (isMemory && !settings.memory.enabled) return true;
  if (places.isBare && (isMemory || (name === 'Skill' && !places.plugins?.length))) return true;
  return !allowlists.every((list) => entriesFor(list, name).length > 0);
}

/** A server none of whose tools the session may have is never started. */
export function serversOf({ mcpServers, allowlists, policy }: ToolLimits): McpServer[] {
  return mcpServers.filter(({ name }) => {
    const prefix = `mcp__${name}__`;
    const admits = (list: readonly string[]): boolean =>
      entriesFor(list, prefix).length > 0 || list.some((entry) => entry.startsWith(prefix));
    return allowlists.every(admits) && hiddenTools(policy, [prefix]).length === 0;
  });
}

/** An entry such as `Bash(git *)` gives a tool only for the calls that it would allow as a rule. */
export async function isWithinTools(setup: ToolLimits, call: ToolCall, cwd: string): Promise<boolean> {
  const { allowlists, policy } = setup;
  const request = requestOf(call);
  const { tool, access } = request;
  if (isWithheld(setup, tool)) return false;
  if (tool === 'Agent' && access.kind === 'named') return isAgentListed(allowlists, access.name);
  for (const allow of allowlists.map((list) => entriesFor(list, tool))) {
    if (allow.length === 0 || allow.some((entry) => !entry.includes('('))) continue;
    const { root, userHome } = policy;
    const { rules } = await compileRules({ allow }, 'tools', { roots: [root], userHome, base: root });
    const { behaviour } = await decidePermission(request, { ...policy, rules }, { cwd, mode: 'default' });
    if (behaviour !== 'allow' || (access.kind === 'named' && !rules.some((rule) => coversCall(rule, request))))
      return false;
  }
  return true;
}

export function isAgentListed(allowlists: Allowlists, type: string): boolean {
  const isOpen = (list: readonly string[]): boolean => entriesFor(list, 'Agent').some((entry) => !entry.includes('('));
  return allowlists.every((list) => isOpen(list) || agentsNamedIn(list).includes(type));
}

/** The names in `Agent(a, b)`. */
export function agentsNamedIn(list: readonly string[]): string[] {
  return list.flatMap((entry) => /^Agent\((.*)\)$/s.exec(entry)?.[1]?.split(/[\s,]+/) ?? []);
}

/** Whether a rule denies a skill or a type of agent. */
export function isNameDenied({ rules }: Policy, tool: string, name: string, args?: string): boolean {
  const request = { tool, input: {}, access: { kind: 'named', name, args } } as const;
  return rules.some((rule) => rule.behaviour === 'deny' && coversCall(rule, request));
}

export function entriesFor(list: readonly string[], tool: string): string[] {
  return list.filter((entry) => {
    const [name = ''] = entry.split('(');
    return matchesWildcard(name, tool) || (name.startsWith('mcp__') && tool.startsWith(`${name}__`));
  });
}

export function hasToolHooks(setup: SessionSetup, tool?: string): boolean {
  const events = ['PreToolUse', 'PostToolUse', 'PostToolUseFailure'] as const;
  return events.some((event) => matching(setup.hooks, event, tool).length > 0);
}

/**
 * The runtime does some things outside any tool call, such as a skill's inline command or a batch's check, and then
 * asks no hook and no person. So the call that does the same must need neither. Says why not, if it does.
 */
export async function objectionToCall(
  call: ToolCall | Refusal,
  setup: SessionSetup,
  policy: Policy,
  { cwd, mode }: Pick<ToolState, 'cwd' | 'mode'>,
): Promise<string | undefined> {
  if ('refusal' in call) return call.refusal;
  const { name } = call.tool;
  if (hasToolHooks(setup, name)) return `A hook watches ${name}.`;
  if (!(await isWithinTools(setup, call, cwd))) return `This agent's tools do not cover that use of ${name}.`;
  const { behaviour, why } = await decidePermission(requestOf(call), policy, { cwd, mode });
  return behaviour === 'allow' ? undefined : why;
}
