// Turns a folder that an agent has worked in into a tree.
import path from 'node:path';
import { joinNames, type Name, splitNames, statOf } from '../files/raw-names';
import { ABSENT, parseChanges, SUBMODULE, type TreeChange } from '../git/commits';
import type { Config } from '../git/config';
import { copiedOutOfFilter, unfilteredAmong } from '../git/filters';
import type { FolderGit } from '../git/folder-git';
import { GitFailed } from '../git/git';
import { excluding } from './work-tree';

const PLACEHOLDER = '.longhaul-placeholder';
const PLAIN = '100644';
const MODE_OPTIONS = { [PLAIN]: '--chmod=-x', '100755': '--chmod=+x' };

export interface Staging {
  /** On an index that may be changed. */
  readonly git: FolderGit;
  /** The index that that one was copied from. */
  readonly index: string;
  readonly config: Config;
  readonly root: string;
  /** The commit that the folder was filled with. */
  readonly start: string;
  /** The agent's own git folder. */
  readonly gitDir: string;
  /** Untracked entries that are no part of the work. */
  readonly spared: readonly string[];
}

export interface Staged {
  readonly tree: string;
  /** Files that were left out, since they would have been stored in clear. */
  readonly unfiltered: Name[];
  /** New files that the agent did not add to its index. */
  readonly unstaged: Name[];
  /** Where the agent's HEAD parted from the start, which is the start itself unless it went back or elsewhere. */
  readonly fork: string | undefined;
}

/**
 * The files on the disk, with what only the agent's index can say: a file that it untracked, an ignored one that it
 * added, a mode, or a submodule's commit. `git add` will not do: it leaves out what is in a nested repository, and runs
 * git in each submodule under that one's config.
 */
export async function stageAll(staging: Staging): Promise<Staged> {
  const { git, root, config, spared } = staging;
  const [{ gone, changed }, intents, fork] = await Promise.all([
    trackedChanges(staging),
    intentsOf(staging),
    forkOf(staging),
  ]);
  const onDisk = intents.filter((intent) => statOf(root, intent.path)?.isDirectory() === false);
  const namesOf = (holds: (intent: TreeChange) => boolean): Name[] => onDisk.filter(holds).map((one) => one.path);
  const untracked = new Set(
    await untrackedOnPurpose(
      staging,
      fork,
      namesOf(({ after }) => after.mode === ABSENT),
    ),
  );
  const added = new Set(
    namesOf(({ before, path: name }) => before.mode === ABSENT && !spared.some((one) => name.startsWith(`${one}/`))),
  );
  const submodules = intents.filter(({ after }) => after.mode === SUBMODULE);

  await update(git, ['--force-remove', '--stdin'], [...gone.map((one) => one.path), ...untracked]);
  await update(
    git,
    ['--index-info'],
    submodules.map(({ after, path: name }) => `${SUBMODULE} ${after.id}\t${name}`),
  );
  const { files, placeholders } = await newFiles(staging);
  // One that was untracked and then written anew is meant to stay, unless it is ignored.
  const fresh = files.filter((name) => !untracked.has(name) || changed.includes(name));
  const wanted = [...new Set([...changed.filter((name) => !untracked.has(name)), ...added, ...fresh])];

  const original = git.with({ GIT_INDEX_FILE: staging.index });
  const inClear = await Promise.all([
    unfilteredAmong(original, config, wanted),
    copiedOutOfFilter(original, config, root, [...added, ...fresh]),
  ]);
  const unfiltered = new Set(inClear.flat());
  const written = new Set(wanted.filter((name) => !unfiltered.has(name)));
  await update(git, ['--add', '--remove', '--replace', '--stdin'], [...written, ...placeholders]);
  for (const [mode, option] of Object.entries(MODE_OPTIONS)) {
    const names = namesOf(
      ({ before, after }) => after.mode === mode && mode !== (before.mode === ABSENT ? PLAIN : before.mode),
    );
    await update(
      git,
      [option, '--stdin'],
      names.filter((name) => statOf(root, name)?.isFile() && !unfiltered.has(name)),
    );
  }

  const unstaged = fresh.filter((name) => !added.has(name) && !untracked.has(name));
  return { tree: await git.text(['write-tree', '--missing-ok']), unfiltered: [...unfiltered], unstaged, fork };
}

