import { messageOf, StoreError, UserError } from '../../core/errors';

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
