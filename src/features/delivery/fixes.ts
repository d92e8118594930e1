// An agent's further work on a pull request. It is the one item of a ledger of its own, and so is run as any item is.
import { latestConversation } from '../../agent/context/conversations';
import { SessionStore } from '../../agent/state/session-store';
import { DEFAULT_MAX_FIXES } from '../../core/delivery';
import { afterFixBegan, afterFixEnded, type FixCause, type PullFix, type PullRecord } from '../../core/delivery-state';
import { hasEnded, type ItemRecord } from '../../core/item-record';
import { type Job, stagesOf } from '../../core/job';
import { fillGlob } from '../../engines/templates/template';
import { digest } from '../../platform/files/digest';
import type { CommitRange } from '../../platform/git/commits';
import { leaveBatch } from '../batch/finishing';
import type { BatchPlan } from '../batch/state/batch-plan';
import { openBatch } from '../batch/state/batches';
import { itemName, Ledger } from '../batch/state/ledger';
import { filesOf } from './branch-commits';
import { maskerOf, type Pull } from './delivery';
import type { DeliveredCommit } from './delivery-store';
import { withEnding, withPush, withReply } from './outbox';
import { PullChecks } from './pull-checks';
import { type FixSubject, noFixesLeft, pushedMessageFor, taskOf } from './pull-text';

const SUBJECTS: Record<FixCause, string> = {
  ci: 'Fix the CI run',
  review: 'Address the review',
  conflict: 'Resolve the conflicts',
  stale: 'Adapt to the base',
};
/** A fix keeps the job's checks and rights, and has one stage on one model. */
const WITHOUT_BATCH_FIELDS: Partial<Job> = {
  prompt: undefined,
  outputSchema: undefined,
  codemod: undefined,
  dependsOn: undefined,
  deliver: undefined,
  models: undefined,
  playbook: undefined,
  rounds: undefined,
  lessons: false,
};
const OUT_OF_FIXES = 'out-of-fixes';

/** With `work`, the agent starts on the base with that applied. Otherwise it starts on the pull request's branch. */
export type FixRequest = FixSubject & Pick<PullFix, 'head' | 'base' | 'answers'> & { readonly work?: CommitRange };

export const hasFixesLeft = ({ record, delivery }: Pull): boolean =>
  record.fixes.length < (delivery.options.maxFixes ?? DEFAULT_MAX_FIXES);

/** Says so once, however much more there is to answer. */
export async function giveUp(pull: Pull): Promise<void> {
  const { record } = pull;
  if (record.answered.includes(OUT_OF_FIXES)) return;
  const reason = noFixesLeft(record.fixes.length);
  await pull.update(withReply({ ...record, reason }, { answers: [OUT_OF_FIXES] }, reason));
}

/** Stores the plan of a fix. The workflow then hears of it, and starts it. */
export async function beginFix(pull: Pull, request: FixRequest): Promise<void> {
  const { delivery, planned, record, index } = pull;
  const { cause, head, base, answers, feedback = [], failure } = request;
  if (!hasFixesLeft(pull)) return pull.failOnBase(failure?.reason);

  await pull.keep('head', { base: head, commit: head });
  if (cause === 'conflict') await pull.keep('base', { base, commit: base });
  const resumes = await commitConcerned(pull, request);
  const [thread, ...others] = new Set(feedback.flatMap((one) => (one.kind === 'review' ? [] : [one.thread])));
  const asked = { cause, head, base, answers, resumes: resumes.id, thread: others.length > 0 ? undefined : thread };
  // An attempt that died after it had stored a plan may have seen other comments, so the name tells the two apart.
  const id = `${delivery.batch.ledger.batchId}-fix-${index + 1}-${digest([delivery.runId, record.fixes, asked]).slice(0, 6)}`;
  await new Ledger(delivery.batch.host, id).keepPlan(await planOf(pull, resumes, request, id));
  await pull.update(afterFixBegan(record, { ...asked, id }));
  delivery.batch.ledger.store.notify(`${SUBJECTS[cause]}: an agent is at work on ${record.url ?? planned.title}.`);
}

/** The latest commit with a file that is commented on, or if none is, that a comment or the log names. Otherwise the last. */
async function commitConcerned({ delivery, planned }: Pull, request: FixRequest): Promise<DeliveredCommit> {
  const { feedback = [], ciLog = '', failure } = request;
  const paths = feedback.flatMap(({ path }) => path ?? []);
  const words = [...feedback.map(({ body }) => body), ciLog, failure?.reason, failure?.log].join('\n');
  const isMeant = (file: string): boolean => (paths.length > 0 ? paths.includes(file) : words.includes(file));
  const latestFirst = planned.commits.toSorted((a, b) => Number(!b.source) - Number(!a.source)).reverse();
  for (const commit of latestFirst) if ((await filesOf(delivery.batch.repository, commit)).some(isMeant)) return commit;
  return latestFirst[0] as DeliveredCommit;
}

