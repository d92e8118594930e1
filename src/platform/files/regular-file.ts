import { createHash, type Hash } from 'node:crypto';
import type { Stats } from 'node:fs';
import fs, { type FileHandle } from 'node:fs/promises';
import { ignoring } from '../../core/errors';

/** Chunks grow, since most files are small, and each large buffer brings the next full garbage collection nearer. */
const CHUNK_BYTES = { first: 16 * 1024, most: 256 * 1024 };

/** The hash by which a session knows a file's content. */
export function startHash(): Hash {
  return createHash('sha256');
}

export function hashOf(content: Buffer | string): string {
  return startHash().update(content).digest('hex');
}

export function assertRegular(file: string, stats: Stats): void {
  if (stats.isDirectory()) throw new Error(`${file} is a folder, not a file. Use Glob to list what is in it.`);
  if (!stats.isFile()) throw new Error(`${file} is a pipe, socket or device, not a regular file. Use Bash for it.`);
}

export async function withRegularFile<T>(
  file: string,
  use: (handle: FileHandle, stats: Stats) => Promise<T>,
): Promise<T> {
  // Merely opening a device or a pipe can have effects, so look first. O_NONBLOCK covers a swap in between.
  const stats = await fs.stat(file);
  assertRegular(file, stats);
  const handle = await fs.open(file, fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
  return use(handle, stats).finally(() => handle.close());
}

/** All of a file that should be small, or undefined if it has over `maxBytes`. */
export function readSmallFile(file: string, maxBytes: number): Promise<Buffer | undefined> {
  return withRegularFile(file, async (handle, { size }) => {
    if (size > maxBytes) return undefined;
    // The files of /proc report no size, however much they hold.
    return size > 0 ? handle.readFile() : bytesUpTo(chunksOf(handle), maxBytes);
  });
}

/** Undefined as soon as there are over `maxBytes`, so the chunks need never end. */
export async function bytesUpTo(chunks: AsyncIterable<Buffer>, maxBytes: number): Promise<Buffer | undefined> {
  const taken: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of chunks) {
    if ((bytes += chunk.length) > maxBytes) return undefined;
    taken.push(chunk);
  }
  return Buffer.concat(taken);
}

export async function bytesAt(handle: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(length), 0, length, position);
  return buffer.subarray(0, bytesRead);
}

export async function* chunksOf(handle: FileHandle, signal?: AbortSignal): AsyncGenerator<Buffer> {
  for (let position = 0; ;) {
    signal?.throwIfAborted();
    const chunk = await bytesAt(handle, position, Math.min(CHUNK_BYTES.first + position, CHUNK_BYTES.most));
    if (chunk.length === 0) return;
    position += chunk.length;
    yield chunk;
  }
}

export function loadFile(target: string): Promise<{ bytes: Buffer; hash: string; stats: Stats } | undefined> {
  return withRegularFile(target, async (handle, stats) => {
    assertSmall(target, stats.size);
    const bytes = await handle.readFile();
    return { bytes, hash: hashOf(bytes), stats };
  }).catch(ignoring('ENOENT'));
}

export const MB = 2 ** 20;

/** Edit and Write hold a whole file in memory, several times over. */
export const MAX_CHANGE_MB = 16;
/** Read goes through all of a file, for its hash and its number of lines. */
const MAX_READ_MB = 1024;

export function assertSmall(what: string, size: number): void {
  if (size > MAX_CHANGE_MB * MB) {
    throw new Error(`${what} is over the ${MAX_CHANGE_MB} MB that Edit and Write handle. Change it with Bash.`);
  }
}

/** The chunks of a file that claims to have `size` bytes. It may have more by the time that they are read. */
export async function* withinReadLimit(
  file: string,
  size: number,
  chunks: AsyncIterable<Buffer>,
): AsyncGenerator<Buffer> {
  let read = 0;
  for await (const chunk of chunks) {
    read += chunk.length;
    if (Math.max(size, read) > MAX_READ_MB * MB) {
      const limit = `${MAX_READ_MB.toLocaleString('en-US')} MB`;
      throw new Error(`${file} is over the ${limit} that Read handles. Use Grep, or head and tail in Bash.`);
    }
    yield chunk;
  }
}
