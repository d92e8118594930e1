import type { PendingApproval } from '../core/approvals';
import type { EventOf } from '../core/events';
import type { HandedBack, Handoff } from '../core/family';
import type { Asking } from '../core/ports';
import { clip } from '../core/text';
import type { CallFacts, CallReport, StopCause } from '../core/tool-calls';
import { stopHooks } from '../hooks/fire';
import { COMPENSATED } from '../review/compensation';
import { digest } from '../store/digest';
import type { CallResult } from '../store/entries';
import { untilStored } from '../store/full-disk';
import { MAX_RESULT_CHARS } from '../tools/define-tool';
import { STOPPED_BECAUSE } from '../tools/notices';
import { execute, forTheModel, requestOf, toResult } from '../tools/pipeline';
import type { Refusal, ToolUse } from '../tools/toolbox';
import { redacted } from '../workspace/redaction';
import { admit, recall } from './admission';
import { spendOnClassifying } from './classifier';
import type { Admitted } from './gate';
import { fire, hasToolHooks } from './hooks';
import type { Passage } from './passage';
import type { Session } from './session';

const PREVIEW_CHARS = 200;
const MAX_REFUSAL_CHARS = 12_000;

/** What the workflow is told of a new call. One that ran during the stream needs no activity of its own. */
export async function factsOf(session: Session, use: ToolUse): Promise<CallFacts> {
  const result = await session.store.journal.resultOf<CallResult>(use.id);
  return { ...session.host.toolbox.factsOf(use), report: result && reported(session, use, result) };
}

/** Takes a call through the pipeline, unless the journal already has its result. */
export async function runCall(passage: Passage, asking: Asking): Promise<CallReport | PendingApproval | Handoff> {
  const { session, use } = passage;
  const stored = await session.store.journal.resultOf<CallResult>(use.id);
  if (stored) return reportOf(passage, stored);

  const admission = await admit(passage, asking);
  if ('toolUseId' in admission) return admission;
  const next = 'refusal' in admission || asking.handedBack ? admission : await handOff(passage, admission);
  if ('kind' in next) return next;
  if ('tool' in next) return finishCall(passage, await carryOut(passage, next, asking.handedBack));
  const { refusal, isDenial, stop } = next;
  const status = isDenial ? 'denied' : 'error';
  const text = clip(redacted(refusal, passage.context.secrets ?? []), MAX_REFUSAL_CHARS);
  return finishCall(passage, { toolUseId: use.id, status, text, effects: [], stop });
}

export async function stopCall(passage: Passage, cause: StopCause): Promise<CallReport> {
  const { session, conversation, use, context } = passage;
  const { store } = session;
  const { commands } = context;
  const stored = await store.journal.resultOf<CallResult>(use.id);
  if (stored) return reportOf(passage, stored);

  const { isCommand, startsChild } = session.host.toolbox.factsOf(use);
  if (isCommand) await commands.stop(use.id, cause);
  const hadCommands = await context.skills.stop(use.id, cause);
  if (conversation.setup.hooks.length > 0) {
    await Promise.all(['pre', 'request', 'post'].map((name) => stopHooks(`${use.id}.${name}`, { store, commands })));
  }
  const hadBegun = (await store.journal.claimOf(use.id)) !== undefined;
  // Attaching waits until the command has really ended, and gets what it had printed. A child has wound down.
  const call = (isCommand || startsChild) && hadBegun ? await recall(passage) : undefined;
  return finishCall(
    passage,
    call && 'tool' in call
      ? await carryOut(passage, call, { isRunning: false })
      : interrupted(use, cause, hadBegun || hadCommands),
  );
}

/** Keeps a call that is still waiting for its hooks from going ahead. One that is past them is left to finish. */
export async function callOff({ session, conversation, use, context }: Passage): Promise<void> {
  if (conversation.setup.hooks.length === 0) return;
  const site = { store: session.store, commands: context.commands };
  await Promise.all(['pre', 'request'].map((name) => stopHooks(`${use.id}.${name}`, site)));
}

