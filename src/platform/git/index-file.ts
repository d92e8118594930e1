// The entries of an index with the times of their files, which no git command takes without reading the files.
import { createHash } from 'node:crypto';
import type { Stats } from 'node:fs';
import fs from 'node:fs/promises';
import type { RawPath } from '../files/raw-names';
import type { Git } from './git';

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

/** What git knew of a file when it last found that the file matched the blob. */
export interface IndexEntry {
  name: RawPath;
  blob: string;
  size: number;
  /** As the index has them: ctime and mtime, each in seconds and nanoseconds, then dev, ino, mode, uid, gid and size. */
  stat: number[];
}

/**
 * The ordinary entries under git's folder, in order and a few hundred at a time. Git does the reading, since an index may be
 * split, sparse or of any version.
 */
export async function* readIndex(git: Git): AsyncGenerator<IndexEntry[]> {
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

export function matchesFile({ stat, size }: IndexEntry, stats: Stats): boolean {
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

export function encodeEntries(entries: IndexEntry[]): Buffer {
  // One to eight NULs end the name, and bring the entry to a multiple of eight bytes.
  const lengthOf = ({ name }: IndexEntry): number => (NAME_OFFSET + name.length + 8) & ~7;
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
  return part;
}

/** `encoded` holds `count` entries, in git's order. */
export async function writeIndex(file: string, encoded: Buffer[], count: number): Promise<void> {
  const header = Buffer.alloc(12, 'DIRC');
  header.writeUInt32BE(VERSION, 4);
  header.writeUInt32BE(count, 8);
  const parts = [header, ...encoded];
  const checksum = parts.reduce((hash, part) => hash.update(part), createHash('sha1')).digest();
  await fs.writeFile(file, [...parts, checksum], { flag: 'wx' });
}
