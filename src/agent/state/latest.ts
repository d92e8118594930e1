import type { Head } from '../../core/state';
import type { BlobStore } from '../../platform/store/blob-store';
import { asRecord, valueIn } from '../../platform/store/format';

/** Where a session stands, for whoever comes after its workflow. A running workflow never goes by it. */
export class Latest {
  constructor(private readonly blobs: BlobStore) {}

  async get(): Promise<Head | undefined> {
    const record = await this.blobs.current('head');
    return record && valueIn<Head>(record, `${this.blobs.place}/head`);
  }

  set(head: Head, { flush = false } = {}): Promise<void> {
    return this.blobs.replace('head', asRecord(head), flush);
  }
}