async function update(git: FolderGit, options: string[], names: Name[]): Promise<void> {
  if (names.length > 0) await git.run(['update-index', '-z', ...options], joinNames(names));
}

async function trackedChanges({ git, root }: Staging): Promise<{ gone: TreeChange[]; changed: Name[] }> {
  const listing = await git.run(['diff-files', '-z', '--raw', '--ignore-submodules=dirty']);
  const gone: TreeChange[] = [];
  const changed: Name[] = [];
  for (const change of parseChanges(splitNames(listing))) {
    const { path: name, before, after } = change;
    const stats = after.mode === ABSENT ? undefined : statOf(root, name);
    const isSubmodule = before.mode === SUBMODULE && stats?.isDirectory();
    if (stats?.isFile() || stats?.isSymbolicLink() || isSubmodule) changed.push(name);
    else gone.push(change);
  }
  return { gone, changed };
}

/** How the agent's index differs from the start. One that is damaged, or was deleted, says nothing. */
async function intentsOf({ git, gitDir, start }: Staging): Promise<TreeChange[]> {
  if (!statOf(gitDir, 'index')?.isFile()) return [];
  const args = ['diff-index', '--cached', '-z', '--raw', '--diff-filter=AMD', '--ignore-submodules=none', start, '--'];
  return git
    .with({ GIT_INDEX_FILE: path.join(gitDir, 'index') })
    .run(args)
    .then((listing) => parseChanges(splitNames(listing)), unlessGitFailed([]));
}

async function forkOf({ git, gitDir, start }: Staging): Promise<string | undefined> {
  const agents = git.with({ GIT_DIR: gitDir, GIT_OBJECT_DIRECTORY: undefined, GIT_ALLOW_PROTOCOL: '' });
  return agents.ask(['merge-base', start, 'HEAD']).catch(unlessGitFailed(undefined));
}

/** After a reset to an older commit, the index lacks the newer files without anyone having untracked them. */
async function untrackedOnPurpose({ git, start }: Staging, fork: string | undefined, missing: Name[]): Promise<Name[]> {
  if (missing.length === 0 || fork === start) return missing;
  const [older, ignored] = await Promise.all([
    fork && git.run(['ls-tree', '-r', '-z', '--name-only', '--full-tree', fork]),
    git.run(['ls-files', '-z', '--cached', '--ignored', '--exclude-standard']),
  ]);
  const meant = new Set([...(older ? splitNames(older) : []), ...splitNames(ignored)]);
  return missing.filter((name) => meant.has(name));
}

/** Those that are not ignored. Git walks into a nested repository once the index has a file there: a placeholder. */
async function newFiles({ git, spared }: Staging): Promise<{ files: Name[]; placeholders: Name[] }> {
  const placeholders: Name[] = [];
  for (;;) {
    const found = splitNames(await git.run(['ls-files', '-z', '--others', '--exclude-standard', ...excluding(spared)]));
    const wanted = found.filter((name) => name.endsWith('/')).map((nested) => nested + PLACEHOLDER);
    // Git refuses some names, such as `.GIT`, and so would list the same folder for ever.
    const fresh = wanted.filter((name) => !placeholders.includes(name));
    if (fresh.length === 0) return { files: found.filter((name) => !name.endsWith('/')), placeholders };
    const blob = await git.text(['hash-object', '--stdin']);
    await update(
      git,
      ['--index-info'],
      fresh.map((name) => `100644 ${blob}\t${name}`),
    );
    placeholders.push(...fresh);
  }
}

function unlessGitFailed<T>(instead: T): (error: unknown) => T {
  return (error) => {
    if (error instanceof GitFailed) return instead;
    throw error;
  };
}
