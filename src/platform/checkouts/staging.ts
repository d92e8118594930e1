// Turns a folder that an agent has worked in into a tree, through the user's filters and line ends, as a commit needs.
import path from 'node:path';
import { type RawPath, statOf } from '../files/raw-names';
import { readSmallFile } from '../files/regular-file';
import {
  ABSENT,
  addToIndex,
  EXECUTABLE,
  listTree,
  parseChanges,
  PLAIN,
  removeFromIndex,
  setInIndex,
  SUBMODULE,
  type TreeChange,
  updateIndex,
} from '../git/commits';
import type { Config } from '../git/config';
import { copiedOutOfFilter, unfilteredAmong } from '../git/filters';
import { ignoringGitFailure } from '../git/git';
import { excluding, withIndex, type WorkTree } from './work-tree';

const PLACEHOLDER = '.longhaul-placeholder';
const MODE_OPTIONS = { [PLAIN]: '--chmod=-x', [EXECUTABLE]: '--chmod=+x' };
const MAX_HEAD_BYTES = 100;

export interface CheckoutFiles extends WorkTree {
  /** The commit that the folder was filled with. */
  readonly start: string;
  /** The agent's own git folder. */
  readonly gitDir: string;
  /** Untracked entries that are no part of the work. */
  readonly spared: readonly string[];
}

interface Staged {
  readonly tree: string;
  /** Files that were left out, since they would have been stored in clear. */
  readonly unfiltered: RawPath[];
  /** New files that the agent did not add to its index. */
  readonly unstaged: RawPath[];
  /** Where the agent's HEAD parted from the start, which is the start itself unless it went back or elsewhere. */
  readonly fork: string | undefined;
}

/**
 * The files on the disk, with what only the agent's index can say: a file that it untracked, an ignored one that it
 * added, a mode, or a submodule's commit. `git add` will not do: it leaves out what is in a nested repository, and runs
 * git in each submodule under that one's config.
 */
export function stageAll(files: CheckoutFiles, config: Config): Promise<Staged> {
  return withIndex(files, 'discard', (git) => stage({ ...files, git }, config));
}

/** Its `git` is on a copy of `index`, which it may change. */
async function stage(checkout: CheckoutFiles, config: Config): Promise<Staged> {
  const { git, root, spared } = checkout;
  const [{ gone, changed }, intents, fork] = await Promise.all([
    trackedChanges(checkout),
    indexChanges(checkout),
    forkOf(checkout),
  ]);
  const onDisk = intents.filter((intent) => statOf(root, intent.path)?.isDirectory() === false);
  const namesOf = (holds: (intent: TreeChange) => boolean): RawPath[] => onDisk.filter(holds).map((one) => one.path);
  const missing = namesOf(({ after }) => after.mode === ABSENT);
  const untracked = new Set(await untrackedOnPurpose(checkout, fork, missing));
  const added = new Set(
    namesOf(({ before, path: name }) => before.mode === ABSENT && !spared.some((one) => name.startsWith(`${one}/`))),
  );
  const submodules = intents.flatMap(({ after, path: name }) =>
    after.mode === SUBMODULE ? { ...after, path: name } : [],
  );

  await removeFromIndex(git, [...gone, ...untracked]);
  await setInIndex(git, submodules);
  const { files, placeholders } = await newFiles(checkout);
  // One that was untracked and then written anew is meant to stay, unless it is ignored.
  const fresh = files.filter((name) => !untracked.has(name) || changed.includes(name));
  const wanted = [...new Set([...changed.filter((name) => !untracked.has(name)), ...added, ...fresh])];

  const original = git.with({ GIT_INDEX_FILE: checkout.index });
  const inClear = await Promise.all([
    unfilteredAmong(original, config, wanted),
    copiedOutOfFilter(original, config, root, [...added, ...fresh]),
  ]);
  const unfiltered = new Set(inClear.flat());
  await addToIndex(git, [...wanted.filter((name) => !unfiltered.has(name)), ...placeholders]);
  for (const [mode, option] of Object.entries(MODE_OPTIONS)) {
    const names = namesOf(
      ({ before, after }) => after.mode === mode && mode !== (before.mode === ABSENT ? PLAIN : before.mode),
    ).filter((name) => statOf(root, name)?.isFile() && !unfiltered.has(name));
    await updateIndex(git, [option, '--stdin'], names);
  }

  const unstaged = fresh.filter((name) => !added.has(name) && !untracked.has(name));
  return { tree: await git.text(['write-tree', '--missing-ok']), unfiltered: [...unfiltered], unstaged, fork };
}

