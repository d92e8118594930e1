import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, messageOf, StoreError } from '../../core/errors';

const RETRY_MS = 200;

/** Git gives no error code, and for some writes no cause either. */
const GIT_FOUND_NO_ROOM = /No space left on device|quota exceeded|Out of diskspace|unable to write (new.index )?file/i;

/** Also true of what is beside the records on the store's disk, such as a worktree. The work is not to blame. */
export function isStoreFault(error: unknown): boolean {
  const isFull = ['ENOSPC', 'EDQUOT'].includes(codeOf(error) ?? '') || GIT_FOUND_NO_ROOM.test(messageOf(error));
  return isFull || error instanceof StoreError;
}

/** Waits out a failing store. For what only this attempt knows: the next one would have to buy it or do it again. */
export async function untilStored<T>(write: () => Promise<T>, signal: AbortSignal): Promise<T> {
  for (let failures = 0; ; failures += 1) {
    try {
      return await write();
    } catch (error) {
      if (!(error instanceof StoreError) || signal.aborted) throw error;
      if (failures === 0) process.emitWarning(error);
      await sleep(RETRY_MS);
    }
  }
}
