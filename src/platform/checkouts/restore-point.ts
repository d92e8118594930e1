import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignoring } from '../../core/errors';
import { findInAll, removeTree } from '../files/file-programs';
import { nameOf, statOf } from '../files/raw-names';
import { overwrite } from '../store/files';

/** The clock that dates files moves in steps of some milliseconds. */
export const CLOCK_STEP_MS = 20;

/** Some folders in `parent` as they are now. It holds names and no content, so it can undo only additions. */
export class RestorePoint {
  private readonly file: string;

  constructor(
    private readonly parent: string,
    private readonly folders: readonly string[],
  ) {
    this.file = path.join(parent, 'restore-point');
  }

  async markOnce(): Promise<void> {
    const names = existsSync(this.file) ? undefined : await this.find([]);
    if (!names) return;
    await overwrite(this.file, names.join('\0'));
    await sleep(CLOCK_STEP_MS);
  }

  forget(): Promise<void> {
    return fs.rm(this.file, { force: true });
  }

  /** Removes what has been added. False if anything was changed or removed. */
  async restore(): Promise<boolean> {
    const listing = await fs.readFile(this.file, 'utf8').catch(ignoring('ENOENT'));
    const news = listing && (await this.find(['-cnewer', this.file]));
    if (!news) return false;
    const [known, touched] = [new Set(listing.split('\0')), new Set(news)];
    const at = (name: string): ReturnType<typeof statOf> => statOf(this.parent, nameOf(name));
    for (const name of known) {
      if (touched.has(name) ? !at(name)?.isDirectory() : touched.has(path.dirname(name)) && !at(name)) return false;
    }
    for (const name of touched) if (!known.has(name)) await removeTree(path.join(this.parent, name));
    return true;
  }

  private async find(test: string[]): Promise<string[] | undefined> {
    const roots = this.folders.map((folder) => path.join(this.parent, folder));
    const { paths, isComplete } = await findInAll(roots, test);
    return isComplete ? paths.map((file) => file.slice(this.parent.length + 1)) : undefined;
  }
}
