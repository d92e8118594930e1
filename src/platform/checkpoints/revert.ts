import fs from 'node:fs/promises';
import path from 'node:path';
import { isAmong, joinNames, type Name, splitNames, statOf } from '../files/raw-names';
import { GitFailed } from '../git/git';
import type { Span } from './checkpoint-log';
import { differences } from './differences';
import type { Scratch } from './object-store';
import type { Subject } from './snapshot';

const NO_FILE = `000000 ${'0'.repeat(40)}`;
const REGULAR_FILE = /^100/;

/** A file's mode and object id, as git writes them, or `NO_FILE`. */
type Version = string;

interface Edit {
  before: Version;
  after: Version;
  /** The checkpoints that hold the two versions. */
  span: Required<Pick<Span, 'from' | 'to'>>;
}

export interface Reversed {
  tree: string;
  /** Changed since, in a way that cannot be told apart from the edits. The tree has them as they were before those. */
  collisions: Name[];
  /** Left as they are, because one side of the edit is in no checkpoint. */
  notCovered: Name[];
  /** Left with changes that may or may not be the session's. */
  unattributed: Name[];
}

/** Takes the changes of some spans out of a tree and keeps all others, as `git revert` does. It touches no workspace. */
export class Reversal {
  private readonly leftOut = new Map<string, Set<Name>>();

  private constructor(
    private readonly subject: Subject,
    private readonly edits: Map<Name, Edit[]>,
    private readonly unattributed: readonly Span[],
  ) {}

  /** `spans` come oldest first. */
  static async of(subject: Subject, spans: readonly Span[]): Promise<Reversal> {
    const edits = new Map<Name, Edit[]>();
    for (const span of joined(spans)) {
      for (const { name, old, mode, blob } of await differences(subject.store, span.from.tree, span.to.tree)) {
        const chain = edits.get(name) ?? [];
        const edit = { before: old, after: `${mode} ${blob}`, span };
        // With nobody in between, two edits are one, and what the first did may no longer matter.
        const last = chain.at(-1)?.after === edit.before ? chain.pop() : undefined;
        if (last) Object.assign(edit, { before: last.before, span: { from: last.span.from, to: span.to } });
        edits.set(name, edit.before === edit.after ? chain : [...chain, edit]);
      }
    }
    return new Reversal(
      subject,
      edits,
      spans.filter(({ isUnattributed }) => isUnattributed),
    );
  }

  get names(): Name[] {
    return [...this.edits.keys()];
  }

  outOf(tree: string): Promise<Reversed> {
    return this.subject.store.withScratch(async (scratch) => {
      const files = await this.filesIn(tree);
      const changed = new Map<Name, Version>();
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
          version = outcome === 'collision' ? edit.before : outcome.version;
        }
        if (version === current) continue;
        changed.set(name, version);
        if (version === NO_FILE) files.delete(name);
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
    current: Version,
    scratch: Scratch,
  ): Promise<{ version: Version } | 'collision' | 'not_covered'> {
    if (current === before) return { version: current };
    // A file that seems new or deleted may only have stopped or begun to be ignored.
    if (before === NO_FILE && (await this.wasLeftOut(name, span.from.tree))) return 'not_covered';
    if (current === after) return { version: before };
    if (after === NO_FILE && (await this.wasLeftOut(name, span.to.tree))) {
      const changedAt = statOf(this.subject.root, name)?.ctimeMs ?? Infinity;
      return changedAt <= (span.to.takenAt ?? 0) ? { version: before } : 'not_covered';
    }
    if (![before, after, current].every((version) => REGULAR_FILE.test(version))) return 'collision';
    const blob = await this.merge([blobOf(current), blobOf(after), blobOf(before)], scratch);
    const mode = modeOf(modeOf(current) === modeOf(after) ? before : current);
    return blob === undefined ? 'collision' : { version: `${mode} ${blob}` };
  }

  /** Undefined if the two sides changed the same or neighbouring lines, or the file is binary. */
  private async merge(blobs: [string, string, string], { folder }: Scratch): Promise<string | undefined> {
    const [current, base, wanted] = blobs;
    if (current === base) return wanted;
    if (wanted === base || wanted === current) return current;
    const { git } = this.subject.store;
    for (const blob of blobs)
      await fs.writeFile(path.join(folder, blob), await git.run(folder, ['cat-file', 'blob', blob]));
    const merged = await git.run(folder, ['merge-file', '--stdout', '--quiet', ...blobs]).catch((error: unknown) => {
      if (error instanceof GitFailed) return undefined;
      throw error;
    });
    return merged && String(await git.run(folder, ['hash-object', '-w', '--no-filters', '--stdin'], merged)).trim();
  }

  private async wasLeftOut(name: Name, tree: string): Promise<boolean> {
    const names = this.leftOut.get(tree) ?? (await this.subject.store.noted(`left-out/${tree}`));
    this.leftOut.set(tree, names);
    return isAmong(names, name);
  }

  private async filesIn(tree: string): Promise<Map<Name, Version>> {
    const { git, folder } = this.subject.store;
    const lines = splitNames(await git.run(folder, ['ls-tree', '-r', '-z', tree]));
    return new Map(
      lines.map((line) => {
        const tab = line.indexOf('\t');
        return [line.slice(tab + 1), line.slice(0, tab).replace(' blob ', ' ')];
      }),
    );
  }

  private async write(base: string, changed: Map<Name, Version>, { folder, index }: Scratch): Promise<string> {
    if (changed.size === 0) return base;
    const { store, session } = this.subject;
    const git = store.git.with({ GIT_WORK_TREE: folder, GIT_INDEX_FILE: index });
    const entries = [...changed].map(([name, version]) => `${version}\t${name}`);
    await git.run(folder, ['read-tree', base]);
    await git.run(folder, ['update-index', '-z', '--index-info'], joinNames(entries));
    const tree = String(await git.run(folder, ['write-tree'])).trim();
    await store.pin(session, tree);
    return tree;
  }

  private async stillUnattributed(now: string, files: Map<Name, Version>): Promise<Name[]> {
    const names = new Set<Name>();
    for (const { from, to } of this.unattributed) {
      for (const { name, old } of await differences(this.subject.store, from.tree, to?.tree ?? now))
        if ((files.get(name) ?? NO_FILE) !== old) names.add(name);
    }
    return [...names];
  }
}

const modeOf = (version: Version): string => version.slice(0, version.indexOf(' '));
const blobOf = (version: Version): string => version.slice(version.indexOf(' ') + 1);

/** The spans that are known to be the session's, as few as they can be made. */
function joined(spans: readonly Span[]): Edit['span'][] {
  const all: Edit['span'][] = [];
  for (const { from, to, isUnattributed } of spans) {
    if (isUnattributed || !to || from.tree === to.tree) continue;
    const last = all.at(-1)?.to.tree === from.tree ? all.pop() : undefined;
    all.push({ from: last?.from ?? from, to });
  }
  return all;
}

/** The changed files that would come back where there now is a folder, or inside what now is a file. */
function bothFileAndFolder(files: Map<Name, Version>, changed: Map<Name, Version>): Name[] {
  const clashes: Name[] = [];
  for (const name of files.keys()) {
    for (let slash = name.indexOf('/'); slash >= 0; slash = name.indexOf('/', slash + 1)) {
      const folder = name.slice(0, slash);
      if (files.has(folder)) clashes.push(changed.has(folder) ? folder : name);
    }
  }
  return clashes;
}
