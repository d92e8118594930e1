// The repository that an agent or a check finds in a checkout. It borrows objects, and shares nothing else.
import fs from 'node:fs';
import path from 'node:path';
import { removeTree } from '../files/file-programs';
import { configText, isLocal } from './config';
import type { RepoLayout } from './layout';

/** Stands in for the user's global config, which it includes, so that `git config --global` writes here. */
export const GLOBAL_CONFIG = 'global-config';

/** Beside the git folder: the copy of a virtual environment that is outside the user's checkout. */
export const VENV = 'venv';

/** These describe the user's own folders, or have been followed already. */
const NOT_INHERITED =
  /^(core\.(repositoryformatversion|bare|worktree|fsmonitor|splitindex)|index\.sparse|lfs\.storage)$|^(extensions|include|includeif|maintenance)\./;

/** Where git-crypt and transcrypt keep their keys. */
const KEY_FOLDERS = ['git-crypt', 'crypt'];

export interface GitDirSpec {
  readonly layout: RepoLayout;
  /** Object folders besides the user's. */
  readonly objects: readonly string[];
  readonly gitDir: string;
  readonly root: string;
  /** A commit, or `ref: ` and a branch. */
  readonly head: string;
  /** Describes the files as they are. */
  readonly index: string;
  /** Not from a throw-away copy, nor to a remote that has a batch's branch, which only the merge queue may move. */
  readonly mayPush: boolean;
}

/** Writes the layout of gitrepository-layout(5) afresh, with a copy of the user's refs and no stash. */
export async function writeGitDir({ layout, objects, gitDir, root, head, index, mayPush }: GitDirSpec): Promise<void> {
  const { common, git } = layout;
  const dotGit = path.join(root, '.git');
  const [refs] = await Promise.all([
    git.run(['for-each-ref', '--format=%(objectname) %(refname)', 'refs/heads', 'refs/tags', 'refs/remotes']),
    removeTree(gitDir).then(() => removeTree(dotGit)),
  ]);
  // It is written for every item and check, and a small file takes ten times as long through the thread pool.
  for (const folder of ['objects/info', 'refs', 'info']) fs.mkdirSync(path.join(gitDir, folder), { recursive: true });
  const write = (name: string, content: string | Buffer): void => fs.writeFileSync(path.join(gitDir, name), content);
  const copy = (from: string, name: string): void => {
    if (fs.existsSync(path.join(from, name))) write(name, fs.readFileSync(path.join(from, name)));
  };
  const borrowed = new Set([...objects, path.join(common, 'objects')]);
  write('HEAD', `${head}\n`);
  write('packed-refs', refs);
  write('objects/info/alternates', `${[...borrowed].join('\n')}\n`);
  write('config', configOf(layout, mayPush));
  write(GLOBAL_CONFIG, globalConfigOf(layout));
  for (const name of ['shallow', 'info/exclude', 'info/attributes']) copy(common, name);
  copy(layout.gitDir, 'info/sparse-checkout');
  for (const name of KEY_FOLDERS.filter((one) => fs.existsSync(path.join(common, one))))
    await fs.promises.cp(path.join(common, name), path.join(gitDir, name), { recursive: true });
  await copyIndex(index, path.join(gitDir, 'index'));
  if (gitDir !== dotGit) fs.writeFileSync(dotGit, `gitdir: ${gitDir}\n`);
}

/** Git rereads the files that are no older than its index, so a copy that looked newer would hide their changes. */
export async function copyIndex(from: string, to: string): Promise<void> {
  const stats = fs.statSync(from, { throwIfNoEntry: false });
  if (!stats) return;
  await fs.promises.copyFile(from, to);
  fs.utimesSync(to, stats.atime, Math.floor(stats.mtimeMs / 1000));
}

function configOf({ config }: RepoLayout, mayPush: boolean): string {
  const format = config.all['extensions.objectformat'];
  // The user's name may come from an include that applies to their folder alone.
  const inherited = config.entries.filter((one) => isLocal(one) || one.key.startsWith('user.'));
  return configText([
    ['core.repositoryformatversion', format ? '1' : '0'],
    ...(format ? [['extensions.objectformat', format] as const] : []),
    ...inherited.filter(({ key }) => !NOT_INHERITED.test(key)).map(({ key, value }) => [key, value] as const),
    ...(mayPush ? [] : [['url.no-push-from-a-copy:.pushinsteadof', ''] as const]),
  ]);
}

function globalConfigOf({ env }: RepoLayout): string {
  const { HOME = '', XDG_CONFIG_HOME = path.join(HOME, '.config'), GIT_CONFIG_GLOBAL } = env;
  const usual = [path.join(XDG_CONFIG_HOME, 'git/config'), path.join(HOME, '.gitconfig')];
  return configText((GIT_CONFIG_GLOBAL ? [GIT_CONFIG_GLOBAL] : usual).map((file) => ['include.path', file]));
}

/** In a checkout's folder: its working tree. */
export const FILES = 'files';
