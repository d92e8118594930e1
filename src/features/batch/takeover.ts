import { SessionStore } from '../../agent/state/session-store';
import type { TakenOver, Takeover } from '../../core/batch-ports';
import { hasEnded, type ItemRecord, NEW_ITEM } from '../../core/item-record';
import { addSpend, NO_SPEND, type Spend } from '../../core/spend';
import type { Batch } from './batches';
import { placeName } from './ledger';
import { familyOf, storedSpendOf } from './stored-spend';

/**
 * Takes an item from a host that was lost, by writing its next record. A record can be written once, so whatever that
 * host has to say afterwards is refused. Whatever it said before counts, though the workflow never heard of it.
 */
export async function takeOverItem(batch: Batch, takeover: Takeover): Promise<TakenOver> {
  const { index, seq: known, by, isCancelled } = takeover;
  const { ledger } = batch;
  let record = (await ledger.read({ index, seq: known })) ?? NEW_ITEM;
  const { costUsd } = record;
  let spend = NO_SPEND;
  for (let seq = known; ; seq += 1) {
    // The host may have been lost between an item's last record and the note that it is the last.
    if (hasEnded(record)) await ledger.write({ index, seq }, record);
    if (hasEnded(record)) return { index, seq, spend, standing: record.standing };
    if (record.standing === 'ready') return { index, seq, spend, standing: 'ready' };
    if (record.takenBy === by) return { index, seq, spend };
    const next = { index, seq: seq + 1 };
    record =
      (await ledger.read(next)) ??
      (await ledger.write(next, {
        ...(await (isCancelled ? givenUp : moved)(batch, index, record)),
        takenBy: by,
        costUsd: costUsd + spend.costUsd,
      }));
    if (record.standing === 'in_session') spend = addSpend(spend, await spendOf(batch, record));
    if (record.takenBy === by && !isCancelled) ledger.notify(`Item ${index + 1} has moved: its host was lost.`);
  }
}

async function moved({ ledger, host, remote }: Batch, index: number, record: ItemRecord): Promise<ItemRecord> {
  const { sessionId, moves = [] } = record;
  const hasOpened = sessionId !== undefined && (await new SessionStore(host, sessionId).latest.get()) !== undefined;
  const kept = { ...record, host: host.queue, sessionId: hasOpened ? sessionId : undefined };
  // The work that the merge queue sent back is a repair's checkpoint.
  if (record.repair || record.standing === 'repair')
    return { ...kept, standing: 'repair', moves: [...moves, 'checkpoint'] };
  const published = await remote?.publishedAs(placeName(ledger.batchId, index, record));
  if (published ?? record.work) return { ...kept, ...published, standing: 'moved', moves: [...moves, 'checkpoint'] };
  return { ...NEW_ITEM, host: host.queue, standing: 'moved', moves: [...moves, 'start'] };
}

async function givenUp({ ledger, remote }: Batch, index: number, record: ItemRecord): Promise<ItemRecord> {
  const published = await remote?.publishedAs(placeName(ledger.batchId, index, record));
  const reason = 'Its host was lost, and the batch was stopped before it could go on.';
  return { ...record, standing: 'skipped', reason, ref: published?.ref ?? record.ref };
}

async function spendOf({ host }: Batch, { sessionId = '' }: ItemRecord): Promise<Spend> {
  return storedSpendOf(host, await familyOf(host, { id: sessionId }));
}
