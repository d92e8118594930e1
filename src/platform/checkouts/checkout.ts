import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { ignoring } from '../../core/errors';
import { isFolder, removeLargeTree, removeTree } from '../files/file-programs';
import { nameOf, statOf, textOf } from '../files/raw-names';
import {
  broughtForward,
  changesBetween,
  mergeTrees,
  MOVED_ASIDE,
  readCommit,
  resolve,
  withVersions,
  type Work,
  writeCommit,
} from '../git/commits';
import type { FolderGit } from '../git/folder-git';
import { FILES, GLOBAL_CONFIG, VENV } from '../git/git-dir';
import { fromCwd } from '../git/layout';
import { withLock } from '../processes/lock';
import { discardSandboxIn, scratchIn } from '../sandbox/scratch';
import { overwrite } from '../store/files';
import { linksInto, outsideEnvironment, relocatedEnvironment } from './installs';
import { mirror } from './mirror';
import { OWNER, type Pool } from './pool';
import { Relocation, withPlainPaths } from './relocation';
import { RestorePoint } from './restore-point';
import { stageAll } from './staging';
import { editsInside, submodulesIn } from './submodules';
import { checkOut, excluding, fill, withIndex, type WorkTree } from './work-tree';

const GIT_DIR = 'git';

// A line of equals signs alone is also how Markdown underlines a heading.
const MARKER = /^(?:<{7}|>{7}) /m;

/**
 * - `start`: the commit of the last reset, which writes it last.
 * - `birth`: tells the folder of files from another of the same name.
 * - `spared`: the installs that have been copied in.
 * - `prepared`: what `setup` left that no commit can hold.
 * - `use`: for whoever runs commands here.
 */
const NOTES = ['start', 'birth', 'spared', 'prepared', 'use'] as const;
type Note = (typeof NOTES)[number];

/** Work, and what it has to leave out. Paths are from the working directory. */
export interface Capture {
  readonly work: Work;
  readonly inSubmodules: string[];
  /** Files that need a git filter, and would have been stored in clear. */
  readonly unfiltered: string[];
  /** New files that the agent did not `git add`. They are in the work. */
  readonly unstaged: string[];
  /** The agent went back to an older commit, and there changed these, which have changed since. The work undoes that. */
  readonly outdated?: string[];
}

/**
 * A repository of its own, for an agent or a check to do as it likes in. Longhaul keeps an index and notes beside the
 * files, and runs git there under the user's config, so it depends on nothing that the agent can damage.
 */
export class Checkout {
  readonly cwd: string;
  readonly root: string;
  /** Of all that a command can write. A reset forgets it. */
  readonly restorePoint: RestorePoint;
  private readonly gitDir: string;
  private readonly tree: WorkTree;
  private readonly usersVenv: string | undefined;

  constructor(
    private readonly pool: Pool,
    readonly folder: string,
  ) {
    this.root = path.join(folder, FILES);
    this.cwd = path.join(this.root, pool.layout.prefix);
    this.gitDir = path.join(folder, GIT_DIR);
    this.tree = { git: pool.git, root: this.root, index: path.join(folder, 'index') };
    this.usersVenv = outsideEnvironment(pool.layout.env, pool.layout.top);
    this.restorePoint = new RestorePoint(folder, [FILES, GIT_DIR, ...(this.usersVenv ? [VENV] : [])]);
  }

  /**
   * Runs `work` while no other attempt does, in any process. It is for a change to the files together with the look at
   * whether that is still due: a worker that stalled between the two would wake to wreck what its successor has built.
   */
  alone<T>(work: () => Promise<T>): Promise<T> {
    const lock = path.join(this.pool.home, 'worktrees', '.locks', path.basename(this.folder));
    return withLock(lock, (line) => process.emitWarning(line), work);
  }

  /** What to add to `env` for commands that run here. */
  async variables(env: Environment, { hasInstalls = true, command = '' } = {}): Promise<Record<string, string>> {
    const installs = hasInstalls ? await this.pool.installs() : [];
    const variables = await relocatedEnvironment(env, this.pool.layout.top, this.root, installs, command);
    if (this.usersVenv) {
      const relocation = await Relocation.of(this.usersVenv, path.join(this.folder, VENV));
      for (const name of ['PATH', 'VIRTUAL_ENV']) variables[name] = relocation.text(variables[name] ?? env[name] ?? '');
    }
    return { ...variables, GIT_CONFIG_GLOBAL: path.join(this.gitDir, GLOBAL_CONFIG) };
  }

  /** The entries of the user's checkout that this one has its own versions of. */
  async usersSources(): Promise<string[]> {
    const { git, top } = this.pool.layout;
    return (await git.text(['ls-tree', '-z', '--name-only', 'HEAD']))
      .split('\0')
      .flatMap((name) => (name ? path.join(top, name) : []));
  }

