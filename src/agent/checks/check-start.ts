// What a session's work is held against: the run of its check before any work, and the workspace as it was then.
import path from 'node:path';
import { protectedBy, type ProtectedFiles, recordProtectedFiles } from '../../engines/checks/protect-patterns';
import type { CheckRun } from '../../engines/checks/verdict';
import type { SessionSetup } from '../state/entries';
import { sessionKeys, type WorkspaceSnapshot } from '../state/journal-keys';
import type { SessionStore } from '../state/session-store';

export interface CheckStart {
  readonly baseline?: CheckRun;
  /** Left out if the job may change every check file. */
  readonly originals?: WorkspaceSnapshot;
}

/** One run of a session. */
interface SessionRun {
  readonly store: SessionStore;
  readonly setup: SessionSetup;
}

export async function checkStartOf({ store, setup }: SessionRun): Promise<CheckStart> {
  const { journal, checkpoints } = store;
  const baseline = await journal.read(sessionKeys.checkBaseline(setup.runId));
  const originals = await journal.read(sessionKeys.checkOriginals(setup.runId));
  if (originals || setup.options.verify === undefined) return { baseline, originals };
  // Release 0.1.0 kept neither, but its first checkpoint shows the same workspace.
  const tree = (await journal.read(sessionKeys.childSpec))?.originalTree ?? (await checkpoints.at(setup.runId))?.tree;
  return { baseline, originals: tree === undefined ? undefined : { tree } };
}

export async function keepCheckStart({ store, setup }: SessionRun, { baseline, originals }: CheckStart): Promise<void> {
  if (originals) await store.journal.write(sessionKeys.checkOriginals(setup.runId), originals);
  if (baseline) await store.journal.write(sessionKeys.checkBaseline(setup.runId), baseline);
}

/** Records the files that `protect` names, unless that was done before. */
export async function keepProtectedFiles({ store, setup }: SessionRun, signal: AbortSignal): Promise<void> {
  const { protect } = setup.options;
  if (!protect) return;
  const record = (): Promise<ProtectedFiles> => recordProtectedFiles(setup.root, protect, store.notify, signal);
  await store.journal.once(sessionKeys.protectedFiles(setup.runId), record);
}

/** A record that was made afresh would bless whatever the earlier run did to the files. */
export async function inheritProtectedFiles(from: SessionRun, to: SessionRun): Promise<void> {
  const recorded = await from.store.journal.read(sessionKeys.protectedFiles(from.setup.runId));
  if (recorded && to.setup.options.protect)
    await to.store.journal.write(sessionKeys.protectedFiles(to.setup.runId), recorded);
}

/** For a resume, fork or rewind. A start that was taken afresh would bless whatever the earlier run did to the check. */
export async function inheritCheckStart(from: SessionRun, to: SessionRun): Promise<void> {
  const [before, now] = [from.setup.options, to.setup.options];
  if (now.verify === undefined || from.setup.root !== to.setup.root) return;
  const { baseline, originals } = await checkStartOf(from);
  const isSameCheck = before.verify === now.verify && before.testReport === now.testReport;
  await keepCheckStart(to, { baseline: isSameCheck ? baseline : undefined, originals });
}

/** Whether `verify` has yet to run before any work. The batch checks an item that has a checkout of its own. */
export async function needsBaseline(run: SessionRun): Promise<boolean> {
  if (run.setup.options.verify === undefined || (await run.store.journal.read(sessionKeys.childSpec))?.item)
    return false;
  const { baseline, originals } = await checkStartOf(run);
  return !baseline || !(originals || mayEditAll(run.setup));
}

export function mayEditAll({ options: { mayEditChecks = [] } }: SessionSetup): boolean {
  return mayEditChecks.includes('**') && !mayEditChecks.some((pattern) => pattern.startsWith('!'));
}

/** Whether `mayEditChecks` covers a file, named from the workspace's top folder. */
export function mayEditIn(setup: SessionSetup): (file: string) => boolean {
  const covers = protectedBy(setup.root, setup.options.mayEditChecks ?? []);
  return mayEditAll(setup) ? () => true : (file) => covers(path.resolve(setup.root, file));
}
