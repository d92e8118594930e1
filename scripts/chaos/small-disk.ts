import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignoring } from '../../src/core/errors';

const ROOMY = 'size=2g';
const MARGIN_BYTES = 4 * 1024 * 1024;
const TOP_UP_MS = 20;

/** Arguments for `unshare` that run the command after them with a tmpfs at `folder`, which no other process sees. */
export function withDiskAt(folder: string): string[] {
  const script = `mount -t tmpfs -o ${ROOMY} store "$0" && exec "$@"`;
  return ['--user', '--map-root-user', '--mount', 'sh', '-c', script, folder];
}

export function whyNoDiskAt(folder: string): string | undefined {
  const { status, stderr, error } = spawnSync('unshare', [...withDiskAt(folder), 'true'], { encoding: 'utf8' });
  return status === 0 ? undefined : (error?.message ?? stderr.trim());
}

export function isOwnDisk(folder: string): boolean {
  return fs.statSync(folder).dev !== fs.statSync(path.dirname(folder)).dev;
}

/** Keeps the disk full for `ms`. What others free meanwhile is theirs for a moment, as on a real one. */
export async function fill(folder: string, ms: number): Promise<void> {
  if (!isOwnDisk(folder)) throw new Error(`${folder} is not a disk of its own, and so must not be filled.`);
  const remount = (size: string): unknown =>
    execFileSync('mount', ['--options-mode', 'ignore', '-o', `remount,${size}`, folder]);
  const ballast = path.join(folder, 'ballast');
  const { blocks, bfree, bsize } = fs.statfsSync(folder);
  // Shrunk first, so that little has to be written.
  remount(`size=${(blocks - bfree) * bsize + MARGIN_BYTES}`);
  try {
    for (const end = Date.now() + ms; Date.now() < end; await sleep(TOP_UP_MS))
      await fs.promises.appendFile(ballast, Buffer.alloc(MARGIN_BYTES)).catch(ignoring('ENOSPC'));
  } finally {
    fs.rmSync(ballast, { force: true });
    remount(ROOMY);
  }
}
