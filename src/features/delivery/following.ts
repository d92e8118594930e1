// What a poll has found on an open pull request, and what is done about it.
import { afterClosing } from '../../core/delivery-state';
import { some } from '../../core/text';
import type { Feedback } from '../../engines/forges/forge';
import { inertLine } from '../../engines/forges/inert-text';
import { digest } from '../../platform/files/digest';
import { fetchTip, type Pull } from './delivery';
import { beginFix, giveUp, hasFixesLeft } from './fixes';
import { withPush } from './outbox';
import { PullChecks } from './pull-checks';
import type { Sighting } from './pull-watcher';

/** Brings its record up to date. `seen` is undefined for one that has been deleted. */
export async function noteSighting(pull: Pull, seen: Sighting | undefined, hasConflict: boolean): Promise<void> {
  const { record, delivery } = pull;
  if (seen?.state === 'open') {
    const isRed = seen.ci ? seen.ci.state === 'failed' : record.isRed;
    await pull.update({ ...record, status: 'open', branch: seen.head, baseBranch: seen.base, hasConflict, isRed });
  } else await pull.update(afterClosing(record, seen?.state ?? 'closed'));
  const { status } = pull.record;
  if (status !== record.status)
    delivery.batch.ledger.store.notify(`${pull.name} has been ${status === 'open' ? 'reopened' : status}.`);
}

/** A comment is answered again once it says something else. To tick a box in it says nothing. */
const keyOf = ({ id, body }: Feedback): string =>
  `${id}:${digest(body.replace(/\[x\]/gi, '[ ]').replace(/\s/g, '')).slice(0, 8)}`;

/** Begins to answer what has had no answer. A conflict comes first, since CI may not even run until that is gone. */
export async function answerSighting(pull: Pull, seen: Sighting, base: string): Promise<void> {
  const { delivery, record } = pull;
  const isNew = (key: string): boolean => !record.answered.includes(key);
  const conflict = `conflict:${seen.commit}`;
  const isInConflict = record.hasConflict === true && isNew(conflict);
  const run = `ci:${seen.commit}:`;
  const failures = (seen.ci?.failures ?? []).map(({ name }) => run + name).filter(isNew);
  // The first failure is answered at once. Jobs that then fail one by one would use up a fix each.
  const isTooSoon = seen.awaitsCi === true && record.answered.some((key) => key.startsWith(run));
  const feedback = (seen.feedback ?? []).filter((one) => isNew(keyOf(one)));
  if (!isInConflict && feedback.length === 0 && (failures.length === 0 || isTooSoon)) return;
  if (!hasFixesLeft(pull)) return giveUp(pull);

  // A forge takes a moment to notice a push, and what it says meanwhile is of the commit before.
  const head = await fetchTip(delivery, pull.branch);
  if (head !== seen.commit) return;
  if (isInConflict) return bringUpToDate(pull, { head, base, answers: [conflict] });
  const ciLog = failures.length > 0 ? await (await delivery.openForge()).ciLog(head) : undefined;
  const answers = [...failures, ...feedback.map(keyOf)];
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
