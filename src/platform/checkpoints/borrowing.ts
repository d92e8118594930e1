import fs from 'node:fs';
import os from 'node:os';
import { joinNames, type RawPath } from '../files/raw-names';
import { type Git, ignoringGitFailure } from '../git/git';
import { encodeEntries, type IndexEntry, matchesFile, readIndex, writeIndex } from '../git/index-file';
import { isPrivate, isStorable, statsUnder } from './file-selection';
import { expectFewFiles, tooBig } from './limits';
import type { SnapshotAttempt, UsersRepository } from './listing';

/** Each holds an index of the user's whole history in memory. */
const MAX_PACKERS = 4;
/** These can change a file's bytes and keep its size. Converting line ends cannot, so comparing sizes finds that. */
const CONVERSIONS = ['filter', 'ident', 'working-tree-encoding'];

/**
 * Makes the scratch index from those entries of the user's index whose blobs are the files' own bytes, so that a first
 * snapshot need not read and compress these files. False if the repository has nothing that can be used.
 *
 * The blobs are copied, still compressed. Alternates or hard links would leave checkpoints open to what happens to the
 * user's repository, and would keep all of its history.
 */
export async function borrowIndex(attempt: SnapshotAttempt, repository: UsersRepository): Promise<boolean> {
  const { root, limits, store, scratch, signal } = attempt;
  // Taken before the index is read, so that a newer one can only make more entries look racy.
  const indexedAt = fs.statSync(repository.index, { throwIfNoEntry: false })?.mtimeMs;
  if (indexedAt === undefined) return false;
  // The store, with the user's objects in sight. Under its config nothing is fetched, and no object is replaced.
  const objects = store.git.with(repository.alternates).until(signal);
  const stat = statsUnder(root);
  // A pointer is hardly ever as long as its file, and LFS is set up in many repositories that do not use it.
  const knownFilters = new Set(['lfs']);
  const [encoded, blobs, privateNames]: [Buffer[], Buffer[], RawPath[]] = [[], [], []];
  let [count, bytes] = [0, 0];

  // Stricter than git, which may be set to overlook times and modes, and usually overlooks fractions of a second.
  const isUpToDate = (entry: IndexEntry): boolean => {
    const stats = stat(entry.name);
    if (!stats || !matchesFile(entry, stats) || !isStorable(stats, limits)) return false;
    // A file that is as new as the index may have been written again within one tick of the clock.
    if (Math.max(stats.mtimeMs, stats.ctimeMs) >= indexedAt) return false;
    if (isPrivate(stats)) privateNames.push(entry.name);
    return true;
  };

  async function keepUnconverted(entries: IndexEntry[]): Promise<void> {
    if (entries.length === 0) return;
    const [converted, sizes] = await Promise.all([
      convertedAmong(repository.git, entries, knownFilters),
      objects.text(['cat-file', '--buffer', '--batch-check=%(objecttype) %(objectsize)'], blobsOf(entries)),
    ]);
    const found = sizes.split('\n');
    const kept = entries.filter(({ name, size }, at) => found[at] === `blob ${size}` && !converted.has(name));
    if (kept.length === 0) return;
    count += kept.length;
    expectFewFiles(count, root, limits);
    bytes += kept.reduce((sum, { size }) => sum + size, 0);
    if (bytes > limits.borrowedBytes)
      throw tooBig('too_many_bytes', `${root} has over ${limits.borrowedBytes / 1e6} MB of tracked files to copy`);
    encoded.push(encodeEntries(kept));
    blobs.push(blobsOf(kept));
  }

  // Git examines one batch while the files of the next are looked at.
  let batch: IndexEntry[] = [];
  let examining = Promise.resolve();
  for await (const entries of readIndex(repository.git)) {
    batch.push(...entries.filter(isUpToDate));
    if (batch.length < limits.borrowBatch) continue;
    await examining;
    examining = keepUnconverted(batch);
    // It is awaited later, and must not count as unhandled until then.
    examining.catch(() => undefined);
    batch = [];
  }
  await examining;
  if (count + batch.length >= limits.borrowFromFiles) await keepUnconverted(batch);
  if (count === 0) return false;

  const [trees, filters] = await Promise.all([treesOfHead(repository.git), configuredFilters(repository.git)]);
  // A filter that no file has now may have been taken off files that it had converted.
  if (filters.some((filter) => !knownFilters.has(filter))) return false;
  await copyObjects(objects, [...blobs, trees], Math.min(os.availableParallelism(), MAX_PACKERS, blobs.length));
  await store.note('private', privateNames);
  await writeIndex(scratch.index, encoded, count);
  fs.utimesSync(scratch.index, scratch.startedAt, scratch.startedAt);
  return true;
}

/** An object that is loose, or a delta against one that is not copied, is compressed anew, and git does that on one core. */
async function copyObjects(git: Git, lists: Buffer[], packers: number): Promise<void> {
  const pack = ['pack-objects', '--quiet', '--window=0', '--delta-base-offset', 'objects/pack/pack'];
  const shareOf = (packer: number): Buffer => Buffer.concat(lists.filter((_, at) => at % packers === packer));
  await Promise.all(Array.from({ length: packers }, (_, packer) => git.run(pack, shareOf(packer))));
}

/** Adds the filters that it meets to `filters`. */
async function convertedAmong(repository: Git, entries: IndexEntry[], filters: Set<string>): Promise<Set<RawPath>> {
  // The user's git goes by the system's attributes too.
  const git = repository.with({ GIT_ATTR_NOSYSTEM: undefined, GIT_CONFIG_NOSYSTEM: undefined, GIT_FLUSH: '0' });
  const fields = await git.names(['check-attr', '--all', '-z', '--stdin'], joinNames(entries.map(({ name }) => name)));
  const converted = new Set<RawPath>();
  for (let at = 0; at < fields.length; at += 3) {
    const [name = '', attribute = '', value = ''] = fields.slice(at, at + 3);
    if (!CONVERSIONS.includes(attribute) || value === 'unset') continue;
    converted.add(name);
    if (attribute === 'filter') filters.add(value);
  }
  return converted;
}

async function configuredFilters(git: Git): Promise<string[]> {
  const args = ['config', '--local', '--includes', '--name-only', '--get-regexp', '^filter'];
  return (await git.ask(args))?.match(/(?<=^filter\.).*(?=\.)/gm) ?? [];
}

/** Most of a snapshot's trees are those of the last commit, and each that is not copied becomes a file of its own. */
async function treesOfHead(git: Git): Promise<Buffer> {
  const listing = await git.text(['ls-tree', '-r', '-d', 'HEAD']).catch(ignoringGitFailure);
  return idLines(listing?.match(/(?<=^040000 tree )\w+/gm) ?? []);
}

const idLines = (ids: string[]): Buffer => Buffer.from([...ids, ''].join('\n'), 'latin1');
const blobsOf = (entries: IndexEntry[]): Buffer => idLines(entries.map(({ blob }) => blob));
