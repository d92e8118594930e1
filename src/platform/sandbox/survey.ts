import type { Dirent } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { compileGlob } from '../files/compile-glob';
import { contains, statsOf } from '../files/real-paths';

/** Keeps the start of a session short when its workspace is a whole home folder. */
const MAX_FOLDERS = 20_000;
const FOLDERS_AT_ONCE = 64;
const NOT_ENTERED = /\/(\.git|node_modules|\.claude\/worktrees)$/;

export interface FoundPath {
  readonly file: string;
  readonly isLink: boolean;
}

/** A mount needs a path, so whatever is known only by its name or a pattern has to be looked for. */
export class PathSearch {
  readonly notices: string[] = [];
  private readonly walks = new Map<string, Promise<FoundPath[]>>();

  constructor(private readonly roots: readonly string[]) {}

  async inRoots(): Promise<FoundPath[]> {
    return (await Promise.all(this.roots.map((root) => this.under(root)))).flat();
  }

  /** Plain paths as they are, and for each pattern the paths that match it now. */
  async expand(patterns: readonly string[]): Promise<string[]> {
    return (await Promise.all(patterns.map((pattern) => this.matching(pattern.replace(/\/\*\*$/, '') || '/')))).flat();
  }

  private async matching(pattern: string): Promise<string[]> {
    // A folder that exists is meant as it is written, whatever its name holds.
    const wildcard = [...pattern.matchAll(/[^/]*[*?[{\\][^/]*/g)].find(
      ({ 0: name, index }) => name.includes('*') || !statsOf(pattern.slice(0, index) + name),
    );
    if (!wildcard) return [pattern];
    const start = pattern.slice(0, wildcard.index);
    const base = await fs.realpath(start).catch(() => path.resolve(start));
    const matches = compileGlob(pattern.slice(start.length), { dot: true, nonegate: true });
    const isCovered = base === '/' || this.roots.some((root) => contains(root, base));
    return [...(await this.inRoots()), ...(isCovered ? [] : await this.under(base))]
      .map(({ file }) => file)
      .filter((file) => contains(base, file) && matches(path.relative(base, file)));
  }

  private under(top: string): Promise<FoundPath[]> {
    const walk = this.walks.get(top) ?? this.walk(top);
    this.walks.set(top, walk);
    return walk;
  }

  private async walk(top: string): Promise<FoundPath[]> {
    const entries: FoundPath[] = [];
    const ahead = [top];
    for (let room = MAX_FOLDERS; ahead.length > 0;) {
      if (room === 0) {
        this.notices.push(`The sandbox looked for protected files in only the top ${MAX_FOLDERS} folders of ${top}.`);
        break;
      }
      const folders = ahead.splice(0, Math.min(room, FOLDERS_AT_ONCE));
      room -= folders.length;
      for (const [at, listing] of (await Promise.all(folders.map(entriesOf))).entries()) {
        for (const entry of listing) {
          const file = `${folders[at] === '/' ? '' : folders[at]}/${entry.name}`;
          entries.push({ file, isLink: entry.isSymbolicLink() });
          if (entry.isDirectory() && !NOT_ENTERED.test(file)) ahead.push(file);
        }
      }
    }
    return entries;
  }
}

/** None, if the folder is missing or closed to this user. */
export function entriesOf(folder: string): Promise<Dirent[]> {
  return fs.readdir(folder, { withFileTypes: true }).catch(() => []);
}
