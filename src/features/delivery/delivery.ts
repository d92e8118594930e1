import { SecretScope } from '../../agent/session/secret-scope';
import type { ChildSpec } from '../../agent/state/child-specs';
import type { DeliverOptions } from '../../core/delivery';
import type { PullRecord } from '../../core/delivery-state';
import type { Forge } from '../../engines/forges/forge';
import type { CommitRange } from '../../platform/git/commits';
import { redacted } from '../../platform/secrets/redaction';
import type { IsolatedBatch } from '../batch/state/batches';
import type { CommitSources } from './branch-commits';
import type { DeliveryPlan, PlannedPull, PullRecords } from './delivery-store';

/** What it takes to split a branch and to check its parts. It needs no forge. */
export interface DeliveredBranch {
  readonly batch: IsolatedBatch;
  readonly sources: CommitSources;
  readonly options: DeliverOptions;
  /** One time that the batch is delivered. */
  readonly runId: string;
}

/** A delivery whose branch has been split, as a worker holds it. */
export interface Delivery extends DeliveredBranch {
  readonly plan: DeliveryPlan;
  readonly records: PullRecords;
  /** With the token as it is now, which may have been renewed. */
  openForge(this: void): Promise<Forge>;
  /** What the session of a fix has in common with those of the items. */
  briefForFix(signal: AbortSignal): Promise<ChildSpec>;
}

/**
 * What must outlast a `git gc` in the user's repository: the next commit to be pushed, an agent's rework, and the two
 * commits that a fix starts from, which were fetched without a ref.
 */
export const KEPT_COMMITS = ['push', 'rework', 'head', 'base'] as const;
type KeptCommit = (typeof KEPT_COMMITS)[number];

/** Without a pull request, it names the ref of the whole branch. */
export function keptName(batchId: string, pull?: number, kind?: KeptCommit): string {
  return pull === undefined ? `${batchId}-delivered` : `${batchId}-pull-${pull + 1}-${kind}`;
}

/** One pull request of a delivery, for the length of one attempt. */
export class Pull {
  /** As this attempt knows it. If another has written since, `update` throws. */
  record: PullRecord;

  constructor(
    readonly delivery: Delivery,
    readonly index: number,
    readonly planned: PlannedPull,
    readonly signal: AbortSignal,
  ) {
    this.record = delivery.records.at(index);
  }

  static allOf(delivery: Delivery, signal: AbortSignal): Pull[] {
    return delivery.plan.pulls.map((planned, index) => new Pull(delivery, index, planned, signal));
  }

  /** For the user. */
  get name(): string {
    return this.record.url ?? `"${this.planned.title}"`;
  }

  get branch(): string {
    return this.record.branch ?? this.planned.branch;
  }

  get baseBranch(): string {
    return this.record.baseBranch ?? this.delivery.plan.base;
  }

  /** A check that was cut short has not failed, so nothing is recorded after a cancellation. */
  async update(record: PullRecord): Promise<void> {
    this.signal.throwIfAborted();
    this.record = await this.delivery.records.write(this.index, this.record, record);
  }

  /** It cannot be opened. */
  async fail(reason: string, record = this.record): Promise<void> {
    await this.update({ ...record, status: 'failed', reason });
    this.delivery.batch.ledger.store.notify(`${this.name} could not be opened. ${reason}`);
  }

  failOnBase(why = '', record = this.record): Promise<void> {
    return this.fail(`It does not hold on ${this.baseBranch}. ${why}`, record);
  }

  async keep(kind: KeptCommit, work: CommitRange): Promise<void> {
    const { repository, ledger } = this.delivery.batch;
    await repository.keep(keptName(ledger.batchId, this.index, kind), work);
  }
}

/** The commit of a branch on the forge, which the repository then has. */
export async function fetchTip({ openForge, batch }: Delivery, branch: string): Promise<string | undefined> {
  const forge = await openForge();
  return (await forge.fetch(batch.repository.layout.git, [branch])).get(branch);
}

/** For text that goes to the forge or comes from it. Mask before you cut: half of a secret is not known for one. */
export async function maskerOf({ host, plan }: IsolatedBatch): Promise<(text: string) => string> {
  const secrets = await new SecretScope(host.environments, plan.brief.heritage).known();
  return (text) => redacted(text, secrets);
}
