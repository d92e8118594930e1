import { LRUCache } from 'lru-cache';
import { oneLine } from '../../core/text';
import { repositoryAt } from '../../session/host-git';
import { type Host, Session } from '../../session/session';
import type { Remote } from '../../platform/git/remote';
import type { Repository } from '../../platform/git/repository';
import { type BatchPlan, Ledger } from './ledger';
import { cloneOf } from './clones';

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

/** The batches that a worker has served lately, so that an item's work does not grow with the size of its plan. */
export class Batches {
  private readonly byId = new LRUCache<string, Batch>({ max: MAX_CACHED_BATCHES });

  constructor(private readonly host: Host) {}

  async of({ batchId }: { batchId: string }): Promise<Batch> {
    const batch = this.byId.get(batchId) ?? (await this.load(batchId));
    this.byId.set(batchId, batch);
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
      const clone = await cloneOf(host, plan.job.repo, plan.runId);
      clone.remote.onFault = reminder(new Session(host, batchId));
      return { host, ledger, plan, ...clone };
    }
    return {
      host,
      ledger,
      plan,
      repository: plan.branch === null ? undefined : await repositoryAt(host, plan.brief.root),
    };
  }
}

/** A batch that waits for its remote would otherwise just seem to hang. */
function reminder(session: Session): Remote['onFault'] {
  let dueAt = 0;
  return ({ message }) => {
    if (Date.now() < dueAt) return;
    dueAt = Date.now() + REMINDER_MS;
    session.notify(`The host ${session.host.queue} waits for the remote, and keeps trying. ${oneLine(message, 500)}`);
  };
}
