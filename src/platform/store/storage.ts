import path from 'node:path';
import type { Environment } from '../../core/environment';
import { longhaulHome } from '../configuration/variables';
import type { BlobStore } from './blob-store';
import { Bucket } from './bucket';
import { Cipher } from './cipher';
import { FolderBlobStore } from './files';
import { Records } from './records';

/** Where sessions and batches keep their records: in the bucket if there is one, and else under the home. */
export interface Storage {
  readonly home: string;
  readonly bucket: Bucket | undefined;
  readonly cipher: Cipher | undefined;
}

const byEnvironment = new WeakMap<Environment, Storage>();

export function storageIn(env: Environment): Storage {
  const storage = byEnvironment.get(env) ?? {
    home: longhaulHome(env),
    bucket: Bucket.from(env),
    cipher: Cipher.from(env),
  };
  byEnvironment.set(env, storage);
  return storage;
}

export function blobStoreIn({ home, bucket }: Storage, folder: string): BlobStore {
  return bucket?.blobs(folder) ?? new FolderBlobStore(path.join(home, folder));
}

export function recordsIn(storage: Storage, folder: string): Records {
  return new Records(blobStoreIn(storage, folder), storage.cipher);
}

/** For messages. */
export function placeOf({ home, bucket }: Storage): string {
  return bucket?.address ?? home;
}
