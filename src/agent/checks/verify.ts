import { messageOf } from '../../core/errors';
import type { BaselineTaken } from '../../core/outcomes';
import { oneLine } from '../../core/text';
import { startupFailureOf } from '../../engines/checks/startup-failure';
import { type CheckFailure, failureOf, type CheckRuns } from '../../engines/checks/verdict';
import { usersMessages } from '../context/conversation';
import type { StepScope } from '../session/session';
import { checkStartOf, keepCheckStart, keepProtectedFiles, mayEditAll, mayEditIn } from './check-start';
import { changedCheckFiles, copyWith, NoCopy, NoSnapshot, removeCopy, snapshotWorkspace } from './original-files';
import { nameOfCheck, runVerify } from './verify-command';

const WAY_OUT = 'the user can allow such changes with mayEditChecks (--may-edit-checks)';

/** Why the work in the session's workspace does not pass `script`, if it does not. */
export async function verifyWork(scope: StepScope, script: string): Promise<CheckFailure | undefined> {
  const name = nameOfCheck(script, scope);
  const objection = await tryWork(scope, script).catch((error: unknown): CheckFailure => {
    if (!(error instanceof NoSnapshot || error instanceof NoCopy)) throw error;
    const missing = error instanceof NoCopy ? 'copy' : 'snapshot';
    const reason = `${name} cannot be tried with its original files, for want of a ${missing} of the workspace`;
    return { reason, log: `${error.message}\nIf that cannot be mended, ${WAY_OUT}.` };
  });
  await removeCopy(scope.session.store);
  return objection;
}

async function tryWork(scope: StepScope, script: string): Promise<CheckFailure | undefined> {
  const { setup } = scope.conversation;
  const { baseline, originals: start } = await checkStartOf({ store: scope.session.store, setup });
  const { originals, edited } =
    start && !mayEditAll(setup) ? await changedCheckFiles(scope, start, script) : { originals: [], edited: [] };

  let hasUsedCopy = false;
  const inCopy = (kind: 'originals' | 'control'): ReturnType<CheckRuns['onWork']> => {
    hasUsedCopy = true;
    return runVerify(scope, kind, script, start && (() => copyWith(scope, kind === 'control' ? [] : originals, start)));
  };
  const runs: CheckRuns = {
    name: nameOfCheck(script, scope),
    touched: originals.map(({ path }) => path),
    edited,
    expectsTests: baseline?.tests !== undefined,
    mayEdit: mayEditIn(setup),
    onWork: () => runVerify(scope, 'verify', script),
    withOriginals: () => inCopy('originals'),
    baseline: () => Promise.resolve(baseline),
  };
  const objection = await failureOf(runs);
  if (!objection || !hasUsedCopy) return objection;

  // The same work has just passed in the workspace, so a failure here is not the fault of the original files.
  const control = await failureOf({ ...runs, touched: [], onWork: () => inCopy('control') });
  if (!control) return objection;
  const files = oneLine(runs.touched.join(', '), 300);
  return {
    reason: `${runs.name} passes in the workspace but not in an unchanged copy of it, so it cannot be tried without the changes to ${files}`,
    log: `The check is flaky, or depends on where the workspace is. Undo those changes, or say that they are needed: ${WAY_OUT}.\nIn the copy, ${control.reason}.\n${control.log}`,
  };
}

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
  const name = nameOfCheck(script, scope);
  if (failure?.isInCommand) return `The check ${name} ${failure.why}. Correct --verify, and run it again.`;
  if (failure) session.store.notifyOnce(`The check ${name} ${failure.why}. It will fail unless the work mends that.`);
  else if (testReport !== undefined && !baseline.tests)
    session.store.notifyOnce(
      `The check left no JUnit XML or TAP at ${testReport}, so there are no tests to compare with.`,
    );

  // These come after the run, since what it writes is not the agent's doing.
  await keepProtectedFiles(run, attempt.signal);
  await keepCheckStart(run, { baseline, originals: needsSnapshot ? await snapshotWorkspace(scope) : undefined });
  return undefined;
}
