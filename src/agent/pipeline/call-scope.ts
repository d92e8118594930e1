// A call on its way through the pipeline: what its tool is given, and what others are told of it.
import type { ToolState } from '../../core/effects';
import type { EventOf } from '../../core/events';
import type { CallRef } from '../../core/ports';
import { isLooser } from '../../core/session-api';
import { clip } from '../../core/text';
import type { CallReport } from '../../core/tool-calls';
import { digest } from '../../platform/files/digest';
import { redacted } from '../../platform/secrets/redaction';
import type { EventLog } from '../../platform/store/event-log';
import { type Conversation, openCalls, stateAfter } from '../context/conversation';
import { Skills, withSkills } from '../extensions/skills';
import type { Session } from '../session/session';
import { searchWeb } from '../session/web-search';
import type { CallResult, ToolUse } from '../state/entries';
import { Delegation } from '../subagents/delegation';
import type { CallContext } from '../tools/tool-context';
import type { ToolRegistry } from '../tools/tool-registry';

const PREVIEW_CHARS = 200;

export interface ToolCallScope {
  readonly session: Session;
  readonly conversation: Conversation;
  readonly use: ToolUse;
  readonly context: CallContext;
}

/** Finds a call, and the state that the finished calls before it have left. */
export async function findCall(session: Session, ref: CallRef, signal: AbortSignal): Promise<ToolCallScope> {
  const conversation = await session.conversations.at(ref.head);
  const calls = openCalls(conversation);
  const use = calls.find(({ id }) => id === ref.toolUseId);
  if (!use) throw new Error(`The answer ${ref.head} has no call ${ref.toolUseId}.`);
  const state = await stateAfter(session.store.journal, conversation, calls.slice(0, calls.indexOf(use)));
  return callScopeOf(session, conversation, use, state, signal);
}

export async function callScopeOf(
  session: Session,
  answered: Conversation,
  use: ToolUse,
  state: ToolState,
  signal: AbortSignal,
): Promise<ToolCallScope> {
  // An earlier call of the round may have exported a secret.
  const conversation = withVariablesOf(state, answered);
  const toolUseId = use.id;
  const { journal, outputs, events } = session.store;
  const { root, policy, sandbox, settings, lineage } = conversation.setup;
  const { maxPermissionMode = 'default' } = settings.caps;
  let secrets = await session.secrets(conversation);
  const context: CallContext = {
    toolUseId,
    sessionId: session.id,
    root,
    projectRoot: lineage.projectRoot,
    policy: { ...(await withSkills(policy, state.skills)), sandbox },
    sandbox,
    modeAfterPlan: isLooser('default', maxPermissionMode) ? maxPermissionMode : 'default',
    state,
    askUser: async () => undefined,
    delegation: new Delegation(session.host, session.store, conversation, state, toolUseId),
    skills: new Skills(session, conversation, state, signal),
    mcp: session.mcp(conversation),
    searchWeb: (query) => searchWeb(session, conversation.setup, { toolUseId, signal }, query),
    knownSecrets: async (files) => (secrets = await session.secrets(conversation, files)),
    journal,
    outputs,
    commands: session.commands(conversation),
    sealingKey: () => session.host.environments.sealingKey(),
    signal,
    progress: (text) => events.emit({ type: 'tool_progress', toolUseId, text: redacted(text, secrets) }),
    showDiff: (diff) => events.emit({ type: 'diff', id: toolUseId, toolUseId, diff }),
  };
  return { session, conversation, use, context };
}

export function withVariablesOf({ variables }: ToolState, conversation: Conversation): Conversation {
  return { ...conversation, toolState: { ...conversation.toolState, variables } };
}

export function announce({ session: { host, store }, use }: ToolCallScope): void {
  store.events.emit({ type: 'tool_start', toolUseId: use.id, summary: host.toolRegistry.factsOf(use).summary });
}

export function endOf(toolRegistry: ToolRegistry, use: ToolUse, { status, text }: CallResult): EventOf<'tool_end'> {
  const { toolUseId, summary } = toolRegistry.factsOf(use);
  return { type: 'tool_end', toolUseId, tool: use.name, summary, status, output: text };
}

/** Those who follow the session hear of a result when the workflow does, so no crash can come between the two. */
export function reportOf(events: EventLog, toolRegistry: ToolRegistry, use: ToolUse, result: CallResult): CallReport {
  const { status, text, stop } = result;
  events.emit({ ...endOf(toolRegistry, use, result), id: use.id });
  return {
    status,
    preview: clip(text, PREVIEW_CHARS),
    // A pointer to the stored output names the call, and would make every result look new.
    fingerprint: digest([use.name, use.input, status, text.replaceAll(use.id, '')]).slice(0, 10),
    stop,
  };
}
