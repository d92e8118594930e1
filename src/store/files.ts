import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../core/errors';
import { type Shelf, storing } from './shelf';

export class FolderShelf implements Shelf {
  constructor(readonly place: string) {}

  get(name: string): Promise<Buffer | undefined> {
    const file = path.join(this.place, name);
    return storing(file, fs.readFile(file).catch(ignoring('ENOENT')));
  }

  create(name: string, bytes: Buffer): Promise<boolean> {
    return publish(path.join(this.place, name), bytes);
  }

  replace(name: string, bytes: Buffer, flush?: boolean): Promise<void> {
    return overwrite(path.join(this.place, name), bytes, flush);
  }

  async names(prefix: string): Promise<string[]> {
    const names = (await storing(this.place, fs.readdir(this.place).catch(ignoring('ENOENT')))) ?? [];
    return names.filter((name) => name.startsWith(prefix));
  }
}

/** Makes a private file appear whole and on disk, or not at all. False if it was already there. */
export function publish(file: string, content: string | Buffer): Promise<boolean> {
  return storing(file, linkInto(file, content));
}

async function linkInto(file: string, content: string | Buffer): Promise<boolean> {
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
export async function overwrite(file: string, content: string | Buffer, flush = false): Promise<void> {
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
