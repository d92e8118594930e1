import fs from 'node:fs/promises';
import path from 'node:path';
import { isAmong, type Name, statOf } from '../files/raw-names';
import { ABSENT, diffTrees, editTree, type FileVersion, listTree, readBlob, writeBlob } from '../git/commits';
import { ignoringGitFailure } from '../git/git';
import type { CheckpointSpan } from './checkpoint-log';
import type { Scratch } from './object-store';
import type { SnapshotContext } from './snapshot';

const NO_FILE: FileVersion = { mode: ABSENT, id: '0'.repeat(40) };
const REGULAR_FILE = /^100/;

interface Edit {
  before: FileVersion;
  after: FileVersion;
  /** The checkpoints that hold the two versions. */
  span: Required<Pick<CheckpointSpan, 'from' | 'to'>>;
}

interface Reverted {
  tree: string;
  /** Changed since, in a way that cannot be told apart from the edits. The tree has them as they were before those. */
  collisions: Name[];
  /** Left as they are, because one side of the edit is in no checkpoint. */
  notCovered: Name[];
  /** Left with changes that may or may not be the session's. */
  unattributed: Name[];
}

/** Takes the changes of some spans out of a tree and keeps all others, as `git revert` does. It touches no workspace. */
export class Revert {
  private readonly leftOut = new Map<string, Set<Name>>();

  private constructor(
    private readonly context: SnapshotContext,
    private readonly edits: Map<Name, Edit[]>,
    private readonly unattributed: readonly CheckpointSpan[],
  ) {}

  /** `spans` come oldest first. */
  static async of(context: SnapshotContext, spans: readonly CheckpointSpan[]): Promise<Revert> {
    const edits = new Map<Name, Edit[]>();
    for (const span of joinedSpans(spans)) {
      for (const { path: name, before, after } of await diffTrees(context.store.git, span.from.tree, span.to.tree)) {
        const chain = edits.get(name) ?? [];
        const edit = { before, after, span };
        // With nobody in between, two edits are one, and what the first did may no longer matter.
        const last = isSame(before, chain.at(-1)?.after) ? chain.pop() : undefined;
        if (last) Object.assign(edit, { before: last.before, span: { from: last.span.from, to: span.to } });
        edits.set(name, isSame(edit.before, after) ? chain : [...chain, edit]);
      }
    }
    return new Revert(
      context,
      edits,
      spans.filter(({ isUnattributed }) => isUnattributed),
    );
  }

  get names(): Name[] {
    return [...this.edits.keys()];
  }

  outOf(tree: string): Promise<Reverted> {
    return this.context.store.withScratch(async (scratch) => {
      const entries = await listTree(this.context.store.git, tree, ['-r']);
      const files = new Map<Name, FileVersion>(entries.map((entry) => [entry.path, entry]));
      const changed = new Map<Name, FileVersion>();
      const [collisions, notCovered] = [new Set<Name>(), new Set<Name>()];
      for (const [name, chain] of this.edits) {
        const current = files.get(name) ?? NO_FILE;
        let version = current;
        for (const edit of chain.toReversed()) {
          const outcome = await this.undo(name, edit, version, scratch);
          if (outcome === 'not_covered') {
            notCovered.add(name);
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
      return {
        tree: await this.write(tree, changed, scratch),
        collisions: [...collisions],
        notCovered: [...notCovered],
        unattributed: await this.stillUnattributed(tree, files),
      };
    });
  }

  private async undo(
    name: Name,
    { before, after, span }: Edit,
    current: FileVersion,
    scratch: Scratch,
  ): Promise<FileVersion | 'collision' | 'not_covered'> {
    if (isSame(current, before)) return current;
    // A file that seems new or deleted may only have stopped or begun to be ignored.
    if (before.mode === ABSENT && (await this.wasLeftOut(name, span.from.tree))) return 'not_covered';
    if (isSame(current, after)) return before;
    if (after.mode === ABSENT && (await this.wasLeftOut(name, span.to.tree))) {
      const changedAt = statOf(this.context.root, name)?.ctimeMs ?? Infinity;
      return changedAt <= (span.to.takenAt ?? 0) ? before : 'not_covered';
    }
    if (![before, after, current].every(({ mode }) => REGULAR_FILE.test(mode))) return 'collision';
    const id = await this.merge([current.id, after.id, before.id], scratch);
    return id === undefined ? 'collision' : { id, mode: current.mode === after.mode ? before.mode : current.mode };
  }

  /** Undefined if the two sides changed the same or neighbouring lines, or the file is binary. */
  private async merge(blobs: [string, string, string], { folder }: Scratch): Promise<string | undefined> {
    const [current, base, wanted] = blobs;
    if (current === base) return wanted;
    if (wanted === base || wanted === current) return current;
    const git = this.context.store.git.with({}, folder);
    for (const blob of blobs) await fs.writeFile(path.join(folder, blob), await readBlob(git, blob));
    const merged = await git.run(['merge-file', '--stdout', '--quiet', ...blobs]).catch(ignoringGitFailure);
    return merged && writeBlob(git, merged);
  }

  private async wasLeftOut(name: Name, tree: string): Promise<boolean> {
    const names = this.leftOut.get(tree) ?? (await this.context.store.noted(`left-out/${tree}`));
    this.leftOut.set(tree, names);
    return isAmong(names, name);
  }

  private async write(base: string, changed: Map<Name, FileVersion>, { folder }: Scratch): Promise<string> {
    if (changed.size === 0) return base;
    const { store, session } = this.context;
    const entries = [...changed].map(([name, version]) => ({ ...version, path: name }));
    const tree = await editTree(store.git, folder, base, entries);
    await store.pin(session, tree);
    return tree;
  }

  private async stillUnattributed(now: string, files: Map<Name, FileVersion>): Promise<Name[]> {
    const names = new Set<Name>();
    for (const { from, to } of this.unattributed) {
      for (const { path: name, before } of await diffTrees(this.context.store.git, from.tree, to?.tree ?? now))
        if (!isSame(before, files.get(name) ?? NO_FILE)) names.add(name);
    }
    return [...names];
  }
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
function bothFileAndFolder(files: Map<Name, FileVersion>, changed: Map<Name, FileVersion>): Name[] {
  const clashes: Name[] = [];
  for (const name of files.keys()) {
    for (let slash = name.indexOf('/'); slash >= 0; slash = name.indexOf('/', slash + 1)) {
      const folder = name.slice(0, slash);
      if (files.has(folder)) clashes.push(changed.has(folder) ? folder : name);
    }
  }
  return clashes;
}
