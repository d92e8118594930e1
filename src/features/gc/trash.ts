import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { binOf } from '../../platform/checkouts/disposal';
import { removeTree } from '../../platform/files/file-programs';

const BYTES_A_BLOCK = 512;

type GarbageKind =
  | 'session'
  | 'worktree'
  | 'old plugin'
  | 'checkpoint store'
  | 'checkpoint object'
  | 'cached answer'
  | 'environment'
  | 'leftover file';

interface Amount {
  readonly count: number;
  readonly bytes: number;
}

/** Takes what a collection removes, and keeps count. In a dry run it only counts. */
export class Trash {
  readonly tallies = new Map<GarbageKind, Amount>();
  private readonly folder: string;

  constructor(
    home: string,
    readonly isDryRun: boolean,
  ) {
    this.folder = binOf(home);
  }

  /** A folder leaves its place in one step, so a collection that is killed leaves it whole or gone. */
  async take(kind: GarbageKind, file: string): Promise<void> {
    if (this.isDryRun) return this.count(kind, { count: 1, bytes: await sizeOf(file) });
    await fs.mkdir(this.folder, { recursive: true, mode: 0o700 });
    const trashed = path.join(this.folder, randomUUID());
    // One of the home's folders may be on another disk.
    const place = await fs.rename(file, trashed).then(() => trashed, ignoring('EXDEV', 'ENOENT'));
    this.count(kind, { count: 1, bytes: await sizeOf(place ?? file) });
    await removeTree(place ?? file);
  }

  async takeOld(kind: GarbageKind, files: readonly string[], before: number): Promise<void> {
    for (const file of files) if ((await changedAt(file)) < before) await this.take(kind, file);
  }

  /** Finishes what a collection that was killed had begun. */
  async empty(): Promise<void> {
    for (const file of await pathsIn(this.folder)) await this.take('leftover file', file);
  }

  count(kind: GarbageKind, { count, bytes }: Amount): void {
    const before = this.tallies.get(kind) ?? { count: 0, bytes: 0 };
    if (count > 0) this.tallies.set(kind, { count: before.count + count, bytes: before.bytes + bytes });
  }
}

export async function pathsIn(folder: string): Promise<string[]> {
  const names = await fs.readdir(folder).catch(ignoring('ENOENT', 'ENOTDIR'));
  return (names ?? []).map((name) => path.join(folder, name));
}

/** When a file last changed. One that is gone counts as new, so that nothing is done about it. */
export async function changedAt(file: string): Promise<number> {
  return (await fs.lstat(file).catch(ignoring('ENOENT')))?.mtimeMs ?? Infinity;
}

/** The room that a file or a folder takes on the disk. Links are not followed. */
async function sizeOf(file: string): Promise<number> {
  const stats = await fs.lstat(file).catch(ignoring('ENOENT', 'EACCES'));
  if (!stats) return 0;
  const names = stats.isDirectory() ? await fs.readdir(file).catch(ignoring('ENOENT', 'EACCES')) : [];
  const sizes = await Promise.all((names ?? []).map((name) => sizeOf(path.join(file, name))));
  return sizes.reduce((sum, size) => sum + size, stats.blocks * BYTES_A_BLOCK);
}
