import type { PendingApproval } from '../../core/approvals';
import type { HandedBack, Handoff } from '../../core/family';
import type { Asking } from '../../core/ports';
import { clip } from '../../core/text';
import type { CallReport, StopCause } from '../../core/tool-calls';
import { stopHooks } from '../../engines/hooks/fire';
import { redacted } from '../../platform/secrets/redaction';
import { untilStored } from '../../platform/store/full-disk';
import { fire, hasToolHooks } from '../session/hooks';
import type { CallResult } from '../state/entries';
import { MAX_RESULT_CHARS } from '../tools/define-tool';
import { interrupted } from '../tools/notices';
import { execute, forTheModel, requestOf, toResult } from '../tools/pipeline';
import type { Refusal } from '../tools/tool-registry';
import { admit, asAdmitted } from './admission';
import { announce, reportOf } from './call-reports';
import type { ToolCallScope } from './call-scope';
import { awaitCheckpoint, checkpointAfterQuestion } from './checkpointing';
import type { Admitted } from './gate';

const MAX_REFUSAL_CHARS = 12_000;

/** Takes a call through the pipeline, unless the journal already has its result. */
export async function runCall(scope: ToolCallScope, asking: Asking): Promise<CallReport | PendingApproval | Handoff> {
  const { session, use } = scope;
  const stored = await session.store.journal.resultOf<CallResult>(use.id);
  if (stored) return reportOf(scope, stored);

  await awaitCheckpoint(scope);
  if (asking.reply) await checkpointAfterQuestion(scope);
  const admission = await admit(scope, asking);
  if ('toolUseId' in admission) return admission;
  if ('refusal' in admission) return refuse(scope, admission);
  const handoff = asking.handedBack ? undefined : await handOff(scope, admission);
  if (handoff) return 'refusal' in handoff ? refuse(scope, handoff) : handoff;
  return finishCall(scope, await carryOut(scope, admission, asking.handedBack));
}

export async function stopCall(scope: ToolCallScope, cause: StopCause): Promise<CallReport> {
  const { session, use, context } = scope;
  const { store } = session;
  const stored = await store.journal.resultOf<CallResult>(use.id);
  if (stored) return reportOf(scope, stored);

  const { isCommand, startsChild } = session.host.toolRegistry.factsOf(use);
  if (isCommand) await context.commands.stop(use.id, cause);
  const hadCommands = await context.skills.stop(use.id, cause);
  await stopHooksAt(scope, ['pre', 'request', 'post']);
  const hadBegun = (await store.journal.claimOf(use.id)) !== undefined;
  // Without it, a rewind to the turn before would find older files.
  await awaitCheckpoint(scope);
  await checkpointAfterQuestion(scope);
  // Attaching waits until the command has really ended, and gets what it had printed. A child has wound down.
  const call = (isCommand || startsChild) && hadBegun ? await asAdmitted(scope) : undefined;
  return finishCall(
    scope,
    call && 'tool' in call
      ? await carryOut(scope, call, { isRunning: false })
      : interrupted(use.id, cause, hadBegun || hadCommands),
  );
}

/** Keeps a call that is still waiting for its hooks from going ahead. One that is past them is left to finish. */
export function callOff(scope: ToolCallScope): Promise<void> {
  return stopHooksAt(scope, ['pre', 'request']);
}

async function stopHooksAt({ session, conversation, use, context }: ToolCallScope, stages: string[]): Promise<void> {
  if (conversation.setup.hooks.length === 0) return;
  const site = { store: session.store, commands: context.commands };
  await Promise.all(stages.map((stage) => stopHooks(`${use.id}.${stage}`, site)));
}

/** What the tool needs of the workflow first, if anything. The claim spares it a second admission. */
async function handOff(
  { session, use, context }: ToolCallScope,
  call: Admitted,
): Promise<Handoff | Refusal | undefined> {
  try {
    const handoff = await call.tool.handoff(call.input, context);
    if (!handoff) return undefined;
    await context.journal.claim(use.id, { tool: use.name });
    announce(session, use);
    return handoff;
  } catch (error) {
    return { refusal: forTheModel(error, context) };
  }
}

/** The last stages: execute, post-hook. */
async function carryOut(scope: ToolCallScope, call: Admitted, handedBack?: HandedBack): Promise<CallResult> {
  const { session, conversation, use } = scope;
  const { tool, input, answers, notes = [] } = call;
  const context = { ...scope.context, answers, handedBack };
  const { journal, outputs, signal, state } = context;
  const run = async (): Promise<CallResult> => {
    if (!handedBack) announce(session, { ...use, input });
    const output = await execute(call, context);
    return untilStored(() => toResult(output, tool.maxResultChars, context), signal);
  };
  if (notes.length === 0 && !hasToolHooks(conversation, tool.name)) return run();

  // A crash during the hooks must not cost the result.
  const rawKey = `${use.id}.raw`;
  const raw = (await journal.resultOf<CallResult>(rawKey)) ?? (await keepResult(scope, rawKey, await run()));
  const fields = { tool_name: tool.name, tool_input: input, tool_use_id: use.id };
  const {
    updatedOutput,
    context: more,
    stop,
  } = await fire(
    session,
    conversation,
    raw.status === 'ok'
      ? { hook_event_name: 'PostToolUse', ...fields, tool_response: raw.text }
      : { hook_event_name: 'PostToolUseFailure', ...fields, error: raw.text },
    { key: `${use.id}.post`, signal, state, request: requestOf(call) },
  );
  const text = [updatedOutput ?? raw.text, ...[...notes, ...more].map((note) => `[A hook adds: ${note}]`)].join('\n\n');
  const image = updatedOutput === undefined ? raw.image : undefined;
  return { ...raw, text: await outputs.fit(`${use.id}.hooked`, text, MAX_RESULT_CHARS), image, stop };
}

async function refuse(scope: ToolCallScope, { refusal, denial, stop }: Refusal): Promise<CallReport> {
  const status = denial ? 'denied' : 'error';
  const text = clip(redacted(refusal, await scope.context.knownSecrets()), MAX_REFUSAL_CHARS);
  return finishCall(scope, { toolUseId: scope.use.id, status, text, effects: [], stop, denial });
}

async function finishCall(scope: ToolCallScope, result: CallResult): Promise<CallReport> {
  return reportOf(scope, await keepResult(scope, scope.use.id, result));
}

/** If it were lost, a call that cannot be repeated would have an unknown outcome. */
function keepResult({ context }: ToolCallScope, key: string, result: CallResult): Promise<CallResult> {
  return untilStored(() => context.journal.finish(key, result), context.signal);
}