/** Has the tool undo a call, once. Returns what came of that, for the user. */
export async function compensateCall(passage: Passage): Promise<string> {
  const { use, context } = passage;
  const key = `${use.id}.compensation`;
  const call = await recall(passage);
  if ('refusal' in call || !call.tool.compensation) return `This worker has no tool that can undo ${use.name}.`;
  if (!(await context.journal.claim(key, {})).created) {
    return (await context.journal.resultOf<string>(key)) ?? 'It was begun before, and its outcome is unknown.';
  }
  const outcome = await call.tool.compensation.run(call.input, context).then(
    () => COMPENSATED,
    (error: unknown) => `It failed: ${clip(forTheModel(error, context), PREVIEW_CHARS)}`,
  );
  return context.journal.finish(key, outcome);
}

/** What the tool needs of the workflow first, or else the call itself. The claim spares it a second admission. */
async function handOff({ session, use, context }: Passage, call: Admitted): Promise<Handoff | Admitted | Refusal> {
  try {
    const handoff = await call.tool.handoff(call.input, context);
    if (!handoff) return call;
    await context.journal.claim(use.id, { tool: use.name });
    announce(session, use);
    return handoff;
  } catch (error) {
    return { refusal: forTheModel(error, context) };
  }
}

/** The last stages: execute, post-hook. */
async function carryOut(passage: Passage, call: Admitted, handedBack?: HandedBack): Promise<CallResult> {
  const { session, conversation, use } = passage;
  const { tool, input, answers, notes = [] } = call;
  const context = { ...passage.context, answers, handedBack };
  const { journal, outputs, signal, state } = context;
  const run = async (): Promise<CallResult> => {
    if (!handedBack) announce(session, { ...use, input });
    const output = await execute(call, context);
    return untilStored(() => toResult(output, tool.maxResultChars, context), signal);
  };
  if (notes.length === 0 && !hasToolHooks(conversation, tool.name)) return run();

  // A crash during the hooks must not cost the result.
  const rawKey = `${use.id}.raw`;
  const raw = (await journal.resultOf<CallResult>(rawKey)) ?? (await keepResult(passage, rawKey, await run()));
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

export function announce({ host, store }: Session, use: ToolUse): void {
  store.events.emit({ type: 'tool_start', toolUseId: use.id, summary: host.toolbox.factsOf(use).summary });
}

async function finishCall(passage: Passage, result: CallResult): Promise<CallReport> {
  return reportOf(passage, await keepResult(passage, passage.use.id, result));
}

/** If it were lost, a call that cannot be repeated would have an unknown outcome. */
function keepResult({ context }: Passage, key: string, result: CallResult): Promise<CallResult> {
  return untilStored(() => context.journal.finish(key, result), context.signal);
}

export function endOf({ host }: Session, use: ToolUse, { status, text }: CallResult): EventOf<'tool_end'> {
  const { toolUseId, summary } = host.toolbox.factsOf(use);
  return { type: 'tool_end', toolUseId, tool: use.name, summary, status, output: text };
}

export function interrupted({ id }: ToolUse, cause: StopCause, hadBegun: boolean): CallResult {
  const effect = hadBegun ? 'It may have done part of its work.' : 'It changed nothing.';
  return {
    toolUseId: id,
    status: 'interrupted',
    text: `Interrupted, because ${STOPPED_BECAUSE[cause]}. ${effect}`,
    effects: [],
  };
}

/** Those who follow the session hear of a result when the workflow does, so no crash can come between the two. */
async function reportOf({ session, use, context }: Passage, result: CallResult): Promise<CallReport> {
  const spend = context.state.mode === 'auto' ? await spendOnClassifying(context.journal, use.id) : undefined;
  return { ...reported(session, use, result), spend };
}

function reported(session: Session, use: ToolUse, result: CallResult): CallReport {
  const { status, text, stop } = result;
  session.store.events.emit({ ...endOf(session, use, result), id: use.id });
  return {
    status,
    preview: clip(text, PREVIEW_CHARS),
    // A pointer to the stored output names the call, and would make every result look new.
    fingerprint: digest([use.name, use.input, status, text.replaceAll(use.id, '')]).slice(0, 10),
    stop,
  };
}
