// The programs that a repository has git run: for a command that only reads, and for a checkout of Longhaul's.
import fs from 'node:fs';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { tryOrUndefined, succeeds } from '../../core/errors';
import { joined, statsOf } from '../files/paths';
import { submodulesInIndex } from './commits';
import { type Config, type ConfigEntry, isLocal, isTrue, LFS_PROGRAMS, readConfig } from './config';
import { Git } from './git';
import type { RepoLayout } from './layout';

/** A pager, an editor and an alias are missing, since a reading command without a terminal starts none. */
const PROGRAMS =
  /^(diff\.external|diff\..*\.(command|textconv)|filter\..*\.(clean|smudge|process)|gpg\.(.*\.)?program|hook\..*\.command)$/s;
/** A partial clone fetches what a command finds missing. */
const TRANSPORTS =
  /^(core\.(sshcommand|askpass|gitproxy|alternaterefscommand)|credential\.(.*\.)?helper|remote\..*\.(uploadpack|vcs)|(protocol|url)\..*|gc\.recentobjectshook)$/s;
/** Longhaul's own git turns the monitor off, and shows neither a diff nor a log through a program. */
const ONLY_FOR_SHOWING = /^(core\.fsmonitor$|diff\.|log\.)/;
const MERGE_DRIVER = /^merge\..*\.driver$/s;
const SIGNERS = /^gpg\.((.*\.)?program|ssh\.defaultkeycommand)$/s;
/** LFS downloads what a checkout lacks. */
const LFS_TRANSPORTS = /^(core\.(sshcommand|askpass)|credential\.(.*\.)?helper)$/s;
const PLAIN_URL = /^((https?|ssh|git):\/\/|\w[\w.@-]*:(?!:|\/\/))/;
const BOOLEAN = /^(true|false|yes|no|on|off|0|1|)$/i;
/** Under any other condition, the command's git may include a file that this one does not. */
const PLAIN_CONDITION = /^includeif\.gitdir:\/(?!proc\/|dev\/)[^*?[\\]*\.git(\/worktrees\/\*)?\.path$/;

/** `git diff` refreshes the index, even when it is told to take no locks. */
const READING_HOOKS = ['post-index-change'];
const FETCHING_HOOKS = ['reference-transaction', 'pre-auto-gc'];
/** Submodules can be linked in a circle. */
const MAX_DEPTH = 8;
const DEADLINE_MS = 30_000;

/** Whether a file is there, or will be by the time that git runs. */
export type FileTest = (file: string) => boolean;

interface FoundRepository {
  readonly top: string;
  /** It is made of plain files, without a `.git`. A clone can carry such a one, with any config. */
  readonly isBare: boolean;
}

/** The repository that git would find from a real path. It errs towards a bare one, and starts no git. */
export function repositoryFrom(folder: string, isFile: FileTest): FoundRepository | undefined {
  const dotGit = path.join(folder, '.git');
  const hasCheckout = isFile(dotGit) || isFile(path.join(dotGit, 'HEAD'));
  if (hasCheckout) return { top: folder, isBare: false };
  if (path.basename(folder) !== '.git' && isFile(path.join(folder, 'HEAD'))) return { top: folder, isBare: true };
  return folder === path.dirname(folder) ? undefined : repositoryFrom(path.dirname(folder), isFile);
}

/** The top of the checkout that holds a real path, if git would find one. */
export function checkoutAround(folder: string): string | undefined {
  const repository = repositoryFrom(folder, isFileOnDisk);
  return repository?.isBare ? undefined : repository?.top;
}

/** Whatever is no folder, a dangling link included. */
export function isFileOnDisk(file: string): boolean {
  return statsOf(file) !== undefined && !tryOrUndefined(() => fs.statSync(file).isDirectory());
}

/** Names the first setting or hook by which the checkout at `top`, or a submodule of it, may run a program. */
export function configuredProgram(top: string, env: Environment, isFile: FileTest): Promise<string | undefined> {
  return firstProgram(top, env, namesProgram, isFile);
}

/** The same for filling a checkout from the repository, and for merging and signing its work. Git runs no hook for those. */
export function programForCheckouts({ top, env, config: { all } }: RepoLayout): Promise<string | undefined> {
  const hasLfs = Boolean(all['filter.lfs.process'] || all['filter.lfs.smudge']);
  return firstProgram(top, env, (entry) => {
    const { key, value } = entry;
    if (SIGNERS.test(key)) return value !== '' && isTrue(all['commit.gpgsign']);
    if (MERGE_DRIVER.test(key) || (hasLfs && LFS_TRANSPORTS.test(key))) return value !== '';
    return !ONLY_FOR_SHOWING.test(key) && namesProgram(entry);
  });
}

/** Every setting of the repository around `folder` that may name a program, whichever command it is for. */
export async function programSettings(folder: string, env: Environment): Promise<ConfigEntry[]> {
  const top = checkoutAround(folder);
  const config = top && (await readConfig(gitIn(top, env)).catch(() => undefined));
  if (!config) return [];
  const others = [MERGE_DRIVER, SIGNERS, LFS_TRANSPORTS];
  return localSettings(config, (entry) => namesProgram(entry) || others.some((keys) => keys.test(entry.key)));
}

async function firstProgram(
  top: string,
  env: Environment,
  isProgram: (entry: ConfigEntry) => boolean,
  isHook?: FileTest,
): Promise<string | undefined> {
  const deadline = AbortSignal.timeout(DEADLINE_MS);

  async function inspect(folder: string, depth: number): Promise<string | undefined> {
    if (depth > MAX_DEPTH) return `submodules that are nested over ${MAX_DEPTH} deep`;
    const git = gitIn(folder, env, deadline);
    const [common, workTree, config] = await Promise.all([
      git.text(['rev-parse', '--git-common-dir']),
      git.text(['rev-parse', '--show-toplevel']),
      readConfig(git),
    ]);
    if (workTree !== (await fs.promises.realpath(folder))) return `the setting core.worktree of ${folder}`;
    const [setting] = localSettings(config, isProgram);
    if (setting) return `the setting ${setting.key} of ${folder}`;
    const hook = isHook && hooksOf(config, folder, path.resolve(folder, common), env).find(isHook);
    if (hook) return `the hook ${hook}`;

    // `git status` runs again in each, whether or not .gitmodules lists it.
    for (const name of await submodulesInIndex(git)) {
      if (name.includes('\uFFFD')) throw new Error('The name of a submodule is not UTF-8.');
      const inner = path.join(folder, name);
      const found = (await succeeds(fs.promises.lstat(`${inner}/.git`))) && (await inspect(inner, depth + 1));
      if (found) return found;
    }
    return undefined;
  }

  return inspect(top, 0).catch(() => `the configuration of ${top}, which could not be checked`);
}

/** The repository is named outright, so that a broken one is an error and not a reason to look further. */
function gitIn(top: string, env: Environment, signal = AbortSignal.timeout(DEADLINE_MS)): Git {
  const variables = { HOME: env.HOME, GIT_DIR: path.join(top, '.git') };
  return Git.isolated(env, top).with(variables).until(signal);
}

function localSettings(config: Config, isProgram: (entry: ConfigEntry) => boolean): ConfigEntry[] {
  const mayFetch = isPartial(config);
  return config.entries
    .filter(isLocal)
    .filter((entry) => isProgram(entry) || (mayFetch && namesTransport(entry, config)));
}

function namesProgram({ key, value }: ConfigEntry): boolean {
  if (key === 'core.fsmonitor') return !BOOLEAN.test(value);
  // These bring in the merge drivers, and the config of any repository that history names as a submodule.
  if (key === 'log.diffmerges') return value.startsWith('r');
  if (key === 'diff.submodule') return value === 'diff';
  if (/^include(if)?\./.test(key)) return !PLAIN_CONDITION.test(key);
  if (key.startsWith('filter.lfs.') && /^git-lfs (clean|smudge|filter-process)( --skip)?( -- %f)?$/.test(value))
    return false;
  return value !== '' && (PROGRAMS.test(key) || LFS_PROGRAMS.test(key));
}

function namesTransport(entry: ConfigEntry, { all }: Config): boolean {
  const { key, value } = entry;
  const promisor = promisorIn(entry);
  // Without a URL of its own, a remote's name is taken for one.
  if (promisor !== undefined) return all[`remote.${promisor}.url`] === undefined;
  return /^remote\..*\.url$/s.test(key) ? !PLAIN_URL.test(value) : TRANSPORTS.test(key);
}

function promisorIn({ key, value }: ConfigEntry): string | undefined {
  return key === 'extensions.partialclone' ? value : /^remote\.(.*)\.(promisor|partialclonefilter)$/s.exec(key)?.[1];
}

function isPartial({ entries }: Config): boolean {
  return entries.some((entry) => promisorIn(entry) !== undefined);
}

/** Those in a folder that the user has chosen for all repositories are their own. */
function hooksOf(config: Config, top: string, common: string, { HOME = '~' }: Environment): string[] {
  const setting = config.entries.findLast(({ key }) => key === 'core.hookspath');
  const given = setting?.value.replace(/^~(?=\/|$)/, () => HOME) ?? path.join(common, 'hooks');
  const names = [...READING_HOOKS, ...(isPartial(config) ? FETCHING_HOOKS : [])];
  if (/^[~%]/.test(given)) throw new Error(`Only git can expand ${given}.`);
  const isUsers = setting !== undefined && !isLocal(setting) && path.isAbsolute(given);
  const folders = [...(isUsers ? [] : [joined(top, given)]), `${common}/hooks`];
  return folders.flatMap((folder) => names.map((name) => `${folder}/${name}`));
}
