// What the ledgers of a chain of retries hold, with each item's attempts brought together.
import type { ItemStatus } from '../../../core/batch-api';
import { hasEnded, type ItemRecord } from '../../../core/item-record';
import type { Storage } from '../../../platform/store/storage';
import { identityOfItem, type PlannedItem } from '../job/order';
import type { BatchPlan } from '../state/batch-plan';
import { reasonOf } from '../state/item-results';
import { type BatchEnding, batchKeys } from '../state/journal-keys';
import { Ledger } from '../state/ledger';

/** In a bucket, each read is a round trip. */
const READ_TOGETHER = 32;

export async function mapTogether<T, U>(all: readonly T[], read: (one: T) => Promise<U>): Promise<U[]> {
  const results: U[] = [];
  for (let from = 0; from < all.length; from += READ_TOGETHER)
    results.push(...(await Promise.all(all.slice(from, from + READ_TOGETHER).map(read))));
  return results;
}

export interface StoredBatch {
  readonly ledger: Ledger;
  readonly plan: BatchPlan;
  readonly ending?: BatchEnding;
  /** Set for a part of a batch with `repos`. */
  readonly repo?: string;
}

async function findBatch(storage: Storage, id: string | undefined, repo?: string): Promise<StoredBatch | undefined> {
  const ledger = id === undefined ? undefined : new Ledger(storage, id);
  const plan = await ledger?.findPlan();
  return ledger && plan && { ledger, plan, repo, ending: await ledger.store.journal.read(batchKeys.ending) };
}

/** The batch with those that it retries and those that retry it, oldest first, as far as they are still stored. */
export async function chainOf(storage: Storage, id: string): Promise<{ chain: StoredBatch[]; last: StoredBatch }> {
  const ledger = new Ledger(storage, id);
  let last: StoredBatch = {
    ledger,
    plan: await ledger.plan(),
    ending: await ledger.store.journal.read(batchKeys.ending),
  };
  const chain = [last];
  // The id of a batch that has been collected may have been used again.
  const isNew = (one: StoredBatch | undefined): one is StoredBatch =>
    one !== undefined && !chain.some(({ plan }) => plan.runId === one.plan.runId);
  const retryOf = (one: StoredBatch): Promise<string | undefined> => one.ledger.store.journal.read(batchKeys.retriedAs);
  for (let first = last, before; isNew((before = await findBatch(storage, first.plan.earlier?.id))); first = before) {
    if ((await retryOf(before)) !== first.ledger.batchId) break;
    chain.unshift(before);
  }
  for (let next; isNew((next = await findBatch(storage, await retryOf(last)))) && next.plan.earlier; last = next)
    chain.push(next);
  return { chain, last };
}

/** The batches that have the items: itself, or those of its repositories that have begun. */
export async function partsOf(storage: Storage, batch: StoredBatch): Promise<StoredBatch[]> {
  const { parts } = batch.plan;
  if (!parts) return [batch];
  return (await mapTogether(parts, ({ batchId, repo }) => findBatch(storage, batchId, repo))).flatMap(
    (part) => part ?? [],
  );
}

/** An item in one round of one batch. All the records' logs and diffs together may not fit in memory. */
export interface ItemAttempt extends Pick<ItemRecord, 'costUsd' | 'reason' | 'at'> {
  readonly batch: StoredBatch;
  readonly planned: PlannedItem;
  readonly index: number;
  /** Of its latest record, or 0. */
  readonly seq: number;
  readonly status: ItemStatus | 'pending';
  readonly sessionIds: readonly string[];
}

/** By item, in the order in which they were first planned, and for each the oldest first. */
export async function attemptsByItem(batches: readonly StoredBatch[]): Promise<ItemAttempt[][]> {
  const byItem = new Map<string, ItemAttempt[]>();
  for (const batch of batches) {
    const read = ([index, planned]: [number, PlannedItem]): Promise<ItemAttempt> => attemptAt(batch, index, planned);
    for (const attempt of await mapTogether([...batch.plan.items.entries()], read)) {
      const key = JSON.stringify([batch.repo, identityOfItem(attempt.planned.item)]);
      byItem.set(key, [...(byItem.get(key) ?? []).filter(({ seq }) => seq > 0), attempt]);
    }
  }
  return [...byItem.values()];
}

async function attemptAt(batch: StoredBatch, index: number, planned: PlannedItem): Promise<ItemAttempt> {
  const sessionIds = new Set<string>();
  let [seq, record]: [number, ItemRecord | undefined] = [0, undefined];
  for (let next; (next = await batch.ledger.read({ index, seq: seq + 1 })); seq += 1) {
    record = next;
    if (record.sessionId) sessionIds.add(record.sessionId);
  }
  const { costUsd = 0, at } = record ?? {};
  return { batch, planned, index, seq, costUsd, at, sessionIds: [...sessionIds], ...outcomeOf(batch, record) };
}

function outcomeOf({ ending }: StoredBatch, record: ItemRecord | undefined): Pick<ItemAttempt, 'status' | 'reason'> {
  if (record && hasEnded(record)) return { status: record.standing, reason: reasonOf(record) };
  if (ending) return { status: 'skipped', reason: 'The batch did not get to it.' };
  if (!record) return { status: 'pending', reason: 'It has not been started.' };
  const reason = record.standing === 'ready' ? 'It has yet to be merged.' : reasonOf(record) || 'It has been started.';
  return { status: 'pending', reason };
}
