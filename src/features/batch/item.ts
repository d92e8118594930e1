import type { ItemNext, ItemStep } from '../../core/batch-ports';
import { isSuccess } from '../../core/batch-state';
import { messageOf, UserError } from '../../core/errors';
import { stagesOf } from '../../core/job';
import { clip, oneLine } from '../../core/text';
import { CONCLUSION_KEY, type Conclusion } from '../../store/briefs';
import { isStoreFault } from '../../store/full-disk';
import { SessionStore } from '../../store/session-store';
import type { Work } from '../../platform/git/repository';
import type { Batch } from './batches';
import { briefSession } from './item-brief';
import { ItemPlace } from './item-place';
import { type ItemRecord, NEW_ITEM } from './ledger';

const MAX_ANSWER_CHARS = 50_000;
const HOST_LOST = 'The machine on which this task was under way has been lost, and this is another.';
const MAY_HAVE_RUN =
  'Commands that were run there may have had effects outside the repository. Check before you repeat one.';

/** One step of an item: from its current record to the next. */
export async function advanceItem(batch: Batch, step: ItemStep, signal: AbortSignal): Promise<ItemNext> {
  const { ledger, plan } = batch;
  const next = { index: step.index, seq: step.seq + 1 };
  const {
    standing,
    sessionId = '',
    takenBy,
  } = await ledger.write(
    next,
    (await ledger.read(next)) ?? { ...(await recordAfter(batch, step, signal)), host: batch.host.queue },
  );
  if (takenBy || standing === 'moved') throw new UserError('The item has moved to another host.');
  if (standing !== 'in_session') return { ...next, standing };
  const { maxTurns, tokenTarget, verifyAttempts } = plan.job;
  return { sessionId, seq: next.seq, limits: { maxTurns, tokenTarget, verifyAttempts } };
}

async function recordAfter(batch: Batch, step: ItemStep, signal: AbortSignal): Promise<ItemRecord> {
  const record = await batch.ledger.read(step);
  const place = new ItemPlace(batch, step, record, signal);
  const current = record && { ...record, takenBy: undefined, costUsd: record.costUsd + (step.spentUsd ?? 0) };
  try {
    if (step.isCancelled) return await stopped(place, current ?? NEW_ITEM);
    if (!current) return await begin(place, NEW_ITEM);
    if (current.standing === 'moved')
      return await (current.work ? carryOn(place, current, current.work) : begin(place, current));
    if (current.standing === 'in_session') return await afterSession(place, current);
    if (current.standing === 'repair') return await beginRepair(place, current);
    return await briefSession(place, current, { resume: current.sessionId });
  } catch (error) {
    if (isStoreFault(error) || signal.aborted) throw error;
    const failed: ItemRecord = { ...(current ?? NEW_ITEM), standing: 'failed', reason: oneLine(messageOf(error), 500) };
    return place.seal({ ...failed, base: baseOfOpenWork(current) }).catch((again: unknown) => {
      if (isStoreFault(again) || signal.aborted) throw again;
      return { ...failed, reason: `${failed.reason} Its work is left in ${place.cwd}.` };
    });
  }
}

export async function checkpointItem(batch: Batch, step: ItemStep, signal: AbortSignal): Promise<void> {
  const record = await batch.ledger.read(step);
  const hasOpened = record?.sessionId && (await new SessionStore(batch.host, record.sessionId).latest.get());
  if (hasOpened) await new ItemPlace(batch, step, record, signal).checkpoint(record);
}

async function stopped(place: ItemPlace, record: ItemRecord): Promise<ItemRecord> {
  const { host, remote } = place.batch;
  const reason = 'It was stopped before it was done.';
  if (remote && baseOfOpenWork(record) && record.host !== host.queue)
    return { ...record, standing: 'skipped', reason, ref: (await remote.publishedAs(place.name))?.ref ?? record.ref };
  return place.seal({ ...record, base: baseOfOpenWork(record), standing: 'skipped', reason });
}

/** The work of an item that has reached the merge queue is under its ref already, and its worktree is gone. */
function baseOfOpenWork(record: ItemRecord | undefined): string | undefined {
  return record?.standing === 'in_session' || record?.standing === 'held' ? record.base : undefined;
}

function asFailure({ baseline }: ItemRecord, reason: string): string {
  return baseline === 'failing' ? `${reason} The check was already failing before any work.` : reason;
}

