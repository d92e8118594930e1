import { type Dirent, readdirSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { tryOrUndefined } from '../../core/errors';
import { statsOf } from '../files/paths';
import { checkoutFolderOf, isInOwnFolder } from '../git/checkout-folders';
import { GLOBAL_CONFIG, VENV } from '../git/git-dir';
import { type Completed, type Invocation, launch } from '../processes/program';
import { isPlaceholder } from './placeholders';
import type { Sandbox } from './sandbox';

const GIT_LIMIT_MS = 10_000;
const PLACES = [['--git-dir'], ['--git-common-dir'], ['--git-path', 'hooks'], ['--show-cdup']];
export const AGENT_SETTINGS = ['.claude', '.mcp.json'];
const ALTERNATES = 'objects/info/alternates';

const asking = new Map<string, Promise<Completed>>();

export type SandboxPaths = Partial<
  Pick<Sandbox, 'writable' | 'readable' | 'readOnly' | 'reserved' | 'absent' | 'caches'>
>;

/** What a commit in `root` has to write, wherever its repository is, and what in there makes git run a program. */
export async function repositoryPaths(
  root: string,
  git: string | undefined,
  env: Environment,
  home: string,
): Promise<SandboxPaths[]> {
  const ask = async (...args: string[]): Promise<string> => {
    if (git === undefined) return '';
    const invocation = { program: git, args: ['-C', root, ...args], env };
    const { status, output } = await launchShared(invocation);
    return status === 0 ? output.toString().replace(/\n$/, '') : '';
  };
  const [answers, config] = await Promise.all([
    ask('rev-parse', ...PLACES.flat()),
    ask('config', '--list', '--show-origin', '--null'),
  ]);
  // A path may hold a line break.
  const isPlain = answers === '' || answers.split('\n').length === PLACES.length;
  const [own = '', common = '', hooks = '', top = ''] = isPlain
    ? answers.split('\n')
    : await Promise.all(PLACES.map((place) => ask('rev-parse', ...place)));
  const dotGit = path.join(root, '.git');
  // Without a repository of its own, the root must not gain one whose config the command wrote. In a subfolder, a
  // placeholder would make tools take that for the top, and pass over the ignore files above it.
  const isSubfolder = top !== '' && (!statsOf(dotGit) || isPlaceholder(dotGit));
  const hasOwn = (await entriesOf(dotGit)).some(({ name }) => name === 'HEAD');
  const guard: SandboxPaths =
    hasOwn || isEmpty(root) ? {} : isSubfolder ? { absent: [dotGit] } : { reserved: [dotGit] };
  if (!own) return [guard];

  const workTree = path.resolve(root, top);
  const ownDir = await fs.realpath(path.resolve(root, own));
  const commonDir = await fs.realpath(path.resolve(root, common));
  if (/\0extensions\.worktreeconfig\n(?!false)/.test(config)) {
    // Git reads this file if it appears, and fails on a folder in its place. An empty one changes nothing.
    for (const dir of [ownDir, commonDir])
      await fs.writeFile(path.join(dir, 'config.worktree'), '', { flag: 'wx' }).catch(() => undefined);
  }
  return [
    guard,
    isInOwnFolder(home, commonDir) ? await checkoutPaths(commonDir) : {},
    isInOwnFolder(home, workTree) ? ownWorkTreePaths(workTree, home) : {},
    { writable: [ownDir, commonDir], readOnly: configFiles(config, workTree) },
    await hookPaths(path.resolve(root, hooks)),
    await huskyPaths(path.resolve(root, hooks)),
    ...(await gitDirPaths(commonDir)),
    ...(ownDir === commonDir ? [] : await worktreeDirPaths(ownDir)),
  ];
}

/** The items of a batch that work in one folder all ask the same at once. */
function launchShared(invocation: Invocation): Promise<Completed> {
  const key = JSON.stringify(invocation);
  const answer =
    asking.get(key) ?? launch(invocation, AbortSignal.timeout(GIT_LIMIT_MS)).finally(() => asking.delete(key));
  asking.set(key, answer);
  return answer;
}

/** A new project starts there, and neither `git init` nor a scaffolder gets past a placeholder. */
export function isEmpty(root: string): boolean {
  return tryOrUndefined(() => readdirSync(root))?.every((name) => isPlaceholder(path.join(root, name))) ?? false;
}

/** For a `.git` in the workspace: a repository, or a file that points to one. */
export async function dotGitPaths(dotGit: string): Promise<SandboxPaths[]> {
  const stats = await fs.stat(dotGit).catch(() => undefined);
  return stats?.isDirectory() ? gitDirsIn(dotGit) : [{ readOnly: [dotGit] }];
}

/** What a checkout of Longhaul's needs in its own folders, which are hidden. Another repository's alternates could name anything. */
async function checkoutPaths(dir: string): Promise<SandboxPaths> {
  const alternates = (await fs.readFile(path.join(dir, ALTERNATES), 'utf8').catch(() => '')).split('\n');
  const objects = alternates.filter((folder) => folder.endsWith('/objects'));
  return {
    readable: objects.flatMap((folder) => [folder, path.join(folder, '../lfs/objects')]),
    writable: [path.join(dir, '..', VENV)],
  };
}

/** A job that runs in a subfolder builds with the rest of its checkout. That of a copy is read-only, as the user's is. */
function ownWorkTreePaths(top: string, home: string): SandboxPaths {
  if (checkoutFolderOf(home, top) === undefined) return { readable: [top] };
  return { writable: [top], readOnly: ['.git', ...AGENT_SETTINGS].map((name) => path.join(top, name)) };
}

async function gitDirPaths(dir: string): Promise<SandboxPaths[]> {
  const readOnly = ['config', 'config.worktree', GLOBAL_CONFIG, ALTERNATES, 'worktrees'].map((name) =>
    path.join(dir, name),
  );
  // A `commondir` file sends git to another folder for its config.
  const absent = [path.join(dir, 'commondir')];
  return [{ readOnly, absent }, await hookPaths(path.join(dir, 'hooks')), ...(await submodulePaths(dir))];
}

async function worktreeDirPaths(dir: string): Promise<SandboxPaths[]> {
  const readOnly = ['commondir', 'gitdir', 'config.worktree'].map((name) => path.join(dir, name));
  return [{ readOnly }, ...(await submodulePaths(dir))];
}

function submodulePaths(dir: string): Promise<SandboxPaths[]> {
  return gitDirsIn(path.join(dir, 'modules'));
}

/** A submodule's name may hold slashes, so its git folder can be at any depth. */
async function gitDirsIn(folder: string): Promise<SandboxPaths[]> {
  const entries = await entriesOf(folder);
  if (entries.some(({ name }) => name === 'HEAD')) return gitDirPaths(folder);
  const inner = entries.filter((entry) => entry.isDirectory()).map(({ name }) => gitDirsIn(path.join(folder, name)));
  return (await Promise.all(inner)).flat();
}

/** A hook is often a link to a script in the checkout. */
async function hookPaths(folder: string): Promise<SandboxPaths> {
  const links = (await entriesOf(folder)).filter((entry) => entry.isSymbolicLink());
  return { reserved: [folder], readOnly: links.map(({ name }) => path.join(folder, name)) };
}

/** Husky 8 writes its own script among the hooks at every `npm ci`, and fails the install if it cannot. */
async function huskyPaths(hooks: string): Promise<SandboxPaths> {
  const own = path.join(hooks, '_');
  if (path.basename(hooks) !== '.husky' || !statsOf(hooks)?.isDirectory()) return {};
  await fs.mkdir(own).catch(() => undefined);
  return statsOf(own)?.isDirectory() ? { caches: [{ name: 'husky', path: own }] } : {};
}

/** Every file that git took a setting from, includes too. */
function configFiles(listing: string, top: string): string[] {
  const origins = listing.split('\0').filter((field, index) => index % 2 === 0 && field.startsWith('file:'));
  return origins.map((origin) => path.resolve(top, origin.slice('file:'.length)));
}

/** None, if the folder is missing or closed to this user. */
export function entriesOf(folder: string): Promise<Dirent[]> {
  return fs.readdir(folder, { withFileTypes: true }).catch(() => []);
}
