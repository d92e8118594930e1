import fs from 'node:fs';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { ignoringCodes } from '../../core/errors';
import { isFolder, removeLargeTree, removeTree } from '../files/file-programs';
import { nameOf, statOf } from '../files/raw-names';
import { applyWork, MOVED_ASIDE, resolve, type CommitRange } from '../git/commits';
import { FILES, GLOBAL_CONFIG, VENV } from '../git/git-dir';
import { fromCwd } from '../git/layout';
import { withLock } from '../processes/lock';
import { discardSandboxIn, scratchIn } from '../sandbox/sandbox';
import { overwrite } from '../store/files';
import { type Capture, captureSetup, captureWork, isSaved } from './capture';
import { linksInto, listUntracked, outsideEnvironment, relocatedEnvironment } from './installs';
import { mirror, mirrorFolder, stamp } from './mirror';
import { OWNER, type Pool } from './pool';
import { relocateCommand, Relocation } from './relocation';
import { RestorePoint } from './restore-point';
import type { CheckoutFiles } from './staging';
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
    const tops = [...new Set([FILES, path.relative(folder, this.cwd), GIT_DIR])];
    this.restorePoint = new RestorePoint(folder, [FILES, GIT_DIR, ...(this.usersVenv ? [VENV] : [])], tops);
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
  usersSources(): Promise<string[]> {
    return this.pool.usersSources();
  }

  /** A command in which each path into the user's checkout leads here instead, if it is here. */
  async relocated(command: string): Promise<string> {
    if (/[^\w@+./-]/.test(this.root)) return command;
    const { top, env } = this.pool.layout;
    return relocateCommand(command, { from: top, to: this.root, home: env.HOME }, (rest) =>
      Boolean(statOf(this.root, `.${rest}`)),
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
    const [isNew, startedAt] = [!(await isFolder(this.root)), Date.now()];
    await this.forget();
    if (!statOf(folder, OWNER))
      ignoringCodes(['EEXIST'], () => fs.symlinkSync(layout.common, path.join(folder, OWNER)));
    const own = { layout, objects: [pool.objects], gitDir, head: commit, mayPush: !pool.isOfClone };
    await fill({ ...this.tree, ...own, commit, spared });
    fs.mkdirSync(this.cwd, { recursive: true });
    await this.copyInstalls(spared);
    // Also for a job with a `setup`, whose `pip install -e .` would otherwise point the user's environment here.
    if (this.usersVenv) await mirrorFolder(this.usersVenv, path.join(folder, VENV), { [layout.top]: this.root });
    await this.note('birth', this.birth());
    // After a power cut, a scratch checkout is reset anyway.
    await this.note('start', commit, !pool.isScratch(folder));
    if (isNew) await pool.noteFill(Date.now() - startedAt);
  }

  /** A time by the file system's clock. Whatever is written from now on has a later one. */
  now(): Promise<number> {
    return stamp(path.join(this.folder, 'now'));
  }

  /** After a `setup`: what it linked to an install of the user's would lead to their code, and so becomes a copy. */
  async cutLinksToUser(): Promise<void> {
    await this.copyInstalls(await linksInto(this.pool.layout.top, this.root, await this.untracked()));
  }

  /** Files and folders that are neither tracked nor ignored, from the working directory. */
  async leftovers(): Promise<string[]> {
    const found = await this.untracked('--exclude-standard', ...excluding(await this.notedList('spared')));
    return found.map((file) => fromCwd(this.pool.layout, file));
  }

  /** The files as a `setup` has left them. Given to `capture`, none of that counts as work. */
  async markPrepared(): Promise<string> {
    const { commit, stamps } = await captureSetup(this.pool, await this.files());
    await this.note('prepared', JSON.stringify(stamps));
    return commit;
  }

  /** What has changed since `prepared`, as a commit on the one that the checkout was reset to. */
  async capture(prepared?: string): Promise<Capture> {
    const files = await this.files();
    return captureWork(this.pool, files, { commit: prepared ?? files.start, stamps: await this.notedList('prepared') });
  }

  /** Applies `work` to the files, which are those of the commit `prepared`. Gives the paths that conflict. */
  async overlay(work: CommitRange, prepared: string): Promise<string[]> {
    const { git, layout } = this.pool;
    const merge = await applyWork(git, work, prepared);
    await withIndex(this.tree, 'keep', (indexed) => checkOut(indexed, merge.tree));
    return (merge.conflicts ?? []).map((file) => fromCwd(layout, file));
  }

  async stillInConflict(paths: readonly string[]): Promise<string[]> {
    const found: string[] = [];
    for (const name of paths) {
      const file = path.join(this.cwd, name);
      const stats = statOf(this.cwd, nameOf(name));
      const isMarked = stats?.isFile() && MARKER.test(await fs.promises.readFile(file, 'latin1'));
      if (isMarked || (stats && MOVED_ASIDE.test(file))) found.push(name);
    }
    return found;
  }

  /** False only if a ref of the user's has the files as they are. */
  async hasUnsavedWork(): Promise<boolean> {
    return (await this.isOpen()) && !(await isSaved(this.pool.git, await this.capture()));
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
    await this.pool.discard(this.folder);
  }

  /** Notes are read at every step, so not through the thread pool. */
  async noted(name: Note): Promise<string | undefined> {
    return ignoringCodes(['ENOENT'], () => fs.readFileSync(path.join(this.folder, name), 'utf8'));
  }

  note(name: Note, text: string, flush = false): Promise<void> {
    return overwrite(path.join(this.folder, name), text, flush);
  }

  private async notedList(name: 'spared' | 'prepared'): Promise<string[]> {
    return JSON.parse((await this.noted(name)) ?? '[]') as string[];
  }

  private async files(): Promise<CheckoutFiles> {
    const start = await this.noted('start');
    if (!start) throw new Error(`The checkout ${this.root} is not open.`);
    return { ...this.tree, gitDir: this.gitDir, start, spared: await this.notedList('spared') };
  }

  private async copyInstalls(entries: readonly string[]): Promise<void> {
    if (entries.length === 0) return;
    const stateFolder = path.join(this.folder, 'installs');
    await mirror({ from: this.pool.layout.top, to: this.root, entries, stateFolder });
    await this.note('spared', JSON.stringify(entries));
  }

  private untracked(...options: string[]): Promise<string[]> {
    return withIndex(this.tree, 'discard', (git) => listUntracked(git, ...options));
  }

  private async forget(): Promise<void> {
    for (const name of NOTES) if (statOf(this.folder, name)) fs.rmSync(path.join(this.folder, name), { force: true });
    this.restorePoint.forget();
    await discardSandboxIn(this.folder);
    await removeLargeTree(scratchIn(this.folder));
  }

  private birth(): string {
    return String(statOf(this.folder, FILES)?.birthtimeMs);
  }
}

/** Release 0.1.0 made linked worktrees, which the user's repository lists here. */
export function registrationOf(common: string, folder: string): string {
  return path.join(common, 'worktrees', `longhaul-${path.basename(folder)}`);
}
