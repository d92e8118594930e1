import type { Host } from '../../agent/session/host';
import { UserError } from '../../core/errors';
import { checkOut, refusingRemote } from './clones';
import { Ledger } from './ledger';
import { commonSpecFor } from './planning';

/** Each host works out the items' rights for itself, so that its own settings and caps hold. */
export async function joinBatch(host: Host, batchId: string, signal: AbortSignal): Promise<void> {
  const ledger = new Ledger(host, batchId);
  const { job, runId, base, baseRef } = await ledger.plan();
  try {
    const start = { from: baseRef, planned: base };
    const { cwd } = await refusingRemote(checkOut(host, job.repo ?? '', { runId, batchId }, start));
    await ledger.keepSpecOf(host.queue, await commonSpecFor(host, ledger.store, runId, { ...job, cwd }, signal));
  } catch (error) {
    if (error instanceof UserError) ledger.store.notify(`The host ${host.queue} takes no items. ${error.message}`);
    throw error;
  }
}
