// Git's objects: commits, trees and blobs, and the index by which a tree is written.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { LRUCache } from 'lru-cache';
import { UserError } from '../../core/errors';
import { joinNames, type RawPath, splitNames } from '../files/raw-names';
import { type Git, ignoringGitFailure } from './git';

const OBJECT_ID = /^[0-9a-f]{40}(?:[0-9a-f]{24})?$/;
const LONG_AGO = '1000000000 +0000';
const MAX_CACHED_OUTPUTS = 1000;
const MAX_CACHED_BYTES = 16_000_000;

// Git's modes
export const ABSENT = '000000';
export const FOLDER = '040000';
export const PLAIN = '100644';
export const EXECUTABLE = '100755';
export const SYMLINK = '120000';
export const SUBMODULE = '160000';

/** Git adds this to the name of a file that it moves out of the way of a folder or a link. */
export const MOVED_ASIDE = /~[0-9a-f]{40,64}$/;

/** The change is exactly what differs between the two commits, however they are related. */
export interface CommitRange {
  base: string;
  commit: string;
}

interface Commit {
  id: string;
  tree: string;
  /** Seconds and a time zone, as git stores them. */
  date: string;
  /** Left out unless it has exactly one. */
  parent?: string;
}

export interface FileVersion {
  readonly mode: string;
  readonly id: string;
}

/** To the functions here, a path is a `RawPath` from the top of the tree. */
export interface TreeEntry extends FileVersion {
  readonly path: string;
}

export interface TreeChange {
  readonly path: string;
  readonly before: FileVersion;
  readonly after: FileVersion;
}

interface Merge {
  /** With markers in the files that conflict. */
  tree: string;
  /** Absent if the merge is clean. It can be empty, since not every conflict belongs to a file. */
  conflicts?: string[];
}

/** An object never changes, and the steps of an item ask about the same few again and again. */
const outputs = new LRUCache<string, Buffer>({
  max: MAX_CACHED_OUTPUTS,
  maxSize: MAX_CACHED_BYTES,
  sizeCalculation: ({ length }) => length + 1,
});

/** Runs a command that only reads `revisions`. If they are all object ids, its output is kept. */
async function readObjects(git: Git, command: string[], revisions: string[], paths: string[] = []): Promise<Buffer> {
  const args = [...command, ...revisions, ...paths];
  const key = JSON.stringify([git.folder, args]);
  const output = outputs.get(key) ?? (await git.run(args));
  if (revisions.every((revision) => OBJECT_ID.test(revision))) outputs.set(key, output);
  return output;
}

export function findCommit(git: Git, revision: string): Promise<string | undefined> {
  return git.ask(['rev-parse', '--quiet', '--verify', '--end-of-options', `${revision}^{commit}`]);
}

export async function resolve(git: Git, revision: string): Promise<string> {
  const id = OBJECT_ID.test(revision) ? revision : await findCommit(git, revision);
  if (!id) throw new UserError(`The repository has no commit called ${JSON.stringify(revision)}.`);
  return id;
}

export async function isAncestor(git: Git, commit: string, of: string): Promise<boolean> {
  return (await git.answer(['merge-base', '--is-ancestor', commit, of])).isYes;
}

export async function readCommit(git: Git, revision: string): Promise<Commit> {
  const id = await resolve(git, revision);
  const text = String(await readObjects(git, ['cat-file', 'commit'], [id]));
  return {
    id,
    tree: /^tree (\w+)/.exec(text)?.[1] ?? '',
    parent: /^tree \w+\nparent (\w+)\nauthor /.exec(text)?.[1],
    date: /^committer .*> (\d+ [+-]\d{4})$/m.exec(text)?.[1] ?? LONG_AGO,
  };
}

/** With a `date`, the clock plays no part, so the same arguments give the same unsigned commit. */
export function writeCommit(
  git: Git,
  { tree, date, isSigned }: { tree: string; date?: string; isSigned?: boolean },
  parent: string,
  message: string,
): Promise<string> {
  const dated = date ? git.with({ GIT_AUTHOR_DATE: `@${date}`, GIT_COMMITTER_DATE: `@${date}` }) : git;
  const text = Buffer.from(`${message.replaceAll('\0', '').trim()}\n`);
  return dated.text(['commit-tree', isSigned ? '-S' : '--no-gpg-sign', '-p', parent, tree], text);
}

/** `tree` as a commit on `base`, or `base` itself if it has that tree. The same files give the same commit. */
export async function commitOn(git: Git, base: string, tree: string): Promise<string> {
  const parent = await readCommit(git, base);
  return tree === parent.tree ? base : writeCommit(git, { tree, date: parent.date }, base, 'Work that is not merged');
}

