import { SessionStore } from '../../agent/state/session-store';
import type { TakenOver, Takeover } from '../../core/batch-ports';
import { hasEnded, type ItemRecord, NEW_ITEM } from '../../core/item-record';
import { addSpend, NO_SPEND } from '../../core/spend';
import type { Batch } from './batches';
import { placeName } from './ledger';
import { familyOf, storedSpendOf } from './stored-spend';

/**
 * Takes an item from a host that was lost, by writing its next record. A record can be written once, so whatever that
 * host has to say afterwards is refused. Whatever it said before counts, though the workflow never heard of it.
 */
export async function takeOverItem(batch: Batch, takeover: Takeover): Promise<TakenOver> {
  const { index, seq: known, by, isCancelled } = takeover;
  const { host, ledger } = batch;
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
    const taken = { takenBy: by, costUsd: costUsd + spend.costUsd };
    record =
      (await ledger.read(next)) ??
      (await ledger.write(next, { ...afterHostLoss(record, await lossOf(batch, takeover, record)), ...taken }));
    if (record.standing === 'in_session')
      spend = addSpend(spend, await storedSpendOf(host, await familyOf(host, { id: record.sessionId ?? '' })));
    if (record.takenBy === by && !isCancelled) ledger.notify(`Item ${index + 1} has moved: its host was lost.`);
  }
}

async function lossOf(
  { host, remote }: Pick<Batch, 'host' | 'remote'>,
  { batchId, index, isCancelled = false }: Takeover,
  record: ItemRecord,
): Promise<HostLost> {
  const { sessionId } = record;
  const hasOpened = sessionId !== undefined && (await new SessionStore(host, sessionId).latest.get()) !== undefined;
  const published = await remote?.publishedAs(placeName(batchId, index, record));
  return { kind: 'host_lost', host: host.queue, hasOpened, published, isCancelled };
}

export interface HostLost {
  readonly kind: 'host_lost';
  /** The queue of the host that takes the item. */
  readonly host: string;
  /** Its session has stored a conversation that another can resume. */
  readonly hasOpened: boolean;
  /** Its last checkpoint. */
  readonly published?: Pick<ItemRecord, 'work' | 'ref'>;
  /** The batch is ending, so the item is taken only to be stopped. */
  readonly isCancelled: boolean;
}

function afterHostLoss(record: ItemRecord, { host, hasOpened, published, isCancelled }: HostLost): ItemRecord {
  if (isCancelled) {
    const reason = 'Its host was lost, and the batch was stopped before it could go on.';
    return { ...record, standing: 'skipped', reason, ref: published?.ref ?? record.ref };
  }
  const { sessionId, moves = [] } = record;
  const moved: ItemRecord = {
    ...record,
    host,
    sessionId: hasOpened ? sessionId : undefined,
    moves: [...moves, 'checkpoint'],
  };
  // The work that the merge queue sent back is a repair's checkpoint.
  if (record.repair || record.standing === 'repair') return { ...moved, standing: 'repair' };
  if (published ?? record.work) return { ...moved, ...published, standing: 'moved' };
  return { ...NEW_ITEM, host, standing: 'moved', moves: [...moves, 'start'] };
}
