import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring } from '../../core/errors';
import { inTurn } from '../../files/in-turn';
import { digest } from '../../store/digest';
import { overwrite } from '../../store/files';
import { FileRecords } from '../../store/records';
import { withLock } from '../../workspace/lock';
import { GitFailed } from './git';
import { type Merge, mergeTrees, MOVED_ASIDE, readCommit, resolve, type Work, writeCommit } from './commits';
import { checkOut, checkOutExactly, despiteModes, removeAll, stageAll } from './files';
import type { FolderGit } from './folder-git';
import { copyIndex, isFolder, register, unregister } from './registration';
import { explained, FILES, fromCwd, OWNER, registrationOf, type Site } from './site';
import { slug } from './slug';

// A line of equals signs alone is also how Markdown underlines a heading.
const MARKER = /^(?:<{7}|>{7}) /m;

/** Commits: of the last reset (which writes it last), of the last snapshot, and to refill a deleted folder with. */
type Note = 'start' | 'latest' | 'rescued';

/**
 * A linked worktree for an agent to do as it likes in. Longhaul keeps an index and notes of its own beside the files,
 * so it depends on nothing that git keeps for the agent.
 */
export class Worktree {
  readonly cwd: string;
  private readonly folder: string;
  private readonly root: string;
  private readonly index: string;
  private readonly registration: string;
  /** What has been done since the last reset, for a retry to find. */
  private readonly records: FileRecords;

  constructor(
    private readonly site: Site,
    name: string,
  ) {
    const id = slug(name, site.common);
    this.folder = path.join(site.yard, id);
    this.root = path.join(this.folder, FILES);
    this.cwd = path.join(this.root, site.prefix);
    this.index = path.join(this.folder, 'index');
    this.registration = registrationOf(site.common, id);
    this.records = new FileRecords(path.join(this.folder, 'records'));
  }

  /**
   * Runs `work` while no other attempt does, in any process. It is for a change to the files together with the look at
   * whether that is still due: a worker that stalled between the two would wake to wreck what its successor has built.
   */
  alone<T>(work: () => Promise<T>): Promise<T> {
    const lock = path.join(this.site.yard, '.locks', path.basename(this.folder));
    return withLock(lock, (line) => process.emitWarning(line), work);
  }

  open(commit: string): Promise<void> {
    return this.inTurn(async () => {
      if (await this.noted('start')) {
        if (await isFolder(this.root)) return;
        await this.note('rescued', await this.lastKnown());
      }
      const rescued = await this.noted('rescued');
      if (!rescued) await this.erase();
      await this.fill(rescued ?? commit);
    });
  }

  reset(commit: string): Promise<void> {
    return this.inTurn(() => this.fill(commit));
  }

  snapshot(): Promise<string> {
    return this.inTurn(async () => {
      if (!(await isFolder(this.root))) return this.lastKnown();
      const start = await readCommit(this.site, await this.start());
      const tree = await this.withIndex('discard', (git) => stageAll(git, this.root));
      let commit = start.id;
      if (tree !== start.tree) {
        const { value: date } = await this.records.create(`date-${tree}`, `${Math.floor(Date.now() / 1000)} +0000`);
        commit = await writeCommit(this.site.objects, { tree, date }, start.id, 'Snapshot of a worktree');
      }
      await this.note('latest', commit);
      return commit;
    });
  }

  overlay(work: Work): Promise<string[]> {
    return this.inTurn(async () => {
      const [base, changed] = await Promise.all([readCommit(this.site, work.base), readCommit(this.site, work.commit)]);
      const key = `overlay-${digest([base.tree, changed.tree])}`;
      const done = await this.records.read<string[]>(`${key}-done`);
      if (done) return done;
      const conflicts = await this.withIndex('keep', async (git) => {
        const onto = await stageAll(git, this.root);
        // A retry finds some of the change in the files already, and must not merge it with itself.
        const { value: merge } = await this.records.create<Merge>(
          key,
          await mergeTrees(this.site.objects, base.tree, changed.tree, onto),
        );
        await checkOut(git, merge.tree);
        return (merge.conflicts ?? []).map((file) => fromCwd(this.site, file));
      });
      return (await this.records.create(`${key}-done`, conflicts)).value;
    });
  }

