// The tool pipeline: validate, hooks, permission, claim, run, hooks, record. Any attempt may die at any line, so each
// stage that must not repeat leaves a record in the journal, and a later attempt starts again from the top.
import { AwaitingUser, type PendingApproval } from '../../core/approvals';
import type { Handoff } from '../../core/family';
import type { CallResumption } from '../../core/ports';
import { addSpend, NO_SPEND } from '../../core/spend';
import { clip } from '../../core/text';
import type { CallReport } from '../../core/tool-calls';
import { redacted } from '../../platform/secrets/redaction';
import { untilStored } from '../../platform/store/blob-store';
import { afterResults } from '../context/conversation';
import { fire } from '../session/hooks';
import { spendOnSearching } from '../session/web-search';
import type { CallResult } from '../state/entries';
import { type HookReport, sessionKeys } from '../state/journal-keys';
import { hasToolHooks } from '../tools/availability';
import { MAX_RESULT_CHARS, type ToolOutput } from '../tools/define-tool';
import { forTheModel } from '../tools/result-texts';
import { type Refusal, requestOf } from '../tools/tool-registry';
import { type Admitted, asAdmitted, classifyEarly, permit, preToolUse, validate } from './admission';
import { announce, reportOf, type ToolCallScope, withVariablesOf } from './call-scope';
import { spendOnClassifying } from './classifier';
import { claimAndRun, toResult } from './execution';
import { withQuestions } from './questions';
import { beginReport, textOfUpdate } from './tool-response';

const MAX_REFUSAL_CHARS = 12_000;

/** A call that needs an approval or a child workflow returns, waits in the workflow, and comes again with the answer. */
export async function runToolCall(
  scope: ToolCallScope,
  asking: CallResumption,
): Promise<CallReport | PendingApproval | Handoff> {
  const { session, conversation, use, context } = scope;
  const { journal, signal } = context;
  const recorded = await journal.read(sessionKeys.callResult(use.id));
  if (recorded) return reportResult(scope, recorded);

  await session.checkpointer.beforeCall(conversation, use, signal);
  if (asking.reply) await session.checkpointer.afterQuestion(conversation, use, signal);

  // A call that was claimed has been admitted, and may since have changed the very things that it would be judged by.
  const isClaimed = await journal.exists(sessionKeys.callClaim(use.id));
  const call = isClaimed ? await asAdmitted(scope) : await refusingOnError(scope, admit(scope, asking));
  if ('toolUseId' in call) return call;
  if ('refusal' in call) return refuse(scope, call);

  const handoff = asking.handedBack ? undefined : await refusingOnError(scope, handOff(scope, call));
  if (handoff) return 'refusal' in handoff ? refuse(scope, handoff) : handoff;

  try {
    return await record(scope, await execute(withQuestions(scope, asking), call, asking.handedBack));
  } catch (error) {
    if (error instanceof AwaitingUser) return error.approval;
    throw error;
  }
}

/** Validate, hooks, permission. The first refusal stops the call. */
async function admit(scope: ToolCallScope, asking: CallResumption): Promise<Admitted | Refusal | PendingApproval> {
  const valid = await validate(scope);
  if ('refusal' in valid) return valid;

  const [hooked, classification] = await Promise.all([preToolUse(scope, valid), classifyEarly(scope, valid)]);
  if ('refusal' in hooked) return hooked;

  const call = await permit(scope, hooked, asking, classification);
  if ('input' in call && (call.input !== valid.input || call.notes?.length))
    await scope.context.journal.write(sessionKeys.admitted(scope.use.id), { input: call.input, notes: call.notes });
  return call;
}

/** What the tool needs of the workflow first, if anything. The claim spares it a second admission. */
async function handOff(scope: ToolCallScope, { tool, input }: Admitted): Promise<Handoff | undefined> {
  const { use, context } = scope;
  const handoff = await tool.handoff(input, context);
  if (!handoff) return undefined;
  await context.journal.create(sessionKeys.handOff(use.id), { tool: use.name, at: Date.now() });
  announce(scope);
  return handoff;
}

