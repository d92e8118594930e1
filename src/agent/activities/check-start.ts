// What a session's work is held against: the run of its check before any work, and the workspace as it was then.
import path from 'node:path';
import { protectedBy } from '../../engines/checks/protect-patterns';
import type { CheckRun } from '../../engines/checks/verdict';
import { BRIEF_KEY, type ChildSpec } from '../state/child-specs';
import type { Setup } from '../state/entries';
import type { SessionStore } from '../state/session-store';

export interface WorkspaceSnapshot {
  readonly tree: string;
  /** What was ignored or too large for the tree. Left out if that is not on record. */
  readonly leftOut?: string[];
}

export interface CheckStart {
  readonly baseline?: CheckRun;
  /** Left out if the job may change every check file. */
  readonly originals?: WorkspaceSnapshot;
}

/** One run of a session. */
interface Run {
  readonly store: SessionStore;
  readonly setup: Setup;
}

const keyOf = ({ runId }: Setup, part: keyof CheckStart): string => `check-${part}-${runId}`;

export async function checkStartOf({ store, setup }: Run): Promise<CheckStart> {
  const { journal, checkpoints } = store;
  const baseline = await journal.resultOf<CheckRun>(keyOf(setup, 'baseline'));
  const originals = await journal.resultOf<WorkspaceSnapshot>(keyOf(setup, 'originals'));
  if (originals || setup.options.verify === undefined) return { baseline, originals };
  // Release 0.1.0 kept neither, but its first checkpoint shows the same workspace.
  const tree = (await briefOf(store))?.originalTree ?? (await checkpoints.at(setup.runId))?.tree;
  return { baseline, originals: tree === undefined ? undefined : { tree } };
}

export async function keepCheckStart({ store, setup }: Run, { baseline, originals }: CheckStart): Promise<void> {
  if (originals) await store.journal.finish(keyOf(setup, 'originals'), originals);
  if (baseline) await store.journal.finish(keyOf(setup, 'baseline'), baseline);
}

/** For a resume, fork or rewind. A start that was taken afresh would bless whatever the earlier run did to the check. */
export async function inheritCheckStart(from: Run, to: Run): Promise<void> {
  const [before, now] = [from.setup.options, to.setup.options];
  if (now.verify === undefined || from.setup.root !== to.setup.root) return;
  const { baseline, originals } = await checkStartOf(from);
  const isSameCheck = before.verify === now.verify && before.testReport === now.testReport;
  await keepCheckStart(to, { baseline: isSameCheck ? baseline : undefined, originals });
}

/** Whether `verify` has yet to run before any work. The batch checks an item that has a checkout of its own. */
export async function needsBaseline(run: Run): Promise<boolean> {
  if (run.setup.options.verify === undefined || (await briefOf(run.store))?.item) return false;
  const { baseline, originals } = await checkStartOf(run);
  return !baseline || !(originals || mayEditAll(run.setup));
}

export const briefOf = ({ journal }: SessionStore): Promise<ChildSpec | undefined> =>
  journal.resultOf<ChildSpec>(BRIEF_KEY);

export function mayEditAll({ options: { mayEditChecks = [] } }: Setup): boolean {
  return mayEditChecks.includes('**') && !mayEditChecks.some((pattern) => pattern.startsWith('!'));
}

/** Whether `mayEditChecks` covers a file, named from the workspace's top folder. */
export function mayEditIn(setup: Setup): (file: string) => boolean {
  const covers = protectedBy(setup.root, setup.options.mayEditChecks ?? []);
  return mayEditAll(setup) ? () => true : (file) => covers(path.resolve(setup.root, file));
}
