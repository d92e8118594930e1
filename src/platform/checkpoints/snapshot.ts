// Turns a workspace into a tree of its exact bytes. A checkout's work is stored as git would: see checkouts/staging.ts.
import fs from 'node:fs';
import type { Environment } from '../../core/environment';
import { unless } from '../../core/errors';
import { type Name, statOf } from '../files/raw-names';
import { addToIndex, removeFromIndex } from '../git/commits';
import { Git, GitFailed, GitMissing } from '../git/git';
import { borrowIndex } from './borrowing';
import { CachedIndex, FileSelection } from './file-selection';
import { CheckpointsUnavailable, type SnapshotLimits } from './limits';
import { FolderLister, repositoryOf, type UsersRepository } from './listing';
import type { ObjectStore, Scratch } from './object-store';

/** Git gives up on a file that vanishes or shrinks as it reads. The last attempt also distrusts the cached index. */
const ATTEMPTS = 6;
/** After this many failures, the files that are still being written are left out. */
const PATIENT_ATTEMPTS = 3;
/** Past this, one pack is much quicker to write than an object file each. */
const PACKED_FROM_FILES = 200;

export interface SnapshotContext {
  root: string;
  home: string;
  limits: SnapshotLimits;
  store: ObjectStore;
  /** Under which its trees are pinned. */
  session: string;
  env: Environment;
}

export interface TreeSnapshot {
  tree: string;
  startedAt: Date;
  /** What was there but is not covered. */
  leftOut: Name[];
}

interface SnapshotOptions {
  signal?: AbortSignal;
  /** Covered even if they are ignored. */
  also?: Name[];
}

/**
 * Writes the workspace into the store as a tree, and pins that. Nothing before git starts goes through the thread pool,
 * or git would start only after the model's request had been built and sent.
 */
export async function snapshot(context: SnapshotContext, options: SnapshotOptions): Promise<TreeSnapshot> {
  const { root, store } = context;
  if (!statOf(root, '.')) throw new CheckpointsUnavailable('no_workspace', `${root} is not a folder.`);
  const firstTriedAt = Date.now();
  for (let attempt = 1; ; attempt += 1) {
    try {
      return await store.withScratch(async (scratch) => {
        await store.prepare();
        // Git replaces an index and never edits one, so a link is as good as a copy, and it keeps the time.
        if (attempt < ATTEMPTS) unless(['ENOENT'], () => fs.linkSync(store.lastIndex, scratch.index));
        return attemptSnapshot(context, scratch, options, attempt > PATIENT_ATTEMPTS ? firstTriedAt : undefined);
      });
    } catch (error) {
      if (error instanceof GitMissing) throw new CheckpointsUnavailable('no_git', error.message);
      if (!(error instanceof GitFailed) || attempt === ATTEMPTS) throw error;
    }
  }
}

async function attemptSnapshot(
  context: SnapshotContext,
  scratch: Scratch,
  { signal, also = [] }: SnapshotOptions,
  unstableSince?: number,
): Promise<TreeSnapshot> {
  const { root, limits, store, env } = context;
  const { index, startedAt } = scratch;
  const home = fs.realpathSync.native(context.home);
  if (home === root) throw new CheckpointsUnavailable('no_workspace', `${root} is LONGHAUL_HOME. Work elsewhere.`);
  const git = store.git.with({ GIT_WORK_TREE: root, GIT_INDEX_FILE: index }, root).until(signal);
  const find = (folder: string): Promise<UsersRepository | undefined> =>
    repositoryOf(Git.withUserConfig(env, folder).until(signal), scratch.folder);
  const repository = await find(root);
  const lister = new FolderLister(root, home, {
    repositoryOf: async (folder) => (folder === root ? repository : find(folder)),
    fallback: store.git,
    allowedMs: repository || fs.existsSync(store.lastIndex) ? limits.projectListingMs : limits.listingMs,
    signal,
  });
  const readCache = async (): Promise<CachedIndex> => {
    const isBorrowed =
      repository && !fs.existsSync(index) && (await borrowIndex({ root, limits, store, repository, signal }, scratch));
    // Published now, so that it is not made again if the rest of this snapshot fails.
    if (isBorrowed) unless(['EEXIST'], () => fs.linkSync(index, store.lastIndex));
    // Borrowed entries have just been compared with the files.
    const stale = isBorrowed ? [] : git.names(['diff-files', '-z', '--name-only']);
    return new CachedIndex(...(await Promise.all([git.names(['ls-files', '-z']), stale])));
  };
  const [listing, cached] = await Promise.all([lister.list(root), readCache()]);

  const selection = new FileSelection(lister, limits, cached, unstableSince);
  await selection.add(listing);
  await selection.add({ files: also });
  const [tree, leftOut] = await Promise.all([
    writeTree(git, selection.dropped(), [...selection.fresh], limits),
    selection.leftOut(signal),
  ]);

  // Once the index is published these files are not looked at again, so the note comes first.
  await store.note('private', selection.private);
  await store.note(`left-out/${tree}`, leftOut);
  await store.pin(context.session, tree);
  // Git rereads any file that is as new as the index. Dated from the start, that takes in edits made meanwhile.
  fs.utimesSync(index, startedAt, startedAt);
  fs.renameSync(index, store.lastIndex);
  return { tree, startedAt, leftOut };
}

async function writeTree(git: Git, dropped: Name[], fresh: Name[], { filesInPack }: SnapshotLimits): Promise<string> {
  const writer = fresh.length >= PACKED_FROM_FILES ? git.withSettings({ 'core.bigFileThreshold': '1' }) : git;
  await removeFromIndex(git, dropped);
  for (let at = 0; at < fresh.length; at += filesInPack) await addToIndex(writer, fresh.slice(at, at + filesInPack));
  return git.text(['write-tree']);
}
