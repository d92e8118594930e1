import { randomUUID } from 'node:crypto';
import type { Stats } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { codeOf, ignoring } from '../../core/errors';
import { foldersOf, isAmong, locate, type Name, statOf } from '../files/raw-names';
import { ABSENT, diffTrees, EXECUTABLE, PLAIN, setInIndex, SYMLINK, type TreeChange } from '../git/commits';
import type { ObjectStore, Scratch } from './object-store';
import type { TreeSnapshot } from './snapshot';

const REFUSALS = ['EACCES', 'EPERM', 'EROFS', 'EBUSY'];

/**
 * - `not_covered`: the file was there at the checkpoint too, but ignored or otherwise left out.
 * - `in_the_way`: something that no checkpoint holds is at its path, or where one of its folders should be.
 * - `changed_meanwhile`: it was written after the snapshot that would undo this.
 * - `not_permitted`: the system refused the write.
 * - `unattributed`: it changed at a time when the session, or anyone else, may have written it.
 */
export type SkipReason = 'not_covered' | 'in_the_way' | 'changed_meanwhile' | 'not_permitted' | 'unattributed';

interface RestoreStep extends TreeChange {
  skipped?: SkipReason;
}

/** Takes the workspace from a snapshot that was just made to another tree. It destroys only what that snapshot holds. */
export class Restorer {
  constructor(
    private readonly root: string,
    private readonly store: ObjectStore,
    private readonly current: TreeSnapshot,
  ) {}

  async to(tree: string): Promise<RestoreStep[]> {
    const steps: RestoreStep[] = await diffTrees(this.store.git, this.current.tree, tree);
    const deletions = steps.filter(({ after }) => after.mode === ABSENT);
    const writes = steps.filter(({ after }) => after.mode !== ABSENT);
    const [leftOut, secret] = await Promise.all([this.store.noted(`left-out/${tree}`), this.store.noted('private')]);

    await this.store.withScratch(async (scratch) => {
      await this.unpack(writes, scratch);
      for (const step of deletions) {
        step.skipped = isAmong(leftOut, step.path) ? 'not_covered' : await this.delete(step.path).catch(refusal);
      }
      for (const [at, step] of writes.entries()) {
        step.skipped = await this.write(step, path.join(scratch.folder, `${at}`), secret.has(step.path)).catch(refusal);
      }
    });
    await this.removeEmptied(deletions.filter(({ skipped }) => !skipped));
    return steps;
  }

  /** Git writes only into the scratch folder, and under plain numbers, so a damaged store changes no file. */
  private async unpack(writes: TreeChange[], { folder, index }: Scratch): Promise<void> {
    if (writes.length === 0) return;
    const git = this.store.git.with({ GIT_WORK_TREE: folder, GIT_INDEX_FILE: index }, folder);
    const entries = writes.map(({ after }, at) => ({ mode: PLAIN, id: after.id, path: `${at}` }));
    await setInIndex(git, entries);
    await git.run(['checkout-index', '--all']);
  }

  private async delete(name: Name): Promise<SkipReason | undefined> {
    if (!this.isReachable(name)) return 'changed_meanwhile';
    const stats = statOf(this.root, name);
    if (stats && this.isNewer(stats)) return 'changed_meanwhile';
    await fs.unlink(locate(this.root, name)).catch(ignoring('ENOENT'));
    return undefined;
  }

  private async write(step: TreeChange, source: string, isPrivate: boolean): Promise<SkipReason | undefined> {
    const { path: name, before, after } = step;
    for (const folder of foldersOf(name)) {
      const stats = statOf(this.root, folder);
      if (!stats) await fs.mkdir(locate(this.root, folder));
      else if (!stats.isDirectory()) return 'in_the_way';
    }
    const old = statOf(this.root, name);
    if (old && before.mode === ABSENT && !(await this.removeIfHollow(name))) return 'in_the_way';
    if (old && before.mode !== ABSENT && this.isNewer(old)) return 'changed_meanwhile';

    // A rename replaces a link, hard or symbolic, where a write would go through it.
    const draft = locate(this.root, path.posix.join(path.posix.dirname(name), `.longhaul-${randomUUID()}`));
    try {
      if (after.mode === SYMLINK) {
        await fs.symlink(await fs.readFile(source), draft);
      } else {
        const base = old?.isFile() ? old.mode : (await fs.stat(source)).mode & (isPrivate ? 0o700 : 0o777);
        await fs.writeFile(draft, await fs.readFile(source), { flag: 'wx', mode: 0o600 });
        await fs.chmod(draft, permissions(base, after.mode === EXECUTABLE));
      }
      await fs.rename(draft, locate(this.root, name));
      return undefined;
    } catch (error) {
      await fs.rm(draft, { force: true });
      throw error;
    }
  }

  /** Removes a folder that holds nothing but folders. */
  private async removeIfHollow(name: Name): Promise<boolean> {
    if (!statOf(this.root, name)?.isDirectory() || statOf(this.root, `${name}/.git`)) return false;
    for (const child of await fs.readdir(locate(this.root, name), 'latin1')) {
      if (!(await this.removeIfHollow(`${name}/${child}`))) return false;
    }
    await fs.rmdir(locate(this.root, name));
    return true;
  }

  private async removeEmptied(deletions: TreeChange[]): Promise<void> {
    const folders = [...new Set(deletions.flatMap((step) => foldersOf(step.path)))];
    for (const folder of folders.reverse().filter((name) => this.isReachable(name))) {
      await fs.rmdir(locate(this.root, folder)).catch(ignoring('ENOTEMPTY', 'ENOTDIR', 'ENOENT', ...REFUSALS));
    }
  }

  private isReachable(name: Name): boolean {
    return foldersOf(name).every((folder) => statOf(this.root, folder)?.isDirectory());
  }

  /** Either time alone misleads: mtime can be set to the future, and ctime moves when another hard link goes. */
  private isNewer({ mtimeMs, ctimeMs }: Stats): boolean {
    return Math.floor(Math.min(mtimeMs, ctimeMs)) > this.current.startedAt.getTime();
  }
}

/** Git knows only whether the owner may execute a file. When that changes, whoever may read it follows. */
function permissions(base: number, isExecutable: boolean): number {
  const bits = base & 0o777;
  if (isExecutable === Boolean(bits & 0o100)) return bits;
  return isExecutable ? bits | 0o100 | ((bits & 0o044) >> 2) : bits & 0o666;
}

function refusal(error: unknown): SkipReason {
  if (REFUSALS.includes(codeOf(error) ?? '')) return 'not_permitted';
  throw error;
}
