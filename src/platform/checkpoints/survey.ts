import path from 'node:path';
import { setImmediate as breathe } from 'node:timers/promises';
import { type Name, nameOf, statOf, textOf } from '../files/raw-names';
import type { CachedIndex } from './cached-index';
import { expectFewFiles, type Limits, tooBig } from './limits';
import type { Listing } from './listing';
import { isPrivate, isReadable, isStorable, WorkspaceFiles } from './workspace-files';

/** The worker has heartbeats to send while a first snapshot looks at every file. */
const NAMES_BETWEEN_BREATHS = 2000;

export interface Ground {
  root: string;
  /** The real path of LONGHAUL_HOME. */
  home: string;
  limits: Limits;
  list(folder: string): Promise<Listing>;
}

/** Decides what goes into a snapshot. Only the files that the last index cannot vouch for are looked at. */
export class Survey {
  /** The covered files that have to be read. */
  readonly fresh = new Set<Name>();
  readonly private: Name[] = [];
  private readonly unfit: Name[] = [];
  private readonly listings = new Map<Name, Listing>();
  private readonly files: WorkspaceFiles;
  private readonly homePrefix: Name;
  private bytes = 0;
  private seen = 0;
  private unchanged = 0;

  constructor(
    private readonly ground: Ground,
    private readonly cached: CachedIndex,
    /** Files written since then are left out. */
    private readonly restlessSince = Infinity,
  ) {
    this.files = new WorkspaceFiles(ground.root);
    this.homePrefix = `${nameOf(path.relative(ground.root, ground.home))}/`;
  }

  async add(listing: Listing, prefix: Name = ''): Promise<void> {
    const { root, limits } = this.ground;
    if (listing.ignored) this.listings.set(prefix, listing);
    for (const file of listing.files) {
      if (++this.seen % NAMES_BETWEEN_BREATHS === 0) await breathe();
      const name = prefix + file;
      if (name.startsWith(this.homePrefix)) continue;
      const outcome = this.cached.keepIfUnchanged(name);
      if (outcome === 'kept') this.unchanged += 1;
      else if (!outcome && !this.fresh.has(name)) await this.lookAt(name);
      expectFewFiles(this.unchanged + this.fresh.size, root, limits);
    }
  }

  /** What the last snapshot held and this one does not. */
  dropped(): Name[] {
    return this.cached.notKept().filter((name) => !this.fresh.has(name));
  }

  /** What was there but is not covered, and so must not be mistaken later for something new. */
  async leftOut(signal?: AbortSignal): Promise<Name[]> {
    const names = [...this.unfit];
    for (const [prefix, { ignored }] of this.listings) {
      for (const name of (await ignored?.(signal)) ?? []) names.push(prefix + name);
    }
    return names;
  }

  private async lookAt(name: Name): Promise<void> {
    const { root, limits } = this.ground;
    const stats = this.files.stat(name);
    if (!stats) return;
    if (stats.isDirectory()) return this.enter(name);
    const isFit = isStorable(stats, limits) && (stats.isSymbolicLink() || isReadable(root, name));
    if (!isFit || stats.ctimeMs >= this.restlessSince) {
      this.unfit.push(name);
      return;
    }
    this.fresh.add(name);
    if (isPrivate(stats)) this.private.push(name);
    this.bytes += stats.size;
    if (this.bytes > limits.snapshotBytes) {
      throw tooBig('too_many_bytes', `${root} has over ${limits.snapshotBytes / 1e6} MB to copy`);
    }
  }

  /** A submodule or other nested repository is covered as plain files, under its own ignore rules. */
  private async enter(folder: Name): Promise<void> {
    if (!statOf(this.ground.root, `${folder}/.git`)) return;
    const fitsInArgument = nameOf(textOf(folder)) === folder;
    if (fitsInArgument)
      await this.add(await this.ground.list(path.join(this.ground.root, textOf(folder))), `${folder}/`);
    else this.unfit.push(folder);
  }
}
