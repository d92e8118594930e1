// Turns a workspace into a tree of its exact bytes. A checkout's work is stored as git would: see checkouts/staging.ts.
import fs from 'node:fs';
import { ignoringCodes } from '../../core/errors';
import { type RawPath, statOf } from '../files/raw-names';
import { addToIndex, removeFromIndex } from '../git/commits';
import { type Git, GitFailed, GitMissing, ignoringGitFailure } from '../git/git';
import { borrowIndex } from './borrowing';
import { CachedIndex, FileSelection } from './file-selection';
import { CheckpointsUnavailable, type SnapshotLimits } from './limits';
import { listerFor, repositoryOf, type SnapshotAttempt, type SnapshotContext } from './listing';

/** Git gives up on a file that vanishes or shrinks as it reads. The last attempt also distrusts the cached index. */
const ATTEMPTS = 6;
/** After this many failures, the files that are still being written are left out. */
const PATIENT_ATTEMPTS = 3;
/** Past this, one pack is much quicker to write than an object file each. */
const PACKED_FROM_FILES = 200;

export interface TreeSnapshot {
  tree: string;
  startedAt: Date;
  /** What was there but is not covered. */
  leftOut: RawPath[];
}

/**
 * Writes the workspace into the store as a tree, and pins that. It covers `also` even if they are ignored. Nothing before
 * git starts goes through the thread pool, or git would start only after the model's request had been built and sent.
 */
export async function snapshot(context: SnapshotContext, also: RawPath[], signal?: AbortSignal): Promise<TreeSnapshot> {
  const { root, store } = context;
  if (!statOf(root, '.')) throw new CheckpointsUnavailable('no_workspace', `${root} is not a folder.`);
  const firstTriedAt = Date.now();
  for (let attempt = 1; ; attempt += 1) {
    try {
      return await store.withScratch(async (scratch) => {
        await store.prepare();
        // Git replaces an index and never edits one, so a link is as good as a copy, and it keeps the time.
        if (attempt < ATTEMPTS) ignoringCodes(['ENOENT'], () => fs.linkSync(store.lastIndex, scratch.index));
        const home = fs.realpathSync.native(context.home);
        const unstableSince = attempt > PATIENT_ATTEMPTS ? firstTriedAt : Infinity;
        return attemptSnapshot({ ...context, home, scratch, signal, unstableSince }, also);
      });
    } catch (error) {
      if (error instanceof GitMissing) throw new CheckpointsUnavailable('no_git', error.message);
      if (!(error instanceof GitFailed) || attempt === ATTEMPTS) throw error;
    }
  }
}

async function attemptSnapshot(attempt: SnapshotAttempt, also: RawPath[]): Promise<TreeSnapshot> {
  const { root, home, limits, store, session, signal } = attempt;
  const { index, startedAt } = attempt.scratch;
  if (home === root) throw new CheckpointsUnavailable('no_workspace', `${root} is LONGHAUL_HOME. Work elsewhere.`);
  const git = store.git.with({ GIT_WORK_TREE: root, GIT_INDEX_FILE: index }, root).until(signal);
  const repository = await repositoryOf(attempt, root);
  const list = listerFor(attempt, repository);
  const readCache = async (): Promise<CachedIndex> => {
    const isBorrowed =
      repository && !fs.existsSync(index) && (await borrowIndex(attempt, repository).catch(ignoringGitFailure));
    // Published now, so that it is not made again if the rest of this snapshot fails.
    if (isBorrowed) ignoringCodes(['EEXIST'], () => fs.linkSync(index, store.lastIndex));
    // Borrowed entries have just been compared with the files.
    const stale = isBorrowed ? [] : git.names(['diff-files', '-z', '--name-only']);
    return new CachedIndex(...(await Promise.all([git.names(['ls-files', '-z']), stale])));
  };
  const [listing, cached] = await Promise.all([list(root), readCache()]);

  const selection = new FileSelection(attempt, list, cached);
  await selection.add(listing);
  await selection.add({ files: also });
  const [tree, leftOut] = await Promise.all([writeSelection(git, selection, limits), selection.leftOut()]);

  // Once the index is published these files are not looked at again, so the note comes first.
  await store.note('private', selection.private);
  await store.note(`left-out/${tree}`, leftOut);
  await store.pin(session, tree);
  // Git rereads any file that is as new as the index. Dated from the start, that takes in edits made meanwhile.
  fs.utimesSync(index, startedAt, startedAt);
  fs.renameSync(index, store.lastIndex);
  return { tree, startedAt, leftOut };
}

async function writeSelection(git: Git, selection: FileSelection, { filesInPack }: SnapshotLimits): Promise<string> {
  const fresh = [...selection.fresh];
  const writer = fresh.length >= PACKED_FROM_FILES ? git.withSettings({ 'core.bigFileThreshold': '1' }) : git;
  await removeFromIndex(git, selection.dropped());
  for (let at = 0; at < fresh.length; at += filesInPack) await addToIndex(writer, fresh.slice(at, at + filesInPack));
  return git.text(['write-tree']);
}
