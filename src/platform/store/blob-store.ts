import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, messageOf, StoreError, UserError } from '../../core/errors';

/** Bytes under names: a folder, or a prefix in a bucket. Names must be valid file names. */
export interface BlobStore {
  /** For messages. */
  readonly place: string;
  get(name: string): Promise<Buffer | undefined>;
  /** The bytes appear whole and for good, or not at all. False if the name was taken, and then nothing changes. */
  create(name: string, bytes: Buffer): Promise<boolean>;
  /** For one short line that keeps changing. With `flush`, a power cut does not bring back an older one. */
  replace(name: string, line: Buffer, flush?: boolean): Promise<void>;
  /** The last line that `replace` stored whole. */
  current(name: string): Promise<Buffer | undefined>;
  names(prefix: string): Promise<string[]>;
}

/** Marks a failure of `work` as the store's. */
export function storing<T>(place: string, work: Promise<T>): Promise<T> {
  return work.catch((cause: unknown) => {
    if (cause instanceof UserError) throw cause;
    throw new StoreError(`Longhaul's store failed at ${place}: ${messageOf(cause)}`, { cause });
  });
}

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
