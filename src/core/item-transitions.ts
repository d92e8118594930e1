import { type Check, type Denial, type Failure, type ItemRecord, NEW_ITEM } from './item-record';
import type { TerminalReason } from './state';
import { clip, oneLine, some } from './text';

const MAX_ANSWER_CHARS = 50_000;
const MAX_RESTARTS = 2;
const MAX_REPAIRS_AFTER_REMOVAL = 2;

const HOST_LOST = 'The machine on which this task was under way has been lost, and this is another.';
const FILES_LOST = 'The folder in which this task was under way has been deleted, and this is a new one.';
const MAY_HAVE_RUN =
  'Commands that were run there may have had effects outside the repository. Check before you repeat one.';

/** What the transitions need to know of an item's job. */
export interface ItemJob {
  readonly stages: number;
  readonly hasCodemod: boolean;
  readonly hasVerify: boolean;
  readonly isIsolated: boolean;
  /** It is the gathering stage, which has no commands and nothing to merge. */
  readonly gathers: boolean;
}

export type ItemAction =
  /** Resets its checkout, runs `setup`, and applies the work that it has. */
  | { readonly kind: 'prepare' }
  | { readonly kind: 'codemod' }
  /** A session that resumes another is told only the note. */
  | { readonly kind: 'brief'; readonly resume?: string; readonly note?: string }
  /** Puts its work under a ref, and gives up its checkout. */
  | { readonly kind: 'seal' };

/** What an item left in its checkout. */
export interface Sealed {
  /** Unset if it changed nothing that can be merged. */
  readonly kept?: Pick<ItemRecord, 'work' | 'ref' | 'diff'>;
  /** The output of the check that it passed. */
  readonly log?: string;
  /** Its checkout, if that has to stay because no commit can hold all of the work. */
  readonly keptIn?: string;
  /** Why it cannot be merged, whatever its checks say. */
  readonly trespass?: string;
  readonly failure?: Failure;
}

export type ItemOutcome =
  | { readonly kind: 'due' | 'cancelled' | 'files_lost' }
  | { readonly kind: 'blocked' | 'broke'; readonly reason: string }
  | { readonly kind: 'prepared'; readonly base?: string; readonly conflicts: readonly string[]; readonly cwd: string }
  /** Its setup failed, or its codemod cannot run at all. No agent is to make up for that. */
  | { readonly kind: 'command_failed'; readonly failure: Failure }
  | { readonly kind: 'codemod_ran'; readonly failure?: Failure; readonly hasWorked: boolean }
  | { readonly kind: 'briefed'; readonly sessionId: string }
  | SessionEnded
  | ({ readonly kind: 'sealed' } & Sealed)
  | MergeOutcome
  | { readonly kind: 'taken_off'; readonly failure: Failure; readonly check?: Check; readonly mayRepair: boolean };

export interface SessionEnded {
  readonly kind: 'session_ended';
  readonly reason: TerminalReason;
  readonly text: string;
  readonly denial?: Denial;
  /** Of its last check. */
  readonly failure?: Failure;
}

export type MergeOutcome =
  | { readonly kind: 'merged'; readonly commit: string }
  | { readonly kind: 'empty' }
  | { readonly kind: 'conflict'; readonly paths: readonly string[] }
  /** `check` is another item's. `tip` is what the work was applied to. */
  | { readonly kind: 'rejected'; readonly failure: Failure; readonly check?: Check; readonly tip: string };

/** Without an action, the record is stored, and its standing says what the workflow does with the item. */
export interface ItemTransition {
  readonly record: ItemRecord;
  readonly action?: ItemAction;
}

