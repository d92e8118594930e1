import { once } from 'node:events';
import path from 'node:path';
import type { ToolState } from '../../core/effects';
import { messageOf, succeeds } from '../../core/errors';
import type { ModelOutcome } from '../../core/outcomes';
import type { Step } from '../../core/ports';
import type { Checkpoint, Outsider } from '../../platform/checkpoints/checkpoint-log';
import { CheckpointsUnavailable } from '../../platform/checkpoints/limits';
import { afterResults, callsIn, type Conversation, openCalls, type View } from '../context/conversation';
import { hasToolHooks } from '../session/hooks';
import { checkpointsOf } from '../session/host-git';
import type { Session } from '../session/session';
import type { StepScope } from '../session/step-scope';
import type { CallResult, ToolUse } from '../state/entries';
import { OUTCOME_UNKNOWN } from '../tools/notices';
import type { ToolCallScope } from './call-scope';

/** After a shorter time than this, another snapshot would cost more than the chance of finding a change is worth. */
const LOOK_AGAIN_AFTER_MS = 1000;

/**
 * Takes the last round's checkpoint while the model answers. If the answer leaves only commands to run, they wait for it
 * in `awaitCheckpoint`. Other calls cannot be called off once they have begun, so for them the answer waits.
 */
export async function whileCheckpointing(work: StepScope, answer: () => Promise<ModelOutcome>): Promise<ModelOutcome> {
  const { session, conversation, attempt } = work;
  const taking = mayHaveWritten(session, conversation)
    ? checkpoint(session, conversation, attempt.signal)
    : Promise.resolve();
  const isTaken = succeeds(taking);
  const outcome = await answer().catch(async (error: unknown) => {
    await taking;
    throw error;
  });
  const left = outcome.kind === 'tool_calls' ? outcome.calls.filter(({ report }) => !report) : [];
  const leavesOnlyCommands = left.length > 0 && left.every(({ isCommand }) => isCommand);
  if (leavesOnlyCommands) session.pendingCheckpoint = { answer: outcome.head, isTaken };
  else await taking;
  if (await hasWaitedToWrite(work, outcome)) {
    await taking;
    await mark(session, conversation, `${outcome.head}.answered`, { since: 'others' }, attempt.signal);
  }
  return outcome;
}

/** Whether the session is about to write or be checked, after a while in which only others can have written. */
async function hasWaitedToWrite({ session, conversation }: StepScope, outcome: ModelOutcome): Promise<boolean> {
  if (!conversation.setup.settings.checkpoints || conversation.toolState.tasks.length > 0) return false;
  if (Date.now() - session.lastSnapshotAt < LOOK_AGAIN_AFTER_MS) return false;
  if (outcome.kind !== 'tool_calls') return outcome.kind === 'finished';
  return mayHaveWritten(session, await session.at(outcome.head));
}

/** What changes while a summary is written is not the session's work. At rest, the checkpoints around the rest see to that. */
export async function whileSummarising<T>(work: StepScope, name: string, summarise: () => Promise<T>): Promise<T> {
  const { session, conversation, step, attempt } = work;
  if (step.transition.reason === 'awaiting_user' || conversation.toolState.tasks.length > 0) return summarise();
  await checkpoint(session, conversation, attempt.signal);
  const summary = await summarise();
  if (Date.now() - session.lastSnapshotAt >= LOOK_AGAIN_AFTER_MS)
    await mark(session, conversation, `${conversation.head}.${name}-${step.step}`, { since: 'others' }, attempt.signal);
  return summary;
}

/** The session is idle, paused or interrupted until `step`. What changes meanwhile is not its work. */
export async function checkpointRest(session: Session, step: Step, signal: AbortSignal): Promise<void> {
  const conversation = await session.at(step.head);
  const results = await Promise.all(
    openCalls(conversation).map(({ id }) => session.store.journal.resultOf<CallResult>(id)),
  );
  const state = afterResults(
    conversation.toolState,
    results.filter((result) => result !== undefined),
  );
  await mark(session, conversation, `${step.head}.step-${step.step}`, { next: authorAtRest(state) }, signal);
}

function authorAtRest({ tasks }: ToolState): Outsider {
  return tasks.length > 0 ? 'unknown' : 'others';
}

/** Ends the rest before `step`, if there was one. A chore of an idle session does not. */
export async function checkpointAfterRest(
  session: Session,
  view: View,
  step: Step,
  signal: AbortSignal,
): Promise<void> {
  if (step.transition.reason !== 'awaiting_user')
    await endWait(session, view, `${step.head}.step-${step.step}`, signal);
}

/** The call waits for the user. Only background tasks, and calls that run beside it, can write for the session meanwhile. */
export async function checkpointQuestion({ session, conversation, use, context }: ToolCallScope): Promise<void> {
  const isShared = (one: ToolUse): boolean => session.host.toolRegistry.factsOf(one).isConcurrencySafe;
  const beside = isShared(use) ? openCalls(conversation).filter((one) => one.id !== use.id && isShared(one)) : [];
  const isBusy = context.state.tasks.length > 0 || beside.some((one) => mayWrite(session, one));
  const next = isBusy ? 'unknown' : 'others';
  await mark(session, conversation, `${conversation.head}.${use.id}`, { next }, context.signal);
}

