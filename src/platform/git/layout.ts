import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { ignoring, UserError } from '../../core/errors';
import { type Config, identity, readConfig } from './config';
import { filterSettings, TOP_VARIABLE } from './filters';
import { Git, GitFailed, GitMissing } from './git';

/** The first that can merge without a checkout. */
export const OLDEST_GIT = '2.38';

/** A clone can carry one as plain files, with filters and merge drivers of its own choosing. */
const NO_BARE_REPOSITORY = ['-c', 'safe.bareRepository=explicit'];

/** Where the user's settings would hide a change, or have git write beside the user's own index. */
const OVERRIDES = {
  'core.ignoreStat': 'false',
  'core.checkStat': 'default',
  'core.splitIndex': 'false',
  'core.quotePath': 'false',
  'index.sparse': 'false',
  'submodule.recurse': 'false',
  'i18n.commitEncoding': 'UTF-8',
  'log.showSignature': 'false',
  'gc.auto': '0',
  'maintenance.auto': 'false',
  // The journal names commits, so they must survive a power cut as it does.
  'core.fsync': 'objects,reference',
  'core.fsyncMethod': 'batch',
};

/** Where one of the user's repositories is, and how to run git on it. */
export interface RepoLayout {
  /** The top of the user's checkout. */
  readonly top: string;
  /** From there to the working directory. */
  readonly prefix: string;
  readonly gitDir: string;
  /** The git folder that all of its worktrees share. */
  readonly common: string;
  readonly config: Config;
  /** As the user would run it at `top`, with their filters, merge drivers and keys. It runs no hook. */
  readonly git: Git;
  readonly env: Environment;
}

export async function findLayout(cwd: string, env: Environment): Promise<RepoLayout> {
  const folder = await fs.realpath(cwd).catch(ignoring('ENOENT', 'ENOTDIR'));
  if (!folder) throw new UserError(`There is no folder ${cwd}.`);

  const users = Git.asUser(env, folder);
  const [gitDir, common, top] = await discover(users);
  await assertRecent(users);
  const located = users.with({ GIT_DIR: gitDir, GIT_WORK_TREE: top, [TOP_VARIABLE]: top }, top);
  const config = await readConfig(located);
  if (config.all['extensions.refstorage'] === 'reftable') {
    throw new UserError(
      `${common} keeps its refs in a reftable, which Longhaul cannot use. Run \`git refs migrate --ref-format=files\`.`,
    );
  }
  const given = config.entries.flatMap(({ scope, key, value }) => (scope === 'command' ? [[key, value] as const] : []));
  const settings = { ...Object.fromEntries(given), ...OVERRIDES, ...filterSettings(config) };
  const git = located.withSettings(settings).with(identity(config, env));
  return { top, prefix: path.relative(top, folder), gitDir, common, config, git, env };
}

/** A checkout of the repository whose git folder this is. */
export async function checkoutOf(common: string, env: Environment): Promise<string> {
  const listing = await Git.asUser(env, common).text(['worktree', 'list', '--porcelain', '-z']);
  return /(?:^|\0\0)worktree ([^\0]+)\0(?!bare)/.exec(listing)?.[1] ?? path.dirname(common);
}

/** Turns a path from the top of the repository into one from the working directory. */
export function fromCwd({ prefix }: RepoLayout, file: string): string {
  return path.relative(`/${prefix}`, `/${file}`) || '.';
}

export function fromTop({ prefix }: RepoLayout, file: string): string {
  return path.join(prefix, file);
}

async function assertRecent(git: Git): Promise<void> {
  const [version = ''] = /\d+\.\d+/.exec(await git.text(['version'])) ?? [];
  if (version && version.localeCompare(OLDEST_GIT, 'en', { numeric: true }) < 0)
    throw new UserError(
      `Worktrees need git ${OLDEST_GIT} or later, and the one on the PATH is ${version}. Upgrade it.`,
    );
}

async function discover(git: Git): Promise<[gitDir: string, common: string, top: string]> {
  const real = (found: string): Promise<string> => fs.realpath(path.resolve(git.folder, found));
  try {
    const places = ['--git-dir', '--git-common-dir', '--show-toplevel'];
    const found = await git.text([...NO_BARE_REPOSITORY, 'rev-parse', ...places]);
    const [gitDir = '', common = '', ...top] = found.split('\n');
    return await Promise.all([real(gitDir), real(common), real(top.join('\n'))]);
  } catch (error) {
    if (error instanceof GitMissing) throw new UserError('Worktrees need git, which is not on the PATH. Install it.');
    if (!(error instanceof GitFailed)) throw error;
    const reason = error.message.replace(/^.*?fatal: /s, '');
    throw new UserError(
      `${git.folder} is not in a git checkout, which worktrees need. Start from one, or run \`git init\` and commit. Git says: ${reason}`,
    );
  }
}
