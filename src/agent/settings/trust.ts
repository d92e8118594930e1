import path from 'node:path';
import type { ConfigLocations, TrustItem } from '../../engines/extensions/definitions';
import { digest } from '../../platform/files/digest';
import { realPath } from '../../platform/files/paths';
import { FileRecords } from '../../platform/store/records';
import { changesBetween, type TrustChange, trustItemsOf } from './trust-scope';

export interface TrustReview {
  readonly items: readonly TrustItem[];
  /** Since the workspace was trusted. The trust holds only while there are none. */
  readonly changes: readonly TrustChange[];
}

const itemsKey = (key: string): string => `${key}.items`;

/** Trust is for this folder alone, and for the `items` that the user was shown. */
export async function trustWorkspace(home: string, root: string, items: readonly TrustItem[]): Promise<void> {
  const { records, key, real } = await entryOf(home, root);
  // In this order, a crash leaves the workspace untrusted.
  await distrustWorkspace(home, root);
  await records.create(itemsKey(key), items);
  await records.create(key, real);
}

export async function distrustWorkspace(home: string, root: string): Promise<void> {
  const { records, key } = await entryOf(home, root);
  await records.remove(key);
  await records.remove(itemsKey(key));
}

/** Undefined if the user has not trusted the workspace. */
export async function reviewTrust(home: string, places: ConfigLocations): Promise<TrustReview | undefined> {
  const { records, key, real } = await entryOf(home, places.root);
  if ((await records.read<string>(key)) !== real) return undefined;
  const items = await trustItemsOf(places);
  // Release 0.1.0 stored only the folder. Its trust covers what is there when it is first used.
  const trusted =
    (await records.read<TrustItem[]>(itemsKey(key))) ?? (await records.create(itemsKey(key), items)).value;
  return { items, changes: changesBetween(trusted, items) };
}

async function entryOf(home: string, root: string): Promise<{ records: FileRecords; key: string; real: string }> {
  const real = await realPath(path.resolve(root));
  return { records: new FileRecords(path.join(home, 'trusted')), key: digest(real), real };
}
