import type { ItemStatus } from '../../../core/batch-api';

/** All that the report shows. Any text in it may come from a user, a model or a command. */
export interface ReportData {
  readonly batchId: string;
  readonly link?: string;
  readonly prompt: string;
  readonly cwd: string;
  readonly branch: string | null;
  /** An `unchanged` item is then a success. */
  readonly allowUnchanged?: boolean;
  /** With what belongs to no item, such as a gathering stage. By default, the sum of the items. */
  readonly costUsd?: number;
  /** What went wrong apart from the items, such as the final check. */
  readonly problem?: string;
  /** What the user should know, though it failed nothing. */
  readonly warnings?: readonly string[];
  readonly gathered?: string;
  readonly items: readonly ReportItem[];
}

export interface ReportItem {
  readonly item: string;
  /** `pending` until it has ended. */
  readonly status: ItemStatus | 'pending';
  /** One or two sentences. It may hold the item's own text, paths and numbers. */
  readonly reason: string;
  /** Whether `verify` passed before any work was done. */
  readonly baseline?: 'passing' | 'failing';
  readonly costUsd: number;
  /** The agent's last words. */
  readonly answer?: string;
  /** A unified diff, already cut to a bounded length. */
  readonly diff?: string;
  /** The output of the last check, already cut to a bounded length. It may hold terminal escapes. */
  readonly log?: string;
  /** The git ref that holds work that was not merged. */
  readonly ref?: string;
  /** Into the Temporal Web UI. */
  readonly link?: string;
}
