import type { ItemStatus } from '../../../core/batch-api';
import { isSuccess } from '../../../core/batch-progress';
import type { ItemProgress } from '../../../core/batch-state';
import type { BranchChecked } from '../../../core/batch-transitions';
import { hasEnded, type ItemOutcome, type ItemRecord } from '../../../core/item-record';
import { advanceItem } from '../../../core/item-transitions';
import { itemJobOf, progressOf } from '../item/steps';
import { playbookOf } from '../learning/playbook';
import type { Batch } from '../state/batches';
import { countsOf } from './branch-check';

/**
 * Once every item has ended, sends back those that failed before the playbook last grew, and those that were skipped for
 * want of an item that has since succeeded. Each record is written once, so a retry finds the same ones sent back.
 */
export async function sendBackFailures(batch: Batch): Promise<BranchChecked> {
  const { ledger, plan } = batch;
  const { number: version } = await playbookOf(batch).current();
  const superseded = new Set(plan.items.map(({ supersedes }) => supersedes));
  const statuses = new Map<number, ItemStatus>();
  const repairs: ItemProgress[] = [];
  const hasSucceeded = (index: number): boolean => isSuccess(statuses.get(index) ?? 'failed', plan.job.allowUnchanged);

  function outcomeFor(index: number, { isBlocked, playbookVersion = version }: ItemRecord): ItemOutcome | undefined {
    if (superseded.has(index)) return undefined;
    if (isBlocked) return plan.items[index]?.dependsOn.every(hasSucceeded) ? { kind: 'unblocked' } : undefined;
    return playbookVersion < version ? { kind: 'playbook_grew' } : undefined;
  }

  for (const index of plan.items.keys()) {
    let { seq, record } = await ledger.latestOf(index);
    if (!record) continue;
    const outcome = hasEnded(record) ? outcomeFor(index, record) : undefined;
    const next = outcome && advanceItem(record, outcome, itemJobOf(plan, index)).record;
    if (next?.standing === 'repair') record = await ledger.write({ index, seq: (seq += 1) }, next);
    if (hasEnded(record)) statuses.set(index, record.standing);
    else if (record.standing === 'repair') repairs.push(progressOf(plan, { index, seq }, record));
  }
  return { counts: countsOf([...statuses.values()]), repairs };
}
