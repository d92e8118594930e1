// Keeps a copy equal to its original. What changed on either side is found by ctime, which no program can set back.
import { appendFileSync, constants, type Stats, statSync } from 'node:fs';
import fs from 'node:fs/promises';
import { uptime } from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { tryOrUndefined, ignoring } from '../../core/errors';
import { copyInto, findInAll, removeTree } from '../files/file-programs';
import { below } from '../files/paths';
import { type FolderMoves, mayHoldPaths, realPathOf, Relocation } from './relocation';

/** What tools have worked out from the original's code, and the compiled form of files that are rewritten. */
const CACHES =
  /(^|\/)node_modules\/\.(cache|vite|vite-temp|vitest|tmp|astro)$|\/site-packages\/__pycache__\/_[^/]*editable[^/]*$/;

interface MirrorOptions {
  readonly from: string;
  readonly to: string;
  /** Relative to both. */
  readonly entries: readonly string[];
  /** It belongs to this `to`, and may be moved along with it. */
  readonly stateFolder: string;
  /** By other folders that the entries lead into, the copies of those. */
  readonly alsoMoved?: FolderMoves;
}

/**
 * Makes each entry of `to` a private copy of the install in `from`, in which what led back into `from` leads into `to`.
 * A later call puts back only what has changed, on either side.
 */
export async function mirror({ from, to, entries, stateFolder, alsoMoved }: MirrorOptions): Promise<void> {
  const realTo = path.join(await fs.realpath(path.dirname(to)), path.basename(to));
  const trees = new Map<string, TreeSync>();
  for (const entry of entries.map((name) => path.normalize(name).replace(/\/$/, ''))) {
    if (/^(\/|\.\.?(\/|$))/.test(entry)) throw new Error(`Cannot copy ${entry}, which is not a path inside ${from}.`);
    const target = path.join(realTo, entry);
    // With the slash, only a folder resolves.
    if ((await realPathOf(`${path.dirname(target)}/`)) !== path.dirname(target)) continue;
    const source = await realPathOf(path.join(from, entry));
    if (!source) {
      await removeTree(target);
      continue;
    }
    trees.set(entry, {
      source,
      target,
      relocation: await Relocation.of(from, realTo, [entry], alsoMoved),
      isExcluded: (file) => CACHES.test(`${entry}/${file}`),
      holdsPaths: (file) => mayHoldPaths(file ? `${entry}/${file}` : entry),
    });
  }
  if (trees.size > 0) await syncTrees(trees, stateFolder);
}

/** The same for all that is in a folder. The state is kept beside the copy. */
export async function mirrorFolder(from: string, to: string, alsoMoved: FolderMoves): Promise<void> {
  const entries = await fs.readdir(from);
  await fs.mkdir(to, { recursive: true });
  for (const name of await fs.readdir(to)) if (!entries.includes(name)) await removeTree(path.join(to, name));
  await mirror({ from, to, entries, stateFolder: `${to}-state`, alsoMoved });
}

/** Paths are relative to the two roots, and '' is the root. */
interface TreeSync {
  /** A real path. */
  readonly source: string;
  /** No link may lead to it. */
  readonly target: string;
  readonly relocation: Relocation;
  /** Neither copied nor removed. */
  readonly skipped?: readonly string[];
  /** Never in the copy. */
  readonly isExcluded?: (file: string) => boolean;
  /** Whether the paths in a file's text are to be relocated. */
  readonly holdsPaths?: (file: string) => boolean;
}

const stateSchema = z.object({
  source: z.string(),
  target: z.string(),
  skipped: z.array(z.string()),
  /** The files that hold the target's path. */
  rewritten: z.array(z.string()),
  /** A folder that is moved keeps the ctimes of all within it, so folders are also known by their inodes. */
  folders: z.array(z.tuple([z.string(), z.string()])),
});
type SyncState = z.infer<typeof stateSchema>;

/** With the files that have changed on either side since. */
type LastSync = SyncState & { readonly changed: readonly string[] };

/**
 * The names of the trees stay the same when their targets are moved. One that a call leaves out is forgotten.
 *
 * It may be killed at any point: the stamps move last, so the next call takes its work for changes and redoes it.
 */
