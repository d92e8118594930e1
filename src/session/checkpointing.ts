import { once } from 'node:events';
import path from 'node:path';
import { callsIn, type Conversation, type View } from '../context/conversation';
import { messageOf, succeeds } from '../core/errors';
import type { ModelOutcome } from '../core/outcomes';
import { CheckpointsUnavailable } from '../workspace/checkpoints/limits';
import { hasToolHooks } from './hooks';
import { checkpointsOf } from './host-git';
import type { Passage } from './passage';
import type { Session } from './session';
import type { Work } from './steps';

/**
 * Takes the last round's checkpoint while the model answers. If the answer leaves only commands to run, they wait for it
 * in `awaitCheckpoint`. Other calls cannot be called off once they have begun, so for them the answer waits.
 */
export async function whileCheckpointing(work: Work, answer: () => Promise<ModelOutcome>): Promise<ModelOutcome> {
  const { session, conversation, attempt } = work;
  if (!mayHaveWritten(session, conversation)) return answer();
  const taking = checkpoint(session, conversation, attempt.signal);
  const isTaken = succeeds(taking);
  const outcome = await answer().catch(async (error: unknown) => {
    await taking;
    throw error;
  });
  const left = outcome.kind === 'tool_calls' ? outcome.calls.filter(({ report }) => !report) : [];
  const leavesOnlyCommands = left.length > 0 && left.every(({ isCommand }) => isCommand);
  if (leavesOnlyCommands) session.pendingCheckpoint = { answer: outcome.head, isTaken };
  else await taking;
  return outcome;
}

/** Holds a command until the checkpoint before its round is stored. One that failed, or began in another worker, is taken here. */
export async function awaitCheckpoint(passage: Passage): Promise<void> {
  const { session, conversation, use, context } = passage;
  if (!session.host.toolbox.factsOf(use).isCommand) return;
  const { pendingCheckpoint: pending } = session;
  context.signal.throwIfAborted();
  if (pending?.answer === conversation.head) {
    const isTaken = await Promise.race([pending.isTaken, once(context.signal, 'abort')]);
    context.signal.throwIfAborted();
    if (isTaken) return;
  }
  const taking = checkpointBefore(passage);
  session.pendingCheckpoint = { answer: conversation.head, isTaken: succeeds(taking) };
  await taking;
}

async function checkpointBefore({ session, conversation, context }: Passage): Promise<void> {
  const { head, parts, setup } = conversation;
  if (!mayHaveWritten(session, { ...conversation, parts: parts.slice(0, -1) })) return;
  const { parent } = await session.store.transcript.get(head);
  if (parent) await checkpoint(session, { head: parent, setup }, context.signal);
}

/** Records the workspace under the conversation's head. Failing to is no reason to stop the work. */
export async function checkpoint(
  session: Session,
  { head, setup }: Pick<Conversation, 'head' | 'setup'>,
  signal: AbortSignal,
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

  try {
    const tree = await (await checkpointsOf(session, setup.root)).take(signal);
    if (!first) await checkpoints.keep(setup.runId, { tree });
    return (await checkpoints.keep(head, { tree })).tree;
  } catch (error) {
    signal.throwIfAborted();
    const isHopeless = error instanceof CheckpointsUnavailable;
    session.notify(isHopeless ? error.message : `No checkpoint was taken: ${messageOf(error)}`);
    if (isHopeless && !first) await checkpoints.keep(setup.runId, { isHopeless });
    await checkpoints.keep(head, {});
    return undefined;
  }
}

/** False only if all that happened since the last request is a round of reads. */
function mayHaveWritten(session: Session, view: View): boolean {
  const last = view.parts.at(-1);
  if (last?.kind !== 'round' || view.toolState.tasks.length > 0 || hasToolHooks(view)) return true;
  return callsIn(last.content).some((use) => {
    const call = session.host.toolbox.parse(use);
    return 'tool' in call && (!call.tool.isReadOnly(call.input) || use.name.startsWith('Task'));
  });
}

/** The files that differ from the start of this run, whichever tool changed them. */
export async function changedSinceStart({ session, conversation, attempt }: Work): Promise<string[]> {
  const { root, runId } = conversation.setup;
  const now = await checkpoint(session, conversation, attempt.signal);
  const start = (await session.store.checkpoints.at(runId))?.tree;
  if (!now || !start) return [];
  const changes = await (await checkpointsOf(session, root)).changes(start, now).catch(() => []);
  return changes.map((change) => path.join(root, change.path));
}
