import { LRUCache } from 'lru-cache';
import { repositoryAt } from '../../agent/session/host-git';
import type { Host } from '../../agent/session/session';
import { SessionStore } from '../../agent/state/session-store';
import { oneLine } from '../../core/text';
import type { Remote } from '../../platform/checkouts/remote';
import type { Repository } from '../../platform/checkouts/repository';
import { cloneOf } from './clones';
import { startOf } from './commits';
import { JobChecks } from './job-checks';
import { JobCommandRunner } from './job-commands';
import { type BatchPlan, checksName, Ledger } from './ledger';

const MAX_CACHED_BATCHES = 16;
const REMINDER_MS = 600_000;

/** A batch, as a worker holds it. */
export interface Batch {
  readonly host: Host;
  readonly ledger: Ledger;
  readonly plan: BatchPlan;
  /** Undefined without isolation. */
  readonly repository: Repository | undefined;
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

/** For the commands that are no one item's. */
export function commandsOf({ host, ledger, plan }: Batch, signal: AbortSignal): JobCommandRunner {
  return new JobCommandRunner(host, new SessionStore(host, checksName(ledger.batchId)), plan.brief.heritage, signal);
}

export function checksOf(batch: IsolatedBatch, signal: AbortSignal): JobChecks {
  return new JobChecks(batch.repository, batch.plan, commandsOf(batch, signal), (text) => batch.ledger.warn(text));
}

export function tipOf({ repository, remote, plan }: IsolatedBatch): Promise<string | undefined> {
  return (remote ?? repository).tipOf(plan.branch);
}

/** False if someone else has moved the branch. */
export function moveBranch(
  { repository, remote, plan }: IsolatedBatch,
  from: string,
  to: string,
  term: number,
): Promise<boolean> {
  return remote ? remote.moveBranch(plan.branch, from, to, term) : repository.moveBranch(plan.branch, from, to);
}

/** The batches that a worker has served lately, so that an item's work does not grow with the size of its plan. */
export class Batches {
  private readonly byId = new LRUCache<string, Batch>({ max: MAX_CACHED_BATCHES });

  constructor(private readonly host: Host) {}

  async of({ batchId }: { batchId: string }): Promise<Batch> {
    const batch = this.byId.get(batchId) ?? (await this.load(batchId));
    this.byId.set(batchId, batch);
    await batch.repository?.pool.create();
    return batch;
  }

  /** The id of a batch that has been collected may be used again. */
  forget({ batchId }: { batchId: string }): void {
    this.byId.delete(batchId);
  }

  private async load(batchId: string): Promise<Batch> {
    const { host } = this;
    const ledger = new Ledger(host, batchId);
    const plan = await ledger.planOn(host.queue);
    if (plan.job.repo) {
      const clone = await cloneOf(host, plan.job.repo, { runId: plan.runId, batchId });
      clone.remote.onFault = reminder(ledger, host.queue);
      return { host, ledger, plan, ...clone };
    }
    if (plan.branch === null) return { host, ledger, plan, repository: undefined };
    const repository = await repositoryAt(host, { ...plan.brief.heritage, root: plan.brief.root }, batchId);
    const base = plan.base ?? (await startOf(repository.layout.git, plan.branch, batchId)) ?? (await repository.head());
    return { host, ledger, plan: { ...plan, base }, repository };
  }
}

/** A batch that waits for its remote would otherwise just seem to hang. */
function reminder(ledger: Ledger, queue: string): Remote['onFault'] {
  let dueAt = 0;
  return ({ message }) => {
    if (Date.now() < dueAt) return;
    dueAt = Date.now() + REMINDER_MS;
    ledger.notify(`The host ${queue} waits for the remote, and keeps trying. ${oneLine(message, 500)}`);
  };
}
