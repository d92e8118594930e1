import { randomUUID } from 'node:crypto';
import type { Stats } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { codeOf, ignoring } from '../../core/errors';
import { foldersOf, isAmong, locate, type RawPath, statOf } from '../files/raw-names';
import { ABSENT, diffTrees, EXECUTABLE, PLAIN, setInIndex, SYMLINK, type TreeChange } from '../git/commits';
import type { SnapshotContext } from './listing';
import type { TreeSnapshot } from './snapshot';

const REFUSALS = ['EACCES', 'EPERM', 'EROFS', 'EBUSY'];

/**
 * - `not_covered`: the file was there at the checkpoint too, but ignored or otherwise left out.
 * - `in_the_way`: something that no checkpoint holds is at its path, or where one of its folders should be.
 * - `changed_meanwhile`: it was written after the snapshot that would undo this.
 * - `not_permitted`: the system refused the write.
 * - `unattributed`: it changed at a time when the session, or anyone else, may have written it.
 */
type SkipReason = 'not_covered' | 'in_the_way' | 'changed_meanwhile' | 'not_permitted' | 'unattributed';

export interface SkippedFile {
  path: string;
  reason: SkipReason;
}

interface RestoreStep extends TreeChange {
  skipped?: SkipReason;
}

/** Takes the workspace from a snapshot that was just made to another tree. It destroys only what that snapshot holds. */
export async function restore(context: SnapshotContext, current: TreeSnapshot, tree: string): Promise<RestoreStep[]> {
  const { root, store } = context;
  const steps: RestoreStep[] = await diffTrees(store.git, current.tree, tree);
  const deletions = steps.filter(({ after }) => after.mode === ABSENT);
  const writes = steps.filter(({ after }) => after.mode !== ABSENT);
  const [leftOut, secret] = await Promise.all([store.noted(`left-out/${tree}`), store.noted('private')]);
  const isReachable = (name: RawPath): boolean =>
    foldersOf(name).every((folder) => statOf(root, folder)?.isDirectory());
  // Either time alone misleads: mtime can be set to the future, and ctime moves when another hard link goes.
  const isNewer = (stats: Stats | undefined): boolean =>
    stats !== undefined && Math.floor(Math.min(stats.mtimeMs, stats.ctimeMs)) > current.startedAt.getTime();

  async function remove(name: RawPath): Promise<SkipReason | undefined> {
    if (isAmong(leftOut, name)) return 'not_covered';
    if (!isReachable(name) || isNewer(statOf(root, name))) return 'changed_meanwhile';
    await fs.unlink(locate(root, name)).catch(ignoring('ENOENT'));
    return undefined;
  }

  async function write({ path: name, before, after }: TreeChange, source: string): Promise<SkipReason | undefined> {
    for (const folder of foldersOf(name)) {
      const stats = statOf(root, folder);
      if (!stats) await fs.mkdir(locate(root, folder));
      else if (!stats.isDirectory()) return 'in_the_way';
    }
    const old = statOf(root, name);
    if (old && before.mode === ABSENT && !(await removeIfHollow(root, name))) return 'in_the_way';
    if (before.mode !== ABSENT && isNewer(old)) return 'changed_meanwhile';

    // A rename replaces a link, hard or symbolic, where a write would go through it.
    const draft = locate(root, path.posix.join(path.posix.dirname(name), `.longhaul-${randomUUID()}`));
    try {
      if (after.mode === SYMLINK) {
        await fs.symlink(await fs.readFile(source), draft);
      } else {
        const base = old?.isFile() ? old.mode : (await fs.stat(source)).mode & (secret.has(name) ? 0o700 : 0o777);
        await fs.writeFile(draft, await fs.readFile(source), { flag: 'wx', mode: 0o600 });
        await fs.chmod(draft, permissions(base, after.mode === EXECUTABLE));
      }
      await fs.rename(draft, locate(root, name));
      return undefined;
    } catch (error) {
      await fs.rm(draft, { force: true });
      throw error;
    }
  }

  await store.withScratch(async ({ folder, index }) => {
    // Git writes only into the scratch folder, and under plain numbers, so a damaged store changes no file.
    const git = store.git.with({ GIT_WORK_TREE: folder, GIT_INDEX_FILE: index }, folder);
    const numbered = writes.map(({ after }, at) => ({ mode: PLAIN, id: after.id, path: `${at}` }));
    await setInIndex(git, numbered);
    if (numbered.length > 0) await git.run(['checkout-index', '--all']);
    for (const step of deletions) step.skipped = await remove(step.path).catch(refusal);
    for (const [at, step] of writes.entries()) step.skipped = await write(step, `${folder}/${at}`).catch(refusal);
  });
  const emptied = new Set(deletions.flatMap((step) => (step.skipped ? [] : foldersOf(step.path))));
  for (const folder of [...emptied].reverse().filter(isReachable))
    await fs.rmdir(locate(root, folder)).catch(ignoring('ENOTEMPTY', 'ENOTDIR', 'ENOENT', ...REFUSALS));
  return steps;
}

/** Removes a folder that holds nothing but folders. */
async function removeIfHollow(root: string, name: RawPath): Promise<boolean> {
  if (!statOf(root, name)?.isDirectory() || statOf(root, `${name}/.git`)) return false;
  for (const child of await fs.readdir(locate(root, name), 'latin1'))
    if (!(await removeIfHollow(root, `${name}/${child}`))) return false;
  await fs.rmdir(locate(root, name));
  return true;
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
