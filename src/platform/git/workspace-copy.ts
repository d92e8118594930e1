import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { type Environment, longhaulHome } from '../../settings/home';
import { findInAll, removeTree, sizesOf } from '../files/file-programs';
import { mirror } from '../files/mirror';
import { isWithin, realPathOf, Relocation } from '../files/relocation';
import { syncTrees } from '../files/sync-tree';
import { FolderGit } from './folder-git';
import { Git, GitFailed } from './git';
import { findInstalls, inRepository, listIgnored, relocatedEnvironment } from './installs';

const MAX_IGNORED_BYTES = 2 ** 30;
/** Git tells by the time of an index which of its entries it cannot trust. */
const COPY_OPTIONS = { dereference: true, preserveTimestamps: true };

export interface WorkspaceCopy {
  readonly top: string;
  /** The place of the workspace's root in it. */
  readonly cwd: string;
  /** The variables to add to its commands. */
  readonly env: Record<string, string>;
}

/**
 * A throw-away copy, under `folder`, of the workspace and the repository around it, with uncommitted and ignored files.
 * A later call with the same folder copies only what differs.
 */
export async function copyWorkspace(root: string, folder: string, env: Environment): Promise<WorkspaceCopy> {
  await fs.mkdir(folder, { recursive: true });
  const [realRoot, realFolder] = await Promise.all([fs.realpath(root), fs.realpath(folder)]);
  const git = new FolderGit(Git.on(env).with({ HOME: env.HOME, XDG_CONFIG_HOME: env.XDG_CONFIG_HOME }), realRoot);
  const repository = await repositoryAround(git);
  const from = repository ?? realRoot;
  // Some tools take a project's name from its folder.
  const top = path.join(realFolder, 'tree', path.basename(from));
  await fs.mkdir(path.dirname(top), { recursive: true });

  const lister = repository ? git.with({}, from) : await withEmptyRepository(git, from, realFolder);
  const home = (await realPathOf(longhaulHome(env))) ?? realFolder;
  const own = (home !== from && isWithin(home, realFolder) ? [home] : [home, realFolder])
    .filter((place) => place !== from && isWithin(from, place))
    .map((place) => path.relative(from, place));
  const installs = outside(own, await findInstalls(lister, from));
  const huge = await hugeEntries(from, outside([...own, ...installs], await listIgnored(lister)), [
    ...own,
    ...installs,
  ]);
  const notCopied = [...own, ...huge, ...installs];
  const found = await findInAll(
    [from],
    ['-name', '.git', '-prune'],
    notCopied.map((entry) => path.join(from, entry)),
  );
  const gitEntries = found.paths.map((file) => path.relative(from, file));

  const files = { source: from, target: top, relocation: await Relocation.of(from, top) };
  await syncTrees(
    new Map([['', { ...files, skipped: [...notCopied, ...gitEntries] }]]),
    path.join(realFolder, 'files'),
  );
  // What a command left at a skipped path is still there.
  for (const entry of [...own, ...huge, ...gitEntries]) await removeTree(path.join(top, entry));
  await mirror({ from, to: top, entries: installs, stateFolder: path.join(realFolder, 'installs') });
  for (const entry of gitEntries)
    await borrowRepository(inRepository(git, path.dirname(path.join(from, entry))), path.join(top, entry));

  const variables = await relocatedEnvironment(env, repository ?? root, top, installs);
  // Otherwise git would look for a repository above the copy, where the user's may be.
  const ceiling = { GIT_CEILING_DIRECTORIES: path.dirname(top) };
  return { top, cwd: path.join(top, path.relative(from, realRoot)), env: { ...variables, ...ceiling } };
}

/** A repository that ignores the folder, as one of dotfiles does, has nothing to do with it. */
async function repositoryAround(git: FolderGit): Promise<string | undefined> {
  const top = await git.text(['rev-parse', '--show-toplevel']).catch(unlessRefused);
  if (!top) return undefined;
  const isBelow = (await git.text(['rev-parse', '--show-prefix'])) !== '';
  return isBelow && (await git.ask(['check-ignore', '.'])) ? undefined : top;
}

/** Lets git read the ignore files of a folder that is in no repository. */
async function withEmptyRepository(git: FolderGit, workTree: string, folder: string): Promise<FolderGit> {
  const empty = path.join(folder, 'empty.git');
  await removeTree(empty);
  await git.run(['init', '--quiet', '--bare', '--template=', empty]);
  return git.with({ GIT_DIR: empty, GIT_WORK_TREE: workTree }, workTree);
}

function outside(folders: readonly string[], entries: readonly string[]): string[] {
  return entries.filter((entry) => !folders.some((folder) => isWithin(folder, entry)));
}

/** A folder is not measured if it holds something that is dealt with apart. */
async function hugeEntries(top: string, ignored: readonly string[], apart: readonly string[]): Promise<string[]> {
  const measured = ignored.filter((entry) => !apart.some((other) => isWithin(entry, other)));
  const sizes = await sizesOf(measured.map((entry) => path.join(top, entry)));
  const huge = measured.filter((entry) => (sizes.get(path.join(top, entry)) ?? 0) > MAX_IGNORED_BYTES);
  return huge.filter((entry) => !huge.some((other) => other !== entry && isWithin(other, entry)));
}

/** Makes at `gitDir` a repository with the same refs, index and settings, which only reads the original's objects. */
async function borrowRepository(git: FolderGit, gitDir: string): Promise<void> {
  const places = await git
    .text(['rev-parse', '--path-format=absolute', '--git-dir', '--git-common-dir', '--show-object-format'])
    .catch(unlessRefused);
  if (!places) return;
  const [own = '', common = '', objectFormat = ''] = places.split('\n');
  const [branch, refs] = await Promise.all([
    git.ask(['symbolic-ref', '--quiet', 'HEAD']),
    git.text(['for-each-ref', '--format=%(objectname) %(refname)']),
  ]);
  const files = {
    HEAD: branch ? `ref: ${branch}` : await git.text(['rev-parse', 'HEAD']),
    ...(refs && { 'packed-refs': refs }),
    'objects/info/alternates': path.join(common, 'objects'),
    // Git takes the format and the work tree only from the file itself, never from one that it includes.
    config: [
      '[include]',
      ...[`${common}/config`, `${own}/config.worktree`].map((file) => `path = ${JSON.stringify(file)}`),
      `[core]\nrepositoryFormatVersion = 1\nbare = false\nfsmonitor = false`,
      `[extensions]\nobjectFormat = ${objectFormat}`,
      '[url "no-push-from-a-copy:"]\npushInsteadOf = ""',
    ].join('\n'),
  };
  for (const name of ['refs', 'info', 'objects/info']) await fs.mkdir(path.join(gitDir, name), { recursive: true });
  for (const [name, text] of Object.entries(files)) await fs.writeFile(path.join(gitDir, name), `${text}\n`);

  const indexes = (await fs.readdir(own)).filter((name) => /^(index|sharedindex\.\w+)$/.test(name));
  const copy = (source: string) => (name: string) =>
    fs.cp(path.join(source, name), path.join(gitDir, name), COPY_OPTIONS).catch(ignoring('ENOENT'));
  await Promise.all([
    ...[...indexes, 'info/sparse-checkout'].map(copy(own)),
    ...['shallow', 'info/exclude', 'info/attributes'].map(copy(common)),
  ]);
}

function unlessRefused(error: unknown): undefined {
  if (error instanceof GitFailed) return undefined;
  throw error;
}
