import type { Host } from '../../agent/session/session';
import { UserError } from '../../core/errors';
import { checkOut, refusingRemote } from './clones';
import { briefFor } from './common-brief';
import { Ledger } from './ledger';

/** Each host works out the items' rights for itself, so that its own settings and caps hold. */
export async function joinBatch(host: Host, batchId: string, signal: AbortSignal): Promise<void> {
  const ledger = new Ledger(host, batchId);
  const { job, runId, base, baseRef } = await ledger.plan();
  try {
    const { cwd } = await refusingRemote(
      checkOut(host, job.repo ?? '', { runId, batchId }, { from: baseRef, planned: base }),
    );
    await ledger.keepBrief(host.queue, await briefFor(host, ledger.store, runId, { ...job, cwd }, signal));
  } catch (error) {
    if (error instanceof UserError) ledger.store.notify(`The host ${host.queue} takes no items. ${error.message}`);
    throw error;
  }
}
