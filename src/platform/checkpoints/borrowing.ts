import { createHash } from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import { joinNames, type Name } from '../files/raw-names';
import { type Git, ignoringGitFailure } from '../git/git';
import { isPrivate, isStorable, WorkspaceFiles } from './file-selection';
import { expectFewFiles, type SnapshotLimits, tooBig } from './limits';
import type { UsersRepository } from './listing';
import type { ObjectStore, Scratch } from './object-store';

/** Each holds an index of the user's whole history in memory. */
const MAX_PACKERS = 4;
/** These can change a file's bytes and keep its size. Converting line ends cannot, so comparing sizes finds that. */
const CONVERSIONS = ['filter', 'ident', 'working-tree-encoding'];
/** Node gives a time as a double, which is this exact. */
const TIME_PRECISION_MS = 0.001;

/** A SHA-256 id does not match, nor would a format that git had changed. Either only means that files are read. */
const LISTED_ENTRY =
  /(\d{6}) ([0-9a-f]{40}) \d\t([^\0]+)\0 {2}ctime: (\d+):(\d+)\n {2}mtime: (\d+):(\d+)\n {2}dev: (\d+)\tino: (\d+)\n {2}uid: (\d+)\tgid: (\d+)\n {2}size: (\d+)\tflags: ([0-9a-f]+)\n/y;

/** The stage of a conflict, assume-unchanged, intent-to-add and skip-worktree. */
const SPECIAL_FLAGS = 0x3000 | 0x8000 | (1 << 29) | (1 << 30);

/** See gitformat-index(5). */
const VERSION = 2;
const NAME_OFFSET = 62;
const MAX_NAME_LENGTH = 0xfff;

interface BorrowOptions {
  root: string;
  limits: SnapshotLimits;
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
  if (indexedAt === undefined) return false;
  return (await new IndexBorrower(options, indexedAt).into(scratch).catch(ignoringGitFailure)) ?? false;
}

class IndexBorrower {
  private readonly repository: Git;
  /** The store, with the user's objects in sight. Under its config nothing is fetched, and no object is replaced. */
  private readonly objects: Git;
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
    this.repository = repository.git;
    this.objects = store.git.with(repository.alternates).until(signal);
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
      if (batch.length < this.options.limits.borrowBatch) continue;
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
    const fields = await git.names(['check-attr', '--all', '-z', '--stdin'], names);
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
    const args = ['config', '--local', '--includes', '--name-only', '--get-regexp', '^filter'];
    return (await this.repository.ask(args))?.match(/(?<=^filter\.).*(?=\.)/gm) ?? [];
  }

  /** Most of a snapshot's trees are those of the last commit, and each that is not copied becomes a file of its own. */
  private async trees(): Promise<Buffer> {
    const listing = await this.repository.text(['ls-tree', '-r', '-d', 'HEAD']).catch(ignoringGitFailure);
    return Buffer.from(
      listing
        ?.match(/(?<=^040000 tree )\w+/gm)
        ?.map((tree) => `${tree}\n`)
        .join('') ?? '',
    );
  }
}

function blobsOf(entries: IndexEntry[]): Buffer {
  return Buffer.from(`${entries.map(({ blob }) => blob).join('\n')}\n`, 'latin1');
}

function matches({ stat, size }: IndexEntry, stats: fs.Stats): boolean {
  const [ctime = 0, ctimeNanoseconds = 0, mtime = 0, mtimeNanoseconds = 0, , ino, mode] = stat;
  const isAt = (ms: number, seconds: number, nanoseconds: number): boolean =>
    Math.abs(seconds * 1e3 + nanoseconds / 1e6 - ms) < TIME_PRECISION_MS;
  return (
    mode === (stats.isSymbolicLink() ? 0o120000 : stats.mode & 0o100 ? 0o100755 : 0o100644) &&
    size === stats.size &&
    ino === stats.ino >>> 0 &&
    isAt(stats.mtimeMs, mtime, mtimeNanoseconds) &&
    isAt(stats.ctimeMs, ctime, ctimeNanoseconds)
  );
}

/** What git knew of a file when it last found that the file matched the blob. */
interface IndexEntry {
  name: Name;
  blob: string;
  size: number;
  /** As the index has them: ctime and mtime, each in seconds and nanoseconds, then dev, ino, mode, uid, gid and size. */
  stat: number[];
}

/**
 * The ordinary entries under git's folder, in order and a few hundred at a time. Git does the reading, since an index may be
 * split, sparse or of any version.
 */
async function* readEntries(git: Git): AsyncGenerator<IndexEntry[]> {
  let rest = '';
  for await (const chunk of git.stream(['ls-files', '-z', '--stage', '--debug'])) {
    const listing = rest + chunk.toString('latin1');
    const entries: IndexEntry[] = [];
    let end = 0;
    LISTED_ENTRY.lastIndex = 0;
    for (let match; (match = LISTED_ENTRY.exec(listing)); end = LISTED_ENTRY.lastIndex) {
      if ((parseInt(match[13] ?? '', 16) & SPECIAL_FLAGS) === 0) entries.push(entryOf(match));
    }
    rest = listing.slice(end);
    // Each entry has one NUL, so a second means that the first entry was whole and not understood.
    if (rest.indexOf('\0') !== rest.lastIndexOf('\0')) return;
    yield entries;
  }
}

function entryOf([, mode = '', blob = '', name = '', ...listed]: RegExpExecArray): IndexEntry {
  const stat = listed.slice(0, -1).map(Number).toSpliced(6, 0, parseInt(mode, 8));
  return { name, blob, size: stat.at(-1) ?? 0, stat };
}

/** Builds an index file, since no git command takes a file's times without reading the file. */
class IndexWriter {
  private readonly parts: Buffer[] = [];
  private count = 0;

  /** Entries must come in git's order. */
  add(entries: IndexEntry[]): void {
    const part = Buffer.alloc(entries.reduce((sum, entry) => sum + lengthOf(entry), 0));
    let start = 0;
    for (const entry of entries) {
      let at = start;
      for (const word of entry.stat) at = part.writeUInt32BE(word, at);
      at += part.write(entry.blob, at, 'hex');
      at = part.writeUInt16BE(Math.min(entry.name.length, MAX_NAME_LENGTH), at);
      part.write(entry.name, at, 'latin1');
      start += lengthOf(entry);
    }
    this.parts.push(part);
    this.count += entries.length;
  }

  async save(file: string): Promise<void> {
    const header = Buffer.alloc(12, 'DIRC');
    header.writeUInt32BE(VERSION, 4);
    header.writeUInt32BE(this.count, 8);
    const parts = [header, ...this.parts];
    const checksum = parts.reduce((hash, part) => hash.update(part), createHash('sha1')).digest();
    await fs.promises.writeFile(file, [...parts, checksum], { flag: 'wx' });
  }
}

/** One to eight NULs end the name, and bring the entry to a multiple of eight bytes. */
function lengthOf({ name }: IndexEntry): number {
  return (NAME_OFFSET + name.length + 8) & ~7;
}