async function planOf(pull: Pull, commit: DeliveredCommit, request: FixRequest, id: string): Promise<BatchPlan> {
  const { delivery, planned, record, signal } = pull;
  const { batch, sources } = delivery;
  const { host, plan } = batch;
  const source = await sources.of(commit);
  const { job: own = { ...plan.job, verify: undefined }, item = plan.items[0] } = source ?? {};
  const sessionId = record.sessions[commit.id] ?? (await source?.end())?.sessionId;
  // It may have been collected since.
  const conversation =
    sessionId === undefined ? undefined : await latestConversation(new SessionStore(host, sessionId));
  const prompt = stagesOf(own).each.at(-1)?.prompt ?? 'A codemod has changed {{item}}.';
  const mayEditChecks = (await sources.allOf(planned.commits)).flatMap(
    (one) => one.job.mayEditChecks?.map((glob) => fillGlob(glob, one.item.fields)) ?? [],
  );
  const job: Job = {
    ...own,
    ...WITHOUT_BATCH_FIELDS,
    items: [item?.item ?? ''],
    stages: [{ prompt, model: conversation?.setup.model.id ?? own.models?.[0] }],
    mayEditChecks: [...new Set(mayEditChecks)],
    commitMessage: own.commitMessage ?? SUBJECTS[request.cause],
  };

  const start = request.work ? request.base : request.head;
  const followUp = {
    task: taskOf(request, await maskerOf(batch)),
    sessionId: conversation && sessionId,
    work: request.work,
    alsoPasses: await (await PullChecks.ofPull(pull)).checksOn(start),
  };
  const { branch, skipsHooks, playbookOf = batch.ledger.batchId } = plan;
  const items = item ? [{ item: item.item, fields: item.fields, dependsOn: [] }] : [];
  return {
    runId: id,
    job,
    items,
    brief: await delivery.briefForFix(signal),
    host: host.queue,
    base: start,
    branch,
    skipsHooks,
    playbookOf,
    followUp,
  };
}

/** Once its workflow has ended, or will not be started again. What it made is left in the outbox. */
export async function finishFix(pull: Pull): Promise<void> {
  const { delivery, record, signal } = pull;
  const { fix } = record;
  if (!fix) return;
  const { host, repository } = delivery.batch;
  const ledger = new Ledger(host, fix.id);
  const plan = await ledger.plan();
  const { seq, record: last } = await ledger.latestOf(0);
  const isUnderWay = last !== undefined && last.standing !== 'ready' && !hasEnded(last);
  await leaveBatch(await openBatch(host, ledger, plan), isUnderWay ? [{ index: 0, seq }] : [], signal);

  const { record: item } = await ledger.latestOf(0);
  const costUsd = item?.costUsd ?? 0;
  const ended = afterFixEnded(record, { sessionId: item?.sessionId, costUsd });
  // Finished work waits for a closed one to be reopened.
  const isWanted = record.status !== 'merged' && (record.status !== 'closed' || item?.standing === 'ready');
  if (!isWanted) await pull.update(ended);
  else if (!item || item.standing === 'skipped') {
    const reason = 'Its fix was stopped before it was done, for want of budget or by a cancellation.';
    await (fix.cause === 'stale' ? pull.fail(reason, ended) : pull.update({ ...ended, reason }));
  } else if (fix.cause !== 'stale') await pull.update(await withAnswer(pull, ended, fix, item, plan));
  else if (item.standing === 'ready' && item.work) {
    await pull.keep('rework', item.work);
    await pull.update({ ...ended, reworked: item.work });
  } else await pull.failOnBase(item.reason, ended);
  if (item?.standing === 'ready') await repository.drop([itemName(fix.id, 0), `${itemName(fix.id, 0)}-repair`]);
}

async function withAnswer(
  pull: Pull,
  record: PullRecord,
  fix: PullFix,
  { standing, work, reason, answer }: ItemRecord,
  plan: BatchPlan,
): Promise<PullRecord> {
  const { batch } = pull.delivery;
  if (standing === 'ready' && work)
    return withPush(pull, record, fix, { work, answer, message: pushedMessageFor(plan, batch.ledger.batchId, 0) });
  const ending =
    standing === 'unchanged' ? ({ kind: 'unchanged', answer } as const) : ({ kind: 'failed', reason } as const);
  return withEnding(pull, record, fix, ending);
}
