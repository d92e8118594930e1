import type { Head } from '../core/state';
import type { Shelf } from './shelf';

/** Where a session stands, for whoever comes after its workflow. A running workflow never goes by it. */
export class Latest {
  constructor(private readonly shelf: Shelf) {}

  async get(): Promise<Head | undefined> {
    return (await this.shelf.current('head'))?.toString() || undefined;
  }

  set(head: Head, { flush = false } = {}): Promise<void> {
    return this.shelf.replace('head', Buffer.from(head), flush);
  }
}
