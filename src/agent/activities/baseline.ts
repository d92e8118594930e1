import { messageOf } from '../../core/errors';
import type { BaselineTaken } from '../../core/outcomes';
import { startupFailureOf } from '../../engines/checks/startup-failure';
import { usersMessages } from '../context/conversation';
import type { StepScope } from '../session/session';
import { checkStartOf, keepCheckStart, mayEditAll, mayEditIn } from './check-start';
import { NoSnapshot, snapshotWorkspace } from './original-files';
import { baselineOf, keepBaseline, takeBaseline } from './protected-files';
import { nameOfCheck, runVerify } from './verify-command';

/** Runs `verify` before the first request, and keeps the result and the workspace for the checks that follow. */
export async function runBaseline(scope: StepScope): Promise<BaselineTaken> {
  const refusal = await recordStart(scope).catch((error: unknown) => {
    if (!(error instanceof NoSnapshot)) throw error;
    return `A check needs a snapshot of the workspace, to notice changes to its own files. ${messageOf(error)} To go without, pass --may-edit-checks '**'.`;
  });
  return { kind: 'baseline_taken', refusal };
}

/** Gives the reason if the session cannot work. */
async function recordStart(scope: StepScope): Promise<string | undefined> {
  const { session, conversation, attempt } = scope;
  const { setup } = conversation;
  const { verify: script = '', testReport } = setup.options;
  const run = { store: session.store, setup };
  const inherited = await checkStartOf(run);
  const needsSnapshot = !inherited.originals && !mayEditAll(setup);
  // This one only finds out, ahead of a check that may take an hour, whether a snapshot can be had.
  if (needsSnapshot) await snapshotWorkspace(scope);

  const baseline = inherited.baseline ?? (await runVerify(scope, 'baseline', script));
  const task = usersMessages(conversation)
    .map(({ text }) => text)
    .join('\n');
  const failure = startupFailureOf(baseline, { script, task, cwd: setup.root, mayEdit: mayEditIn(setup) });
  const name = nameOfCheck(script);
  if (failure?.isInCommand) return `The check ${name} ${failure.why}. Correct --verify, and run it again.`;
  if (failure) session.store.notifyOnce(`The check ${name} ${failure.why}. It will fail unless the work mends that.`);
  else if (testReport !== undefined && !baseline.tests)
    session.store.notifyOnce(
      `The check left no JUnit XML or TAP at ${testReport}, so there are no tests to compare with.`,
    );

  // These come after the run, since what it writes is not the agent's doing.
  if (!(await baselineOf(session, setup)))
    await keepBaseline(session, setup, await takeBaseline(session, setup, attempt.signal));
  await keepCheckStart(run, { baseline, originals: needsSnapshot ? await snapshotWorkspace(scope) : undefined });
  return undefined;
}
