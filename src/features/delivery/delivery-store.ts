// What is kept of a delivery, in its batch's store.
import type { BatchResult } from '../../core/batch-api';
import type { DeliverOptions, PullRequestResult } from '../../core/delivery';
import { NEW_PULL, type PullRecord, pullStateOf } from '../../core/delivery-state';
import { Superseded, UserError } from '../../core/errors';
import { some } from '../../core/text';
import type { LoggedCommit } from '../../platform/checkouts/repository';
import { claimKey, resultKey } from '../../platform/store/journal';
import type { Records } from '../../platform/store/records';
import type { BatchPlan } from '../batch/state/batch-plan';
import { batchKeys } from '../batch/state/journal-keys';
import type { Ledger } from '../batch/state/ledger';

export interface DeliveredCommit extends LoggedCommit {
  /** Unset for a commit that a person added to the batch's branch. */
  readonly source?: { readonly batchId: string; readonly index: number };
}

export interface PlannedPull {
  readonly branch: string;
  readonly title: string;
  readonly items: readonly string[];
  readonly commits: readonly DeliveredCommit[];
  readonly files: readonly string[];
  readonly owners: readonly string[];
  /** The positions of those that must be merged first. */
  readonly after: readonly number[];
}

/** How the branch was split. That happens once, however often the batch is delivered. */
export interface DeliveryPlan {
  readonly url: string;
  readonly forge: NonNullable<DeliverOptions['forge']>;
  readonly base: string;
  /** The commit on which the work was made. */
  readonly start: string;
  readonly pulls: readonly PlannedPull[];
  /** The batches before a retry that have pull requests of their own. */
  readonly earlier: readonly string[];
}

/** One time that the batch is delivered. */
export interface DeliveryRun {
  readonly options: DeliverOptions;
  readonly result: BatchResult;
}

/** The names are stored, so none of them may change. */
export const deliveryKeys = {
  plan: resultKey<DeliveryPlan>('delivery.plan'),
  run: (runId: string) => resultKey<DeliveryRun>(`delivery.run-${runId}`),
  following: (until: number) => claimKey<true>(`delivery.following-${until}`),
  /** When a comment was sent, for the nth time. */
  reply: (marker: string, time: number) => claimKey<number>(`delivery.reply-${marker}-${time}`),
};

/** The records of the pull requests. Each change writes a new one, so of two attempts that race, one is refused. */
export class PullRecords {
  private readonly records: Records;
  private readonly latest = new Map<number, { seq: number; record: PullRecord }>();

  constructor(ledger: Ledger) {
    this.records = ledger.store.records('pull-requests');
  }

  /** Reads what has been written since the last time. */
  async refresh(): Promise<this> {
    const seqs = new Map<number, number>();
    for (const key of await this.records.keys('')) {
      const [index = 0, seq = 0] = key.split('.').map(Number);
      seqs.set(index, Math.max(seq, seqs.get(index) ?? 0));
    }
    for (const [index, seq] of seqs) {
      const record = seq > this.seqOf(index) && (await this.records.read<PullRecord>(`${index}.${seq}`));
      if (record && seq > this.seqOf(index)) this.latest.set(index, { seq, record });
    }
    return this;
  }

  at(index: number): PullRecord {
    return this.latest.get(index)?.record ?? NEW_PULL;
  }

  /** Stores `record` as the one that follows `before`. */
  async write(index: number, before: PullRecord, record: PullRecord): Promise<PullRecord> {
    if (before !== this.at(index)) throw new Superseded();
    if (JSON.stringify(record) === JSON.stringify(before)) return before;
    const seq = this.seqOf(index) + 1;
    if (!(await this.records.create(`${index}.${seq}`, record)).created) throw new Superseded();
    if (seq > this.seqOf(index)) this.latest.set(index, { seq, record });
    return this.at(index);
  }

  resultsOf({ pulls }: DeliveryPlan): PullRequestResult[] {
    return pulls.map(({ title, items }, index) => {
      const record = this.at(index);
      return { url: record.url ?? null, title, items, state: pullStateOf(record), reason: record.reason };
    });
  }

  private seqOf(index: number): number {
    return this.latest.get(index)?.seq ?? 0;
  }
}

/** One for each pull request of the split, as it is now. */
export async function pullRecordsOf(ledger: Ledger): Promise<PullRecord[]> {
  const { pulls = [] } = (await ledger.store.journal.read(deliveryKeys.plan)) ?? {};
  const records = await new PullRecords(ledger).refresh();
  return pulls.map((_, index) => records.at(index));
}

/** As Longhaul last saw them. Undefined for a batch that has not been delivered. */
export async function pullRequestsOf(ledger: Ledger): Promise<PullRequestResult[] | undefined> {
  const plan = await ledger.store.journal.read(deliveryKeys.plan);
  return plan && (await new PullRecords(ledger).refresh()).resultsOf(plan);
}

/** Throws unless the batch has ended and has a branch to deliver. */
export async function deliverablePlanOf(ledger: Ledger): Promise<BatchPlan> {
  const { batchId, store } = ledger;
  const plan = await ledger.plan();
  if (plan.parts)
    throw new UserError(
      `${batchId} has a batch for each repository. Deliver those: ${some(plan.parts.map((part) => part.batchId))}.`,
    );
  if (plan.branch === null) throw new UserError(`The batch ${batchId} worked without isolation, so it has no branch.`);
  if (plan.rehearsal) throw new UserError(`The batch ${batchId} was a rehearsal, which delivers nothing.`);
  if (!(await store.journal.exists(batchKeys.ending))) throw new UserError(`The batch ${batchId} has not ended.`);
  const retry = await store.journal.read(batchKeys.retriedAs);
  if (retry !== undefined && !(await store.journal.exists(deliveryKeys.plan)))
    throw new UserError(`${batchId} has been retried as ${retry}. Deliver that one, which has the work of both.`);
  return plan;
}

/** Each names a ledger of one item. */
export async function fixIdsOf(ledger: Ledger): Promise<string[]> {
  return (await pullRecordsOf(ledger)).flatMap(({ fixes }) => fixes);
}
