// An item's state machine. Its record is stored in each state in brackets, and the steps between them are actions.
//
//   new ─► prepare ─► codemod ─► [in_session], for each stage ─► seal ─► [ready] ─► [merged]
//             ▲                     │     ▲                       │        │           │
//             │             a limit ▼     │                       ▼        │           │
//             │                     [held]                    it has ended │           │
//             ├───────────── [repair] ◄───── a conflict, or a failed check ┴───────────┘
//             ├───────────── [repair] ◄───── it has failed, and there is a better model or a longer playbook
//             └───────────── [moved] ◄────── its host is lost
//
// An item that is not merged ends as done, unchanged, failed, conflict or skipped.
import { DEFAULT_VERIFY_ATTEMPTS } from './finishing';
import {
  type BrokenCheck,
  type Failure,
  type ItemAction,
  type ItemJob,
  type ItemOutcome,
  type ItemRecord,
  NEW_ITEM,
  type OutcomeOf,
} from './item-record';
import { forNextTry, hasNextModel, lastingPartOf, mayDoBetter } from './item-tries';
import { clip, oneLine, some } from './text';

const MAX_ANSWER_CHARS = 50_000;
const MAX_RESTARTS = 2;
const MAX_REPAIRS_AFTER_REMOVAL = 2;

const HOST_LOST = 'The machine on which this task was under way has been lost, and this is another.';
const FILES_LOST = 'The folder in which this task was under way has been deleted, and this is a new one.';
const MAY_HAVE_RUN =
  'Commands that were run there may have had effects outside the repository. Check before you repeat one.';

const markersIn = (files: readonly string[]): string =>
  `conflict markers in ${files.join(', ')}. Resolve them, keeping both intents. A file that cannot hold markers has the other version, so make your change to it again.`;

/** Without an action, the record is stored, and its `standing` says what the workflow does with the item. */
interface ItemTransition {
  readonly record: ItemRecord;
  readonly action?: ItemAction;
}

/** From an item's record and what has just happened: its next record, and what to do. */
export function advanceItem(record: ItemRecord, outcome: ItemOutcome, job: ItemJob): ItemTransition {
  const next = transitionOf(record, outcome, job);
  const isFresh = !next.action && next.record !== record && (outcome.kind !== 'taken_off' || outcome.mayRepair);
  return isFresh && hasNextModel(next.record, job) ? { record: forNextTry(next.record, job) } : next;
}

function transitionOf(record: ItemRecord, outcome: ItemOutcome, job: ItemJob): ItemTransition {
  switch (outcome.kind) {
    // From its start to a commit
    case 'due':
      return record.standing === 'held' && record.sessionId
        ? startSession(record, [], record.sessionId)
        : prepare(record, job);
    case 'blocked':
      return { record: { ...record, standing: 'skipped', reason: outcome.reason, isBlocked: true } };
    case 'needless':
      return seal({ ...record, standing: 'done', reason: 'Other work has fixed its findings.' });
    case 'prepared':
      return afterPreparing({ ...record, base: outcome.base }, outcome, job);
    case 'codemod_ran':
      return afterCodemod(record, outcome, job);
    case 'briefed': {
      const { sessionId, playbookVersion } = outcome;
      return { record: { ...record, standing: 'in_session', sessionId, playbookVersion } };
    }
    case 'session_ended':
      return afterSession({ ...record, denial: outcome.denial ?? record.denial }, outcome, job);
    case 'sealed':
      return { record: afterSealing(record, outcome, job) };

    // What can cut that short
    case 'failed':
      return seal({ ...record, standing: 'failed', ...outcome.failure, isHopeless: true });
    case 'cancelled':
      return seal({ ...record, standing: 'skipped', reason: 'It was stopped before it was done.' });
    case 'files_lost':
      return afterFilesLost(record, job);
    case 'host_lost':
      return { record: afterHostLost(record, outcome) };

    // In the merge queue, and on the branch
    case 'merged':
      return { record: { ...record, standing: 'merged', reason: mergedAs(outcome.commit), ref: undefined } };
    case 'empty':
      return { record: { ...record, standing: 'unchanged', reason: 'The branch already had this change.' } };
    // Only a merge by another item can cause either of these two, so there are no more repairs than merges.
    case 'conflict': {
      const reason = `It conflicts with merged work in ${some(outcome.paths)}.`;
      const repair = { conflicts: outcome.paths };
      return { record: { ...record, standing: 'repair', reason, log: undefined, repair } };
    }
    case 'unfixed': {
      const surveyFailures = (record.surveyFailures ?? 0) + 1;
      const mayRepair = job.stages > 0 && surveyFailures < (job.verifyAttempts ?? DEFAULT_VERIFY_ATTEMPTS);
      const sent = {
        ...outcome.failure,
        surveyFailures,
        hasStumbled: true,
        repair: { conflicts: [], isUnfixed: true },
      };
      return { record: { ...record, ...sent, standing: mayRepair ? 'repair' : 'failed' } };
    }
    case 'rejected':
      return { record: sentBack(record, 'Together with the merged work,', outcome, outcome.tip !== record.work?.base) };
    case 'taken_off': {
      const removals = (record.removals ?? 0) + 1;
      const mayRepair = outcome.mayRepair && removals <= MAX_REPAIRS_AFTER_REMOVAL;
      return { record: sentBack({ ...record, removals }, 'It was taken off the branch, where', outcome, mayRepair) };
    }

    // Once it has ended
    case 'playbook_grew': {
      const isDue = job.isIsolated && mayDoBetter(record, job) && !record.hasHadLastTry;
      return { record: isDue ? { ...forNextTry(record, job), hasHadLastTry: true } : record };
    }
    case 'unblocked':
      return { record: { ...NEW_ITEM, standing: 'repair' } };
  }
}