  /** A command in which each path into the user's checkout leads here instead, if it is here. */
  async relocated(command: string): Promise<string> {
    if (/[^\w@+./-]/.test(this.root)) return command;
    const script = await withPlainPaths(command, this.pool.layout.top, this.pool.layout.env.HOME);
    const top = this.pool.layout.top.replace(/\W/g, '\\$&');
    return script.replace(new RegExp(`(?<![\\w./-])${top}(/[\\w@+./-]*|(?![\\w.-]))`, 'g'), (whole, rest: string) =>
      statOf(this.root, `.${rest}`) ? this.root + rest : whole,
    );
  }

  /** False if it was never filled, or if its files were deleted, even though a later write made the folder again. */
  async isOpen(): Promise<boolean> {
    if (!(await this.noted('start')) || !(await isFolder(this.root))) return false;
    const birth = await this.noted('birth');
    return Boolean(statOf(this.root, '.git')) || birth === undefined || birth === this.birth();
  }

  async reset(revision: string, { hasInstalls = true }: { hasInstalls?: boolean } = {}): Promise<void> {
    const { pool, folder, gitDir } = this;
    const { layout } = pool;
    const [commit, spared] = [await resolve(layout.git, revision), hasInstalls ? await pool.installs() : []];
    if (!(await isFolder(folder))) await pool.lease(folder);
    await this.forget();
    await fs.symlink(layout.common, path.join(folder, OWNER)).catch(ignoring('EEXIST'));
    const own = { layout, objects: [pool.objects], gitDir, head: commit, mayPush: !pool.isOfClone };
    await fill({ ...this.tree, ...own, commit, spared });
    await fs.mkdir(this.cwd, { recursive: true });
    await this.copyInstalls(spared);
    await this.copyVenv();
    await this.note('birth', this.birth());
    await this.note('start', commit, true);
  }

  /** After a `setup`: what it linked to an install of the user's would lead to their code, and so becomes a copy. */
  async cutLinksToUser(): Promise<void> {
    const linked = await linksInto(this.pool.layout.top, this.root, await this.untracked([]));
    await this.copyInstalls(linked);
  }

  /** Files and folders that are neither tracked nor ignored, from the working directory. */
  async leftovers(): Promise<string[]> {
    const found = await this.untracked(['--exclude-standard', ...excluding(await this.spared())]);
    return found.map((file) => fromCwd(this.pool.layout, file));
  }

  /** The files as a `setup` has left them. Given to `capture`, none of that counts as work. */
  async markPrepared(): Promise<string> {
    const { commit, inSubmodules, unfiltered } = await this.snapshot();
    await this.note('prepared', JSON.stringify([...inSubmodules, ...unfiltered].map((file) => this.stampOf(file))));
    return commit;
  }

  /** What has changed since `prepared`, as a commit on the one that the checkout was reset to. */
  async capture(prepared?: string): Promise<Capture> {
    const { git, layout } = this.pool;
    const { start, commit, fork, ...left } = await this.snapshot();
    const excused = new Set(JSON.parse((await this.noted('prepared')) ?? '[]') as string[]);
    const shown = (files: string[]): string[] =>
      files.filter((file) => !excused.has(this.stampOf(file))).map((file) => fromCwd(layout, file));
    const rest = {
      inSubmodules: shown(left.inSubmodules),
      unfiltered: shown(left.unfiltered),
      unstaged: shown(left.unstaged),
    };
    const own =
      prepared === undefined || prepared === start ? commit : await this.withoutSetup(commit, prepared, start);
    const work = { base: start, commit: own };
    if (fork === undefined || fork === start) return { work, ...rest };
    const { tree, conflicts } = await broughtForward(git, (await readCommit(git, own)).tree, fork, start);
    return conflicts
      ? { work, ...rest, outdated: conflicts.map((file) => fromCwd(layout, file)) }
      : { work: { base: start, commit: await this.commitOf(tree, start) }, ...rest };
  }

  /** Applies `work` to the files, which are those of the commit `prepared`. Gives the paths that conflict. */
  async overlay(work: Work, prepared: string): Promise<string[]> {
    const { git, layout } = this.pool;
    const treeOf = async (commit: string): Promise<string> => (await readCommit(git, commit)).tree;
    const merge = await mergeTrees(git, await treeOf(work.base), await treeOf(work.commit), await treeOf(prepared));
    await withIndex(this.tree, 'keep', (indexed) => checkOut(indexed, merge.tree));
    return (merge.conflicts ?? []).map((file) => fromCwd(layout, file));
  }

  async stillInConflict(paths: readonly string[]): Promise<string[]> {
    const found: string[] = [];
    for (const name of paths) {
      const file = path.join(this.cwd, name);
      const stats = await fs.lstat(file).catch(ignoring('ENOENT', 'ENOTDIR'));
      const isMarked = stats?.isFile() && MARKER.test(await fs.readFile(file, 'latin1'));
      if (isMarked || (stats && MOVED_ASIDE.test(file))) found.push(name);
    }
    return found;
  }

  /** False only if a ref of the user's has the files as they are. */
  async hasUnsavedWork(): Promise<boolean> {
    if (!(await this.isOpen())) return false;
    const { git } = this.pool;
    const { work, inSubmodules, unfiltered } = await this.capture();
    if (inSubmodules.length + unfiltered.length > 0) return true;
    if (work.commit === work.base)
      return (await git.text(['for-each-ref', '--count=1', '--contains', work.base])) === '';
    const { tree } = await readCommit(git, work.commit);
    return !(await git.text(['for-each-ref', '--format=%(tree)'])).split('\n').includes(tree);
  }