/** Applies to the commit `onto` what `work` changed. */
export async function applyWork(git: Git, work: CommitRange, onto: string): Promise<Merge> {
  const read = (revision: string): Promise<Commit> => readCommit(git, revision);
  const [base, changed, target] = await Promise.all([read(work.base), read(work.commit), read(onto)]);
  if (base.tree === target.tree) return { tree: changed.tree };
  if (base.tree === changed.tree) return { tree: target.tree };
  // Before 2.40, git cannot be told the base of a merge, so both sides must be children of it. If they were
  // older than it, git would walk its history.
  const onBase = async ({ id, tree, parent, date }: Commit): Promise<string> =>
    parent === base.id && date === base.date ? id : writeCommit(git, { tree, date: base.date }, base.id, 'Merge');
  return mergeTree(git, await Promise.all([onBase(target), onBase(changed)]));
}

export async function mergeTree(git: Git, args: string[]): Promise<Merge> {
  const options = ['--write-tree', '--name-only', '--no-messages', '-z'];
  const { text, isYes } = await git.answer(['merge-tree', ...options, ...args]);
  const [tree, ...conflicts] = text.split('\0').filter(Boolean);
  if (!tree) throw new Error(`git could not merge ${args.slice(-2).join(' and ')}.`);
  return isYes ? { tree } : { tree, conflicts };
}

/** `file` is text, and is no pattern. */
export async function listTree(git: Git, tree: string, options: string[], file?: string): Promise<TreeEntry[]> {
  const command = ['--literal-pathspecs', 'ls-tree', '-z', '--full-tree', ...options];
  const listing = await readObjects(git, command, [tree], file === undefined ? [] : ['--', file]);
  return splitNames(listing).map((line) => {
    const tab = line.indexOf('\t');
    const [mode = '', , id = ''] = line.slice(0, tab).split(' ');
    return { mode, id, path: line.slice(tab + 1) };
  });
}

export async function diffTrees(git: Git, from: string, to: string): Promise<TreeChange[]> {
  if (from === to) return [];
  const command = ['diff-tree', '-r', '-z', '--no-renames', '--ignore-submodules=none'];
  return parseChanges(splitNames(await readObjects(git, command, [from, to], ['--'])));
}

/** Reads what `diff-tree` and its kin print with `--raw -z`. */
export function parseChanges(fields: readonly RawPath[]): TreeChange[] {
  return Array.from({ length: fields.length / 2 }, (_, at) => {
    const [modeBefore = '', mode = '', idBefore = '', id = ''] = (fields[at * 2] ?? '').slice(1).split(' ');
    return { path: fields[at * 2 + 1] ?? '', before: { mode: modeBefore, id: idBefore }, after: { mode, id } };
  });
}

/** `tree` with other versions of some files. The index that this takes is made in `folder`. */
export async function editTree(git: Git, folder: string, tree: string, entries: readonly TreeEntry[]): Promise<string> {
  const GIT_INDEX_FILE = path.join(folder, `index-${randomUUID()}`);
  const indexed = git.with({ GIT_INDEX_FILE });
  try {
    await indexed.run(['read-tree', tree]);
    await setInIndex(indexed, entries);
    // A partial clone would fetch every file that it lacks, only to see that it exists.
    return await indexed.text(['write-tree', '--missing-ok']);
  } finally {
    await fs.rm(GIT_INDEX_FILE, { force: true });
  }
}

/** Their paths, as text. */
export async function submodulesInIndex(git: Git): Promise<string[]> {
  const args = ['ls-files', '--stage', '-z'];
  // Expanding a sparse index writes trees, but a git before 2.35 lacks the option.
  const listing = (await git.text([...args, '--sparse']).catch(ignoringGitFailure)) ?? (await git.text(args));
  const found = listing.matchAll(new RegExp(`(?:^|\0)${SUBMODULE} \\w+ \\d\t([^\0]+)`, 'g'));
  return [...new Set([...found].map(([, name = '']) => name))];
}

/** Has the index take these files as they are on the disk, also if they are new or gone. */
export function addToIndex(git: Git, names: RawPath[]): Promise<void> {
  return updateIndex(git, ['--add', '--remove', '--replace', '--stdin'], names);
}

export function removeFromIndex(git: Git, names: RawPath[]): Promise<void> {
  return updateIndex(git, ['--force-remove', '--stdin'], names);
}

export function setInIndex(git: Git, entries: readonly TreeEntry[]): Promise<void> {
  const lines = entries.map(({ mode, id, path: name }) => `${mode} ${id}\t${name}`);
  return updateIndex(git, ['--index-info'], lines);
}

export async function updateIndex(git: Git, options: string[], lines: RawPath[]): Promise<void> {
  if (lines.length > 0) await git.run(['update-index', '-z', ...options], joinNames(lines));
}

export function readBlob(git: Git, id: string): Promise<Buffer> {
  return git.run(['cat-file', 'blob', id]);
}

export function writeBlob(git: Git, content: Buffer): Promise<string> {
  return git.text(['hash-object', '-w', '--no-filters', '--stdin'], content);
}
