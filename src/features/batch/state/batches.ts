import { LRUCache } from 'lru-cache';
import { type WorkerHost, repositoryAt } from '../../../agent/session/host';
import { UserError } from '../../../core/errors';
import type { KeptWork } from '../../../core/item-record';
import { oneLine } from '../../../core/text';
import type { Remote } from '../../../platform/checkouts/remote';
import type { Repository } from '../../../platform/checkouts/repository';
import type { CommitRange } from '../../../platform/git/commits';
import type { Storage } from '../../../platform/store/storage';
import { startOf } from '../job/commit-message';
import type { BatchPlan } from './batch-plan';
import { cloneOf } from './clones';
import { Ledger } from './ledger';

const MAX_CACHED_BATCHES = 16;
const REMINDER_MS = 600_000;

/** A batch calls no model and no tool: its items' sessions do. */
type BatchHost = Pick<WorkerHost, keyof Storage | 'queue' | 'environments' | 'supervisor'>;

/** A batch, as a worker holds it. */
export interface Batch {
  readonly host: BatchHost;
  readonly ledger: Ledger;
  readonly plan: BatchPlan;
  /** Undefined without isolation. */
  readonly repository?: Repository;
  /** With a `repo`. It has the branch, and `repository` is its clone. */
  readonly remote?: Remote;
}

export interface IsolatedBatch extends Batch {
  readonly plan: BatchPlan & { readonly branch: string; readonly base: string };
  readonly repository: Repository;
}

export function isIsolated(batch: Batch): batch is IsolatedBatch {
  return batch.repository !== undefined;
}

export async function tipOf({ repository, remote, plan }: IsolatedBatch): Promise<string | undefined> {
  return plan.followUp ? plan.base : (remote ?? repository).tipOf(plan.branch);
}

export async function existingTipOf(batch: IsolatedBatch): Promise<string> {
  const tip = await tipOf(batch);
  if (!tip) throw new UserError(`The branch ${batch.plan.branch} is gone. Create it again.`);
  return tip;
}

/** Puts work that is not on the branch under a ref beside it. */
export async function keepWork(
  { repository, remote }: IsolatedBatch,
  name: string,
  work: CommitRange,
): Promise<KeptWork> {
  return remote ? remote.publish(name, work) : { work, ref: await repository.keep(name, work) };
}

/** Finds the plan's repository, and clones it if this host has yet to. */
export async function openBatch(host: BatchHost, ledger: Ledger, plan: BatchPlan): Promise<Batch> {
  const { batchId } = ledger;
  const { job, runId, branch, brief } = plan;
  const batch = { host, ledger, plan };
  if (job.repo) {
    const { repository, remote } = await cloneOf(host, job.repo, { runId, batchId });
    // The work of a follow-up stays in this host's clone.
    return { ...batch, repository, remote: plan.followUp ? undefined : remote };
  }
  if (branch === null) return batch;
  const repository = await repositoryAt(host, { ...brief.heritage, root: brief.root }, batchId);
  const base = plan.base ?? (await startOf(repository.layout.git, branch, batchId)) ?? (await repository.head());
  return { ...batch, plan: { ...plan, base }, repository };
}

/** The batches that a worker has served lately, so that an item's work does not grow with the size of its plan. */
export class Batches {
  private readonly byId = new LRUCache<string, Batch>({ max: MAX_CACHED_BATCHES });

  constructor(private readonly host: BatchHost) {}

  async of({ batchId }: { batchId: string }): Promise<Batch> {
    const batch = this.byId.get(batchId) ?? (await this.load(batchId));
    this.byId.set(batchId, batch);
    await batch.repository?.pool.create();
    if (!batch.plan.rounds) return batch;
    // Any worker may have added a round.
    const { items, rounds } = await batch.ledger.plan();
    return { ...batch, plan: { ...batch.plan, items, rounds } };
  }

  /** The id of a batch that has been collected may be used again. */
  forget({ batchId }: { batchId: string }): void {
    this.byId.delete(batchId);
  }

  private async load(batchId: string): Promise<Batch> {
    const { host } = this;
    const ledger = new Ledger(host, batchId);
    const batch = await openBatch(host, ledger, await ledger.planOn(host.queue));
    let dueAt = 0;
    // A batch that waits for its remote would otherwise just seem to hang.
    if (batch.remote)
      batch.remote.onFault = ({ message }) => {
        if (Date.now() < dueAt) return;
        dueAt = Date.now() + REMINDER_MS;
        ledger.store.notify(`The host ${host.queue} waits for the remote, and keeps trying. ${oneLine(message, 500)}`);
      };
    return batch;
  }
}