/** Set-up, the baseline and the codemod. An agent is called only if work is left after them. */
async function begin(place: ItemPlace, blank: ItemRecord): Promise<ItemRecord> {
  const { plan, ledger } = place.batch;
  for (const index of place.item?.dependsOn ?? []) {
    const { standing = 'failed' } = (await ledger.endOf(index)) ?? {};
    const reason = `It depends on ${plan.items[index]?.item}, which ended as ${standing}.`;
    if (!isSuccess(standing, plan.job.allowUnchanged)) return { ...blank, standing: 'skipped', reason };
  }

  await place.open();
  if (!place.item) return briefSession(place, { ...blank, base: await place.snapshot('base') }, {});
  const unready = await place.run('setup');
  if (unready) return place.seal({ ...blank, standing: 'failed', ...unready });
  const before = await place.run('verify', 'baseline');
  const baseline = plan.job.verify === undefined ? undefined : before ? 'failing' : 'passing';
  const record: ItemRecord = { ...blank, baseline, base: await place.snapshot('base') };
  const warning = blank.moves && `${HOST_LOST} You start afresh. ${MAY_HAVE_RUN}`;
  if (plan.job.codemod === undefined) return briefSession(place, record, { note: warning });

  const broke = await place.run('codemod');
  const unmet = broke ? undefined : await place.run('verify');
  const failure = broke ?? (unmet && { ...unmet, reason: asFailure(record, unmet.reason) });
  if (stagesOf(plan.job).each.length === 0)
    return place.seal(failure ? { ...record, standing: 'failed', ...failure } : { ...record, standing: 'ready' });
  // A check that passed before proves nothing about a codemod that did nothing.
  const hasWorked = place.worktree ? await place.hasChanged(record) : baseline === 'failing';
  if (!failure && hasWorked && plan.job.verify)
    return place.seal({ ...record, standing: 'ready', answer: 'The codemod was enough.' });
  const note = failure
    ? `A codemod has been run, and then ${failure.reason}\n${failure.log}`
    : 'A codemod has been run. Do what it left.';
  return briefSession(place, record, { note: warning ? `${note}\n\n${warning}` : note });
}

/** The files go on from the last checkpoint, and the conversation from where the shared store has it, which is later. */
async function carryOn(place: ItemPlace, before: ItemRecord, work: Work): Promise<ItemRecord> {
  await place.openAt(work);
  const unready = place.item && (await place.run('setup'));
  if (unready) return place.seal({ ...before, base: undefined, standing: 'failed', ...unready });
  const record = { ...before, base: await place.snapshot('base') };
  await place.overlay(record);
  const note = `${HOST_LOST} The files are now in ${place.cwd}, as of the last checkpoint, so your latest changes may be missing. Look at them, and finish the task. ${MAY_HAVE_RUN}`;
  return briefSession(place, record, { resume: before.sessionId, note });
}

async function afterSession(place: ItemPlace, before: ItemRecord): Promise<ItemRecord> {
  const { host, plan } = place.batch;
  const { journal } = new SessionStore(host, before.sessionId ?? '');
  const { reason, text } = (await journal.resultOf<Conclusion>(CONCLUSION_KEY)) ?? {
    reason: 'cancelled',
    text: 'It was terminated.',
  };
  if (reason === 'max_budget' || reason === 'deadline') {
    // It may wait for hours, and nothing publishes its files meanwhile.
    await place.checkpoint(before);
    return { ...before, standing: 'held' };
  }
  if (reason !== 'completed') {
    const standing = before.repair?.conflicts.length ? 'conflict' : 'failed';
    const how =
      reason === 'verification_failed'
        ? asFailure(before, "The agent's work did not pass the check.")
        : `The agent ended in ${reason}: ${oneLine(text, 300)}`;
    return place.seal({ ...before, standing, reason: before.repair ? `${before.reason} ${how}` : how, log: text });
  }

  const record = { ...before, answer: clip(text, MAX_ANSWER_CHARS) };
  const isLast = !place.item || record.stage + 1 >= stagesOf(plan.job).each.length;
  return isLast
    ? place.seal({ ...record, standing: 'ready' })
    : briefSession(place, { ...record, stage: record.stage + 1 }, {});
}

/** The item's change is laid over the branch as it is now, and its agent goes on from there. */
async function beginRepair(place: ItemPlace, before: ItemRecord): Promise<ItemRecord> {
  await place.open();
  const unready = await place.run('setup');
  if (unready) return place.seal({ ...before, base: undefined, standing: 'failed', ...unready });
  const base = await place.snapshot('base');
  const conflicts = await place.overlay({ ...before, base });
  const note =
    conflicts.length > 0
      ? `Other work was merged meanwhile. Your change has been applied on top of it, and left conflict markers in ${conflicts.join(', ')}. Resolve them, keeping both intents.`
      : `Other work was merged meanwhile. Your change has been applied on top of it, and there the check failed. Make it pass without undoing that work.\n${before.log ?? ''}`;
  const stage = stagesOf(place.batch.plan.job).each.length - 1;
  const where = place.batch.remote ? `\nThe files are now in ${place.cwd}.` : '';
  const record = { ...before, base, stage, repair: { conflicts } };
  return briefSession(place, record, { resume: before.sessionId, note: note + where });
}
