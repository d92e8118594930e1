import type { Head } from '../../core/state';
import type { Shelf } from '../../platform/store/blob-store';
import { asRecord, valueIn } from '../../platform/store/format';

/** Where a session stands, for whoever comes after its workflow. A running workflow never goes by it. */
export class Latest {
  constructor(private readonly shelf: Shelf) {}

  async get(): Promise<Head | undefined> {
    const record = await this.shelf.current('head');
    return record && valueIn<Head>(record, `${this.shelf.place}/head`);
  }

  set(head: Head, { flush = false } = {}): Promise<void> {
    return this.shelf.replace('head', asRecord(head), flush);
  }
}
