// What an agent has done in a checkout, as a commit.
import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { succeeds } from '../../core/errors';
import { isFolder } from '../files/file-programs';
import { nameOf, statOf, textOf } from '../files/raw-names';
import { applyWork, commitOn, diffTrees, editTree, readCommit, type TreeEntry, type CommitRange } from '../git/commits';
import { readConfig, withoutFilters } from '../git/config';
import { Git } from '../git/git';
import { fromCwd, type RepoLayout } from '../git/layout';
import type { Pool } from './pool';
import { type CheckoutFiles, stageAll } from './staging';
import { submodulesIn } from './work-tree';

/** Running a submodule's code leaves these, whether or not it ignores them. */
const CACHES = /(^|\/)(__pycache__|\.(pytest|mypy|ruff)_cache)\//;

/** Work, and what it has to leave out. Paths are from the working directory. */
export interface Capture {
  readonly work: CommitRange;
  readonly inSubmodules: string[];
  /** Files that need a git filter, and would have been stored in clear. */
  readonly unfiltered: string[];
  /** New files that the agent did not `git add`. They are in the work. */
  readonly unstaged: string[];
  /** The agent went back to an older commit, and there changed these, which have changed since. The work undoes that. */
  readonly outdated?: string[];
}

/** The files as a `setup` has left them. */
interface Prepared {
  readonly commit: string;
  /** The stamps of those that no commit can hold. */
  readonly stamps: readonly string[];
}

export async function captureSetup(pool: Pool, files: CheckoutFiles): Promise<Prepared> {
  const { commit, inSubmodules, unfiltered } = await commitFiles(pool, files);
  return { commit, stamps: [...inSubmodules, ...unfiltered].map((file) => stampOf(files.root, file)) };
}

/** What has changed since `prepared`, as a commit on the one that the checkout was filled with. */
export async function captureWork(pool: Pool, files: CheckoutFiles, prepared: Prepared): Promise<Capture> {
  const { git, layout } = pool;
  const { root, start: base } = files;
  const { commit, fork, ...left } = await commitFiles(pool, files);
  const excused = new Set(prepared.stamps);
  const shown = (paths: string[]): string[] =>
    paths.filter((file) => !excused.has(stampOf(root, file))).map((file) => fromCwd(layout, file));
  const capture = {
    work: { base, commit: prepared.commit === base ? commit : await withoutSetup(pool, commit, prepared.commit, base) },
    inSubmodules: shown(left.inSubmodules),
    unfiltered: shown(left.unfiltered),
    unstaged: shown(left.unstaged),
  };
  if (fork === undefined || fork === base) return capture;

  // After `git checkout main` the files lack the newer commits, and after `git commit --amend` they do not. They are
  // taken to come from the nearer of the two.
  const own = capture.work.commit;
  if ((await changedLines(git, base, own)) <= (await changedLines(git, fork, own))) return capture;
  const { tree, conflicts } = await applyWork(git, { base: fork, commit: own }, base);
  return conflicts
    ? { ...capture, outdated: conflicts.map((file) => fromCwd(layout, file)) }
    : { ...capture, work: { base, commit: await commitOn(git, base, tree) } };
}

/** Whether a ref of the user's has the files as they were captured. */
export async function isSaved(git: Git, { work, inSubmodules, unfiltered }: Capture): Promise<boolean> {
  if (inSubmodules.length + unfiltered.length > 0) return false;
  if (work.commit === work.base) return (await git.text(['for-each-ref', '--count=1', '--contains', work.base])) !== '';
  const { tree } = await readCommit(git, work.commit);
  return (await git.text(['for-each-ref', '--format=%(tree)'])).split('\n').includes(tree);
}

/** Paths are from the root. */
async function commitFiles(
  { git, layout }: Pool,
  files: CheckoutFiles,
): Promise<Omit<Capture, 'work'> & { commit: string; fork?: string }> {
  const { root, start } = files;
  const { tree, fork, unfiltered, unstaged } = await stageAll(files, layout.config);
  const commit = await commitOn(git, start, tree);
  const now = await submodulesIn(git, commit);
  const inSubmodules = now.length > 0 ? await editsInside(layout, root, now, await submodulesIn(git, start)) : [];
  return { commit, fork, inSubmodules, unfiltered: unfiltered.map(textOf), unstaged: unstaged.map(textOf) };
}

async function withoutSetup({ git, folder }: Pool, commit: string, prepared: string, start: string): Promise<string> {
  const { tree, conflicts } = await applyWork(git, { base: prepared, commit }, start);
  // Where both the setup and the agent changed the same lines, the agent had the last word.
  const contested = (conflicts ? await diffTrees(git, tree, commit) : [])
    .filter((change) => conflicts?.includes(textOf(change.path)))
    .map((change) => ({ path: change.path, ...change.after }));
  return commitOn(git, start, contested.length > 0 ? await editTree(git, folder, tree, contested) : tree);
}

/** A file that differs counts for at least one. */
async function changedLines(git: Git, from: string, to: string): Promise<number> {
  const counts = (await git.text(['diff-tree', '-r', '--numstat', from, to, '--'])).matchAll(/^(\d+|-)\t(\d+|-)/gm);
  return [...counts].reduce((sum, [, added, removed]) => sum + Math.max(1, Number(added) + Number(removed) || 0), 0);
}

const stampOf = (root: string, file: string): string => `${file} ${statOf(root, nameOf(file))?.mtimeMs}`;

/**
 * What was done inside submodules that no commit of the outer repository can hold, as paths from `root`: changed files,
 * and a submodule that is at a commit which exists only here. `recorded` has the commits that they started at.
 */
async function editsInside(
  layout: RepoLayout,
  root: string,
  submodules: readonly TreeEntry[],
  recorded: readonly TreeEntry[],
): Promise<string[]> {
  const edits: string[] = [];
  for (const { path: name, id } of submodules) {
    const folder = path.join(root, name);
    if (!(await isFolder(folder))) continue;
    const isMoved = !recorded.some((one) => one.path === name && one.id === id);
    const inner = existsSync(path.join(folder, '.git'))
      ? await editsIn({ ...layout, top: path.join(layout.top, name) }, folder, isMoved ? id : undefined)
      : await fs.readdir(folder);
    edits.push(...inner.map((file) => path.join(name, file)));
  }
  return edits;
}

async function editsIn(layout: RepoLayout, folder: string, newCommit: string | undefined): Promise<string[]> {
  const gitIn = (top: string): Git => Git.withUserConfig(layout.env, top).inRepository(top);
  // Its config is the agent's to write.
  const git = gitIn(folder).withSettings(withoutFilters(await readConfig(gitIn(folder))));
  const status = ['status', '--porcelain', '-z', '--no-renames', '--untracked-files=all', '--ignore-submodules=dirty'];
  const files = (await git.text(status)).split('\0').flatMap((line) => line.slice(3) || []);
  const isUnpublished =
    newCommit !== undefined &&
    (await git.text(['rev-list', '-1', newCommit, '--not', '--remotes'])) !== '' &&
    !(await succeeds(gitIn(layout.top).run(['cat-file', '-e', newCommit])));
  const nested = await submodulesIn(git, 'HEAD');
  return [
    ...(isUnpublished ? ['.'] : []),
    ...files.filter((file) => !CACHES.test(file)),
    ...(await editsInside(layout, folder, nested, nested)),
  ];
}
