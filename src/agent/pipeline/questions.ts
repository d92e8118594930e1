// Questions that come up while a call runs. Each waits in the workflow as an approval does, and its reply is journalled.
import { AwaitingUser, cutDetail, MAX_DETAIL_CHARS, type PendingApproval } from '../../core/approvals';
import type { Decider } from '../../core/events';
import type { CallResumption } from '../../core/ports';
import { oneLine } from '../../core/text';
import { notificationOf } from '../../engines/hooks/events';
import type { Decision } from '../../engines/permissions/request';
import { fire } from '../session/hooks';
import type { ToolUse } from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import type { CallContext } from '../tools/tool-context';
import type { ToolCallScope } from './call-scope';

const PROBLEM_CHARS = 500;

export function canAskUser({ state, policy }: CallContext, { canAsk }: CallResumption): boolean {
  return canAsk && state.mode !== 'dontAsk' && !policy.switches.denyInsteadOfPrompting;
}

/** Every attempt asks the same questions in the same order, so each is known by its number. */
export function withQuestions(scope: ToolCallScope, asking: CallResumption): ToolCallScope {
  const { session, conversation, use, context } = scope;
  const { journal, signal, state } = context;
  const { lineage } = conversation.setup;
  let asked = 0;

  const askUser: CallContext['askUser'] = async ({ problem, ...question }) => {
    const nth = (asked += 1);
    const stored = await journal.read(sessionKeys.reply(use.id, nth));
    if (stored) return stored;

    const { toolUseId, summary } = session.host.toolRegistry.factsOf(use);
    // A reply names its question by this.
    const why =
      `${oneLine(problem ?? '', PROBLEM_CHARS)} The MCP server ${question.askedBy} asks this, and gets your answer (question ${nth}).`.trim();
    const audit = (behaviour: Decision['behaviour'], by: Decider): void =>
      session.store.emitUp(lineage, { type: 'permission', toolUseId, summary, behaviour, by, why });
    const { reply } = asking;
    if (reply?.why === why) {
      await session.checkpointer.afterQuestion(conversation, waitOf(use, nth), signal);
      audit(reply.decision === 'allow' ? 'allow' : 'deny', reply.decision === 'timeout' ? 'timeout' : 'user');
      return journal.write(sessionKeys.reply(use.id, nth), reply);
    }
    if (!canAskUser(context, asking)) {
      audit('deny', 'policy');
      return undefined;
    }

    const whole: PendingApproval = { sessionId: session.id, toolUseId, tool: use.name, summary, why, ...question };
    const approval = cutDetail(whole, MAX_DETAIL_CHARS);
    audit('ask', 'policy');
    await session.checkpointer.beforeQuestion(conversation, waitOf(use, nth), state, signal);
    session.store.emitUp(lineage, { type: 'approval_needed', ...approval });
    const message = `Longhaul: ${lineage.rootId} waits for your answer to the MCP server ${question.askedBy}.`;
    await fire(session, conversation, notificationOf('elicitation_dialog', message), {
      key: `${use.id}.ask-${nth}`,
      signal,
      state,
    });
    throw new AwaitingUser(approval);
  };
  return { ...scope, context: { ...context, askUser } };
}

/** For a call that is stopped while it waits. */
export async function dropQuestion({ session, conversation, use, context }: ToolCallScope): Promise<void> {
  let nth = 1;
  while (await context.journal.exists(sessionKeys.reply(use.id, nth))) nth += 1;
  await session.checkpointer.afterQuestion(conversation, waitOf(use, nth), context.signal);
}

/** Each wait has checkpoints of its own around it, so that a rewind leaves alone what the user changed meanwhile. */
function waitOf(use: ToolUse, nth: number): ToolUse {
  return { ...use, id: `${use.id}.question-${nth}` };
}