/** The state machine of an item: from its record and what has just happened, its next record and what to do. */
export function advanceItem(record: ItemRecord, outcome: ItemOutcome, job: ItemJob): ItemTransition {
  switch (outcome.kind) {
    case 'due':
      return record.standing === 'held' && record.sessionId
        ? { record, action: { kind: 'brief', resume: record.sessionId } }
        : prepare(record, job);
    case 'blocked':
      return { record: { ...record, standing: 'skipped', reason: outcome.reason } };
    case 'prepared':
      return afterPreparing({ ...record, base: outcome.base }, outcome, job);
    case 'command_failed':
      return seal({ ...record, standing: 'failed', ...outcome.failure });
    case 'codemod_ran':
      return afterCodemod(record, outcome, job);
    case 'briefed':
      return { record: { ...record, standing: 'in_session', sessionId: outcome.sessionId } };
    case 'session_ended':
      return afterSession({ ...record, denial: outcome.denial ?? record.denial }, outcome, job);
    case 'files_lost':
      return afterLoss(record, job);
    case 'cancelled':
      return seal({ ...record, standing: 'skipped', reason: 'It was stopped before it was done.' });
    case 'broke':
      return seal({ ...record, standing: 'failed', reason: outcome.reason });
    case 'sealed':
      return {
        record: afterSealing({ ...record, ...outcome.kept, keptIn: outcome.keptIn, base: undefined }, outcome, job),
      };

    case 'merged':
      return { record: { ...record, standing: 'merged', reason: mergedAs(outcome.commit), ref: undefined } };
    case 'empty':
      return { record: { ...record, standing: 'unchanged', reason: 'The branch already had this change.' } };
    // Only a merge by another item can cause either of these, so there are no more repairs than merges.
    case 'conflict': {
      const reason = `It conflicts with merged work in ${some(outcome.paths)}.`;
      return {
        record: { ...record, standing: 'repair', reason, log: undefined, repair: { conflicts: outcome.paths } },
      };
    }
    case 'rejected': {
      const reason = `Together with the merged work, ${outcome.failure.reason}`;
      return sendBack(record, { ...outcome.failure, reason }, outcome.check, outcome.tip !== record.work?.base);
    }
    case 'taken_off': {
      const removals = (record.removals ?? 0) + 1;
      const failure = { ...outcome.failure, reason: `It was taken off the branch, where ${outcome.failure.reason}` };
      return sendBack(
        { ...record, removals },
        failure,
        outcome.check,
        outcome.mayRepair && removals <= MAX_REPAIRS_AFTER_REMOVAL,
      );
    }
  }
}

export const mergedAs = (commit: string): string => `Merged as ${commit.slice(0, 12)}.`;

const seal = (record: ItemRecord): ItemTransition => ({ record, action: { kind: 'seal' } });
const brief = (record: ItemRecord, notes: (string | false | undefined)[], resume?: string): ItemTransition => ({
  record,
  action: { kind: 'brief', resume, note: notes.filter(Boolean).join('\n\n') || undefined },
});

/** Work that no agent had a hand in is the codemod's, which makes it again on the branch as it is now. */
function prepare(record: ItemRecord, { stages }: ItemJob): ItemTransition {
  const isCodemods = stages === 0 || (record.standing === 'repair' && !record.sessionId && !record.moves);
  const afresh = isCodemods && { work: undefined, repair: undefined };
  return { record: { ...record, base: undefined, ...afresh }, action: { kind: 'prepare' } };
}

function afterPreparing(
  record: ItemRecord,
  { conflicts, cwd }: { conflicts: readonly string[]; cwd: string },
  job: ItemJob,
): ItemTransition {
  if (!record.work)
    return job.hasCodemod && !job.gathers ? { record, action: { kind: 'codemod' } } : brief(record, [lossOf(record)]);
  if (record.standing === 'moved') {
    const note = `${HOST_LOST} The files are now in ${cwd}, as of the last checkpoint, so your latest changes may be missing. Look at them, and finish the task. ${MAY_HAVE_RUN}`;
    return brief(record, [note], record.sessionId);
  }
  const trouble =
    conflicts.length > 0
      ? `left conflict markers in ${conflicts.join(', ')}. Resolve them, keeping both intents. A file that cannot hold markers has the other version, so make your change to it again.`
      : `there the check failed. Make it pass without undoing that work.\n${record.reason}\n${record.log ?? ''}`;
  const notes = [
    `Other work was merged meanwhile. Your change has been applied on top of it, and ${trouble}`,
    `The files are now in ${cwd}.`,
  ];
  return brief({ ...record, stage: job.stages - 1, repair: { conflicts } }, notes, record.sessionId);
}

function lossOf({ moves, restarts }: ItemRecord): string | undefined {
  return (moves ?? restarts) ? `${moves ? HOST_LOST : FILES_LOST} You start afresh. ${MAY_HAVE_RUN}` : undefined;
}