async function trackedChanges({ git, root }: CheckoutFiles): Promise<{ gone: RawPath[]; changed: RawPath[] }> {
  const listing = await git.names(['diff-files', '-z', '--raw', '--ignore-submodules=dirty']);
  const gone: RawPath[] = [];
  const changed: RawPath[] = [];
  for (const { path: name, before, after } of parseChanges(listing)) {
    const stats = after.mode === ABSENT ? undefined : statOf(root, name);
    const isSubmodule = before.mode === SUBMODULE && stats?.isDirectory();
    if (stats?.isFile() || stats?.isSymbolicLink() || isSubmodule) changed.push(name);
    else gone.push(name);
  }
  return { gone, changed };
}

/** How the agent's index differs from the start. One that is damaged, or was deleted, says nothing. */
async function indexChanges({ git, gitDir, start }: CheckoutFiles): Promise<TreeChange[]> {
  if (!statOf(gitDir, 'index')?.isFile()) return [];
  const args = ['diff-index', '--cached', '-z', '--raw', '--diff-filter=AMD', '--ignore-submodules=none', start, '--'];
  const agents = git.with({ GIT_INDEX_FILE: path.join(gitDir, 'index') });
  return parseChanges((await agents.names(args).catch(ignoringGitFailure)) ?? []);
}

async function forkOf({ git, gitDir, start }: CheckoutFiles): Promise<string | undefined> {
  // Most agents leave HEAD where it was.
  const head = await readSmallFile(path.join(gitDir, 'HEAD'), MAX_HEAD_BYTES).catch(() => undefined);
  if (head?.toString() === `${start}\n`) return start;
  const agents = git.with({ GIT_DIR: gitDir, GIT_OBJECT_DIRECTORY: undefined, GIT_ALLOW_PROTOCOL: '' });
  return agents.ask(['merge-base', start, 'HEAD']).catch(ignoringGitFailure);
}

/** After a reset to an older commit, the index lacks the newer files without anyone having untracked them. */
async function untrackedOnPurpose(
  { git, start }: CheckoutFiles,
  fork: string | undefined,
  missing: RawPath[],
): Promise<RawPath[]> {
  if (missing.length === 0 || fork === start) return missing;
  const [older, ignored] = await Promise.all([
    fork ? listTree(git, fork, ['-r']) : [],
    git.names(['ls-files', '-z', '--cached', '--ignored', '--exclude-standard']),
  ]);
  const meant = new Set([...older.map((entry) => entry.path), ...ignored]);
  return missing.filter((name) => meant.has(name));
}

/** Those that are not ignored. Git walks into a nested repository once the index has a file there: a placeholder. */
async function newFiles({ git, spared }: CheckoutFiles): Promise<{ files: RawPath[]; placeholders: RawPath[] }> {
  const placeholders: RawPath[] = [];
  for (;;) {
    const found = await git.names(['ls-files', '-z', '--others', '--exclude-standard', ...excluding(spared)]);
    const wanted = found.filter((name) => name.endsWith('/')).map((nested) => nested + PLACEHOLDER);
    // Git refuses some names, such as `.GIT`, and so would list the same folder for ever.
    const fresh = wanted.filter((name) => !placeholders.includes(name));
    if (fresh.length === 0) return { files: found.filter((name) => !name.endsWith('/')), placeholders };
    const id = await git.text(['hash-object', '--stdin']);
    const entries = fresh.map((name) => ({ mode: PLAIN, id, path: name }));
    await setInIndex(git, entries);
    placeholders.push(...fresh);
  }
}
