import { type Name, splitNames } from '../files/raw-names';
import type { Git } from '../git/git';

/**
 * The files that the last snapshot held, and which of them the next one keeps. It searches git's sorted list, since
 * putting half a million names in a set takes longer than git takes to look at the files.
 */
export class CachedIndex {
  private readonly isKept: Uint8Array;
  private readonly isStale: Uint8Array;
  private next = 0;

  private constructor(
    private readonly names: Name[],
    stale: Name[],
  ) {
    this.isKept = new Uint8Array(names.length);
    this.isStale = new Uint8Array(names.length);
    for (const name of stale) this.isStale[this.find(name)] = 1;
  }

  static async read(git: Git, root: string): Promise<CachedIndex> {
    const [names, stale] = await Promise.all([
      git.run(root, ['ls-files', '-z']).then(splitNames),
      git.run(root, ['diff-files', '-z', '--name-only']).then(splitNames),
    ]);
    return new CachedIndex(names, stale);
  }

  /** For an index whose entries have just been compared with the files. */
  static async readUpToDate(git: Git, root: string): Promise<CachedIndex> {
    return new CachedIndex(splitNames(await git.run(root, ['ls-files', '-z'])), []);
  }

  /** Keeps a file's entry if the file has not changed, and says whether it was kept already. */
  keepIfUnchanged(name: Name): 'kept' | 'kept_before' | undefined {
    const at = this.find(name);
    if (at < 0 || this.isStale[at]) return undefined;
    if (this.isKept[at]) return 'kept_before';
    this.isKept[at] = 1;
    return 'kept';
  }

  notKept(): Name[] {
    return this.names.filter((_, at) => !this.isKept[at]);
  }

  /** Names are mostly asked for in order, so the one after the last is tried first. */
  private find(name: Name): number {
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
