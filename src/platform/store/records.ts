import fs from 'node:fs/promises';
import path from 'node:path';
import { UserError } from '../../core/errors';
import type { BlobStore } from './blob-store';
import { type Cipher, isSealed } from './cipher';
import { FolderBlobStore } from './files';
import { asRecord, valueIn } from './format';

const SUFFIX = '.json';

export interface Written<T> {
  /** What the key holds, which is another writer's value unless `created`. */
  value: T;
  created: boolean;
}

/** JSON values under keys that can be written once. Every guarantee against repeats rests on `create`. */
export class Records {
  constructor(
    private readonly blobs: BlobStore,
    private readonly cipher?: Cipher,
  ) {}

  async read<T>(key: string): Promise<T | undefined> {
    const bytes = await this.blobs.get(key + SUFFIX);
    if (bytes === undefined) return undefined;
    const where = `${this.blobs.place}/${key}${SUFFIX}`;
    return valueIn<T>(unsealed(bytes, this.cipher, where), where);
  }

  async create<T>(key: string, value: T): Promise<Written<T>> {
    const plain = asRecord(value);
    const created = await this.blobs.create(key + SUFFIX, this.cipher?.seal(plain) ?? plain);
    return { value: created ? value : ((await this.read<T>(key)) ?? value), created };
  }

  async keys(prefix: string): Promise<string[]> {
    const names = await this.blobs.names(prefix);
    return names.filter((name) => name.endsWith(SUFFIX)).map((name) => name.slice(0, -SUFFIX.length));
  }
}

/** For what only this host needs. */
export class FileRecords extends Records {
  constructor(
    readonly folder: string,
    cipher?: Cipher,
  ) {
    super(new FolderBlobStore(folder), cipher);
  }

  remove(key: string): Promise<void> {
    return fs.rm(path.join(this.folder, key + SUFFIX), { force: true });
  }
}

/** What was stored before there was a key is plain. */
export function unsealed(bytes: Buffer, cipher: Cipher | undefined, where: string): Buffer {
  if (!isSealed(bytes)) return bytes;
  if (!cipher) throw new UserError(`${where} is encrypted. Set LONGHAUL_ENCRYPTION_KEY.`);
  return cipher.open(bytes);
}