export async function syncTrees(trees: ReadonlyMap<string, TreeSync>, stateFolder: string): Promise<void> {
  const inState = (name: string): string => path.join(stateFolder, name);
  await fs.mkdir(stateFolder, { recursive: true });
  await stamp(inState('source.next'));
  const known = await changesSinceLastSync(trees, stateFolder);
  const states: [string, SyncState][] = [];
  for (const [name, tree] of trees) {
    const copier = new Copier(tree, known.get(name));
    if (known.get(name)?.changed.length !== 0) await copier.restore('');
    states.push([name, copier.state()]);
  }
  await fs.writeFile(inState('state.next'), JSON.stringify(states));
  await stamp(inState('target.next'));
  for (const name of ['state', 'source', 'target']) await fs.rename(inState(`${name}.next`), inState(name));
}

/** Dates a file now, and gives that time once the file system's clock, which moves in steps, has passed it. */
export async function stamp(file: string): Promise<number> {
  // To truncate a file would have ext4 write it out.
  const touch = (name: string): number => {
    appendFileSync(name, '\n');
    return statSync(name).mtimeMs;
  };
  const time = touch(file);
  while (touch(path.join(path.dirname(file), 'clock')) === time) await sleep(1);
  return time;
}

async function readStates(stateFolder: string): Promise<Map<string, SyncState>> {
  const stamped = await lstat(path.join(stateFolder, 'target'));
  // A copy is never flushed, so a power cut may have emptied any file of it.
  if (!stamped || stamped.mtimeMs < Date.now() - uptime() * 1000) return new Map();
  const text = await fs.readFile(path.join(stateFolder, 'state'), 'utf8').catch(() => '');
  return new Map(tryOrUndefined(() => z.array(z.tuple([z.string(), stateSchema])).parse(JSON.parse(text))));
}

/** Has no entry for a tree of which nothing can be relied on. */
async function changesSinceLastSync(
  trees: ReadonlyMap<string, TreeSync>,
  stateFolder: string,
): Promise<Map<string, LastSync>> {
  const states = await readStates(stateFolder);
  const kept: (TreeSync & { name: string; state: SyncState })[] = [];
  for (const [name, tree] of trees) {
    const state = states.get(name);
    if (state?.source === tree.source && (await lstat(tree.target))) kept.push({ ...tree, name, state });
  }
  const scan = (side: 'source' | 'target'): ReturnType<typeof findInAll> =>
    findInAll(
      kept.map((tree) => tree[side]),
      ['-cnewer', path.join(stateFolder, side)],
      kept.flatMap((tree) => tree.skipped?.map((file) => path.join(tree[side], file)) ?? []),
    );
  const [inSources, inTargets] = await Promise.all([scan('source'), scan('target')]);
  if (!inSources.isComplete || !inTargets.isComplete) return new Map();
  const under = (root: string, files: string[]): string[] => files.flatMap((file) => below(root, file) ?? []);
  return new Map(
    kept.map(({ name, state, source, target, skipped }) => {
      const changed = [
        ...under(source, inSources.paths),
        ...under(target, inTargets.paths),
        ...(state.target === target ? [] : state.rewritten),
        ...state.skipped.filter((file) => !skipped?.includes(file)),
      ];
      return [name, { ...state, changed }];
    }),
  );
}

/** Goes from the root down and enters only real folders, so it follows no link in the target. */
class Copier {
  private readonly folders: Map<string, string>;
  private readonly rewritten: Set<string>;
  private readonly changed: Set<string>;
  private readonly skipped: Set<string>;
  private readonly aboveSkipped: Set<string>;

  constructor(
    private readonly sync: TreeSync,
    known: LastSync | undefined,
  ) {
    this.folders = new Map(known?.folders);
    this.rewritten = new Set(known?.rewritten);
    this.changed = withAncestors(known?.changed ?? []);
    this.skipped = new Set(sync.skipped);
    this.aboveSkipped = withAncestors(sync.skipped ?? []);
  }

  state(): SyncState {
    const { source, target } = this.sync;
    return { source, target, skipped: [...this.skipped], folders: [...this.folders], rewritten: [...this.rewritten] };
  }

