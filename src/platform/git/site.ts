import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring, messageOf, UserError } from '../../core/errors';
import type { Environment } from '../../settings/home';
import { digest } from '../../store/digest';
import { Git, GitFailed } from './git';
import { carriedOver, type Config, identity, readConfig } from './config';
import { configured, FolderGit } from './folder-git';

/** Where a repository is, and the ways to run git on it. */
export interface Site {
  /** The git folder that all of its worktrees share. */
  common: string;
  /** From the top of the checkout to the working directory. */
  prefix: string;
  /** The folder that holds Longhaul's worktrees. */
  yard: string;
  config: Config;
  /** Sees the checkout as the user's git does. It is only asked questions. */
  checkout: FolderGit;
  /** Reads and moves refs. */
  refs: FolderGit;
  /** Shares the repository's objects, but not its config: no filter, driver or signer is known to it. */
  objects: FolderGit;
}

export interface Surroundings {
  home: string;
  env: Environment;
}

type Location = Record<'GIT_DIR' | 'GIT_COMMON_DIR' | 'GIT_WORK_TREE', string>;

/** The first that can merge without a checkout. */
export const OLDEST_GIT = '2.38';

/** In a worktree's folder: its files, and a link to the repository that they belong to. */
export const FILES = 'files';
export const OWNER = 'repository';

export async function findSite(cwd: string, { home, env }: Surroundings): Promise<Site> {
  await fs.mkdir(path.join(home, 'worktrees'), { recursive: true, mode: 0o700 });
  const yard = await fs.realpath(path.join(home, 'worktrees'));
  const folder = await fs.realpath(cwd).catch(ignoring('ENOENT', 'ENOTDIR'));
  if (!folder) throw new UserError(`There is no folder ${cwd}.`);

  const { HOME, XDG_CONFIG_HOME, GIT_CONFIG_GLOBAL, GIT_CONFIG_SYSTEM, GIT_CONFIG_NOSYSTEM } = env;
  const git = new FolderGit(Git.on(env), yard).with({ HOME, XDG_CONFIG_HOME });
  const users = git.with({ GIT_CONFIG_GLOBAL, GIT_CONFIG_SYSTEM, GIT_CONFIG_NOSYSTEM }, folder);
  const location = (await ownLocation(yard, folder)) ?? (await discover(users, folder));
  await assertRecent(git);
  const common = location.GIT_COMMON_DIR;
  const checkout = users.with(location);
  const config = await readConfig(checkout);
  if (config.all['extensions.refstorage'] === 'reftable') {
    throw new UserError(
      `${common} keeps its refs in a reftable, which Longhaul cannot use. Run \`git refs migrate --ref-format=files\`.`,
    );
  }

  const sealed = git.with({
    GIT_CONFIG_GLOBAL: '/dev/null',
    ...configured(carriedOver(config)),
    ...identity(config, env),
  });
  const GIT_DIR = await blankRepository(sealed, yard, common, config.all['extensions.objectformat'] ?? 'sha1');
  return {
    common,
    prefix: path.relative(location.GIT_WORK_TREE, folder),
    yard,
    config,
    checkout,
    refs: sealed.with({ GIT_DIR: common }),
    objects: sealed.with({ GIT_DIR, GIT_OBJECT_DIRECTORY: path.join(common, 'objects') }),
  };
}

export function registrationOf(common: string, id: string): string {
  return path.join(common, 'worktrees', `longhaul-${id}`);
}

/** Turns a path from the top of the repository into one from the working directory. */
export function fromCwd({ prefix }: Site, file: string): string {
  return path.relative(`/${prefix}`, `/${file}`) || '.';
}

/** Longhaul fetches nothing, so an object that a partial clone lacks is for the user to get. */
export function explained({ common, config }: Site, error: unknown): unknown {
  const isPartial = config.localKeys.some((key) => /\.(promisor|partialclone)$/.test(key));
  if (!isPartial || !/unable to read|invalid object/.test(messageOf(error))) return error;
  return new UserError(`${common} is a partial clone that lacks some of the files. Use a clone made without --filter.`);
}

async function assertRecent(git: FolderGit): Promise<void> {
  const [version = ''] = /\d+\.\d+/.exec(await git.text(['version'])) ?? [];
  if (version && version.localeCompare(OLDEST_GIT, 'en', { numeric: true }) < 0)
    throw new UserError(
      `Worktrees need git ${OLDEST_GIT} or later, and the one on the PATH is ${version}. Upgrade it.`,
    );
}

/** In a worktree of Longhaul's, `.git` says whatever the agent left there. */
async function ownLocation(yard: string, folder: string): Promise<Location | undefined> {
  const [id = '..', files] = path.relative(yard, folder).split(path.sep);
  if (id === '..' || files !== FILES) return undefined;
  const common = await fs.readlink(path.join(yard, id, OWNER));
  return { GIT_DIR: registrationOf(common, id), GIT_COMMON_DIR: common, GIT_WORK_TREE: path.join(yard, id, FILES) };
}

async function discover(git: FolderGit, folder: string): Promise<Location> {
  const ask = async (option: string): Promise<string> =>
    fs.realpath(path.resolve(folder, await git.text(['rev-parse', option])));
  try {
    const [GIT_DIR, GIT_COMMON_DIR, GIT_WORK_TREE] = await Promise.all([
      ask('--git-dir'),
      ask('--git-common-dir'),
      ask('--show-toplevel'),
    ]);
    return { GIT_DIR, GIT_COMMON_DIR, GIT_WORK_TREE };
  } catch (error) {
    if (error instanceof UserError) throw new UserError('Worktrees need git, which is not on the PATH. Install it.');
    if (!(error instanceof GitFailed)) throw error;
    const reason = messageOf(error).replace(/^.*?fatal: /s, '');
    throw new UserError(
      `${folder} is not in a git checkout, which worktrees need. Start from one, or run \`git init\` and commit. Git says: ${reason}`,
    );
  }
}

/** A git folder with nothing in it but the user's `info/exclude`. It appears whole, and never changes. */
async function blankRepository(git: FolderGit, yard: string, common: string, format: string): Promise<string> {
  const folder = path.join(yard, `.${digest([common, format])}.git`);
  if (await fs.stat(folder).catch(ignoring('ENOENT'))) return folder;
  const draft = await fs.mkdtemp(`${folder}-`);
  try {
    await git.run(['init', '--quiet', '--bare', '--template=', `--object-format=${format}`, draft]);
    await fs.mkdir(path.join(draft, 'info'));
    await fs.symlink(path.join(common, 'info', 'exclude'), path.join(draft, 'info', 'exclude'));
    await fs.rename(draft, folder).catch(ignoring('ENOTEMPTY', 'EEXIST'));
  } finally {
    await fs.rm(draft, { recursive: true, force: true });
  }
  return folder;
}
