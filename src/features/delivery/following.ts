// What a poll has found on an open pull request, and what is done about it.
import { afterClosing } from '../../core/delivery-state';
import { some } from '../../core/text';
import { inertLine } from '../../engines/forges/inert-text';
import { fetchTip, type Pull } from './delivery';
import { beginFix, giveUp, hasFixesLeft } from './fixes';
import { withPush } from './outbox';
import { PullChecks } from './pull-checks';
import type { Sighting } from './pull-watcher';

/** Brings its record up to date. `seen` is undefined for one that has been deleted. */
export async function noteSighting(pull: Pull, seen: Sighting | undefined, hasConflict: boolean): Promise<void> {
  const { record, delivery } = pull;
  if (seen?.state === 'open')
    return pull.update({ ...record, hasConflict, isRed: seen.ci ? seen.ci.state === 'failed' : record.isRed });
  await pull.update(afterClosing(record, seen?.state ?? 'closed'));
  delivery.batch.ledger.store.notify(`${pull.name} has been ${pull.record.status}.`);
}

/** Begins to answer what has had no answer. A conflict comes first, since CI may not even run until that is gone. */
export async function answerSighting(pull: Pull, seen: Sighting, base: string): Promise<void> {
  const { delivery, planned, record } = pull;
  const isNew = (key: string): boolean => !record.answered.includes(key);
  const conflict = `conflict:${seen.commit}`;
  const isInConflict = record.hasConflict === true && isNew(conflict);
  const failures = (seen.ci?.failures ?? []).map(({ name }) => `ci:${seen.commit}:${name}`).filter(isNew);
  const feedback = (seen.feedback ?? []).filter(({ id }) => isNew(id));
  if (!isInConflict && failures.length + feedback.length === 0) return;
  if (!hasFixesLeft(pull)) return giveUp(pull);

  // A forge takes a moment to notice a push, and what it says meanwhile is of the commit before.
  const head = await fetchTip(delivery, planned.branch);
  if (head !== seen.commit) return;
  if (isInConflict) return bringUpToDate(pull, { head, base, answers: [conflict] });
  const ciLog = failures.length > 0 ? await (await delivery.openForge()).ciLog(head) : undefined;
  const answers = [...failures, ...feedback.map(({ id }) => id)];
  await beginFix(pull, { cause: feedback.length > 0 ? 'review' : 'ci', head, base, answers, feedback, ciLog });
}

/** A conflict in generated files alone needs no agent. */
async function bringUpToDate(pull: Pull, at: { head: string; base: string; answers: string[] }): Promise<void> {
  const { delivery, planned, record } = pull;
  const fork = await delivery.batch.repository.forkOf(at.head, at.base);
  if (!fork) return;
  const fix = { ...at, cause: 'conflict' } as const;
  const work = { base: fork, commit: at.head };
  const message = inertLine(planned.title);
  const checks = await PullChecks.ofPull(pull);
  const applied = await checks.apply([{ id: work.commit, parent: work.base, message }], at.base);
  if ('conflicts' in applied)
    return beginFix(pull, { ...fix, work, failure: { reason: `It conflicts in ${some(applied.conflicts)}.` } });
  const updated = await withPush(pull, record, fix, { work: { base: at.base, commit: applied.commit }, message });
  await (updated.outbox?.push ? pull.update(updated) : beginFix(pull, { ...fix, work }));
}
