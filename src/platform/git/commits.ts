import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { UserError } from '../../core/errors';
import type { FolderGit } from './folder-git';

const OBJECT_ID = /^[0-9a-f]{40}(?:[0-9a-f]{24})?$/;
const LONG_AGO = '1000000000 +0000';

export const SUBMODULE = '160000';
export const ABSENT = '000000';

/** Git adds this to the name of a file that it moves out of the way of a folder or a link. */
export const MOVED_ASIDE = /~[0-9a-f]{40,64}$/;

/** The change is exactly what differs between the two commits, however they are related. */
export interface Work {
  base: string;
  commit: string;
}

export interface Commit {
  id: string;
  tree: string;
  /** Seconds and a time zone, as git stores them. */
  date: string;
}

export interface Version {
  readonly mode: string;
  readonly id: string;
}

/** `path` is from the top of the repository. */
export interface TreeChange {
  readonly path: string;
  readonly before: Version;
  readonly after: Version;
}

export interface Merge {
  /** With markers in the files that conflict. */
  tree: string;
  /** Absent if the merge is clean. It can be empty, since not every conflict belongs to a file. */
  conflicts?: string[];
}

export async function resolve(git: FolderGit, revision: string): Promise<string> {
  if (OBJECT_ID.test(revision)) return revision;
  const id = await git.ask(['rev-parse', '--quiet', '--verify', '--end-of-options', `${revision}^{commit}`]);
  if (!id) throw new UserError(`The repository has no commit called ${JSON.stringify(revision)}.`);
  return id;
}

export async function readCommit(git: FolderGit, revision: string): Promise<Commit> {
  const id = await resolve(git, revision);
  const text = await git.text(['cat-file', 'commit', id]);
  return {
    id,
    tree: /^tree (\w+)/.exec(text)?.[1] ?? '',
    date: /^committer .*> (\d+ [+-]\d{4})$/m.exec(text)?.[1] ?? LONG_AGO,
  };
}

/** With a `date`, the clock plays no part, so the same arguments give the same unsigned commit. */
export function writeCommit(
  git: FolderGit,
  { tree, date, isSigned }: { tree: string; date?: string; isSigned?: boolean },
  parent: string | undefined,
  message: string,
): Promise<string> {
  const dated = date ? git.with({ GIT_AUTHOR_DATE: `@${date}`, GIT_COMMITTER_DATE: `@${date}` }) : git;
  const text = Buffer.from(`${message.replaceAll('\0', '').trim()}\n`);
  return dated.text(['commit-tree', isSigned ? '-S' : '--no-gpg-sign', ...(parent ? ['-p', parent] : []), tree], text);
}

/** Reads what `diff-tree` and its kin print with `--raw -z`. */
export function parseChanges(fields: readonly string[]): TreeChange[] {
  return Array.from({ length: Math.floor(fields.length / 2) }, (_, at) => {
    const [modeBefore = '', mode = '', idBefore = '', id = ''] = (fields[at * 2] ?? '').slice(1).split(' ');
    return { path: fields[at * 2 + 1] ?? '', before: { mode: modeBefore, id: idBefore }, after: { mode, id } };
  });
}

export async function changesBetween(git: FolderGit, from: string, to: string): Promise<TreeChange[]> {
  if (from === to) return [];
  const listing = await git.text(['diff-tree', '-r', '-z', '--no-renames', '--ignore-submodules=none', from, to, '--']);
  return parseChanges(listing.split('\0'));
}

/** `tree` with other versions of some files. The index that this takes is made in `folder`. */
export async function withVersions(
  git: FolderGit,
  folder: string,
  tree: string,
  versions: readonly (Version & { path: string })[],
): Promise<string> {
  const GIT_INDEX_FILE = path.join(folder, `index-${randomUUID()}`);
  const indexed = git.with({ GIT_INDEX_FILE });
  const lines = versions.map(({ mode, id, path: file }) => `${mode} ${id}\t${file}\0`);
  try {
    await indexed.run(['read-tree', tree]);
    await indexed.run(['update-index', '-z', '--index-info'], Buffer.from(lines.join('')));
    // A partial clone would fetch every file that it lacks, only to see that it exists.
    return await indexed.text(['write-tree', '--missing-ok']);
  } finally {
    await fs.rm(GIT_INDEX_FILE, { force: true });
  }
}

/** Applies to the tree `onto` what changed between the trees `base` and `changed`. */
export async function mergeTrees(git: FolderGit, base: string, changed: string, onto: string): Promise<Merge> {
  if (base === onto) return { tree: changed };
  if (base === changed) return { tree: onto };
  // Before 2.40, git cannot be told the base of a merge, so it is given a history that has no other.
  const standIn = (tree: string, parent?: string): Promise<string> =>
    writeCommit(git, { tree, date: LONG_AGO }, parent, 'Merge');
  const root = await standIn(base);
  const sides = await Promise.all([standIn(onto, root), standIn(changed, root)]);

  const args = ['merge-tree', '--write-tree', '--name-only', '--no-messages', '-z', ...sides];
  const { output, isYes } = await git.answer(args);
  const [tree, ...conflicts] = output.toString().split('\0').filter(Boolean);
  if (!tree) throw new Error(`git could not merge ${changed} into ${onto}.`);
  return isYes ? { tree } : { tree, conflicts };
}

/**
 * The change of an agent whose HEAD has left `start` at `fork`, applied to `start`. After `git checkout main` its files
 * lack the newer commits, and after `git commit --amend` they do not: they are taken to come from the nearer of the two.
 */
export async function broughtForward(git: FolderGit, tree: string, fork: string, start: string): Promise<Merge> {
  const distanceFrom = async (commit: string): Promise<number> =>
    [...(await git.text(['diff-tree', '-r', '--numstat', commit, tree, '--'])).matchAll(/^(\d+|-)\t(\d+|-)/gm)].reduce(
      (lines, [, added, removed]) => lines + Math.max(1, (Number(added) || 0) + (Number(removed) || 0)),
      0,
    );
  if ((await distanceFrom(start)) <= (await distanceFrom(fork))) return { tree };
  const [older, newer] = await Promise.all([readCommit(git, fork), readCommit(git, start)]);
  return mergeTrees(git, older.tree, tree, newer.tree);
}
