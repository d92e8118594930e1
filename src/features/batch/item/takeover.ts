import { SessionStore } from '../../../agent/state/session-store';
import type { TakenOver, Takeover } from '../../../core/batch-ports';
import { hasEnded, type ItemRecord, NEW_ITEM } from '../../../core/item-record';
import { advanceItem } from '../../../core/item-transitions';
import { addSpend, NO_SPEND } from '../../../core/spend';
import type { Batch } from '../state/batches';
import { itemName } from '../state/ledger';
import { familyOf, storedSpendOf } from '../state/stored-spend';
import { itemJobOf } from './steps';

/**
 * Takes an item from a host that was lost, by writing its next record. A record can be written once, so whatever that
 * host has to say afterwards is refused. Whatever it said before counts, though the workflow never heard of it.
 */
export async function takeOverItem(batch: Batch, takeover: Takeover): Promise<TakenOver> {
  const { index, seq: known, by, isCancelled } = takeover;
  const { host, ledger, plan, remote } = batch;
  let record = (await ledger.read({ index, seq: known })) ?? NEW_ITEM;
  const { costUsd } = record;
  let spend = NO_SPEND;
  async function takenRecord(): Promise<ItemRecord> {
    const { sessionId } = record;
    const hasOpened = sessionId !== undefined && (await new SessionStore(host, sessionId).latest.get()) !== undefined;
    const published = await remote?.publishedAs(itemName(ledger.batchId, index, record.moves?.length));
    const outcome = { kind: 'host_lost', host: host.queue, hasOpened, published, isCancelled } as const;
    const after = advanceItem(record, outcome, itemJobOf(plan, index)).record;
    return { ...after, takenBy: by, costUsd: costUsd + spend.costUsd };
  }

  for (let seq = known; ; seq += 1) {
    // The host may have been lost between an item's last record and the note that it is the last.
    if (hasEnded(record)) await ledger.write({ index, seq }, record);
    if (hasEnded(record)) return { index, seq, spend, standing: record.standing };
    if (record.standing === 'ready') return { index, seq, spend, standing: 'ready' };
    if (record.takenBy === by) return { index, seq, spend };
    record = await ledger.once({ index, seq: seq + 1 }, takenRecord);
    if (record.standing === 'in_session')
      spend = addSpend(spend, await storedSpendOf(host, await familyOf(host, { id: record.sessionId ?? '' })));
    if (record.takenBy === by && !isCancelled) ledger.store.notify(`Item ${index + 1} has moved: its host was lost.`);
  }
}
