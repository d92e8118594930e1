// Taking a call back: before it runs, while it runs, and after a rewind.
import { clip } from '../../core/text';
import type { CallReport, StopCause } from '../../core/tool-calls';
import { stopHooks } from '../../engines/hooks/fire';
import { COMPENSATED } from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import { openCallId } from '../tools/mcp-call';
import { forTheModel, interrupted } from '../tools/result-texts';
import { asAdmitted } from './admission';
import type { ToolCallScope } from './call-scope';
import { execute, record, reportResult } from './pipeline';
import { dropQuestion } from './questions';

const MAX_FAILURE_CHARS = 200;

/** Keeps a call that is still waiting for its hooks from going ahead. One that is past them is left to finish. */
export function callOffToolCall(scope: ToolCallScope): Promise<void> {
  return stopHooksAt(scope, ['pre', 'request']);
}

export async function stopToolCall(scope: ToolCallScope, cause: StopCause): Promise<CallReport> {
  const { session, conversation, use, context } = scope;
  const { journal, signal } = context;
  const recorded = await journal.read(sessionKeys.callResult(use.id));
  if (recorded) return reportResult(scope, recorded);

  const { isCommand, startsChild } = session.host.toolRegistry.factsOf(use);
  if (isCommand) await context.commands.stop(use.id, cause);
  context.mcp.openCall(openCallId(context))?.cancel();
  const hadCommands = await context.skills.stop(use.id, cause);
  await stopHooksAt(scope, ['pre', 'request', 'post']);
  const hadBegun = await journal.exists(sessionKeys.callClaim(use.id));
  // Without it, a rewind to the turn before would find older files.
  await session.checkpointer.beforeCall(conversation, use, signal);
  await session.checkpointer.afterQuestion(conversation, use, signal);
  await dropQuestion(scope);
  // Attaching waits until the command has really ended, and gets what it had printed. A child has wound down.
  const call = (isCommand || startsChild) && hadBegun ? await asAdmitted(scope) : undefined;
  if (call && 'tool' in call) return record(scope, await execute(scope, call, { isRunning: false }));
  return record(scope, interrupted(use.id, cause, hadBegun || hadCommands));
}

async function stopHooksAt({ session, conversation, use }: ToolCallScope, stages: string[]): Promise<void> {
  if (conversation.setup.hooks.length === 0) return;
  const runner = { store: session.store, commands: session.commands(conversation) };
  await Promise.all(stages.map((stage) => stopHooks(`${use.id}.${stage}`, runner)));
}

/** Has the tool undo a call, once. Returns what came of that, for the user. */
export async function compensateToolCall(scope: ToolCallScope): Promise<string> {
  const { use, context } = scope;
  const { journal } = context;
  const key = sessionKeys.compensationOutcome(use.id);
  const call = await asAdmitted(scope);
  if ('refusal' in call || !call.tool.compensation) return `This worker has no tool that can undo ${use.name}.`;
  if (!(await journal.create(sessionKeys.compensationClaim(use.id), {})).created)
    return (await journal.read(key)) ?? 'It was begun before, and its outcome is unknown.';
  const outcome = await call.tool.compensation.run(call.input, context).then(
    () => COMPENSATED,
    (error: unknown) => `It failed: ${clip(forTheModel(error, context), MAX_FAILURE_CHARS)}`,
  );
  return journal.write(key, outcome);
}
