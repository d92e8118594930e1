// What is sent to an open pull request: a push, and then one reply. Both are stored first.
import { afterClosing, afterPush, afterReply, type PullFix, type PullRecord } from '../../core/delivery-state';
import { UserError } from '../../core/errors';
import { clip } from '../../core/text';
import { type Forge, REQUEST_LIMIT_MS } from '../../engines/forges/forge';
import { inertLine } from '../../engines/forges/inert-text';
import { digest } from '../../platform/files/digest';
import type { CommitRange } from '../../platform/git/commits';
import { fetchTip, maskerOf, type Pull } from './delivery';
import { deliveryKeys } from './delivery-store';
import { PullChecks } from './pull-checks';
import { type FixEnding, replyTo } from './pull-text';

const MAX_KEPT_ANSWER_CHARS = 4000;
/** The request that makes a comment, and the reads before it. */
const IN_FLIGHT_MS = 1.5 * REQUEST_LIMIT_MS;

type Answering = Pick<PullFix, 'answers' | 'thread'>;

export function withReply(record: PullRecord, { answers, thread }: Answering, body: string): PullRecord {
  const marker = digest([record.number, record.answered.length, answers]);
  return { ...record, outbox: { answers, reply: { marker, body, thread } } };
}

export async function withEnding(
  { delivery }: Pull,
  record: PullRecord,
  fix: Answering & Pick<PullFix, 'cause'>,
  ending: FixEnding,
): Promise<PullRecord> {
  const body = replyTo(fix.cause, ending, await maskerOf(delivery.batch));
  return withReply(
    { ...record, reason: ending.kind === 'failed' ? `Its last fix failed. ${ending.reason}` : undefined },
    fix,
    body,
  );
}

/**
 * Makes of `work` a new commit on `head`, and checks that. After a conflict the work is the whole pull request on the
 * base, and the commit is a merge, so that no commit is ever replaced.
 */
export async function withPush(
  pull: Pull,
  record: PullRecord,
  fix: Answering & Pick<PullFix, 'cause' | 'head' | 'base'>,
  { work, message, answer }: { work: CommitRange; message: string; answer?: string },
): Promise<PullRecord> {
  const { repository } = pull.delivery.batch;
  const { cause, head } = fix;
  const onto = cause === 'conflict' ? fix.base : head;
  const checks = await PullChecks.ofPull(pull);
  const verdict = await checks.trial([{ id: work.commit, parent: work.base, message }], onto);
  if ('failure' in verdict) return withEnding(pull, record, fix, { kind: 'failed', reason: verdict.failure.reason });
  if (verdict.commit === head) return withEnding(pull, record, fix, { kind: 'unchanged', answer });

  const to =
    cause === 'conflict'
      ? await repository.merge(head, onto, verdict.commit, `Merge branch '${pull.baseBranch}' into ${pull.branch}`)
      : ((await repository.signed({ base: head, commit: verdict.commit })).at(-1) ?? verdict.commit);
  await pull.keep('push', { base: head, commit: to });
  const ending = { kind: 'pushed', commit: to, isChecked: verdict.checks.length > 0, answer } as const;
  const { outbox, ...rest } = await withEnding(pull, record, fix, ending);
  const push = { from: head, to, cause, answer: answer && clip(answer, MAX_KEPT_ANSWER_CHARS) };
  return { ...rest, outbox: outbox && { ...outbox, push } };
}

/** It may leave the reply for later. */
export async function sendOutbox(pull: Pull): Promise<void> {
  const { batch } = pull.delivery;
  const forge = await pull.delivery.openForge();
  const { number = 0 } = pull.record;
  // A poll may be a minute old, and a fix an hour.
  const [seen] = await forge.pulls([number]);
  if (seen?.state !== 'open') return pull.update(afterClosing(pull.record, seen?.state ?? 'closed'));
  // A merge of its former base would bring in that branch's commits. The next poll sees whether there is still a conflict.
  if (pull.record.outbox?.push?.cause === 'conflict' && seen.base !== pull.baseBranch)
    return pull.update({ ...pull.record, outbox: undefined });
  await pull.update({ ...pull.record, branch: seen.head });
  while (pull.record.outbox?.push) await push(pull, forge);

  const { reply } = pull.record.outbox ?? {};
  if (!reply || !(await mayComment(pull, forge, reply.marker))) return;
  await forge.comment(number, reply).catch(async (error: unknown) => {
    if (!(error instanceof UserError)) throw error;
    await batch.ledger.warn(`A reply to ${pull.name} was refused. ${error.message}`);
  });
  await pull.update(afterReply(pull.record));
}

async function push(pull: Pull, forge: Forge): Promise<void> {
  const { delivery, planned, record } = pull;
  const { batch } = delivery;
  if (!record.outbox?.push) return;
  const { from, to, cause, answer } = record.outbox.push;
  const fix = { cause, answers: record.outbox.answers, thread: record.outbox.reply.thread };
  pull.signal.throwIfAborted();
  const outcome = await forge.push(batch.repository.layout.git, pull.branch, from, to).catch((error: unknown) => {
    if (error instanceof UserError) return error;
    throw error;
  });
  if (outcome instanceof UserError)
    return pull.update(await withEnding(pull, record, fix, { kind: 'failed', reason: outcome.message }));

  const head = outcome === 'pushed' ? to : await fetchTip(delivery, pull.branch);
  if (head && (await batch.repository.contains(head, to))) {
    await pull.update(afterPush(record));
    return batch.ledger.store.notify(`Pushed ${to.slice(0, 12)} to ${pull.name}.`);
  }
  // A person has pushed meanwhile. The next poll sees whether there is still a conflict.
  if (!head || cause === 'conflict') return pull.update({ ...record, outbox: undefined });
  const work = { base: from, commit: to };
  const message = (await batch.repository.log(work))[0]?.message ?? inertLine(planned.title);
  await pull.update(await withPush(pull, record, { ...fix, head, base: head }, { work, message, answer }));
}

/**
 * A forge takes the same comment twice, and shows one only once its request has been dealt with. So after an attempt
 * whose outcome is not known, the next waits until that request must be over, unless the comment is there by now.
 */
async function mayComment(pull: Pull, forge: Forge, marker: string): Promise<boolean> {
  const { journal } = pull.delivery.batch.ledger.store;
  for (let time = 1; ; time += 1) {
    pull.signal.throwIfAborted();
    const { created, value: sentAt } = await journal.create(deliveryKeys.reply(marker, time), Date.now());
    if (created) return true;
    if (Date.now() - sentAt > IN_FLIGHT_MS) continue;
    return (await forge.feedback(pull.record.number ?? 0)).some((one) => one.marker === marker);
  }
}
