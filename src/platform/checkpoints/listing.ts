import path from 'node:path';
import type { Environment } from '../../core/environment';
import { type Name, splitNames, statOf } from '../files/raw-names';
import { type Git, GitFailed } from '../git/git';

const FILES = ['ls-files', '-z', '--exclude-standard', '--others', '--cached'];
const IGNORED = ['ls-files', '-z', '--exclude-standard', '--others', '--ignored', '--directory'];
const NOT_IGNORED_STATUS = 1;

export interface Listing {
  /** Tracked or not ignored. Some may be gone, and a nested repository is one name. */
  files: Name[];
  /** A folder stands for all that is in it. This is a second search, which can wait for an idle processor. */
  ignored?: (signal?: AbortSignal) => Promise<Name[]>;
}

export interface UsersRepository {
  git: Git;
  /** The path of its index. */
  index: string;
  /** The variables that let another repository read its objects. */
  alternates: Environment;
}

export interface Listers {
  /** The user's repository, if there is one. It is only asked for names, which writes nothing and runs no filter. */
  theirs: Git | undefined;
  /** Has an empty index, and so goes by .gitignore files alone. */
  ours: Git;
}

/** The user's config says where their own ignore file is, and whose repositories they trust. */
export function usersGit(git: Git, { HOME, XDG_CONFIG_HOME }: Environment): Git {
  return git.with({ HOME, XDG_CONFIG_HOME });
}

/** The user's repository that covers a folder, if one does. What git would write to it goes into `scratch`. */
export async function repositoryOf(git: Git, folder: string, scratch: string): Promise<UsersRepository | undefined> {
  const own = statOf(folder, '.git');
  if (!own && !(await isPartOfRepository(git, folder))) return undefined;
  const theirs = own ? git.with({ GIT_DIR: '.git', GIT_WORK_TREE: '.' }) : git;
  const paths = own?.isDirectory() ? ['.git/index', '.git/objects'] : await askForPaths(theirs, folder);
  const [index, objects] = paths.map((one) => path.resolve(folder, one));
  if (!index || !objects) return undefined;
  // Even a listing writes trees, when it expands a sparse index. The quotes allow for a colon in the path.
  const alternates = { GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(objects) };
  return { git: theirs.with({ ...alternates, GIT_OBJECT_DIRECTORY: scratch }), index, alternates };
}

async function askForPaths(git: Git, folder: string): Promise<string[]> {
  try {
    return String(await git.run(folder, ['rev-parse', '--git-path', 'index', '--git-path', 'objects'])).split('\n', 2);
  } catch (error) {
    if (error instanceof GitFailed) return [];
    throw error;
  }
}

/** Lists a folder as its repository sees it, or by itself if it has none that git can read. */
export async function listFolder({ theirs, ours }: Listers, folder: string, skipped: string): Promise<Listing> {
  const inside = path.relative(folder, skipped);
  const pathspec = inside.split('/')[0] === '..' ? [] : ['--', `:(exclude,literal)${inside}`];
  const names = (git: Git, args: string[]): Promise<Name[]> => git.run(folder, [...args, ...pathspec]).then(splitNames);
  const listWith = async (git: Git): Promise<Listing> => ({
    files: (await names(git, FILES)).map(withoutSlash),
    ignored: async (signal) => innermost(await names(git.until(signal), IGNORED)).map(withoutSlash),
  });
  try {
    if (theirs) return await listWith(theirs);
  } catch (error) {
    if (!(error instanceof GitFailed)) throw error;
  }
  return listWith(ours.with({ GIT_WORK_TREE: '.' }));
}

/** A folder that the repository around it ignores would be listed as empty. */
function isPartOfRepository(git: Git, folder: string): Promise<boolean> {
  return git.run(folder, ['check-ignore', '--quiet', '--no-index', folder]).then(
    () => false,
    (error: unknown) => {
      if (error instanceof GitFailed) return error.status === NOT_IGNORED_STATUS;
      throw error;
    },
  );
}

/** Git also names a folder that no rule ignores when all of its files are ignored, and then names those. */
function innermost(sorted: Name[]): Name[] {
  return sorted.filter((name, at) => !(name.endsWith('/') && sorted[at + 1]?.startsWith(name)));
}

function withoutSlash(name: Name): Name {
  return name.endsWith('/') ? name.slice(0, -1) : name;
}
