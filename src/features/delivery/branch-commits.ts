// The commits on a batch's branch, and the items that they came from. After a retry, those are of several batches.
import { UserError } from '../../core/errors';
import type { ItemRecord } from '../../core/item-record';
import type { Job } from '../../core/job';
import type { LoggedCommit, Repository } from '../../platform/checkouts/repository';
import { textOf } from '../../platform/files/raw-names';
import { diffTrees } from '../../platform/git/commits';
import { batchTrailerOf, itemOf } from '../batch/job/commit-message';
import type { PlannedItem } from '../batch/job/order';
import type { BatchPlan } from '../batch/state/batch-plan';
import { existingTipOf, type IsolatedBatch } from '../batch/state/batches';
import { Ledger } from '../batch/state/ledger';
import { type DeliveredCommit, deliveryKeys } from './delivery-store';

export interface CommitSource {
  readonly job: Job;
  readonly item: PlannedItem;
  /** The names of the items that it depends on. */
  readonly dependsOn: readonly string[];
  end(): Promise<ItemRecord | undefined>;
}

export class CommitSources {
  private readonly ledgers = new Map<string, Ledger>();

  constructor(private readonly batch: IsolatedBatch) {}

  async of({ source }: DeliveredCommit): Promise<CommitSource | undefined> {
    if (!source) return undefined;
    const plan = await this.planOf(source.batchId);
    const item = plan?.items[source.index];
    if (!item) return undefined;
    const dependsOn = item.dependsOn.flatMap((index) => plan.items[index]?.item ?? []);
    return { job: plan.job, item, dependsOn, end: () => this.ledgerOf(source.batchId).endOf(source.index) };
  }

  async allOf(commits: readonly DeliveredCommit[]): Promise<CommitSource[]> {
    const sources: (CommitSource | undefined)[] = [];
    for (const commit of commits) sources.push(await this.of(commit));
    return sources.filter((source) => source !== undefined);
  }

  /**
   * What is left to deliver, oldest first, and the earlier batches that deliver the rest. The user's own commits from
   * before the first batch, or from between a rehearsal and its real run, are no part of it, even if they are unpushed.
   */
  async undelivered(): Promise<{ commits: DeliveredCommit[]; earlier: string[] }> {
    const { plan, repository, ledger } = this.batch;
    const batchIds = [ledger.batchId];
    let start = plan.base;
    let usersTip: string | undefined;
    for (let { earlier } = plan; earlier;) {
      const before = earlier.id === undefined ? undefined : await this.planOf(earlier.id);
      if (!earlier.id || !before?.base)
        throw new UserError(
          `${ledger.batchId} is a retry, and the records of the batch before it are gone or too old.`,
        );
      batchIds.push(earlier.id);
      if (before.rehearsal && !plan.job.repo) usersTip = await repository.commitOf(before.baseRef ?? 'HEAD');
      ({ base: start, earlier } = before);
    }

    const delivered = new Set<string>();
    const earlier: string[] = [];
    for (const batchId of batchIds.slice(1)) {
      const { pulls = [] } = (await this.ledgerOf(batchId).store.journal.read(deliveryKeys.plan)) ?? {};
      for (const { id } of pulls.flatMap(({ commits }) => commits)) delivered.add(id);
      if (pulls.length > 0) earlier.push(batchId);
    }
    const commits: DeliveredCommit[] = [];
    for (const commit of await repository.log({ base: start, commit: await existingTipOf(this.batch) })) {
      const source = await this.sourceOf(commit, batchIds);
      const isUsers = !source && usersTip !== undefined && (await repository.contains(usersTip, commit.id));
      if (!isUsers && !delivered.has(commit.id)) commits.push({ ...commit, source });
    }
    if (commits.some(({ source, message }) => !source && message.includes(`${batchTrailerOf(ledger.batchId)}\n`)))
      throw new UserError(
        `The commits of ${ledger.batchId} do not name their items, so its checks cannot be told apart. Push ${plan.branch} yourself.`,
      );
    return { commits, earlier };
  }

  ledgerOf(batchId: string): Ledger {
    const ledger = this.ledgers.get(batchId) ?? new Ledger(this.batch.host, batchId);
    this.ledgers.set(batchId, ledger);
    return ledger;
  }

  private async sourceOf(commit: LoggedCommit, batchIds: readonly string[]): Promise<DeliveredCommit['source']> {
    for (const batchId of batchIds) {
      const index = itemOf(commit, (await this.planOf(batchId))?.runId ?? '');
      if (index !== undefined) return { batchId, index };
    }
    return undefined;
  }

  async planOf(batchId: string): Promise<BatchPlan | undefined> {
    return batchId === this.batch.ledger.batchId ? this.batch.plan : this.ledgerOf(batchId).findPlan();
  }
}

/** From the top of the repository, as a forge names them. */
export async function filesOf({ pool }: Repository, { parent, id }: DeliveredCommit): Promise<string[]> {
  return (await diffTrees(pool.git, parent, id)).map((change) => textOf(change.path));
}