export function checkpointAfterQuestion({ session, conversation, use, context }: ToolCallScope): Promise<void> {
  return endWait(session, conversation, `${conversation.head}.${use.id}`, context.signal);
}

async function endWait(session: Session, view: View, key: string, signal: AbortSignal): Promise<void> {
  if (view.setup.settings.checkpoints && (await session.store.checkpoints.at(key)))
    await mark(session, view, `${key}.over`, {}, signal);
}

/** A checkpoint between those of the turns, which tells the session's changes from others'. */
async function mark(
  session: Session,
  { setup }: View,
  key: string,
  authors: Pick<Checkpoint, 'since' | 'next'>,
  signal: AbortSignal,
): Promise<void> {
  const { checkpoints } = session.store;
  if (!(await checkpoints.at(setup.runId))?.tree || (await checkpoints.at(key))) return;
  await checkpoints.keep(key, { ...(await stateOf(session, setup.root, signal)), ...authors });
}

/** Holds a command until the checkpoint before its round is stored. One that failed, or began in another worker, is taken here. */
export async function awaitCheckpoint(scope: ToolCallScope): Promise<void> {
  const { session, conversation, use, context } = scope;
  if (!session.host.toolRegistry.factsOf(use).isCommand) return;
  const { pendingCheckpoint: pending } = session;
  context.signal.throwIfAborted();
  if (pending?.answer === conversation.head) {
    const isTaken = await Promise.race([pending.isTaken, once(context.signal, 'abort')]);
    context.signal.throwIfAborted();
    if (isTaken) return;
  }
  const taking = checkpointBefore(scope);
  session.pendingCheckpoint = { answer: conversation.head, isTaken: succeeds(taking) };
  await taking;
}

async function checkpointBefore({ session, conversation, context }: ToolCallScope): Promise<void> {
  const { head, parts, setup } = conversation;
  if (!mayHaveWritten(session, { ...conversation, parts: parts.slice(0, -1) })) return;
  const { parent } = await session.store.transcript.get(head);
  if (parent) await checkpoint(session, { head: parent, setup, parts: parts.slice(0, -1) }, context.signal);
}

/** Records the workspace under the conversation's head. Failing to is no reason to stop the work. */
export async function checkpoint(
  session: Session,
  { head, setup, parts }: Pick<Conversation, 'head' | 'setup' | 'parts'>,
  signal: AbortSignal,
  next?: Outsider,
): Promise<string | undefined> {
  const { checkpoints } = session.store;
  const [taken, first] = await Promise.all([checkpoints.at(head), checkpoints.at(setup.runId)]);
  if (taken) return taken.tree;
  if (first?.isHopeless) return undefined;
  if (!setup.settings.checkpoints) {
    // Without this mark, the turns of a resumed session would pass for the last checkpoint of the run before.
    await checkpoints.keep(head, {});
    await checkpoints.keep(setup.runId, { isHopeless: true });
    return undefined;
  }

  const { isHopeless, ...state } = await stateOf(session, setup.root, signal);
  if (!first && (state.tree ?? isHopeless)) await checkpoints.keep(setup.runId, { tree: state.tree, isHopeless });
  const since = endsInLostCall(parts) ? 'unknown' : undefined;
  return (await checkpoints.keep(head, { ...state, since, next })).tree;
}

/** After a reboot, the user may have worked for hours before the session went on. */
function endsInLostCall(parts: View['parts']): boolean {
  const round = parts.findLast((part) => part.kind === 'round');
  return round?.results.some(({ status, text }) => status === 'error' && text.includes(OUTCOME_UNKNOWN)) ?? false;
}

async function stateOf(session: Session, root: string, signal: AbortSignal): Promise<Checkpoint> {
  const takenAt = (session.lastSnapshotAt = Date.now());
  try {
    return await (await checkpointsOf(session, root)).takeState(signal);
  } catch (error) {
    signal.throwIfAborted();
    const isHopeless = error instanceof CheckpointsUnavailable;
    session.notify(isHopeless ? error.message : `No checkpoint was taken: ${messageOf(error)}`);
    return { takenAt, isHopeless };
  } finally {
    session.lastSnapshotAt = Date.now();
  }
}

/** False only if all that happened since the last request is a round of reads. */
function mayHaveWritten(session: Session, view: View): boolean {
  const last = view.parts.at(-1);
  if (last?.kind !== 'round' || view.toolState.tasks.length > 0 || hasToolHooks(view)) return true;
  return callsIn(last.content).some((use) => mayWrite(session, use));
}

function mayWrite(session: Session, use: ToolUse): boolean {
  const call = session.host.toolRegistry.parse(use);
  return 'tool' in call && (!call.tool.isReadOnly(call.input) || use.name.startsWith('Task'));
}

/** The files that differ from the start of this run, whichever tool changed them. */
export async function changedSinceStart({ session, conversation, step, attempt }: StepScope): Promise<string[]> {
  const { root, runId } = conversation.setup;
  const next = step.transition.reason === 'awaiting_user' ? authorAtRest(conversation.toolState) : undefined;
  const now = await checkpoint(session, conversation, attempt.signal, next);
  const start = (await session.store.checkpoints.at(runId))?.tree;
  if (!now || !start) return [];
  const changes = await (await checkpointsOf(session, root)).changes(start, now).catch(() => []);
  return changes.map((change) => path.join(root, change.path));
}
