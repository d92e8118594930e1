import fs from 'node:fs';
import os from 'node:os';
import { joinNames, type Name, splitNames } from '../files/raw-names';
import { FolderGit } from '../git/folder-git';
import { GitFailed } from '../git/git';
import { type IndexEntry, IndexWriter, readEntries } from './index-entries';
import { expectFewFiles, type Limits, tooBig } from './limits';
import type { UsersRepository } from './listing';
import type { ObjectStore, Scratch } from './object-store';
import { isPrivate, isStorable, WorkspaceFiles } from './workspace-files';

/** Bounds both the memory that is used and the time between two turns of the event loop. */
const BATCH_ENTRIES = 20_000;
/** Each holds an index of the user's whole history in memory. */
const MAX_PACKERS = 4;
/** These can change a file's bytes and keep its size. Converting line ends cannot, so comparing sizes finds that. */
const CONVERSIONS = ['filter', 'ident', 'working-tree-encoding'];
/** Node gives a time as a double, which is this exact. */
const TIME_PRECISION_MS = 0.001;

export interface BorrowOptions {
  root: string;
  limits: Limits;
  store: ObjectStore;
  repository: UsersRepository;
  signal?: AbortSignal;
}

/**
 * Makes the scratch index from those entries of the user's index whose blobs are the files' own bytes, so that a first
 * snapshot need not read and compress these files. False if the repository has nothing that can be used.
 *
 * The blobs are copied, still compressed. Alternates or hard links would leave checkpoints open to what happens to the
 * user's repository, and would keep all of its history.
 */
export async function borrowIndex(options: BorrowOptions, scratch: Scratch): Promise<boolean> {
  // Taken before the index is read, so that a newer one can only make more entries look racy.
  const indexedAt = fs.statSync(options.repository.index, { throwIfNoEntry: false })?.mtimeMs;
  try {
    return indexedAt !== undefined && (await new Borrowing(options, indexedAt).into(scratch));
  } catch (error) {
    if (error instanceof GitFailed) return false;
    throw error;
  }
}

class Borrowing {
  private readonly repository: FolderGit;
  /** The store, with the user's objects in sight. Under its config nothing is fetched, and no object is replaced. */
  private readonly objects: FolderGit;
  private readonly files: WorkspaceFiles;
  private readonly index = new IndexWriter();
  /** Object ids, a line each. */
  private readonly blobs: Buffer[] = [];
  private readonly private: Name[] = [];
  /** A pointer is hardly ever as long as its file, and LFS is set up in many repositories that do not use it. */
  private readonly knownFilters = new Set(['lfs']);
  private count = 0;
  private bytes = 0;

  constructor(
    private readonly options: BorrowOptions,
    private readonly indexedAt: number,
  ) {
    const { root, repository, store, signal } = options;
    this.repository = new FolderGit(repository.git, root);
    this.objects = new FolderGit(store.git.with(repository.alternates).until(signal), store.folder);
    this.files = new WorkspaceFiles(root);
  }

  async into({ index, startedAt }: Scratch): Promise<boolean> {
    await this.collect();
    if (this.count === 0) return false;
    const [trees, filters] = await Promise.all([this.trees(), this.configuredFilters()]);
    // A filter that no file has now may have been taken off files that it had converted.
    if (filters.some((filter) => !this.knownFilters.has(filter))) return false;
    await this.copy([...this.blobs, trees]);
    await this.options.store.note('private', this.private);
    await this.index.save(index);
    fs.utimesSync(index, startedAt, startedAt);
    return true;
  }

  /** Git examines one batch while the files of the next are looked at. */
  private async collect(): Promise<void> {
    let batch: IndexEntry[] = [];
    let examining = Promise.resolve();
    for await (const entries of readEntries(this.repository)) {
      batch.push(...entries.filter((entry) => this.isUpToDate(entry)));
      if (batch.length < BATCH_ENTRIES) continue;
      await examining;
      examining = this.keepUnconverted(batch);
      // It is awaited later, and must not count as unhandled until then.
      examining.catch(() => undefined);
      batch = [];
    }
    await examining;
    if (this.count + batch.length >= this.options.limits.borrowFromFiles) await this.keepUnconverted(batch);
  }

