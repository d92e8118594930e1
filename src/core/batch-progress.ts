// How far a batch has come, and where that pace leads.
import type { Counts, ItemStatus, Projection } from './batch-api';
import type { DeliveryProgress } from './delivery';
import type { Spend } from './spend';

export const NO_ITEMS: Counts = { merged: 0, done: 0, unchanged: 0, failed: 0, conflict: 0, skipped: 0 };

export function endedIn(counts: Counts): number {
  return Object.values(counts).reduce((a, b) => a + b);
}

export function addCounts<T extends Counts | DeliveryProgress['counts']>(a: T, b: T): T {
  const sums: Record<string, number> = {};
  for (const [name, count] of [...Object.entries(a), ...Object.entries(b)]) sums[name] = (sums[name] ?? 0) + count;
  return sums as T;
}

/** Such as "3 merged, 1 failed". */
export function totalsOf(counts: Counts): string {
  return Object.entries(counts)
    .flatMap(([status, count]) => (count > 0 ? `${count} ${status}` : []))
    .join(', ');
}

export function isSuccess(status: ItemStatus, allowUnchanged = false): boolean {
  return status === 'merged' || status === 'done' || (status === 'unchanged' && allowUnchanged);
}

/** Undefined until an item has ended. `busyMs` is the time that items have taken, added up. */
export function project(
  { counts, spend }: { readonly counts: Counts; readonly spend: Spend },
  plan: { readonly total: number; readonly concurrency: number },
  busyMs: number,
  now: number,
): Projection | undefined {
  const ended = endedIn(counts);
  if (ended === 0) return undefined;
  const finishAt = now + Math.round((busyMs / ended) * Math.ceil((plan.total - ended) / plan.concurrency));
  return { costUsd: (spend.costUsd / ended) * plan.total, finishAt };
}