export const mergedAs = (commit: string): string => `Merged as ${commit.slice(0, 12)}.`;

const seal = (record: ItemRecord): ItemTransition => ({ record, action: { kind: 'seal' } });
const startSession = (record: ItemRecord, notes: (string | false | undefined)[], resume?: string): ItemTransition => ({
  record,
  action: { kind: 'brief', resume, note: notes.filter(Boolean).join('\n\n') || undefined },
});

/** Work that no agent had a hand in is the codemod's, which makes it again on the branch as it is now. */
function prepare(record: ItemRecord, { stages, followUp }: ItemJob): ItemTransition {
  const given = followUp && { work: followUp.work, alsoPasses: followUp.alsoPasses };
  const isCodemods =
    stages === 0 || (record.standing === 'repair' && !record.sessionId && !record.moves && !record.repair?.isUnfixed);
  const afresh = isCodemods && { work: undefined, repair: undefined };
  return { record: { ...record, base: undefined, ...afresh, ...given }, action: { kind: 'prepare' } };
}

function afterPreparing(record: ItemRecord, { conflicts, cwd }: OutcomeOf<'prepared'>, job: ItemJob): ItemTransition {
  if (job.followUp) {
    const repair = conflicts.length > 0 ? { conflicts } : undefined;
    const markers = repair && `There are ${markersIn(conflicts)}`;
    return startSession(
      { ...record, repair },
      [job.followUp.task, markers, `The files are now in ${cwd}.`],
      job.followUp.sessionId,
    );
  }
  if (!record.work)
    return job.hasCodemod && !job.gathers
      ? { record, action: { kind: 'codemod' } }
      : startSession(record, [noteOfLoss(record)]);
  if (record.standing === 'moved') {
    const note = `${HOST_LOST} The files are now in ${cwd}, as of the last checkpoint, so your latest changes may be missing. Look at them, and finish the task. ${MAY_HAVE_RUN}`;
    return startSession(record, [note], record.sessionId);
  }
  const trouble =
    conflicts.length > 0
      ? `left ${markersIn(conflicts)}`
      : `there the check failed. Make it pass without undoing that work.\n${record.reason}\n${record.log ?? ''}`;
  const isUnfixed = record.repair?.isUnfixed;
  const notes = [
    isUnfixed && `The work is not done. ${record.reason}\n${record.log ?? ''}`.trimEnd(),
    (!isUnfixed || conflicts.length > 0) &&
      `Other work was merged meanwhile. Your change has been applied on top of it, and ${trouble}`,
    isUnfixed ? `Put that right. The files, with the work so far, are now in ${cwd}.` : `The files are now in ${cwd}.`,
  ];
  return startSession({ ...record, stage: job.stages - 1, repair: { conflicts, isUnfixed } }, notes, record.sessionId);
}

function noteOfLoss({ moves, restarts }: ItemRecord): string | undefined {
  return (moves ?? restarts) ? `${moves ? HOST_LOST : FILES_LOST} You start afresh. ${MAY_HAVE_RUN}` : undefined;
}

/** An agent is called only if work is left. A check that passes proves nothing about a codemod that did nothing. */
function afterCodemod(record: ItemRecord, outcome: OutcomeOf<'codemod_ran'>, job: ItemJob): ItemTransition {
  const { failure, hasWorked } = outcome;
  if (job.stages === 0) return seal(failure ? failed(record, failure) : { ...record, standing: 'ready' });
  if (!failure && hasWorked && job.hasVerify && !record.tries)
    return seal({ ...record, standing: 'ready', answer: 'The codemod was enough.' });
  const note = failure
    ? `A codemod has been run, and then ${failure.reason}\n${failure.log ?? ''}`
    : 'A codemod has been run. Do what it left.';
  return startSession(record, [note, noteOfLoss(record)]);
}

