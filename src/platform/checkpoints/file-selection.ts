import fs from 'node:fs';
import path from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { locate, type RawPath, nameOf, statOf, textOf } from '../files/raw-names';
import { ownFolders } from '../git/checkout-folders';
import { expectFewFiles, type SnapshotLimits, tooBig } from './limits';
import type { FolderLister, FolderListing, SnapshotAttempt } from './listing';

/** The worker has heartbeats to send while a first snapshot looks at every file. */
const NAMES_BETWEEN_PAUSES = 2000;
const OTHERS_PERMISSIONS = 0o077;

/** Decides what goes into a snapshot. Only the files that the last index cannot vouch for are looked at. */
export class FileSelection {
  /** The covered files that have to be read. */
  readonly fresh = new Set<RawPath>();
  readonly private: RawPath[] = [];
  private readonly unfit: RawPath[] = [];
  private readonly listings = new Map<RawPath, FolderListing>();
  private readonly stat: FileStats;
  private bytes = 0;
  private seen = 0;

  constructor(
    private readonly attempt: SnapshotAttempt,
    private readonly list: FolderLister,
    private readonly cached: CachedIndex,
  ) {
    this.stat = statsUnder(attempt.root);
  }

  async add(listing: FolderListing, prefix: RawPath = ''): Promise<void> {
    const { root, home, limits } = this.attempt;
    const own = ownFolders(home).map((folder) => `${nameOf(path.relative(root, folder))}/`);
    if (listing.ignored) this.listings.set(prefix, listing);
    for (const file of listing.files) {
      if (++this.seen % NAMES_BETWEEN_PAUSES === 0) await setImmediate();
      const name = prefix + file;
      if (own.some((folder) => name.startsWith(folder))) continue;
      if (!this.cached.keepIfUnchanged(name) && !this.fresh.has(name)) await this.lookAt(name);
      expectFewFiles(this.cached.keptCount + this.fresh.size, root, limits);
    }
  }

  /** What the last snapshot held and this one does not. */
  dropped(): RawPath[] {
    return this.cached.notKept().filter((name) => !this.fresh.has(name));
  }

  /** What was there but is not covered, and so must not be mistaken later for something new. */
  async leftOut(): Promise<RawPath[]> {
    const names = [...this.unfit];
    for (const [prefix, { ignored }] of this.listings)
      for (const name of (await ignored?.()) ?? []) names.push(prefix + name);
    return names;
  }

  private async lookAt(name: RawPath): Promise<void> {
    const { root, limits, unstableSince } = this.attempt;
    const stats = this.stat(name);
    if (!stats) return;
    if (stats.isDirectory()) return this.enter(name);
    const isFit = isStorable(stats, limits) && (stats.isSymbolicLink() || isReadable(root, name));
    if (!isFit || stats.ctimeMs >= unstableSince) {
      this.unfit.push(name);
      return;
    }
    this.fresh.add(name);
    if (isPrivate(stats)) this.private.push(name);
    this.bytes += stats.size;
    if (this.bytes > limits.snapshotBytes)
      throw tooBig('too_many_bytes', `${root} has over ${limits.snapshotBytes / 1e6} MB to copy`);
  }

  /** A submodule or other nested repository is covered as plain files, under its own ignore rules. */
  private async enter(folder: RawPath): Promise<void> {
    const { root } = this.attempt;
    if (!statOf(root, `${folder}/.git`)) return;
    const fitsInArgument = nameOf(textOf(folder)) === folder;
    if (fitsInArgument) await this.add(await this.list(path.join(root, textOf(folder))), `${folder}/`);
    else this.unfit.push(folder);
  }
}

/**
 * The files that the last snapshot held, and which of them the next one keeps. It searches git's sorted list, since
 * putting half a million names in a set takes longer than git takes to look at the files.
 */
export class CachedIndex {
  keptCount = 0;
  private readonly isKept: Uint8Array;
  private readonly isStale: Uint8Array;
  private next = 0;

  /** `stale` are the files that differ from their entries. */
  constructor(
    private readonly names: RawPath[],
    stale: RawPath[],
  ) {
    this.isKept = new Uint8Array(names.length);
    this.isStale = new Uint8Array(names.length);
    for (const name of stale) this.isStale[this.find(name)] = 1;
  }

  /** True if the file has an entry, and has not changed. */
  keepIfUnchanged(name: RawPath): boolean {
    const at = this.find(name);
    if (at < 0 || this.isStale[at]) return false;
    if (!this.isKept[at]) this.keptCount += 1;
    this.isKept[at] = 1;
    return true;
  }

  notKept(): RawPath[] {
    return this.names.filter((_, at) => !this.isKept[at]);
  }

  /** Names are mostly asked for in order, so the one after the last is tried first. */
  private find(name: RawPath): number {
    if (this.names[this.next] === name) return this.next++;
    let [low, high] = [0, this.names.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.names[middle] ?? '') < name) low = middle + 1;
      else high = middle;
    }
    if (this.names[low] !== name) return -1;
    this.next = low + 1;
    return low;
  }
}

type FileStats = (name: RawPath) => fs.Stats | undefined;

/** Looks at many files of a workspace, never through a symbolic link. */
export function statsUnder(root: string): FileStats {
  const isRealFolder = new Map<RawPath, boolean>([['', true]]);
  return function stat(name): fs.Stats | undefined {
    const folder = name.slice(0, Math.max(name.lastIndexOf('/'), 0));
    if (!isRealFolder.has(folder)) isRealFolder.set(folder, stat(folder)?.isDirectory() ?? false);
    return isRealFolder.get(folder) ? statOf(root, name) : undefined;
  };
}

export function isStorable(stats: fs.Stats, { fileBytes }: SnapshotLimits): boolean {
  return stats.isSymbolicLink() || (stats.isFile() && stats.size <= fileBytes);
}

export function isPrivate(stats: fs.Stats): boolean {
  return stats.isFile() && (stats.mode & OTHERS_PERMISSIONS) === 0;
}

function isReadable(root: string, name: RawPath): boolean {
  try {
    fs.accessSync(locate(root, name), fs.constants.R_OK);
    return true;
  } catch {
    return false;
  }
}
