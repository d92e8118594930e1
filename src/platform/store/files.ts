import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { promisify } from 'node:util';
import { ignoring } from '../../core/errors';
import { type BlobStore, storing } from './blob-store';

/** The other calls here are synchronous: they mostly take microseconds, and ten times that through the thread pool. */
const fsync = promisify(fs.fsync);

/** A loop over thousands of records must not hold up heartbeats. */
const READS_PER_TURN = 64;
let reads = 0;

export class FolderBlobStore implements BlobStore {
  constructor(readonly place: string) {}

  get(name: string): Promise<Buffer | undefined> {
    const file = path.join(this.place, name);
    return storing(file, contentOf(file).catch(ignoring('ENOENT')));
  }

  create(name: string, bytes: Buffer): Promise<boolean> {
    return publish(path.join(this.place, name), bytes);
  }

  /** Appends, since renaming over a file makes ext4 write it out, which takes a millisecond or two. */
  replace(name: string, line: Buffer, flush = false): Promise<void> {
    const file = path.join(this.place, name);
    return storing(file, appendLine(file, line, flush));
  }

  async current(name: string): Promise<Buffer | undefined> {
    const line = (await this.get(name))?.toString().split('\n').slice(0, -1).findLast(Boolean);
    return line === undefined ? undefined : Buffer.from(line);
  }

  async names(prefix: string): Promise<string[]> {
    const names = (await storing(this.place, fs.promises.readdir(this.place).catch(ignoring('ENOENT')))) ?? [];
    return names.filter((name) => name.startsWith(prefix));
  }
}

/** Makes a private file appear whole and on disk, or not at all. False if it was already there. */
export function publish(file: string, content: string | Buffer): Promise<boolean> {
  return storing(file, linkInto(file, content));
}

async function linkInto(file: string, content: string | Buffer): Promise<boolean> {
  const folder = path.dirname(file);
  const firstMade = fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  const isLinked = await viaDraft(file, content, true, fs.linkSync).then(() => true, ignoring('EEXIST'));
  await syncFolder(folder, firstMade);
  return isLinked ?? false;
}

/** The leading newline parts the line from one that a full disk or a power cut left unfinished. */
async function appendLine(file: string, line: Buffer, flush: boolean): Promise<void> {
  const descriptor = fs.openSync(file, 'a', 0o600);
  try {
    fs.writeFileSync(descriptor, `\n${line.toString()}\n`);
    if (flush) await fsync(descriptor).then(() => syncFolder(path.dirname(file)));
  } finally {
    fs.closeSync(descriptor);
  }
}

/** Replaces a private file, so that a reader finds either all of the old content or all of the new. */
export function overwrite(file: string, content: string | Buffer, flush = false): Promise<void> {
  return storing(file, viaDraft(file, content, flush, fs.renameSync));
}

async function viaDraft(
  file: string,
  content: string | Buffer,
  flush: boolean,
  place: typeof fs.linkSync,
): Promise<void> {
  const draft = path.join(path.dirname(file), `.${randomUUID()}.draft`);
  const descriptor = fs.openSync(draft, 'w', 0o600);
  try {
    fs.writeFileSync(descriptor, content);
    if (flush) await fsync(descriptor);
    place(draft, file);
  } finally {
    fs.closeSync(descriptor);
    if (fs.existsSync(draft)) fs.unlinkSync(draft);
  }
}

/** A new name survives a power cut only once its folder is synced. `firstMade` is what a recursive mkdir returned. */
export async function syncFolder(folder: string, firstMade?: string): Promise<void> {
  const descriptor = fs.openSync(folder, 'r');
  await fsync(descriptor).finally(() => fs.closeSync(descriptor));
  if (firstMade && folder.startsWith(firstMade)) await syncFolder(path.dirname(folder), firstMade);
}

/** Most look-ups find nothing, and an exception costs more than the system call. */
async function contentOf(file: string): Promise<Buffer | undefined> {
  if (++reads % READS_PER_TURN === 0) await nextTurn();
  return fs.statSync(file, { throwIfNoEntry: false }) && fs.readFileSync(file);
}
