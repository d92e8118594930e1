import { createHash } from 'node:crypto';
import fs from 'node:fs';
import type { Name } from '../files/raw-names';
import type { FolderGit } from '../git/folder-git';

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
  name: Name;
  blob: string;
  mode: number;
  ctimeSeconds: number;
  ctimeNanoseconds: number;
  mtimeSeconds: number;
  mtimeNanoseconds: number;
  dev: number;
  ino: number;
  uid: number;
  gid: number;
  size: number;
}

/**
 * The ordinary entries under git's folder, in order and a few hundred at a time. Git does the reading, since an index may be
 * split, sparse or of any version.
 */
export async function* readEntries(git: FolderGit): AsyncGenerator<IndexEntry[]> {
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

function entryOf(match: RegExpExecArray): IndexEntry {
  return {
    mode: parseInt(match[1] ?? '', 8),
    blob: match[2] ?? '',
    name: match[3] ?? '',
    ctimeSeconds: Number(match[4]),
    ctimeNanoseconds: Number(match[5]),
    mtimeSeconds: Number(match[6]),
    mtimeNanoseconds: Number(match[7]),
    dev: Number(match[8]),
    ino: Number(match[9]),
    uid: Number(match[10]),
    gid: Number(match[11]),
    size: Number(match[12]),
  };
}

/** Builds an index file, since no git command takes a file's times without reading the file. */
export class IndexWriter {
  private readonly parts: Buffer[] = [];
  private count = 0;

  /** Entries must come in git's order. */
  add(entries: IndexEntry[]): void {
    const part = Buffer.alloc(entries.reduce((sum, entry) => sum + lengthOf(entry), 0));
    let start = 0;
    for (const entry of entries) {
      const { ctimeSeconds, ctimeNanoseconds, mtimeSeconds, mtimeNanoseconds, dev, ino, mode, uid, gid, size } = entry;
      let at = start;
      for (const word of [
        ctimeSeconds,
        ctimeNanoseconds,
        mtimeSeconds,
        mtimeNanoseconds,
        dev,
        ino,
        mode,
        uid,
        gid,
        size,
      ])
        at = part.writeUInt32BE(word, at);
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
