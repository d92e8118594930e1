import { isSuccess } from '../../../core/batch-state';
import type { ReportData, ReportItem } from './data';

export type Status = ReportItem['status'];

/** In the order of the bar and the filters. */
const STATUSES = [
  'merged',
  'done',
  'failed',
  'conflict',
  'unchanged',
  'skipped',
  'pending',
] as const satisfies Status[];

export const STANDING: Record<Status, 'success' | 'failure' | 'undone' | 'open'> = {
  merged: 'success',
  done: 'success',
  failed: 'failure',
  conflict: 'failure',
  unchanged: 'undone',
  skipped: 'undone',
  pending: 'open',
};

export function hasSucceeded({ status }: ReportItem, { allowUnchanged }: ReportData): boolean {
  return status !== 'pending' && isSuccess(status, allowUnchanged);
}

export function tally(items: readonly ReportItem[]): { status: Status; count: number }[] {
  return STATUSES.map((status) => ({ status, count: items.filter((item) => item.status === status).length })).filter(
    ({ count }) => count > 0,
  );
}
