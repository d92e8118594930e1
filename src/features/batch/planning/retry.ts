import type { RetryInput } from '../../../core/batch-ports';
import { isSuccess } from '../../../core/batch-progress';
import { tryOrUndefined, UserError } from '../../../core/errors';
import type { Check, EndedRecord } from '../../../core/item-record';
import type { Job, JobInput } from '../../../core/job';
import type { Fields } from '../../../engines/templates/template';
import { abridged } from '../../../platform/store/failure-lines';
import type { Storage } from '../../../platform/store/storage';
import { distinctChecks, verifyOf } from '../checks/job-checks';
import { identityOfItem, type PlannedItem } from '../job/order';
import type { BatchPlan } from '../state/batch-plan';
import { batchKeys } from '../state/journal-keys';
import { Ledger } from '../state/ledger';

const LOG_CHARS = 1500;

/** The items of an earlier batch that did not succeed, for the same branch, with its job or a corrected one. */
export interface Retry {
  readonly plan: BatchPlan;
  readonly input: JobInput;
  /** A corrected or rehearsed job is listed afresh, and may bring new items. Not for a survey, which says itself what is left. */
  choose(list: () => Promise<PlannedItem[]>): Promise<PlannedItem[]>;
  /** Makes this the one retry of the earlier batch, and gives what its plan takes over. */
  claim(items: readonly PlannedItem[]): Promise<Pick<BatchPlan, 'guidance' | 'earlier'>>;
}

export async function retryOf(storage: Storage, request: RetryInput, batchId: string): Promise<Retry> {
  const { retry: earlier, guidance } = request;
  const ledger = new Ledger(storage, earlier);
  const plan = await ledger.plan();
  function assertOnlyRetry(retriedAs = batchId): void {
    if (retriedAs !== batchId) throw new UserError(`${earlier} has been retried as ${retriedAs}. Retry that one.`);
  }
  assertOnlyRetry(await ledger.store.journal.read(batchKeys.retriedAs));
  if (request.job) assertSamePlace(request.job, plan, earlier);

  const { job = plan.rehearsal?.job ?? plan.job, model, maxBudgetUsd = job.maxBudgetUsd } = request;
  const succeeded = new Set(plan.earlier?.items);
  // A rehearsal's items are part of the job as it now is, unless they lack a column that its check needs.
  const checkOf = (fields: Fields): Check | undefined =>
    (plan.rehearsal && tryOrUndefined(() => verifyOf(job, fields))) ?? verifyOf(plan.job, fields);
  const checks: (Check | undefined)[] = [...(plan.earlier?.checks ?? [])];
  const failures = new Map<string, string | undefined>();
  for (const [index, { item, fields }] of plan.items.entries()) {
    const end = await ledger.endOf(index);
    if (end && isSuccess(end.standing, plan.job.allowUnchanged)) succeeded.add(identityOfItem(item));
    else failures.set(identityOfItem(item), failureOf(end));
    if (end?.standing === 'merged') checks.push(checkOf(fields));
  }

  const stages = job.stages?.map((stage) => ({ ...stage, model: model ?? stage.model }));
  const passEnv = [...(job.passEnv ?? []), ...(request.passEnv ?? [])];
  return {
    plan,
    input: { ...job, ...(model && { model, models: undefined }), stages, maxBudgetUsd, passEnv, cwd: plan.brief.root },
    async choose(list) {
      const all = request.job || plan.rehearsal ? await list() : plan.items;
      const left = [...all.entries()].filter(([, { item }]) => !succeeded.has(identityOfItem(item)));
      // After a rehearsal there are still the final check, the gathering and the delivery.
      if (left.length === 0 && !plan.rehearsal)
        throw new UserError(`Every item of ${earlier} succeeded, so there is nothing to retry.`);
      const positions = new Map(left.map(([index], position) => [index, position]));
      return left.map(([, item]) => ({ ...item, dependsOn: item.dependsOn.flatMap((at) => positions.get(at) ?? []) }));
    },
    async claim(items) {
      assertOnlyRetry(await ledger.store.journal.write(batchKeys.retriedAs, batchId));
      return {
        guidance: items.map(({ item }) => [failures.get(identityOfItem(item)), guidance].filter(Boolean).join('\n\n')),
        earlier: { id: earlier, items: [...succeeded], checks: distinctChecks(checks) },
      };
    },
  };
}

function assertSamePlace(job: Job, { job: before, branch }: BatchPlan, earlier: string): void {
  const place = { isolation: before.isolation, repo: before.repo, branch: job.branch && branch };
  const field = (['isolation', 'repo', 'branch'] as const).find((one) => job[one] !== place[one]);
  if (!field) return;
  const value = place[field] ?? 'unset';
  throw new UserError(`${field}: a retry goes on where ${earlier} worked, so this must stay ${value}.`);
}

function failureOf(end: EndedRecord | undefined): string | undefined {
  if (!end || end.standing === 'skipped') return undefined;
  return `An earlier attempt ended as ${end.standing}: ${end.reason}\n${abridged(end.log ?? '', LOG_CHARS)}`;
}
