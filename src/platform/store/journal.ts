import type { Records, Written } from './records';

/** Names one record of a journal, and says what it holds. Each owner of a journal has one table of its keys. */
export interface JournalKey<Value> {
  readonly name: string;
  /** Never set. It ties what is read under a key to what is written there. */
  readonly holds?: (value: Value) => Value;
}

/** "This is about to happen." */
export const claimKey = <Value>(id: string): JournalKey<Value> => ({ name: `${id}.claim` });
export const resultKey = <Value>(id: string): JournalKey<Value> => ({ name: `${id}.result` });

/** For each key, at most one claim ("this is about to happen") and one result. The first writer of each wins. */
export class Journal {
  constructor(
    private readonly records: Records,
    /** Where a part of it is kept apart. */
    private readonly annex?: Records,
  ) {}

  async read<Value>({ name }: JournalKey<Value>): Promise<Value | undefined> {
    return (await this.annex?.read<Value>(name)) ?? this.records.read<Value>(name);
  }

  async exists<Value>(key: JournalKey<Value>): Promise<boolean> {
    return (await this.read(key)) !== undefined;
  }

  /** Of those who write a claim, only the one who gets `created` may go on to the side effect. */
  create<Value>({ name }: JournalKey<Value>, value: NoInfer<Value>): Promise<Written<Value>> {
    return this.records.create(name, value);
  }

  /** Returns the value that counts, which is an earlier one if there was one. */
  async write<Value>(key: JournalKey<Value>, value: NoInfer<Value>): Promise<Value> {
    return (await this.create(key, value)).value;
  }

  /** The stored value, or else the one that `work` gives. A crash may repeat `work`, but all attempts get one value. */
  async once<Value>(key: JournalKey<Value>, work: () => Promise<NoInfer<Value>>): Promise<Value> {
    return (await this.read(key)) ?? this.write(key, await work());
  }
}