/** An agent is called only if work is left. A check that passes proves nothing about a codemod that did nothing. */
function afterCodemod(
  record: ItemRecord,
  { failure, hasWorked }: { failure?: Failure; hasWorked: boolean },
  job: ItemJob,
): ItemTransition {
  if (job.stages === 0) return seal(failure ? failed(record, failure) : { ...record, standing: 'ready' });
  if (!failure && hasWorked && job.hasVerify)
    return seal({ ...record, standing: 'ready', answer: 'The codemod was enough.' });
  const note = failure
    ? `A codemod has been run, and then ${failure.reason}\n${failure.log ?? ''}`
    : 'A codemod has been run. Do what it left.';
  return brief(record, [note, lossOf(record)]);
}

function afterSession(record: ItemRecord, { reason, text, failure }: SessionEnded, job: ItemJob): ItemTransition {
  if (reason === 'max_budget' || reason === 'deadline') return { record: { ...record, standing: 'held' } };
  if (reason === 'verification_failed') {
    const why = failure?.reason ?? oneLine(text, 500);
    return seal(failed(record, { ...failure, reason: `The agent's work did not pass the check: ${why}`, log: text }));
  }
  if (reason !== 'completed')
    return seal(failed(record, { reason: `The agent ended in ${reason}: ${oneLine(text, 300)}`, log: text }));

  const answered = { ...record, answer: clip(text, MAX_ANSWER_CHARS) };
  const isLast = job.gathers || record.stage + 1 >= job.stages;
  return isLast ? seal({ ...answered, standing: 'ready' }) : brief({ ...answered, stage: record.stage + 1 }, []);
}

/** What was in the checkout is gone, and the conversation describes it. A repair still has the work that it began with. */
function afterLoss(record: ItemRecord, job: ItemJob): ItemTransition {
  const restarts = (record.restarts ?? 0) + 1;
  if (restarts > MAX_RESTARTS)
    return seal({ ...record, standing: 'failed', reason: 'Its checkout kept being deleted.' });
  if (record.repair && record.work) return prepare({ ...record, restarts, standing: 'repair' }, job);
  const { costUsd, moves, alsoPasses, removals } = record;
  return prepare({ ...NEW_ITEM, costUsd, moves, alsoPasses, removals, restarts }, job);
}

/** It stays `ready` only if it changed something, and nothing that it must not. */
function afterSealing(record: ItemRecord, { kept, trespass, failure, log }: Sealed, job: ItemJob): ItemRecord {
  const { standing, repair, denial, reason } = record;
  if (standing !== 'ready') return trespass ? { ...record, reason: `${reason} ${trespass}` } : record;
  if (trespass) return { ...record, standing: 'failed', reason: trespass };
  if (failure) return failed(record, failure);

  const isChecked = job.hasVerify && !job.gathers;
  const isIdle = job.isIsolated && !job.gathers && !kept;
  // Only a check can vouch for work whose last step was denied.
  if (denial && (isIdle || (denial.wasLastCall && !isChecked)))
    return { ...record, standing: 'failed', reason: `It was stopped by a permission. ${denial.text}` };
  if (!job.isIsolated || job.gathers)
    return { ...record, standing: 'done', reason: isChecked ? 'Its check passed.' : 'It finished, and has no check.' };
  if (!isIdle) return { ...record, log };
  // `allowUnchanged` must not excuse a change that was needed and then given up.
  if (repair && record.work)
    return failed({ ...record, denial: undefined }, { reason: 'The repair dropped its change.' });
  return { ...record, standing: 'unchanged', reason: 'No file was changed.' };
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

function sendBack(
  record: ItemRecord,
  { reason, log }: Failure,
  check: Check | undefined,
  mayRepair: boolean,
): ItemTransition {
  const known = record.alsoPasses ?? [];
  const alsoPasses = check && !known.some(({ text }) => text === check.text) ? [...known, check] : record.alsoPasses;
  return {
    record: {
      ...record,
      standing: mayRepair ? 'repair' : 'failed',
      reason,
      log,
      alsoPasses,
      repair: { conflicts: [] },
    },
  };
}
