import fs from 'node:fs';
import path from 'node:path';
import { tryOrUndefined } from '../../core/errors';
import { findInAll, removeTree } from '../files/file-programs';
import { foldersOf, nameOf, statOf } from '../files/raw-names';
import { isPlaceholder } from '../sandbox/placeholders';
import { overwrite } from '../store/files';
import { stamp } from './mirror';

interface RestoreListing {
  readonly names: string[];
  readonly isWhole: boolean;
}

/** Some folders in `parent` as they are now. It holds names and no content, so it can undo only additions. */
export class RestorePoint {
  private readonly stampFile: string;
  private readonly listingFile: string;

  /** `tops` are those in which a sandbox puts its placeholders. */
  constructor(
    private readonly parent: string,
    private readonly folders: readonly string[],
    private readonly tops: readonly string[],
  ) {
    this.stampFile = path.join(parent, 'restore-point');
    this.listingFile = `${this.stampFile}.json`;
  }

  /** Listing every name is slow. Unless it `isWhole`, it can undo only additions directly in the top folders. */
  async markOnce({ isWhole }: { isWhole: boolean }): Promise<void> {
    if (fs.existsSync(this.stampFile)) return;
    const names = isWhole ? await this.find([]) : [...this.tops, ...this.entriesAtTop()];
    if (!names) return;
    await overwrite(this.listingFile, JSON.stringify({ names, isWhole } satisfies RestoreListing));
    await stamp(this.stampFile);
  }

  forget(): void {
    fs.rmSync(this.stampFile, { force: true });
  }

  /** Removes what has been added. False if anything was changed or removed. */
  async restore(): Promise<boolean> {
    if (!fs.existsSync(this.stampFile)) return false;
    // Otherwise their sandbox may take them away in the middle of the search, which would then fail.
    for (const file of this.entriesAtTop().map((name) => path.join(this.parent, name)))
      if (isPlaceholder(file)) await removeTree(file);
    const news = await this.find(['-cnewer', this.stampFile]);
    if (!news) return false;
    const { names, isWhole } = JSON.parse(await fs.promises.readFile(this.listingFile, 'utf8')) as RestoreListing;
    const [known, touched] = [new Set(names), new Set(news)];
    const nearestKnown = (name: string): string =>
      known.has(name) || name === '.' ? name : nearestKnown(path.dirname(name));
    if (!isWhole && !news.every((name) => this.tops.includes(nearestKnown(name)))) return false;
    const at = (name: string): ReturnType<typeof statOf> => statOf(this.parent, nameOf(name));
    for (const name of known) {
      if (touched.has(name) ? !at(name)?.isDirectory() : touched.has(path.dirname(name)) && !at(name)) return false;
    }
    for (const name of touched) if (!known.has(name)) await removeTree(path.join(this.parent, name));
    return true;
  }

  /** A link in a folder's place is not followed. */
  private entriesAtTop(): string[] {
    const isReal = (folder: string): boolean =>
      [...foldersOf(folder), folder].every((one) => statOf(this.parent, nameOf(one))?.isDirectory());
    const namesIn = (folder: string): string[] =>
      tryOrUndefined(() => fs.readdirSync(path.join(this.parent, folder))) ?? [];
    return this.tops.filter(isReal).flatMap((folder) => namesIn(folder).map((name) => path.join(folder, name)));
  }

  private async find(test: string[]): Promise<string[] | undefined> {
    const roots = this.folders.map((folder) => path.join(this.parent, folder));
    const { paths, isComplete } = await findInAll(roots, test);
    return isComplete ? paths.map((file) => file.slice(this.parent.length + 1)) : undefined;
  }
}