  /** Stricter than git, which may be set to overlook times and modes, and usually overlooks fractions of a second. */
  private isUpToDate(entry: IndexEntry): boolean {
    const stats = this.files.stat(entry.name);
    if (!stats || !matches(entry, stats) || !isStorable(stats, this.options.limits)) return false;
    // A file that is as new as the index may have been written again within one tick of the clock.
    if (Math.max(stats.mtimeMs, stats.ctimeMs) >= this.indexedAt) return false;
    if (isPrivate(stats)) this.private.push(entry.name);
    return true;
  }

  private async keepUnconverted(entries: IndexEntry[]): Promise<void> {
    if (entries.length === 0) return;
    const { root, limits } = this.options;
    const [converted, blobs] = await Promise.all([
      this.converted(entries),
      this.objects.text(['cat-file', '--buffer', '--batch-check=%(objecttype) %(objectsize)'], blobsOf(entries)),
    ]);
    const found = blobs.split('\n');
    const kept = entries.filter(({ name, size }, at) => found[at] === `blob ${size}` && !converted.has(name));
    if (kept.length === 0) return;
    this.count += kept.length;
    expectFewFiles(this.count, root, limits);
    this.bytes += kept.reduce((sum, { size }) => sum + size, 0);
    if (this.bytes > limits.borrowedBytes) {
      throw tooBig('too_many_bytes', `${root} has over ${limits.borrowedBytes / 1e6} MB of tracked files to copy`);
    }
    this.index.add(kept);
    this.blobs.push(blobsOf(kept));
  }

  /** An object that is loose, or a delta against one that is not copied, is compressed anew, and git does that on one core. */
  private async copy(lists: Buffer[]): Promise<void> {
    const pack = ['pack-objects', '--quiet', '--window=0', '--delta-base-offset', 'objects/pack/pack'];
    const packers = Math.min(os.availableParallelism(), MAX_PACKERS, this.blobs.length);
    const shareOf = (packer: number): Buffer => Buffer.concat(lists.filter((_, at) => at % packers === packer));
    await Promise.all(Array.from({ length: packers }, (_, packer) => this.objects.run(pack, shareOf(packer))));
  }

  private async converted(entries: IndexEntry[]): Promise<Set<Name>> {
    // The user's git goes by the system's attributes too.
    const git = this.repository.with({ GIT_ATTR_NOSYSTEM: undefined, GIT_CONFIG_NOSYSTEM: undefined, GIT_FLUSH: '0' });
    const names = joinNames(entries.map(({ name }) => name));
    const fields = splitNames(await git.run(['check-attr', '--all', '-z', '--stdin'], names));
    const converted = new Set<Name>();
    for (let at = 0; at < fields.length; at += 3) {
      const [name = '', attribute = '', value = ''] = fields.slice(at, at + 3);
      if (!CONVERSIONS.includes(attribute) || value === 'unset') continue;
      converted.add(name);
      if (attribute === 'filter') this.knownFilters.add(value);
    }
    return converted;
  }

  private async configuredFilters(): Promise<string[]> {
    const keys = await this.repository.ask([
      'config',
      '--local',
      '--includes',
      '--name-only',
      '--get-regexp',
      '^filter',
    ]);
    return keys?.match(/(?<=^filter\.).*(?=\.)/gm) ?? [];
  }

  /** Most of a snapshot's trees are those of the last commit, and each that is not copied becomes a file of its own. */
  private async trees(): Promise<Buffer> {
    const listing = await this.repository.text(['ls-tree', '-r', '-d', 'HEAD']).catch((error: unknown) => {
      if (error instanceof GitFailed) return '';
      throw error;
    });
    return Buffer.from([...listing.matchAll(/^040000 tree (\w+)/gm)].map(([, tree]) => `${tree}\n`).join(''));
  }
}

function blobsOf(entries: IndexEntry[]): Buffer {
  return Buffer.from(`${entries.map(({ blob }) => blob).join('\n')}\n`, 'latin1');
}

function matches(entry: IndexEntry, stats: fs.Stats): boolean {
  const isAt = (ms: number, seconds: number, nanoseconds: number): boolean =>
    Math.abs(seconds * 1e3 + nanoseconds / 1e6 - ms) < TIME_PRECISION_MS;
  const mode = stats.isSymbolicLink() ? 0o120000 : stats.mode & 0o100 ? 0o100755 : 0o100644;
  return (
    entry.mode === mode &&
    entry.size === stats.size &&
    entry.ino === stats.ino >>> 0 &&
    isAt(stats.mtimeMs, entry.mtimeSeconds, entry.mtimeNanoseconds) &&
    isAt(stats.ctimeMs, entry.ctimeSeconds, entry.ctimeNanoseconds)
  );
}
