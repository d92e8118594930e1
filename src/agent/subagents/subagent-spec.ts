import type { ToolState } from '../../core/effects';
import { UserError } from '../../core/errors';
import { isLooser } from '../../core/session-api';
import { compileSchema } from '../../engines/checks/answer-schema';
import { AGENT_TYPES, type AgentType, READING_TOOLS, REPORTING } from '../../engines/extensions/agent-types';
import type { Catalog } from '../../engines/extensions/catalog';
import { type AgentFile, named } from '../../engines/extensions/definitions';
import { asSubagents } from '../../engines/hooks/settings';
import { type McpServer, serversIn } from '../../engines/mcp/config';
import { isOpenAi } from '../../engines/model/model-ids';
import { withRules } from '../../engines/permissions/policy';
import type { FrozenLayer } from '../../platform/configuration/layer';
import type { Conversation } from '../context/conversation';
import { withSkills } from '../extensions/skills';
import type { WorkerHost } from '../session/host';
import type { ChildSpec, InheritedConfig } from '../state/child-specs';
import type { SessionSetup } from '../state/entries';
import type { SessionStore } from '../state/session-store';
import { agentsNamedIn, isAgentListed, isNameDenied } from '../tools/availability';
import { givenTools } from '../tools/offer';
import type { AgentTask } from '../tools/tool-context';
import { isReadOnly } from './result-cache';

/** Who does a task, and how. */
interface AgentChoice {
  readonly type: Omit<AgentType, 'purpose'>;
  readonly file?: AgentFile;
  readonly isIsolated: boolean;
  readonly isBackground: boolean;
  readonly cacheMs?: number;
}

/** A file takes the place of the built-in type of its name. Throws words for the model. */
export async function chooseAgent(
  task: AgentTask,
  store: SessionStore,
  { setup }: Conversation,
  state: ToolState,
): Promise<AgentChoice> {
  const { agents } = await store.catalog(state.catalog);
  const isFork = task.type === 'fork';
  const file = agents.find(({ name }) => name === task.type);
  const type = file ? { role: REPORTING, isIsolated: file.isIsolated } : AGENT_TYPES.get(task.type);
  if (!type) {
    const names = new Set([...AGENT_TYPES.keys(), ...agents.map(({ name }) => name)]);
    const usable = [...names].filter((name) => isAgentListed(setup.allowlists, name));
    throw new Error(`There is no subagent_type ${task.type}. There are ${usable.join(', ')}.`);
  }
  // A skill comes this way without having been judged as a call of Agent.
  const policy = await withSkills(setup.policy, state.skills);
  if (isNameDenied(policy, 'Agent', task.type) || !isAgentListed(setup.allowlists, task.type)) {
    throw new Error(`This session may not start a subagent of the type ${task.type}.`);
  }
  const isIsolated = task.isIsolated || type.isIsolated || false;
  if (isFork && (isIsolated || task.model)) throw new Error('A fork keeps your folder and your model.');
  if (isIsolated && state.mode === 'plan') throw new Error('Plan mode makes no worktrees.');
  if (task.schema) await compileSchema(task.schema);

  const mayCache = file !== undefined && isReadOnly(file) && !isIsolated;
  if (file?.cacheMs && !isReadOnly(file)) {
    store.notifyOnce(`Skipped the cache in ${file.file}: give it only tools that read, or permissionMode: plan.`);
  }
  const isBackground = task.isBackground ?? file?.isBackground ?? false;
  return { type, file, isIsolated, isBackground, cacheMs: mayCache ? file.cacheMs : undefined };
}

export async function subagentSpec(
  task: AgentTask,
  { type, file }: AgentChoice,
  { toolRegistry, model: api }: Pick<WorkerHost, 'toolRegistry' | 'model'>,
  store: SessionStore,
  { setup, head }: Conversation,
  inherited: InheritedConfig,
): Promise<ChildSpec> {
  const isFork = task.type === 'fork';
  const bringsOwnTools = file !== undefined && isNamedByMainAgent(setup, file);
  // Its parent's skills bind it by their rules, but only a fork shares their effort, and with that the cache.
  const skills = inherited.skills.map((skill) => (isFork ? skill : { ...skill, effort: undefined }));
  const config: InheritedConfig = {
    ...inherited,
    mode: type.isReadOnly ? 'plan' : inherited.mode,
    skills: task.skill ? [...skills, task.skill] : skills,
    allowlists: inherited.allowlists.slice(0, bringsOwnTools ? -1 : undefined),
    mcpServers: type.isReadOnly ? [] : inherited.mcpServers,
    // The checkpoints of the session that the user started cover what its subagents do.
    settings: { ...inherited.settings, checkpoints: false },
    lineage: { ...inherited.lineage, agentType: task.type, forkedAt: isFork ? head : undefined },
  };
  const { effort, bare, appendSystemPrompt } = setup.options;
  const wanted = task.model ?? file?.model ?? modelFor(type, setup);
  const model = api.reaches(wanted) ? wanted : setup.model.id;
  if (model !== wanted) store.notifyOnce(`The worker has no key for ${wanted}, so ${task.type} works with ${model}.`);
  const tools = bringsOwnTools ? toolRegistry.definitions.map(({ name }) => name) : givenTools(setup);
  const shape = task.schema
    ? `\n\nYour final answer must be one JSON value that fits ${JSON.stringify(task.schema)}`
    : '';
  return {
    heritage: file ? await narrowedBy(file, config, store.notifyOnce) : config,
    root: setup.root,
    agent: file,
    prompt: isFork
      ? `You are now a fork of the agent above, and do only this part. ${type.role}\n\n${task.prompt}${shape}`
      : task.prompt,
    options: {
      model,
      fallbackModel: setup.options.fallbackModel,
      effort: file?.effort ?? (model === setup.model.id ? effort : undefined),
      bare,
      jsonSchema: task.schema,
      appendSystemPrompt: [appendSystemPrompt, type.role].filter(Boolean).join('\n\n'),
    },
    tools: type.isReadOnly ? tools.filter((name) => READING_TOOLS.includes(name)) : tools,
    fork: isFork ? { sessionId: store.id, head } : undefined,
  };
}

/**
 * The main agent's list of tools is for itself. The agents that it names bring their own, under the same rules, but an untrusted
 * file cannot get past a list that the user wrote by taking one of its names.
 */
function isNamedByMainAgent({ agent, lineage }: SessionSetup, { name, tools, isTrusted }: AgentFile): boolean {
  if (!agent?.tools || !tools || lineage.agentType !== undefined) return false;
  return agentsNamedIn(agent.tools).includes(name) && (isTrusted || !agent.isTrusted);
}

/** The model that the user chose for the parent counts as strong, unless it is the cheap one. */
function modelFor({ tier }: AgentChoice['type'], { model, cheapModel, settings }: SessionSetup): string {
  if (tier === 'cheap') return cheapModel.id;
  return tier === 'strong' && model.id === cheapModel.id && !isOpenAi(model.id) ? settings.model : model.id;
}

// What an agent's file adds to a session, whether it is the main agent or a subagent.

export function mainAgent({ agents, notices }: Catalog, name: string): AgentFile {
  const agent = named(agents, name);
  if (agent?.type === 'sub')
    throw new UserError(
      `agent: ${agent.file} has "type: sub", so ${name} can only be delegated to, and cannot lead a session.`,
    );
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
async function narrowedBy(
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