function afterSession(record: ItemRecord, outcome: OutcomeOf<'session_ended'>, job: ItemJob): ItemTransition {
  const { reason, text, failure } = outcome;
  if (reason === 'max_budget' || reason === 'deadline') return { record: { ...record, standing: 'held' } };
  if (reason === 'verification_failed') {
    const why = failure?.reason ?? oneLine(text, 500);
    return seal(failed(record, { ...failure, reason: `The agent's work did not pass the check: ${why}`, log: text }));
  }
  if (reason !== 'completed') {
    const ended = failed(record, { reason: `The agent ended in ${reason}: ${oneLine(text, 300)}`, log: text });
    return seal(reason === 'cancelled' ? { ...ended, isHopeless: true } : ended);
  }

  const answered = { ...record, answer: clip(text, MAX_ANSWER_CHARS) };
  const isLast = job.gathers || record.stage + 1 >= job.stages;
  return isLast ? seal({ ...answered, standing: 'ready' }) : startSession({ ...answered, stage: record.stage + 1 }, []);
}

/** It stays `ready` only if it changed something, and nothing that it must not. */
function afterSealing(before: ItemRecord, outcome: OutcomeOf<'sealed'>, job: ItemJob): ItemRecord {
  const { kept, keptIn, violation, failure, log } = outcome;
  const record = { ...before, ...kept, keptIn, base: undefined };
  const { standing, repair, denial, reason } = record;
  if (standing !== 'ready') return violation ? { ...record, reason: `${reason} ${violation}` } : record;
  if (violation) return { ...record, standing: 'failed', reason: violation };
  if (failure) return failed(record, failure);

  const isChecked = job.hasVerify && !job.gathers;
  const isIdle = job.isIsolated && !job.gathers && !kept;
  // Only a check can vouch for work whose last step was denied.
  if (denial && (isIdle || (denial.wasLastCall && !isChecked)))
    return {
      ...record,
      standing: 'failed',
      reason: `It was stopped by a permission. ${denial.text}`,
      isHopeless: true,
    };
  if (!job.isIsolated || job.gathers)
    return { ...record, standing: 'done', reason: isChecked ? 'Its check passed.' : 'It finished, and has no check.' };
  if (!isIdle) return { ...record, log };
  // `allowUnchanged` must not excuse a change that was needed and then given up.
  if (repair && record.work)
    return failed({ ...record, denial: undefined }, { reason: 'The repair dropped its change.' });
  return { ...record, standing: 'unchanged', reason: 'No file was changed.' };
}

/** What was in the checkout is gone, and the conversation describes it. A repair still has the work that it began with. */
function afterFilesLost(record: ItemRecord, job: ItemJob): ItemTransition {
  const restarts = (record.restarts ?? 0) + 1;
  if (restarts > MAX_RESTARTS)
    return seal({ ...record, standing: 'failed', reason: 'Its checkout kept being deleted.', isHopeless: true });
  if (record.repair && record.work) return prepare({ ...record, restarts, standing: 'repair' }, job);
  return prepare({ ...NEW_ITEM, ...lastingPartOf(record), restarts }, job);
}

/** It goes on from its last checkpoint, or from the start if it has none. */
function afterHostLost(record: ItemRecord, outcome: OutcomeOf<'host_lost'>): ItemRecord {
  const { host, published, hasOpened, isCancelled } = outcome;
  if (isCancelled) {
    const reason = 'Its host was lost, and the batch was stopped before it could go on.';
    return { ...record, standing: 'skipped', reason, ref: published?.ref ?? record.ref };
  }
  const { sessionId, moves = [] } = record;
  const resumed = hasOpened ? sessionId : undefined;
  const moved: ItemRecord = { ...record, host, sessionId: resumed, moves: [...moves, 'checkpoint'] };
  // The work that the merge queue sent back is a repair's checkpoint.
  if (record.repair || record.standing === 'repair') return { ...moved, standing: 'repair' };
  if (published ?? record.work) return { ...moved, ...published, standing: 'moved' };
  return { ...NEW_ITEM, ...lastingPartOf(record), host, standing: 'moved', moves: [...moves, 'start'] };
}

function failed(record: ItemRecord, failure: Failure): ItemRecord {
  const { repair, denial } = record;
  const parts = [
    repair && record.reason,
    failure.reason,
    failure.baseline === 'failing' && 'The check was already failing before any work.',
    denial?.text,
  ];
  const standing = repair?.conflicts.length ? 'conflict' : 'failed';
  return { ...record, ...failure, standing, reason: parts.filter(Boolean).join(' ') };
}

/** The check that it broke is its own from now on. */
function sentBack(record: ItemRecord, where: string, { failure, check }: BrokenCheck, mayRepair: boolean): ItemRecord {
  const known = record.alsoPasses ?? [];
  const alsoPasses = check && !known.some(({ text }) => text === check.text) ? [...known, check] : record.alsoPasses;
  const why = { reason: `${where} ${failure.reason}`, log: failure.log };
  return {
    ...record,
    ...why,
    standing: mayRepair ? 'repair' : 'failed',
    alsoPasses,
    hasStumbled: true,
    repair: { conflicts: [] },
  };
}
