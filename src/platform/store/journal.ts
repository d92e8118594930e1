import type { Records, Written } from './records';

/** For each key, at most one claim ("this is about to happen") and one result. The first writer of each wins. */
export class Journal {
  constructor(
    private readonly records: Records,
    /** Where a part of it is kept apart. */
    private readonly annex?: Records,
  ) {}

  /** Only the caller who gets `created` may go on to the side effect. */
  claim<T>(key: string, intent: T): Promise<Written<T>> {
    return this.records.create(`${key}.claim`, intent);
  }

  claimOf<T>(key: string): Promise<T | undefined> {
    return this.read<T>(`${key}.claim`);
  }

  /** Returns the result that counts, which is an earlier one if there was one. */
  async finish<T>(key: string, result: T): Promise<T> {
    return (await this.records.create(`${key}.result`, result)).value;
  }

  resultOf<T>(key: string): Promise<T | undefined> {
    return this.read<T>(`${key}.result`);
  }

  async has(key: string): Promise<boolean> {
    const found = await Promise.all([this.claimOf(key), this.resultOf(key)]);
    return found.some((record) => record !== undefined);
  }

  private async read<T>(name: string): Promise<T | undefined> {
    return (await this.annex?.read<T>(name)) ?? this.records.read<T>(name);
  }
}
