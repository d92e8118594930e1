import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring, messageOf, UserError } from '../core/errors';

const FORMAT = 1;

/** The store itself failed, as on a full disk. This is never a tool's result: the activity fails and is retried. */
export class StoreError extends Error {
  override readonly name = 'StoreError';
}

export interface Written<T> {
  /** What the key holds, which is another writer's value unless `created`. */
  value: T;
  created: boolean;
}

/** JSON values under keys that can be written once. Every guarantee against repeats rests on `create`. */
export interface Records {
  read<T>(key: string): Promise<T | undefined>;
  create<T>(key: string, value: T): Promise<Written<T>>;
  keys(prefix: string): Promise<string[]>;
}

/** One file a record, in one folder. Keys must be valid file names. */
export class FileRecords implements Records {
  constructor(readonly folder: string) {}

  async read<T>(key: string): Promise<T | undefined> {
    const file = this.fileOf(key);
    const text = await storing(file, fs.readFile(file, 'utf8').catch(ignoring('ENOENT')));
    if (text === undefined) return undefined;
    const { format, value } = JSON.parse(text) as { format: number; value: T };
    if (format > FORMAT) throw new UserError(`${file} was written by a newer Longhaul (format ${format}). Upgrade.`);
    return value;
  }

  async create<T>(key: string, value: T): Promise<Written<T>> {
    const created = await publish(this.fileOf(key), JSON.stringify({ format: FORMAT, value }));
    return { value: created ? value : ((await this.read<T>(key)) ?? value), created };
  }

  async keys(prefix: string): Promise<string[]> {
    const names = (await storing(this.folder, fs.readdir(this.folder).catch(ignoring('ENOENT')))) ?? [];
    return names.filter((name) => name.startsWith(prefix) && name.endsWith('.json')).map((name) => name.slice(0, -5));
  }

  private fileOf(key: string): string {
    return path.join(this.folder, `${key}.json`);
  }
}

/** Makes a private file appear whole and on disk, or not at all. False if it was already there. */
export function publish(file: string, content: string): Promise<boolean> {
  return storing(file, linkInto(file, content));
}

async function linkInto(file: string, content: string): Promise<boolean> {
  const folder = path.dirname(file);
  const draft = path.join(folder, `.${randomUUID()}.draft`);
  const firstMade = await fs.mkdir(folder, { recursive: true, mode: 0o700 });
  try {
    await fs.writeFile(draft, content, { mode: 0o600, flush: true });
    const linked = await fs.link(draft, file).then(() => true, ignoring('EEXIST'));
    await syncFolder(folder);
    for (let made = folder; firstMade && made.startsWith(firstMade); made = path.dirname(made)) {
      await syncFolder(path.dirname(made));
    }
    return linked ?? false;
  } finally {
    await fs.unlink(draft).catch(ignoring('ENOENT'));
  }
}

/** Replaces a private file, so that a reader finds either all of the old content or all of the new. */
export async function overwrite(file: string, content: string, flush = false): Promise<void> {
  const draft = path.join(path.dirname(file), `.${randomUUID()}.draft`);
  try {
    await storing(
      file,
      fs.writeFile(draft, content, { mode: 0o600, flush }).then(() => fs.rename(draft, file)),
    );
  } catch (error) {
    // On a full disk, each retry would leave another.
    await fs.unlink(draft).catch(() => undefined);
    throw error;
  }
}

/** A new name survives a power cut only once its folder is synced. */
export async function syncFolder(folder: string): Promise<void> {
  const handle = await fs.open(folder);
  await handle.sync().finally(() => handle.close());
}

/** Marks a failure of `work` as the store's. */
export function storing<T>(file: string, work: Promise<T>): Promise<T> {
  return work.catch((cause: unknown) => {
    throw new StoreError(`Longhaul's store failed at ${file}: ${messageOf(cause)}`, { cause });
  });
}