  async hasConflictMarkers(paths: string[]): Promise<boolean> {
    for (const file of paths.map((name) => path.join(this.cwd, name))) {
      const stats = await fs.lstat(file).catch(ignoring('ENOENT', 'ENOTDIR'));
      if (stats && MOVED_ASIDE.test(file)) return true;
      if (stats?.isFile() && MARKER.test(await fs.readFile(file, 'latin1'))) return true;
    }
    return false;
  }

  /** False only if a ref has the files as they are. It writes nothing to the repository. */
  hasUnsavedWork(): Promise<boolean> {
    return this.inTurn(async () => {
      const { refs, common } = this.site;
      const noted = await this.noted('start');
      // Without a start it was never filled, or has been erased in part.
      if (!noted) return (await this.noted('rescued')) !== undefined;
      const objects = await fs.mkdtemp(path.join(this.folder, 'objects-'));
      const apart = {
        GIT_OBJECT_DIRECTORY: objects,
        GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(path.join(common, 'objects')),
      };
      const staging = this.withIndex('discard', (git) => stageAll(git.with(apart), this.root));
      const tree = await staging.finally(() => removeAll(objects));
      const start = await readCommit(this.site, noted);
      if (tree === start.tree) return (await refs.text(['for-each-ref', '--count=1', '--contains', start.id])) === '';
      return !(await refs.text(['for-each-ref', '--format=%(tree)'])).split('\n').includes(tree);
    });
  }

  remove(): Promise<void> {
    return this.inTurn(() => this.erase());
  }

  private async fill(revision: string): Promise<void> {
    const commit = await resolve(this.site, revision);
    if (!(await isFolder(this.root))) {
      // Until the new folder is full, it must not be taken for a finished one whose files were all deleted.
      for (const name of ['start', FILES]) await fs.rm(path.join(this.folder, name), { force: true });
      await fs.mkdir(this.root, { recursive: true });
    }
    await fs.symlink(this.site.common, path.join(this.folder, OWNER)).catch(ignoring('EEXIST'));
    await removeAll(this.records.folder);
    await this.withIndex('keep', (git) => checkOutExactly(git, commit)).catch((error: unknown) => {
      throw explained(this.site, error);
    });
    await fs.mkdir(this.cwd, { recursive: true });
    await register(this.registration, this.root, commit, this.index);
    await this.note('latest', commit);
    await this.note('start', commit);
  }

  private async erase(): Promise<void> {
    for (const name of ['rescued', 'start']) await fs.rm(path.join(this.folder, name), { force: true });
    await unregister(this.registration);
    await removeAll(this.folder);
  }

  /** What is left of a deleted folder: the agent's last commit if it made one, or else the last snapshot. */
  private async lastKnown(): Promise<string> {
    const start = await this.start();
    const agents = this.site.refs.with({ GIT_DIR: this.registration, GIT_COMMON_DIR: this.site.common });
    const head = await agents.text(['rev-parse', '--verify', 'HEAD^{commit}']).catch((error: unknown) => {
      if (error instanceof GitFailed) return start;
      throw error;
    });
    return head === start ? ((await this.noted('latest')) ?? start) : head;
  }

  /** Each try works on a copy, so a git that was killed leaves no lock in the way. */
  private withIndex<T>(then: 'keep' | 'discard', work: (git: FolderGit) => Promise<T>): Promise<T> {
    return despiteModes(this.root, async () => {
      const copy = `${this.index}-${randomUUID()}`;
      const git = this.site.objects.with({ GIT_WORK_TREE: this.root, GIT_INDEX_FILE: copy }, this.root);
      try {
        await copyIndex(this.index, copy);
        const result = await work(git);
        if (then === 'keep') await fs.rename(copy, this.index);
        return result;
      } finally {
        await fs.rm(copy, { force: true });
      }
    });
  }

  private async start(): Promise<string> {
    const start = await this.noted('start');
    if (!start) throw new Error(`The worktree ${this.root} is not open.`);
    return start;
  }

  private noted(name: Note): Promise<string | undefined> {
    return fs.readFile(path.join(this.folder, name), 'utf8').catch(ignoring('ENOENT'));
  }

  private note(name: Note, commit: string): Promise<void> {
    return overwrite(path.join(this.folder, name), commit, true);
  }

  /** An attempt that timed out may still be running in this process when its retry begins. */
  private inTurn<T>(work: () => Promise<T>): Promise<T> {
    return inTurn(this.folder, work);
  }
}
