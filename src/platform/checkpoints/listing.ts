// Lists a workspace's files as the user's git sees them. That only asks for names, which writes nothing and runs no filter.
import { existsSync } from 'node:fs';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { type RawPath, statOf } from '../files/raw-names';
import { ownFolders } from '../git/checkout-folders';
import { Git, ignoringGitFailure } from '../git/git';
import { type SnapshotLimits, tooBig } from './limits';
import type { ObjectStore, TempIndex } from './object-store';

const FILES = ['ls-files', '-z', '--exclude-standard', '--others', '--cached'];
const IGNORED = ['ls-files', '-z', '--exclude-standard', '--others', '--ignored', '--directory'];

export interface SnapshotContext {
  root: string;
  /** LONGHAUL_HOME, which is left out. */
  home: string;
  limits: SnapshotLimits;
  store: ObjectStore;
  /** Under which its trees are pinned. */
  session: string;
  env: Environment;
}

/** One try at a snapshot. Its `home` is a real path. */
export interface SnapshotAttempt extends SnapshotContext {
  scratch: TempIndex;
  signal?: AbortSignal;
  /** Files written since then are left out. */
  unstableSince: number;
}

export interface FolderListing {
  /** Tracked or not ignored. Some may be gone, and a nested repository is one name. */
  files: RawPath[];
  /** A folder stands for all that is in it. This is a second search, which can wait for an idle processor. */
  ignored?: () => Promise<RawPath[]>;
}

export type FolderLister = (folder: string) => Promise<FolderListing>;

export interface UsersRepository {
  git: Git;
  /** The path of its index. */
  index: string;
  /** The variables that let another repository read its objects. */
  alternates: Environment;
}

/** The user's repository that covers a folder, if one does. What git would write to it goes into the scratch folder. */
export async function repositoryOf(attempt: SnapshotAttempt, folder: string): Promise<UsersRepository | undefined> {
  const git = Git.withUserConfig(attempt.env, folder).until(attempt.signal);
  const own = statOf(folder, '.git');
  // A folder that the repository around it ignores would be listed as empty.
  const checkIgnore = ['check-ignore', '--quiet', '--no-index', folder];
  if (!own && (await git.answer(checkIgnore).catch(ignoringGitFailure))?.isYes !== false) return undefined;
  const theirs = own ? git.inRepository(folder) : git;
  const paths = own?.isDirectory()
    ? '.git/index\n.git/objects'
    : await theirs.text(['rev-parse', '--git-path', 'index', '--git-path', 'objects']).catch(ignoringGitFailure);
  const [index, objects] = paths?.split('\n', 2).map((one) => path.resolve(folder, one)) ?? [];
  if (!index || !objects) return undefined;
  // Even a listing writes trees, when it expands a sparse index. The quotes allow for a colon in the path.
  const alternates = { GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(objects) };
  return { git: theirs.with({ ...alternates, GIT_OBJECT_DIRECTORY: attempt.scratch.folder }), index, alternates };
}

/** Lists a workspace, whose repository is `outer`, and those that are nested in it, all within one limit of time. */
export function listerFor(attempt: SnapshotAttempt, outer: UsersRepository | undefined): FolderLister {
  const { root, limits, store, signal } = attempt;
  const allowedMs = outer || existsSync(store.lastIndex) ? limits.projectListingMs : limits.listingMs;
  let spentMs = 0;
  return async (folder) => {
    const repository = folder === root ? outer : await repositoryOf(attempt, folder);
    const [deadline, start] = [AbortSignal.timeout(Math.max(allowedMs - spentMs, 0)), Date.now()];
    const stop = signal ? AbortSignal.any([signal, deadline]) : deadline;
    const own = ownFolders(attempt.home)
      .map((one) => path.relative(folder, one))
      .filter((one) => one.split('/')[0] !== '..');
    const pathspec = own.length === 0 ? [] : ['--', ...own.map((one) => `:(exclude,literal)${one}`)];
    const listWith = async (git: Git): Promise<FolderListing> => ({
      files: (await git.until(stop).names([...FILES, ...pathspec])).map(withoutSlash),
      ignored: async () => innermost(await git.until(signal).names([...IGNORED, ...pathspec])).map(withoutSlash),
    });
    try {
      const listing = repository && (await listWith(repository.git).catch(ignoringGitFailure));
      // The store's own index is empty, so it goes by .gitignore files alone.
      return listing ?? (await listWith(store.git.with({ GIT_WORK_TREE: '.' }, folder)));
    } catch (error) {
      throw deadline.aborted ? tooBig('too_slow', `listing ${root} takes over ${allowedMs / 1000} s`) : error;
    } finally {
      spentMs += Date.now() - start;
    }
  };
}

/** Git also names a folder that no rule ignores when all of its files are ignored, and then names those. */
function innermost(sorted: RawPath[]): RawPath[] {
  return sorted.filter((name, at) => !(name.endsWith('/') && sorted[at + 1]?.startsWith(name)));
}

const withoutSlash = (name: RawPath): RawPath => (name.endsWith('/') ? name.slice(0, -1) : name);
