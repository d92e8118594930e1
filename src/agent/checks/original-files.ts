// Which files of the check the work has changed, and a copy of the workspace in which they are as they were.
import path from 'node:path';
import { messageOf } from '../../core/errors';
import { type ChangedCheckFiles, type Original, putBack } from '../../engines/checks/check-files';
import { changedBetween, snapshotForCheck } from '../../engines/checks/check-snapshot';
import { copyWorkspace } from '../../platform/checkouts/workspace-copy';
import { removeLargeTree } from '../../platform/files/file-programs';
import { PLAIN } from '../../platform/git/commits';
import { isStoreFault } from '../../platform/store/blob-store';
import { checkpointsOf } from '../session/host';
import { inheritedRights } from '../session/rights';
import type { StepScope } from '../session/session';
import { inheritedConfigOf } from '../state/child-specs';
import { type CheckLocation, sessionKeys, type WorkspaceSnapshot } from '../state/journal-keys';
import type { SessionStore } from '../state/session-store';
import { mayEditIn } from './check-start';

export class NoSnapshot extends Error {}
export class NoCopy extends Error {}

/** It is taken whatever the `checkpoints` setting says. */
export function snapshotWorkspace(scope: StepScope): Promise<WorkspaceSnapshot> {
  const { session, conversation, attempt } = scope;
  return failingAs(NoSnapshot, scope, async () => {
    const { root, options } = conversation.setup;
    const checkpoints = await checkpointsOf(session.host, session.store.folder, root);
    return snapshotForCheck(checkpoints, root, options.verify ?? '', attempt.signal);
  });
}

export async function changedCheckFiles(
  scope: StepScope,
  before: WorkspaceSnapshot,
  command: string,
): Promise<ChangedCheckFiles> {
  const { session, conversation, key } = scope;
  const { journal } = session.store;
  const { root } = conversation.setup;
  // A retry must not see what the check has written since.
  const after = await journal.once(sessionKeys.checkedWorkspace(key), () => snapshotWorkspace(scope));

  return failingAs(NoSnapshot, scope, async () => {
    const checkpoints = await checkpointsOf(session.host, session.store.folder, root);
    return changedBetween(checkpoints, root, { before, after }, { command, mayEdit: mayEditIn(conversation.setup) });
  });
}

/** A copy of the workspace with `originals` put back, and the session's sandbox made anew for it. */
export function copyWith(
  scope: StepScope,
  originals: readonly Original[],
  { tree }: WorkspaceSnapshot,
): Promise<CheckLocation> {
  const { session, conversation, attempt } = scope;
  const { setup, toolState } = conversation;
  return failingAs(NoCopy, scope, async () => {
    const own = await session.environment(conversation);
    const { top, cwd, env } = await copyWorkspace(setup.root, copyFolder(session.store), own, setup.options.verify);
    const checkpoints = await checkpointsOf(session.host, session.store.folder, setup.root);
    for (const { path: name, content } of originals) {
      attempt.signal.throwIfAborted();
      await putBack(cwd, name, content ? { content, mode: PLAIN } : await checkpoints.read(tree, name));
    }
    if (!setup.sandbox) return { cwd, env };
    const { sandbox } = await inheritedRights(session, inheritedConfigOf(setup, toolState), cwd, []);
    // The copy is in LONGHAUL_HOME, which is hidden, and a command may read the repository around its folder.
    return { cwd, env, sandbox: sandbox && { ...sandbox, readable: [...sandbox.readable, top] } };
  });
}

/** A failure to clean up changes no verdict. What is left goes with the session's folder. */
export async function removeCopy(store: SessionStore): Promise<void> {
  await removeLargeTree(copyFolder(store)).catch((error: unknown) => {
    store.notify(`The copy that the check ran in could not be removed: ${messageOf(error)}`);
  });
}

const copyFolder = ({ folder }: SessionStore): string => path.join(folder, 'check-copy');

/** A full disk is no verdict on the work. The step is tried again, and meanwhile no half copy takes up the room. */
async function failingAs<T>(Failure: typeof NoCopy, scope: StepScope, act: () => Promise<T>): Promise<T> {
  try {
    return await act();
  } catch (error) {
    scope.attempt.signal.throwIfAborted();
    if (!isStoreFault(error)) throw new Failure(messageOf(error), { cause: error });
    if (Failure === NoCopy) await removeCopy(scope.session.store);
    throw error;
  }
}
