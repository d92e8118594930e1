import fs from 'node:fs';
import { unless } from '../../core/errors';
import { joinNames, type Name, statOf } from '../files/raw-names';
import { type Git, GitFailed, GitMissing } from '../git/git';
import { borrowIndex } from './borrowing';
import { CachedIndex, type Ground, Survey } from './file-selection';
import { CheckpointsUnavailable, type Limits, tooBig } from './limits';
import { listFolder, repositoryOf, type UsersRepository } from './listing';
import type { ObjectStore, Scratch } from './object-store';

/** Git gives up on a file that vanishes or shrinks as it reads. The last attempt also distrusts the cached index. */
const ATTEMPTS = 6;
/** After this many failures, the files that are still being written are left out. */
const PATIENT_ATTEMPTS = 3;
/** Past this, one pack is much quicker to write than an object file each. */
const PACKED_FROM_FILES = 200;
/** Git compares each object that it adds to a pack with all those before it, so one long run takes quadratic time. */
const FILES_A_PACK = 8000;

export interface Subject {
  root: string;
  home: string;
  limits: Limits;
  store: ObjectStore;
  /** Under which its trees are pinned. */
  session: string;
  usersGit: Git;
}

export interface Snapshot {
  tree: string;
  startedAt: Date;
  /** What was there but is not covered. */
  leftOut: Name[];
}

export interface SnapshotOptions {
  signal?: AbortSignal;
  /** Covered even if they are ignored. */
  also?: Name[];
}

/**
 * Writes the workspace into the store as a tree, and pins that. Nothing before git starts goes through the thread pool,
 * or git would start only after the model's request had been built and sent.
 */
export async function snapshot(subject: Subject, options: SnapshotOptions): Promise<Snapshot> {
  const { root, store } = subject;
  if (!statOf(root, '.')) throw new CheckpointsUnavailable('no_workspace', `${root} is not a folder.`);
  const firstTriedAt = Date.now();
  for (let attempt = 1; ; attempt += 1) {
    try {
      return await store.withScratch(async (scratch) => {
        await store.prepare();
        // Git replaces an index and never edits one, so a link is as good as a copy, and it keeps the time.
        if (attempt < ATTEMPTS) unless(['ENOENT'], () => fs.linkSync(store.lastIndex, scratch.index));
        return record(subject, scratch, options, attempt > PATIENT_ATTEMPTS ? firstTriedAt : undefined);
      });
    } catch (error) {
      if (error instanceof GitMissing) throw new CheckpointsUnavailable('no_git', error.message);
      if (!(error instanceof GitFailed) || attempt === ATTEMPTS) throw error;
    }
  }
}

async function record(
  subject: Subject,
  scratch: Scratch,
  { signal, also = [] }: SnapshotOptions,
  restlessSince?: number,
): Promise<Snapshot> {
  const { root, limits, store } = subject;
  const { index, startedAt } = scratch;
  const git = store.git.with({ GIT_WORK_TREE: root, GIT_INDEX_FILE: index }).until(signal);
  const repository = await repositoryOf(subject.usersGit.until(signal), root, scratch.folder);
  const ground = groundOf(subject, repository, scratch, signal);
  const readCache = async (): Promise<CachedIndex> => {
    const isBorrowed =
      repository && !fs.existsSync(index) && (await borrowIndex({ root, limits, store, repository, signal }, scratch));
    if (!isBorrowed) return CachedIndex.read(git, root);
    // Published now, so that it is not made again if the rest of this snapshot fails.
    unless(['EEXIST'], () => fs.linkSync(index, store.lastIndex));
    return CachedIndex.readUpToDate(git, root);
  };
  const [listing, cached] = await Promise.all([ground.list(root), readCache()]);

  const survey = new Survey(ground, cached, restlessSince);
  await survey.add(listing);
  await survey.add({ files: also });
  const [tree, leftOut] = await Promise.all([
    writeTree(git, root, survey.dropped(), [...survey.fresh]),
    survey.leftOut(signal),
  ]);

  // Once the index is published these files are not looked at again, so the note comes first.
  await store.note('private', survey.private);
  await store.note(`left-out/${tree}`, leftOut);
  await store.pin(subject.session, tree);
  // Git rereads any file that is as new as the index. Dated from the start, that takes in edits made meanwhile.
  fs.utimesSync(index, startedAt, startedAt);
  fs.renameSync(index, store.lastIndex);
  return { tree, startedAt, leftOut };
}

async function writeTree(git: Git, root: string, dropped: Name[], fresh: Name[]): Promise<string> {
  const update = (names: Name[], args: string[]): Promise<Buffer> =>
    git.run(root, [...args, '-z', '--stdin'], joinNames(names));
  const packing = fresh.length >= PACKED_FROM_FILES ? ['-c', 'core.bigFileThreshold=1'] : [];
  if (dropped.length > 0) await update(dropped, ['update-index', '--force-remove']);
  for (let at = 0; at < fresh.length; at += FILES_A_PACK) {
    await update(fresh.slice(at, at + FILES_A_PACK), [...packing, 'update-index', '--add', '--remove', '--replace']);
  }
  return (await git.run(root, ['write-tree'])).toString().trim();
}

function groundOf(
  { root, limits, store, ...subject }: Subject,
  outermost: UsersRepository | undefined,
  scratch: Scratch,
  signal?: AbortSignal,
): Ground {
  const home = fs.realpathSync.native(subject.home);
  if (home === root) throw new CheckpointsUnavailable('no_workspace', `${root} is LONGHAUL_HOME. Work elsewhere.`);
  const allowedMs = outermost || fs.existsSync(store.lastIndex) ? limits.projectListingMs : limits.listingMs;
  let spentMs = 0;
  const list: Ground['list'] = async (folder) => {
    const repository = folder === root ? outermost : await repositoryOf(subject.usersGit, folder, scratch.folder);
    const [deadline, start] = [AbortSignal.timeout(Math.max(allowedMs - spentMs, 0)), Date.now()];
    const stop = signal ? AbortSignal.any([signal, deadline]) : deadline;
    try {
      return await listFolder({ theirs: repository?.git.until(stop), ours: store.git.until(stop) }, folder, home);
    } catch (error) {
      throw deadline.aborted ? tooBig('too_slow', `listing ${root} takes over ${allowedMs / 1000} s`) : error;
    } finally {
      spentMs += Date.now() - start;
    }
  };
  return { root, home, limits, list };
}