  /** Hands the folder to the pool, unless it has no git folder of its own. */
  async release(): Promise<void> {
    if (!(await isFolder(this.gitDir))) return this.remove();
    await this.forget();
    await this.pool.takeBack(this.folder);
  }

  async remove(): Promise<void> {
    await this.forget();
    await removeTree(registrationOf(this.pool.layout.common, this.folder));
    await removeLargeTree(this.folder);
  }

  noted(name: Note): Promise<string | undefined> {
    return fs.readFile(path.join(this.folder, name), 'utf8').catch(ignoring('ENOENT'));
  }

  note(name: Note, text: string, flush = false): Promise<void> {
    return overwrite(path.join(this.folder, name), text, flush);
  }

  private async withoutSetup(commit: string, prepared: string, start: string): Promise<string> {
    const { git, folder } = this.pool;
    const [before, after, onto] = await Promise.all([prepared, commit, start].map((id) => readCommit(git, id)));
    const merge = await mergeTrees(git, before?.tree ?? '', after?.tree ?? '', onto?.tree ?? '');
    // Where both the setup and the agent changed the same lines, the agent had the last word.
    const contested = (await changesBetween(git, merge.tree, commit)).filter((one) =>
      merge.conflicts?.includes(one.path),
    );
    const versions = contested.map((one) => ({ path: one.path, ...one.after }));
    const tree = versions.length > 0 ? await withVersions(git, folder, merge.tree, versions) : merge.tree;
    return this.commitOf(tree, start);
  }

  /** Paths are from the root. */
  private async snapshot(): Promise<Omit<Capture, 'work'> & { start: string; commit: string; fork?: string }> {
    const { git, layout } = this.pool;
    const { root, gitDir } = this;
    const start = await this.noted('start');
    if (!start) throw new Error(`The checkout ${root} is not open.`);
    const staging = { config: layout.config, index: this.tree.index, root, start, gitDir, spared: await this.spared() };
    const staged = await withIndex(this.tree, 'discard', (indexed) => stageAll({ ...staging, git: indexed }));
    const [commit, submodules] = await Promise.all([this.commitOf(staged.tree, start), submodulesIn(git, staged.tree)]);
    const inSubmodules =
      submodules.length > 0 ? await editsInside(layout, root, submodules, await submodulesIn(git, start)) : [];
    return {
      start,
      commit,
      fork: staged.fork,
      inSubmodules,
      unfiltered: staged.unfiltered.map(textOf),
      unstaged: staged.unstaged.map(textOf),
    };
  }

  /** The same files give the same commit. */
  private async commitOf(tree: string, start: string): Promise<string> {
    const parent = await readCommit(this.pool.git, start);
    return tree === parent.tree
      ? start
      : writeCommit(this.pool.git, { tree, date: parent.date }, start, 'Work that is not merged');
  }

  private async copyInstalls(entries: readonly string[]): Promise<void> {
    if (entries.length === 0) return;
    await mirror({
      from: this.pool.layout.top,
      to: this.root,
      entries,
      stateFolder: path.join(this.folder, 'installs'),
    });
    await this.note('spared', JSON.stringify(entries));
  }

  /** Also for a job with a `setup`, whose `pip install -e .` would otherwise point the user's environment here. */
  private async copyVenv(): Promise<void> {
    const { usersVenv: from, folder, pool } = this;
    if (!from) return;
    const to = path.join(folder, VENV);
    const entries = await fs.readdir(from);
    await fs.mkdir(to, { recursive: true });
    for (const name of await fs.readdir(to)) if (!entries.includes(name)) await removeTree(path.join(to, name));
    await mirror({ from, to, entries, stateFolder: `${to}-state`, alsoMoved: { [pool.layout.top]: this.root } });
  }

  private async spared(): Promise<string[]> {
    return JSON.parse((await this.noted('spared')) ?? '[]') as string[];
  }

  private async untracked(options: string[]): Promise<string[]> {
    const list = (git: FolderGit): Promise<string> =>
      git.text(['ls-files', '-z', '--others', '--directory', ...options]);
    return (await withIndex(this.tree, 'discard', list)).split('\0').flatMap((name) => name.replace(/\/$/, '') || []);
  }

  private async forget(): Promise<void> {
    for (const name of NOTES) await fs.rm(path.join(this.folder, name), { force: true });
    await this.restorePoint.forget();
    await discardSandboxIn(this.folder);
    await removeLargeTree(scratchIn(this.folder));
  }

  private birth(): string {
    return String(statOf(this.folder, FILES)?.birthtimeMs);
  }

  private stampOf(file: string): string {
    return `${file} ${statOf(this.root, nameOf(file))?.mtimeMs}`;
  }
}

/** Release 0.1.0 made linked worktrees, which the user's repository lists here. */
export function registrationOf(common: string, folder: string): string {
  return path.join(common, 'worktrees', `longhaul-${path.basename(folder)}`);
}