  /** Returns true for a folder that is left to the caller, who copies many with one command. The root never is. */
  async restore(file: string): Promise<boolean> {
    const { source, target } = this.pathsOf(file);
    const [original, copy] = await Promise.all([lstat(source), lstat(target)]);
    if (original?.isDirectory() && copy?.isDirectory() && this.folders.get(file) === identity(original, copy)) {
      await this.restoreChildren(file);
      return false;
    }
    if (copy) await removeTree(target);
    if (original?.isSymbolicLink()) await fs.symlink(await this.sync.relocation.link(source, target), target);
    else if (original?.isFile()) await this.copyFile(file, original);
    else if (original?.isDirectory()) {
      if (!this.aboveSkipped.has(file)) return true;
      await fs.mkdir(target, original.mode | constants.S_IRWXU);
      await this.record(file);
      await this.restoreChildren(file);
    }
    return false;
  }

  private async restoreChildren(folder: string): Promise<void> {
    const { source, target } = this.pathsOf(folder);
    const names = (await fs.readdir(source)).map((name) => path.join(folder, name));
    const wanted = new Set(names.filter((file) => !this.skipped.has(file) && !this.sync.isExcluded?.(file)));
    // As bytes, since a name need not be UTF-8.
    for (const name of await fs.readdir(target, 'buffer')) {
      const file = path.join(folder, name.toString());
      if (this.skipped.has(file)) continue;
      if (!wanted.has(file)) await removeTree(Buffer.concat([Buffer.from(`${target}/`), name]));
      else if (!this.changed.has(file)) wanted.delete(file);
    }
    const whole: string[] = [];
    for (const file of wanted) if (await this.restore(file)) whole.push(file);
    const sources = whole.map((file) => this.pathsOf(file).source);
    await copyInto(target, sources);
    for (const file of whole) await this.adjust(file);
  }

  private async copyFile(file: string, original: Stats): Promise<void> {
    const { source, target } = this.pathsOf(file);
    await fs.copyFile(source, target, constants.COPYFILE_EXCL | constants.COPYFILE_FICLONE);
    await fs.utimes(target, original.atimeMs / 1000, original.mtimeMs / 1000);
    await this.rewrite(file);
  }

  /** Makes of a folder that cp has just copied what `restore` would have made. */
  private async adjust(folder: string): Promise<void> {
    await this.record(folder);
    for (const child of await fs.readdir(this.pathsOf(folder).target, { withFileTypes: true })) {
      const file = path.join(folder, child.name);
      if (this.sync.isExcluded?.(file)) await removeTree(this.pathsOf(file).target);
      else if (child.isDirectory()) await this.adjust(file);
      else if (child.isFile()) await this.rewrite(file);
      else await this.restore(file);
    }
  }

  private async rewrite(file: string): Promise<void> {
    if (!this.sync.holdsPaths?.(file)) return;
    const { target } = this.pathsOf(file);
    const content = this.sync.relocation.content(await fs.readFile(target));
    if (content === undefined) return;
    // It may be read-only.
    const { mode } = await fs.lstat(target);
    await fs.unlink(target);
    await fs.writeFile(target, content, { flag: 'wx', mode });
    this.rewritten.add(file);
  }

  private async record(folder: string): Promise<void> {
    const { source, target } = this.pathsOf(folder);
    const [original, copy] = await Promise.all([lstat(source), fs.lstat(target)]);
    if (~copy.mode & constants.S_IRWXU) await fs.chmod(target, (copy.mode |= constants.S_IRWXU));
    if (original) this.folders.set(folder, identity(original, copy));
  }

  private pathsOf(file: string): { source: string; target: string } {
    return { source: path.join(this.sync.source, file), target: path.join(this.sync.target, file) };
  }
}

function identity(original: Stats, copy: Stats): string {
  return `${original.ino} ${original.mode} ${copy.ino} ${copy.mode}`;
}

function lstat(file: string): Promise<Stats | undefined> {
  return fs.lstat(file).catch(ignoring('ENOENT'));
}

/** Always holds the root. */
function withAncestors(files: readonly string[]): Set<string> {
  const all = new Set(['']);
  for (let file of files) for (; file !== '.' && !all.has(file); file = path.dirname(file)) all.add(file);
  return all;
}
