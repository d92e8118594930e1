// When failures show that the job itself is at fault, so that a batch pauses before it pays for more of them.
import type { Counts } from './batch-api';
import { plural } from './text';

const SPIKE_WINDOW = 20;
/** Of the canary, or of the latest items. */
const HALTING_SHARE = 0.5;
/** So many failures of one kind in a row show that the job is at fault. It takes fewer while no item has succeeded. */
const HALTING_STREAK = { atFirst: 3, later: 5 };

export interface FailureTrend {
  /** Whether each of the latest items failed. */
  readonly recent: readonly boolean[];
  /** The failures of one kind with which the latest items ended. */
  readonly streak?: { readonly digest: string; readonly length: number };
  /** The kind of failure that it last halted for. Whoever resumed it has seen that. */
  readonly lastHaltDigest?: string;
}

/** `digest` is the same for items that failed alike. */
export function trendAfter({ recent, streak }: FailureTrend, hasFailed: boolean, digest?: string): FailureTrend {
  const length = streak && streak.digest === digest ? streak.length + 1 : 1;
  return { recent: [...recent, hasFailed].slice(-SPIKE_WINDOW), streak: digest ? { digest, length } : undefined };
}

/** A failed canary, a spike of failures, or a streak of those like the latest, whose `reason` this is. */
export function whyHalt(
  { counts, recent, streak, lastHaltDigest }: FailureTrend & { readonly counts: Counts },
  { canary, ended, hasSuccess, reason }: { canary: number; ended: number; hasSuccess: boolean; reason?: string },
): string | undefined {
  const failed = counts.failed + counts.conflict;
  if (ended === canary && failed >= canary * HALTING_SHARE)
    return `${failed} of the canary's ${plural(canary, 'item')} failed.`;
  const lately = recent.filter(Boolean).length;
  if (recent.length === SPIKE_WINDOW && lately >= SPIKE_WINDOW * HALTING_SHARE)
    return `${lately} of the last ${SPIKE_WINDOW} items failed.`;
  if (!streak || reason === undefined || streak.digest === lastHaltDigest) return undefined;
  const isLong = streak.length >= HALTING_STREAK[hasSuccess ? 'later' : 'atFirst'];
  return isLong ? `${streak.length} items in a row failed alike: ${reason}` : undefined;
}
