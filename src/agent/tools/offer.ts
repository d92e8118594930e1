// Which of a session's tools the model is shown. One that could only fail costs tokens, and a turn to find that out.

import type Anthropic from '@anthropic-ai/sdk';
import { AGENT_TYPES } from '../../engines/extensions/agent-types';
import type { Catalog } from '../../engines/extensions/catalog';
import { matching } from '../../engines/hooks/hook';
import { isBatchItem } from '../context/prompt-cache';
import type { SessionSetup } from '../state/entries';
import { describeAgentTool } from './agent';
import { entriesFor, isAgentListed, isNameDenied } from './availability';

/** Whether anybody is there. */
export interface Audience {
  /** A call can wait for the user's approval, and a question for an answer. */
  readonly canAsk: boolean;
  /** The session stays open after its answer, for the user's next message. */
  readonly isChat: boolean;
}

type OfferFacts = Pick<SessionSetup, 'runId' | 'lineage' | 'policy' | 'hooks' | 'sandbox' | 'settings' | 'allowlists'> &
  Pick<SessionSetup, 'model' | 'cheapModel'> & { readonly hasMemory: boolean };

/** The built-in tools that never run without a rule, a mode or somebody's approval. */
const NEED_A_GRANT = ['Batch', 'Edit', 'ExitPlanMode', 'MemoryWrite', 'WebFetch', 'WebSearch', 'Write'];
const CHANGE_THINGS = ['Batch', 'Edit', 'MemoryWrite', 'Write'];
const FILE_CHANGERS = ['Edit', 'Write'];

/** The rules can forbid questions even where somebody is there. */
export function audienceUnder({ mode, switches }: SessionSetup['policy'], audience: Audience): Audience {
  return { ...audience, canAsk: audience.canAsk && mode !== 'dontAsk' && !switches.denyInsteadOfPrompting };
}

export function offerOf(
  given: readonly Anthropic.Tool[],
  setup: OfferFacts,
  catalog: Catalog,
  audience: Audience,
): Pick<SessionSetup, 'tools' | 'unusableTools'> {
  const { policy, lineage, settings } = setup;
  const isRoot = lineage.rootRunId === setup.runId;
  const has = (name: string): boolean => given.some((tool) => tool.name === name) && isUsable(name);

  function isUsable(name: string): boolean {
    if (CHANGE_THINGS.includes(name) && policy.mode === 'plan' && !has('ExitPlanMode')) return false;
    switch (name) {
      case 'AskUserQuestion':
        return audience.canAsk;
      case 'Agent':
        return lineage.depth < settings.agents.maxDepth && agentTypesOf(setup, catalog).length > 0;
      case 'Batch':
        return lineage.depth < settings.agents.maxDepth && mayBeAllowed(name);
      case 'SendMessage':
        return has('Agent');
      case 'TaskStop':
      case 'TaskWait':
        return has('Bash') || has('Agent') || has('Batch');
      // A user who is there may write a skill between two messages.
      case 'Skill':
        return catalog.skills.length > 0 || (isRoot && (audience.canAsk || audience.isChat));
      case 'WebSearch':
        return [setup.model, setup.cheapModel].some(({ canSearch }) => canSearch) && mayBeAllowed(name);
      case 'MemoryRead':
        return setup.hasMemory;
      // Extraction and dreams call it on the setting's authority.
      case 'MemoryWrite':
        return (isRoot && (settings.memory.extract || settings.memory.dream)) || mayBeAllowed(name);
      default:
        return !NEED_A_GRANT.includes(name) || mayBeAllowed(name);
    }
  }

  function mayBeAllowed(name: string): boolean {
    if (audience.canAsk || policy.mode === 'bypassPermissions' || policy.mode === 'auto') return true;
    const changesFiles = FILE_CHANGERS.includes(name);
    // Only by a denial can a batch tell an item that was kept from its work from one that had nothing to do.
    if (changesFiles && (policy.mode === 'acceptEdits' || isBatchItem(setup))) return true;
    const grants = [
      ...policy.rules.flatMap(({ behaviour, tool }) => (behaviour === 'allow' ? tool : [])),
      ...catalog.skills.flatMap(({ allowedTools, isTrusted }) => (isTrusted ? allowedTools : [])),
    ];
    const isGranted = [name, ...(changesFiles ? ['Edit'] : [])].some((one) => entriesFor(grants, one).length > 0);
    return isGranted || hasDecidingHooks(setup, name);
  }

  function fitted(tool: Anthropic.Tool): Anthropic.Tool {
    const { sandbox } = setup;
    const mayLeaveSandbox = audience.canAsk && sandbox !== undefined && !sandbox.requiredBy;
    if (tool.name === 'Bash' && !mayLeaveSandbox) return withoutParameter(tool, 'dangerouslyDisableSandbox');
    if (tool.name !== 'Agent') return tool;
    return { ...tool, description: describeAgentTool(agentTypesOf(setup, catalog)) };
  }

  return {
    tools: given.filter(({ name }) => isUsable(name)).map(fitted),
    unusableTools: given.flatMap(({ name }) => (isUsable(name) ? [] : name)),
  };
}

/** Those that a session hands on. Each child is shown the ones that it can use. */
export function givenTools({ tools, unusableTools = [] }: SessionSetup): string[] {
  return [...tools.map(({ name }) => name), ...unusableTools].toSorted();
}

export function hasDecidingHooks({ hooks }: Pick<SessionSetup, 'hooks'>, tool?: string): boolean {
  return (['PreToolUse', 'PermissionRequest'] as const).some((event) => matching(hooks, event, tool).length > 0);
}

function agentTypesOf({ policy, allowlists }: OfferFacts, { agents }: Catalog): string[] {
  const builtIn = [...AGENT_TYPES].flatMap(([name, type]) => (type.isIsolated && policy.mode === 'plan' ? [] : name));
  return [...builtIn, ...agents.map(({ name }) => name)].filter(
    (name) => isAgentListed(allowlists, name) && !isNameDenied(policy, 'Agent', name),
  );
}

function withoutParameter(tool: Anthropic.Tool, name: string): Anthropic.Tool {
  const others = Object.entries(tool.input_schema.properties ?? {}).filter(([key]) => key !== name);
  return { ...tool, input_schema: { ...tool.input_schema, properties: Object.fromEntries(others) } };
}
