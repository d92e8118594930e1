import type { RetryInput } from '../../core/batch-ports';
import { isSuccess } from '../../core/batch-state';
import { UserError } from '../../core/errors';
import { tail } from '../../core/text';
import type { Session } from '../../session/session';
import { repositoryAt } from '../../session/host-git';
import { briefFor } from './common-brief';
import { type BatchPlan, type EndedRecord, Ledger } from './ledger';
import { checkOut } from './clones';

const LESSON_LOG_CHARS = 1500;

/** The items of an earlier batch that did not succeed, for the same branch. */
export async function draftRetry(
  session: Session,
  runId: string,
  input: RetryInput,
  signal: AbortSignal,
): Promise<BatchPlan> {
  const { retry, guidance: advice, environmentId } = input;
  const earlier = new Ledger(session.host, retry);
  const plan = await earlier.plan();
  const positions = new Map<number, number>();
  const guidance: string[] = [];
  for (const index of plan.items.keys()) {
    const end = await earlier.endOf(index);
    if (end && isSuccess(end.standing, plan.job.allowUnchanged)) continue;
    positions.set(index, guidance.length);
    guidance.push([lessonOf(end), advice].filter(Boolean).join('\n\n'));
  }
  if (positions.size === 0) throw new UserError(`Every item of ${retry} succeeded, so there is nothing to retry.`);

  const job = {
    ...plan.job,
    model: input.model ?? plan.job.model,
    stages: plan.job.stages?.map((stage) => ({ ...stage, model: input.model ?? stage.model })),
    maxBudgetUsd: input.maxBudgetUsd ?? plan.job.maxBudgetUsd,
  };
  const { branch } = plan;
  const checkout = job.repo === undefined ? undefined : await checkOut(session.host, job.repo, runId);
  const place = checkout ? { cwd: checkout.cwd } : { cwd: plan.brief.root, environmentId };
  const items = plan.items
    .filter((_, index) => positions.has(index))
    .map((item) => ({ ...item, dependsOn: item.dependsOn.flatMap((index) => positions.get(index) ?? []) }));
  try {
    const brief = await briefFor(session, runId, { ...job, ...place }, signal);
    if (checkout) await session.host.environments.discard(environmentId);
    else if (branch) await (await repositoryAt(session.host, brief.root)).assertMovable(branch);
    const { value: heir } = await earlier.store.journal.claim('batch.retried', session.id);
    if (heir !== session.id) throw new UserError(`${retry} has been retried as ${heir}. Retry that one.`);
    return { runId, job, items, brief, branch, guidance, host: session.host.queue, base: checkout?.base };
  } catch (error) {
    if (error instanceof UserError) await checkout?.remove();
    throw error;
  }
}

function lessonOf(end: EndedRecord | undefined): string | undefined {
  if (!end || end.standing === 'skipped') return undefined;
  return `An earlier attempt ended as ${end.standing}: ${end.reason}\n${tail(end.log ?? '', LESSON_LOG_CHARS)}`;
}
