import path from 'node:path';
import { callsIn } from '../context/conversation';
import { messageOf } from '../core/errors';
import { CheckpointsUnavailable } from '../workspace/checkpoints/limits';
import { hasToolHooks } from './hooks';
import { checkpointsOf } from './host-git';
import type { Work } from './steps';

/** Records the workspace under the conversation's head. Failing to is no reason to stop the work. */
export async function checkpoint({ session, conversation, attempt }: Work): Promise<string | undefined> {
  const { checkpoints } = session.store;
  const { head, setup } = conversation;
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
    const tree = await (await checkpointsOf(session, setup.root)).take(attempt.signal);
    if (!first) await checkpoints.keep(setup.runId, { tree });
    return (await checkpoints.keep(head, { tree })).tree;
  } catch (error) {
    attempt.signal.throwIfAborted();
    const isHopeless = error instanceof CheckpointsUnavailable;
    session.notify(isHopeless ? error.message : `No checkpoint was taken: ${messageOf(error)}`);
    if (isHopeless && !first) await checkpoints.keep(setup.runId, { isHopeless });
    await checkpoints.keep(head, {});
    return undefined;
  }
}

/** False only if all that happened since the last request is a round of reads. */
export function mayHaveWritten({ session, conversation }: Work): boolean {
  const last = conversation.parts.at(-1);
  if (last?.kind !== 'round' || conversation.toolState.tasks.length > 0 || hasToolHooks(conversation)) return true;
  return callsIn(last.content).some((use) => {
    const call = session.host.toolbox.parse(use);
    return 'tool' in call && (!call.tool.isReadOnly(call.input) || use.name.startsWith('Task'));
  });
}

/** The files that differ from the start of this run, whichever tool changed them. */
export async function changedSinceStart(work: Work): Promise<string[]> {
  const { session, conversation } = work;
  const { root, runId } = conversation.setup;
  const now = await checkpoint(work);
  const start = (await session.store.checkpoints.at(runId))?.tree;
  if (!now || !start) return [];
  const changes = await (await checkpointsOf(session, root)).changes(start, now).catch(() => []);
  return changes.map((change) => path.join(root, change.path));
}