/** Claim, run, hooks. */
export async function execute(
  scope: ToolCallScope,
  call: Admitted,
  handedBack: CallResumption['handedBack'],
): Promise<CallResult> {
  const { conversation, use } = scope;
  const { tool, input, answers, notes = [] } = call;
  const context = { ...scope.context, answers, handedBack };
  const { journal, signal } = context;
  async function run(): Promise<{ output: ToolOutput; result: CallResult }> {
    if (!handedBack) announce({ ...scope, use: { ...use, input } });
    const output = await claimAndRun(call, context);
    return { output, result: await untilStored(() => toResult(output, tool.maxResultChars, context), signal) };
  }
  if (notes.length === 0 && !hasToolHooks(conversation.setup, tool.name)) return (await run()).result;

  async function runForHooks(): Promise<CallResult & { forHooks: HookReport }> {
    const report = await beginReport(scope, call);
    const { output, result } = await run();
    return { ...result, forHooks: await untilStored(() => report(output, result), signal) };
  }

  // A crash during the hooks must not cost the result.
  const key = sessionKeys.resultBeforeHooks(use.id);
  const ran = (await journal.read(key)) ?? (await runForHooks());
  const { forHooks, ...result } = await untilStored(() => journal.write(key, ran), signal);
  return postToolUse(scope, call, result, forHooks);
}

async function postToolUse(
  scope: ToolCallScope,
  call: Admitted,
  result: CallResult,
  report: HookReport | undefined,
): Promise<CallResult> {
  const { session, conversation, use } = scope;
  const { outputs, signal, state } = scope.context;
  const fields = {
    tool_name: call.tool.name,
    tool_input: call.input,
    tool_use_id: use.id,
    duration_ms: report?.durationMs,
  };
  const { response = { text: result.text }, error = result.text } = report ?? {};
  const { updatedOutput, context, stop } = await fire(
    session,
    withVariablesOf(afterResults(state, [result]), conversation),
    result.status === 'ok'
      ? { hook_event_name: 'PostToolUse', ...fields, tool_response: response }
      : { hook_event_name: 'PostToolUseFailure', ...fields, error, is_interrupt: result.status === 'interrupted' },
    { key: `${use.id}.post`, signal, state, request: requestOf(call) },
  );
  const notes = [...(call.notes ?? []), ...context].map((note) => `[A hook adds: ${note}]`);
  const text = [updatedOutput === undefined ? result.text : textOfUpdate(updatedOutput), ...notes].join('\n\n');
  const shown = updatedOutput === undefined ? result : { ...result, media: undefined, image: undefined };
  return { ...shown, text: await outputs.fit(`${use.id}.hooked`, text, MAX_RESULT_CHARS), stop };
}

/** It waits out a full disk. If the result were lost, a call that cannot be repeated would have an unknown outcome. */
export async function record(scope: ToolCallScope, result: CallResult): Promise<CallReport> {
  const { journal, signal, toolUseId } = scope.context;
  return reportResult(scope, await untilStored(() => journal.write(sessionKeys.callResult(toolUseId), result), signal));
}

export async function reportResult({ session, use, context }: ToolCallScope, result: CallResult): Promise<CallReport> {
  const classifying = context.state.mode === 'auto' ? await spendOnClassifying(context.journal, use.id) : undefined;
  const spend =
    use.name === 'WebSearch'
      ? addSpend(classifying ?? NO_SPEND, await spendOnSearching(session.store, use.id))
      : classifying;
  return { ...reportOf(session.store.events, session.host.toolRegistry, use, result), spend };
}

async function refuse(scope: ToolCallScope, { refusal, denial, stop, isUsersDenial }: Refusal): Promise<CallReport> {
  const status = denial ? 'denied' : 'error';
  const text = clip(redacted(refusal, await scope.context.knownSecrets()), MAX_REFUSAL_CHARS);
  return record(scope, { toolUseId: scope.use.id, status, text, effects: [], stop, denial, isUsersDenial });
}

function refusingOnError<T>({ context }: ToolCallScope, stage: Promise<T>): Promise<T | Refusal> {
  return stage.catch((error: unknown) => ({ refusal: forTheModel(error, context) }));
}
