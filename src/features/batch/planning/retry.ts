import type { RetryInput } from '../../../core/batch-ports';
import { isSuccess } from '../../../core/batch-state';
import { UserError } from '../../../core/errors';
import type { Check, EndedRecord } from '../../../core/item-record';
import type { BatchInput, Job } from '../../../core/job';
import { tail } from '../../../core/text';
import type { Storage } from '../../../platform/store/storage';
import { distinct, verifyOf } from '../checks/job-checks';
import { identityOfItem, type PlannedItem } from '../job/order';
import { batchKeys } from '../state/journal-keys';
import { type BatchPlan, Ledger } from '../state/ledger';

const LOG_CHARS = 1500;

/** The items of an earlier batch that did not succeed, for the same branch, with its job or a corrected one. */
export class Retry {
  private readonly succeeded: Set<string>;
  private readonly checks: (Check | undefined)[];
  /** By item, how its earlier attempt ended. */
  private readonly failures = new Map<string, string | undefined>();

  private constructor(
    private readonly ledger: Ledger,
    readonly plan: BatchPlan,
    private readonly request: RetryInput,
  ) {
    this.succeeded = new Set(plan.earlier?.items);
    this.checks = [...(plan.earlier?.checks ?? [])];
  }

  static async of(storage: Storage, request: RetryInput, batchId: string): Promise<Retry> {
    const ledger = new Ledger(storage, request.retry);
    const plan = await ledger.plan();
    assertOnlyRetry(request.retry, (await ledger.store.journal.read(batchKeys.retriedAs)) ?? batchId, batchId);
    if (request.job) assertSamePlace(request.job, plan, request.retry);
    const retry = new Retry(ledger, plan, request);
    for (const [index, { item, fields }] of plan.items.entries()) {
      const end = await ledger.endOf(index);
      if (end && isSuccess(end.standing, plan.job.allowUnchanged)) retry.succeeded.add(identityOfItem(item));
      else retry.failures.set(identityOfItem(item), failureOf(end));
      if (end?.standing === 'merged') retry.checks.push(verifyOf(plan.job, fields));
    }
    return retry;
  }

  get input(): BatchInput {
    const { job = this.plan.job, model, maxBudgetUsd = job.maxBudgetUsd } = this.request;
    const stages = job.stages?.map((stage) => ({ ...stage, model: model ?? stage.model }));
    const passEnv = [...(job.passEnv ?? []), ...(this.request.passEnv ?? [])];
    return { ...job, model: model ?? job.model, stages, maxBudgetUsd, passEnv, cwd: this.plan.brief.root };
  }

  /** A corrected job is listed afresh, and may bring new items. */
  async choose(list: () => Promise<PlannedItem[]>): Promise<PlannedItem[]> {
    const all = this.request.job ? await list() : this.plan.items;
    const left = all.flatMap(({ item }, index) => (this.succeeded.has(identityOfItem(item)) ? [] : index));
    if (left.length === 0)
      throw new UserError(`Every item of ${this.request.retry} succeeded, so there is nothing to retry.`);
    const positions = new Map(left.map((index, position) => [index, position]));
    return all
      .filter((_, index) => positions.has(index))
      .map((item) => ({ ...item, dependsOn: item.dependsOn.flatMap((index) => positions.get(index) ?? []) }));
  }

  /** Makes `batchId` the one retry of the earlier batch, and gives what its plan takes over. */
  async claim(batchId: string, items: readonly PlannedItem[]): Promise<Pick<BatchPlan, 'guidance' | 'earlier'>> {
    const { retry, guidance: advice } = this.request;
    assertOnlyRetry(retry, await this.ledger.store.journal.write(batchKeys.retriedAs, batchId), batchId);
    return {
      guidance: items.map(({ item }) => [this.failures.get(identityOfItem(item)), advice].filter(Boolean).join('\n\n')),
      earlier: { items: [...this.succeeded], checks: distinct(this.checks) },
    };
  }
}

function assertOnlyRetry(earlier: string, retriedAs: string, batchId: string): void {
  if (retriedAs !== batchId) throw new UserError(`${earlier} has been retried as ${retriedAs}. Retry that one.`);
}

function assertSamePlace(job: Job, { job: before, branch }: BatchPlan, earlier: string): void {
  const fields = { isolation: before.isolation, repo: before.repo, branch: job.branch && branch };
  for (const field of ['isolation', 'repo', 'branch'] as const) {
    if (job[field] !== fields[field])
      throw new UserError(
        `${field}: a retry goes on where ${earlier} worked, so this must stay ${fields[field] ?? 'unset'}.`,
      );
  }
}

function failureOf(end: EndedRecord | undefined): string | undefined {
  if (!end || end.standing === 'skipped') return undefined;
  return `An earlier attempt ended as ${end.standing}: ${end.reason}\n${tail(end.log ?? '', LOG_CHARS)}`;
}
