// Lists a workspace's files as the user's git sees them. That only asks for names, which writes nothing and runs no filter.
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { type Name, statOf } from '../files/raw-names';
import { type Git, ignoringGitFailure, type UnboundGit } from '../git/git';
import { tooBig } from './limits';

const FILES = ['ls-files', '-z', '--exclude-standard', '--others', '--cached'];
const IGNORED = ['ls-files', '-z', '--exclude-standard', '--others', '--ignored', '--directory'];

export interface FolderListing {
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

export function usersGit(git: UnboundGit, { HOME, XDG_CONFIG_HOME }: Environment): UnboundGit {
  return git.with({ HOME, XDG_CONFIG_HOME });
}

/** The user's repository that covers git's folder, if one does. What git would write to it goes into `scratch`. */
export async function repositoryOf(git: Git, scratch: string): Promise<UsersRepository | undefined> {
  const own = statOf(git.folder, '.git');
  if (!own && !(await isPartOfRepository(git))) return undefined;
  const theirs = own ? git.with({ GIT_DIR: '.git', GIT_WORK_TREE: '.' }) : git;
  const paths = own?.isDirectory()
    ? '.git/index\n.git/objects'
    : await theirs.text(['rev-parse', '--git-path', 'index', '--git-path', 'objects']).catch(ignoringGitFailure);
  const [index, objects] = paths?.split('\n', 2).map((one) => path.resolve(git.folder, one)) ?? [];
  if (!index || !objects) return undefined;
  // Even a listing writes trees, when it expands a sparse index. The quotes allow for a colon in the path.
  const alternates = { GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(objects) };
  return { git: theirs.with({ ...alternates, GIT_OBJECT_DIRECTORY: scratch }), index, alternates };
}

/** A folder that the repository around it ignores would be listed as empty. */
async function isPartOfRepository(git: Git): Promise<boolean> {
  const ignored = await git.answer(['check-ignore', '--quiet', '--no-index', git.folder]).catch(ignoringGitFailure);
  return ignored?.isYes === false;
}

/** Lists a workspace and the repositories that are nested in it, all within one limit of time. */
export class FolderLister {
  private spentMs = 0;

  constructor(
    readonly root: string,
    /** The real path of LONGHAUL_HOME, which is left out. */
    readonly home: string,
    private readonly options: {
      readonly repositoryOf: (folder: string) => Promise<UsersRepository | undefined>;
      /** For a folder without a repository that git can read. Its index is empty, so it goes by .gitignore files alone. */
      readonly fallback: Git;
      readonly allowedMs: number;
      readonly signal?: AbortSignal;
    },
  ) {}

  async list(folder: string): Promise<FolderListing> {
    const { fallback, allowedMs, signal } = this.options;
    const repository = await this.options.repositoryOf(folder);
    const [deadline, start] = [AbortSignal.timeout(Math.max(allowedMs - this.spentMs, 0)), Date.now()];
    const stop = signal ? AbortSignal.any([signal, deadline]) : deadline;
    const home = path.relative(folder, this.home);
    const pathspec = home.split('/')[0] === '..' ? [] : ['--', `:(exclude,literal)${home}`];
    const listWith = async (git: Git): Promise<FolderListing> => ({
      files: (await git.until(stop).names([...FILES, ...pathspec])).map(withoutSlash),
      ignored: async (later) => innermost(await git.until(later).names([...IGNORED, ...pathspec])).map(withoutSlash),
    });
    try {
      const listing = repository && (await listWith(repository.git).catch(ignoringGitFailure));
      return listing ?? (await listWith(fallback.with({ GIT_WORK_TREE: '.' }, folder)));
    } catch (error) {
      throw deadline.aborted ? tooBig('too_slow', `listing ${this.root} takes over ${allowedMs / 1000} s`) : error;
    } finally {
      this.spentMs += Date.now() - start;
    }
  }
}

/** Git also names a folder that no rule ignores when all of its files are ignored, and then names those. */
function innermost(sorted: Name[]): Name[] {
  return sorted.filter((name, at) => !(name.endsWith('/') && sorted[at + 1]?.startsWith(name)));
}

function withoutSlash(name: Name): Name {
  return name.endsWith('/') ? name.slice(0, -1) : name;
}
