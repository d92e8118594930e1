import { oneLine } from '../../core/text';
import { type Objection, objectionTo, type Trials } from '../../engines/checks/verdict';
import type { StepScope } from '../session/session';
import { checkStartOf, mayEditAll, mayEditIn } from './check-start';
import { changedCheckFiles, copyWith, NoCopy, NoSnapshot, removeCopy } from './original-files';
import { nameOfCheck, runVerify } from './verify-command';

const WAY_OUT = 'the user can allow such changes with mayEditChecks (--may-edit-checks)';

/** Why the work in the session's workspace does not pass `script`, if it does not. */
export async function verifyWork(scope: StepScope, script: string): Promise<Objection | undefined> {
  const name = nameOfCheck(script);
  const objection = await tryWork(scope, script).catch((error: unknown): Objection => {
    if (!(error instanceof NoSnapshot || error instanceof NoCopy)) throw error;
    const missing = error instanceof NoCopy ? 'copy' : 'snapshot';
    const reason = `${name} cannot be tried with its original files, for want of a ${missing} of the workspace`;
    return { reason, log: `${error.message}\nIf that cannot be mended, ${WAY_OUT}.` };
  });
  await removeCopy(scope);
  return objection;
}

async function tryWork(scope: StepScope, script: string): Promise<Objection | undefined> {
  const { setup } = scope.conversation;
  const { baseline, originals: start } = await checkStartOf({ store: scope.session.store, setup });
  const { originals, edited } =
    start && !mayEditAll(setup) ? await changedCheckFiles(scope, start, script) : { originals: [], edited: [] };

  let hasUsedCopy = false;
  const inCopy = (kind: 'originals' | 'control'): ReturnType<Trials['onWork']> => {
    hasUsedCopy = true;
    return runVerify(scope, kind, script, start && (() => copyWith(scope, kind === 'control' ? [] : originals, start)));
  };
  const trials: Trials = {
    name: nameOfCheck(script),
    touched: originals.map(({ path }) => path),
    edited,
    expectsTests: baseline?.tests !== undefined,
    mayEdit: mayEditIn(setup),
    onWork: () => runVerify(scope, 'verify', script),
    withOriginals: () => inCopy('originals'),
    baseline: () => Promise.resolve(baseline),
  };
  const objection = await objectionTo(trials);
  if (!objection || !hasUsedCopy) return objection;

  // The same work has just passed in the workspace, so a failure here is not the fault of the original files.
  const control = await objectionTo({ ...trials, touched: [], onWork: () => inCopy('control') });
  if (!control) return objection;
  const files = oneLine(trials.touched.join(', '), 300);
  return {
    reason: `${trials.name} passes in the workspace but not in an unchanged copy of it, so it cannot be tried without the changes to ${files}`,
    log: `The check is flaky, or depends on where the workspace is. Undo those changes, or say that they are needed: ${WAY_OUT}.\nIn the copy, ${control.reason}.\n${control.log}`,
  };
}
