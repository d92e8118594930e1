import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { UserError } from '../../core/errors';
import { longhaulHome } from '../configuration/variables';
import { findInAll, removeTree, sizesOf } from '../files/file-programs';
import { contains } from '../files/paths';
import { isInOwnFolder, ownFolders } from '../git/checkout-folders';
import { Git, GitFailed, NO_FETCHING } from '../git/git';
import { copyIndex, writeGitDir } from '../git/git-dir';
import { findLayout } from '../git/layout';
import { findInstalls, listIgnored, relocatedEnvironment } from './installs';
import { mirror, syncTrees } from './mirror';
import { realPathOf, Relocation } from './relocation';

const MAX_IGNORED_BYTES = 2 ** 30;

interface WorkspaceCopy {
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
export async function copyWorkspace(
  root: string,
  folder: string,
  env: Environment,
  command = '',
): Promise<WorkspaceCopy> {
  await fs.mkdir(folder, { recursive: true });
  const [realRoot, realFolder] = await Promise.all([fs.realpath(root), fs.realpath(folder)]);
  const git = Git.withUserConfig(env, realRoot);
  const repository = await repositoryAround(git);
  const from = repository ?? realRoot;
  // Some tools take a project's name from its folder.
  const top = path.join(realFolder, 'tree', path.basename(from));
  await fs.mkdir(path.dirname(top), { recursive: true });

  const lister = repository ? git.with({}, from) : await withEmptyRepository(git, realFolder);
  const home = (await realPathOf(longhaulHome(env))) ?? realFolder;
  const own = [...ownFolders(home), ...(home !== from && isInOwnFolder(home, realFolder) ? [] : [realFolder])]
    .filter((place) => place !== from && contains(from, place))
    .map((place) => path.relative(from, place));
  const installs = outside(own, await findInstalls(lister));
  const huge = await hugeEntries(from, await listIgnored(lister), [...own, ...installs]);
  const notCopied = [...own, ...huge, ...installs];
  const unsearched = notCopied.map((entry) => path.join(from, entry));
  const found = await findInAll([from], ['-name', '.git', '-prune'], unsearched);
  const gitEntries = found.paths.map((file) => path.relative(from, file));

  const [relocation, skipped] = [await Relocation.of(from, top), [...notCopied, ...gitEntries]];
  await syncTrees(new Map([['', { source: from, target: top, relocation, skipped }]]), path.join(realFolder, 'files'));
  // What a command left at a skipped path is still there.
  for (const entry of [...own, ...huge, ...gitEntries]) await removeTree(path.join(top, entry));
  await mirror({ from, to: top, entries: installs, stateFolder: path.join(realFolder, 'installs') });
  for (const entry of gitEntries.map((one) => path.dirname(one)))
    await borrowRepository(path.join(from, entry), path.join(top, entry), env);

  const variables = await relocatedEnvironment(env, repository ?? root, top, installs, command);
  // Otherwise git would look for a repository above the copy, where the user's may be.
  const ceiling = { GIT_CEILING_DIRECTORIES: path.dirname(top) };
  return { top, cwd: path.join(top, path.relative(from, realRoot)), env: { ...variables, ...ceiling } };
}

/** A repository that ignores the folder, as one of dotfiles does, has nothing to do with it. */
async function repositoryAround(git: Git): Promise<string | undefined> {
  const top = await git.text(['rev-parse', '--show-toplevel']).catch(unlessRefused);
  if (!top) return undefined;
  return top !== git.folder && (await git.ask(['check-ignore', '.'])) ? undefined : top;
}

/** Lets git read the ignore files of a folder that is in no repository. */
async function withEmptyRepository(git: Git, folder: string): Promise<Git> {
  const empty = path.join(folder, 'empty.git');
  await removeTree(empty);
  await git.run(['init', '--quiet', '--bare', '--template=', empty]);
  return git.with({ GIT_DIR: empty, GIT_WORK_TREE: git.folder });
}

function outside(folders: readonly string[], entries: readonly string[]): string[] {
  return entries.filter((entry) => !folders.some((folder) => contains(folder, entry)));
}

/** A folder is not measured if it holds something that is dealt with apart. */
async function hugeEntries(top: string, ignored: readonly string[], apart: readonly string[]): Promise<string[]> {
  const measured = outside(apart, ignored).filter((entry) => !apart.some((other) => contains(entry, other)));
  const sizes = await sizesOf(measured.map((entry) => path.join(top, entry)));
  const huge = measured.filter((entry) => (sizes.get(path.join(top, entry)) ?? 0) > MAX_IGNORED_BYTES);
  return huge.filter((entry) => !huge.some((other) => other !== entry && contains(other, entry)));
}

/** Gives the copy of a repository a git folder with the same refs, index and settings, which only reads its objects. */
async function borrowRepository(original: string, root: string, env: Environment): Promise<void> {
  const found = await findLayout(original, env).catch(unlessRefused);
  if (found?.top !== original) return;
  const layout = { ...found, git: found.git.with(NO_FETCHING) };
  const branch = await layout.git.ask(['symbolic-ref', '--quiet', 'HEAD']);
  const head = branch ? `ref: ${branch}` : await layout.git.text(['rev-parse', 'HEAD']);
  const [gitDir, index] = [path.join(root, '.git'), path.join(layout.gitDir, 'index')];
  await writeGitDir({ layout, objects: [], gitDir, root, head, index, mayPush: false });
  for (const name of await fs.readdir(layout.gitDir))
    if (name.startsWith('sharedindex.')) await copyIndex(path.join(layout.gitDir, name), path.join(gitDir, name));
}

function unlessRefused(error: unknown): undefined {
  if (error instanceof GitFailed || error instanceof UserError) return undefined;
  throw error;
}
