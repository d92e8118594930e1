import fs from 'node:fs/promises';
import path from 'node:path';
import { isAmong, type RawPath, statOf, textOf } from '../files/raw-names';
import { ABSENT, diffTrees, editTree, type FileVersion, listTree, readBlob, writeBlob } from '../git/commits';
import { type Git, ignoringGitFailure } from '../git/git';
import type { CheckpointSpan } from './checkpoint-log';
import type { SnapshotContext } from './listing';
import type { SkippedFile } from './restore';

const NO_FILE: FileVersion = { mode: ABSENT, id: '0'.repeat(40) };
const REGULAR_FILE = /^100/;

interface Edit {
  before: FileVersion;
  after: FileVersion;
  /** The checkpoints that hold the two versions. */
  span: Required<Pick<CheckpointSpan, 'from' | 'to'>>;
}

type UndoOutcome = FileVersion | 'collision' | 'not_covered';

export interface Reverted {
  tree: string;
  /** The files in which the spans' changes cannot be told apart from later ones. The tree has them as they were before. */
  collisions: string[];
  /** The files that stay as they are. */
  skipped: SkippedFile[];
}

/** What the session did to each file. `spans` come oldest first. */
export async function editsIn(git: Git, spans: readonly CheckpointSpan[]): Promise<Map<RawPath, Edit[]>> {
  const edits = new Map<RawPath, Edit[]>();
  for (const span of joinedSpans(spans)) {
    for (const { path: name, before, after } of await diffTrees(git, span.from.tree, span.to.tree)) {
      const chain = edits.get(name) ?? [];
      const edit = { before, after, span };
      // With nobody in between, two edits are one, and what the first did may no longer matter.
      const last = isSame(before, chain.at(-1)?.after) ? chain.pop() : undefined;
      if (last) Object.assign(edit, { before: last.before, span: { from: last.span.from, to: span.to } });
      edits.set(name, isSame(edit.before, after) ? chain : [...chain, edit]);
    }
  }
  return edits;
}

/** Takes the changes of some spans out of a tree and keeps all others, as `git revert` does. It touches no workspace. */
export function revert(context: SnapshotContext, spans: readonly CheckpointSpan[], base: string): Promise<Reverted> {
  const { root, store, session } = context;
  const leftOut = new Map<string, Set<RawPath>>();
  async function wasLeftOut(name: RawPath, tree: string): Promise<boolean> {
    const names = leftOut.get(tree) ?? (await store.noted(`left-out/${tree}`));
    leftOut.set(tree, names);
    return isAmong(names, name);
  }

  async function undo(
    git: Git,
    name: RawPath,
    { before, after, span }: Edit,
    current: FileVersion,
  ): Promise<UndoOutcome> {
    if (isSame(current, before)) return current;
    // A file that seems new or deleted may only have stopped or begun to be ignored.
    if (before.mode === ABSENT && (await wasLeftOut(name, span.from.tree))) return 'not_covered';
    if (isSame(current, after)) return before;
    if (after.mode === ABSENT && (await wasLeftOut(name, span.to.tree)))
      return (statOf(root, name)?.ctimeMs ?? Infinity) <= (span.to.takenAt ?? 0) ? before : 'not_covered';
    if (![before, after, current].every(({ mode }) => REGULAR_FILE.test(mode))) return 'collision';
    const id = await mergeBlobs(git, [current.id, after.id, before.id]);
    return id === undefined ? 'collision' : { id, mode: current.mode === after.mode ? before.mode : current.mode };
  }

  return store.withScratch(async ({ folder }) => {
    const { git } = store;
    const files = new Map<RawPath, FileVersion>(
      (await listTree(git, base, ['-r'])).map((entry) => [entry.path, entry]),
    );
    const changed = new Map<RawPath, FileVersion>();
    const collisions = new Set<RawPath>();
    const skipped: SkippedFile[] = [];
    for (const [name, chain] of await editsIn(git, spans)) {
      const current = files.get(name) ?? NO_FILE;
      let version = current;
      for (const edit of chain.toReversed()) {
        const outcome = await undo(git.with({}, folder), name, edit, version);
        if (outcome === 'not_covered') {
          skipped.push({ path: textOf(name), reason: outcome });
          break;
        }
        if (outcome === 'collision') collisions.add(name);
        version = outcome === 'collision' ? edit.before : outcome;
      }
      if (isSame(version, current)) continue;
      changed.set(name, version);
      if (version.mode === ABSENT) files.delete(name);
      else files.set(name, version);
    }
    for (const name of bothFileAndFolder(files, changed)) collisions.add(name);

    const unattributed = new Set<RawPath>();
    for (const { from, to } of spans.filter(({ isUnattributed }) => isUnattributed)) {
      for (const { path: name, before } of await diffTrees(git, from.tree, to?.tree ?? base))
        if (!isSame(before, files.get(name) ?? NO_FILE)) unattributed.add(name);
    }
    for (const name of unattributed) skipped.push({ path: textOf(name), reason: 'unattributed' });

    const entries = [...changed].map(([name, version]) => ({ ...version, path: name }));
    const tree = entries.length > 0 ? await editTree(git, folder, base, entries) : base;
    if (entries.length > 0) await store.pin(session, tree);
    return { tree, collisions: [...collisions].map(textOf), skipped };
  });
}

/** Works in git's folder. Undefined if the two sides changed the same or neighbouring lines, or the file is binary. */
async function mergeBlobs(git: Git, blobs: [string, string, string]): Promise<string | undefined> {
  const [current, base, wanted] = blobs;
  if (current === base) return wanted;
  if (wanted === base || wanted === current) return current;
  for (const blob of blobs) await fs.writeFile(path.join(git.folder, blob), await readBlob(git, blob));
  const merged = await git.run(['merge-file', '--stdout', '--quiet', ...blobs]).catch(ignoringGitFailure);
  return merged && writeBlob(git, merged);
}

const isSame = (a: FileVersion, b: FileVersion | undefined): boolean => a.mode === b?.mode && a.id === b.id;

/** The spans that are known to be the session's, as few as they can be made. */
function joinedSpans(spans: readonly CheckpointSpan[]): Edit['span'][] {
  const all: Edit['span'][] = [];
  for (const { from, to, isUnattributed } of spans) {
    if (isUnattributed || !to || from.tree === to.tree) continue;
    const last = all.at(-1)?.to.tree === from.tree ? all.pop() : undefined;
    all.push({ from: last?.from ?? from, to });
  }
  return all;
}

/** The changed files that would come back where there now is a folder, or inside what now is a file. */
function bothFileAndFolder(files: Map<RawPath, FileVersion>, changed: Map<RawPath, FileVersion>): RawPath[] {
  const clashes: RawPath[] = [];
  for (const name of files.keys()) {
    for (let slash = name.indexOf('/'); slash >= 0; slash = name.indexOf('/', slash + 1)) {
      const folder = name.slice(0, slash);
      if (files.has(folder)) clashes.push(changed.has(folder) ? folder : name);
    }
  }
  return clashes;
}
