import type { ToolState } from '../../core/effects';
import type { Decider } from '../../core/events';
import { isLooser } from '../../core/modes';
import type { CallRef } from '../../core/ports';
import { judge } from '../../engines/permissions/judge';
import type { Decision, Grounds } from '../../engines/permissions/request';
import { redacted } from '../../platform/secrets/redaction';
import { afterResults, type Conversation, openCalls } from '../context/conversation';
import { Skills, withSkills } from '../extensions/skills';
import type { Session } from '../session/session';
import type { CallResult, ToolUse } from '../state/entries';
import { Delegation } from '../subagents/delegation';
import type { ToolContext } from '../tools/define-tool';
import { requestOf } from '../tools/pipeline';
import type { Call } from '../tools/tool-registry';

/** A call on its way through the pipeline. */
export interface ToolCallScope {
  readonly session: Session;
  readonly conversation: Conversation;
  readonly use: ToolUse;
  readonly context: ToolContext;
}

/** Finds a call, and the state that the finished calls before it have left. */
export async function callScopeOf(
  session: Session,
  { head, toolUseId }: CallRef,
  signal: AbortSignal,
): Promise<ToolCallScope> {
  const conversation = await session.at(head);
  const calls = openCalls(conversation);
  const use = calls.find(({ id }) => id === toolUseId);
  if (!use) throw new Error(`The answer ${head} has no call ${toolUseId}.`);
  const earlier = calls.slice(0, calls.indexOf(use));
  const finished = await Promise.all(earlier.map(({ id }) => session.store.journal.resultOf<CallResult>(id)));
  const state = afterResults(
    conversation.toolState,
    finished.filter((result) => result !== undefined),
  );
  return { session, conversation, use, context: await toolContextOf(session, conversation, toolUseId, state, signal) };
}

export function judged({ context }: ToolCallScope, call: Call, hookSays?: 'allow' | 'ask'): Promise<Decision> {
  const { cwd, mode } = context.state;
  return judge(requestOf(call), context.policy, { cwd, mode, hookSays });
}

export function audit(
  { session, conversation, use }: ToolCallScope,
  behaviour: Decision['behaviour'],
  by: Decider,
  { why, rule, source }: Grounds,
): void {
  const { toolUseId, summary } = session.host.toolRegistry.factsOf(use);
  const event = { type: 'permission', toolUseId, summary, behaviour, by, why, rule, source } as const;
  if (by === 'user' || by === 'timeout') session.emitUp(conversation, event);
  else session.store.events.emit(event);
}

export async function toolContextOf(
  session: Session,
  conversation: Conversation,
  toolUseId: string,
  state: ToolState,
  signal: AbortSignal,
): Promise<ToolContext> {
  const { journal, outputs, events } = session.store;
  const { root, policy, sandbox, settings, lineage } = conversation.setup;
  const { maxPermissionMode = 'default' } = settings.caps;
  let secrets = await session.secrets(conversation);
  return {
    toolUseId,
    sessionId: session.id,
    root,
    projectRoot: lineage.projectRoot,
    policy: { ...(await withSkills(policy, state.skills)), sandbox },
    sandbox,
    modeAfterPlan: isLooser('default', maxPermissionMode) ? maxPermissionMode : 'default',
    state,
    delegation: new Delegation(session, conversation, state, toolUseId),
    skills: new Skills(session, conversation, state, signal),
    mcp: session.mcp(conversation),
    knownSecrets: async (files) => (secrets = await session.secrets(conversation, files)),
    journal,
    outputs,
    commands: session.commands(conversation),
    signal,
    progress: (text) => events.emit({ type: 'tool_progress', toolUseId, text: redacted(text, secrets) }),
    showDiff: (diff) => events.emit({ type: 'diff', id: toolUseId, toolUseId, diff }),
  };
}
