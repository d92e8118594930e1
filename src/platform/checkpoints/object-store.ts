import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Environment } from '../../core/environment';
import { ignoring, ignoringCodes } from '../../core/errors';
import { digest } from '../files/digest';
import type { RawPath } from '../files/raw-names';
import { Git } from '../git/git';
import { identify, isRunning, type ProcessIdentity } from '../processes/process-table';
import { overwrite, publish } from '../store/files';
import { FileRecords } from '../store/records';

const ABANDONED_AFTER_MS = 3_600_000;
const POLL_MS = 50;

/** Written by hand, because `git init` takes locks that a kill would leave behind. HEAD comes last and marks it whole. */
const LAYOUT = {
  config: `[core]
repositoryformatversion = 0
compression = 1
fsync = committed
fsyncMethod = batch
protectNTFS = false
quotePath = false
[index]
version = 4
`,
  // This outranks every .gitattributes, so bytes are never converted.
  'info/attributes': '* -text -eol -ident -filter -working-tree-encoding !diff\n',
  'objects/info/packs': '',
  'refs/.keep': '',
  HEAD: 'ref: refs/heads/unused\n',
};

/** What a git tree cannot say: which files were private, and what was there but not covered when it was taken. */
type NoteSet = 'private' | `left-out/${string}`;

/** A folder that one attempt has to itself, so that no lock in it can be another's, dead or alive. */
export interface TempIndex {
  folder: string;
  index: string;
  /** By the file system's clock, which lags the process's. */
  startedAt: Date;
}

/** Longhaul's own git repository for one workspace. Every session on that workspace shares it. */
export class ObjectStore {
  /** The index of the latest snapshot. Only a cache: it saves reading the files that have not changed. */
  readonly lastIndex: string;
  readonly git: Git;
  /** Names the process that wants the store to itself. It is beside the store, which that process may remove. */
  private readonly lockFile: string;
  private readonly scratches: string;
  private readonly pinsFolder: string;

  constructor(
    readonly folder: string,
    env: Environment,
  ) {
    this.lockFile = `${folder}.alone`;
    this.lastIndex = path.join(folder, 'last-index');
    this.scratches = path.join(folder, 'scratch');
    this.pinsFolder = path.join(folder, 'refs', 'sessions');
    this.git = Git.isolated(env, folder).with({ GIT_DIR: folder });
  }

  static of(home: string, root: string, env: Environment): ObjectStore {
    return new ObjectStore(path.resolve(home, 'checkpoints', digest(root)), env);
  }

  async prepare(): Promise<void> {
    if (fs.existsSync(path.join(this.folder, 'HEAD'))) return;
    for (const [file, content] of Object.entries(LAYOUT)) await publish(path.join(this.folder, file), content);
  }

  /** Keeps a tree reachable. A ref is named after its tree and never moves, so it needs no lock. */
  async pin(session: string, tree: string): Promise<void> {
    await publish(path.join(this.pinsFolder, session, tree), `${tree}\n`);
  }

  async pins(): Promise<{ session: string; tree: string }[]> {
    const listing = await this.git.text(['for-each-ref', '--format=%(refname:lstrip=2)', 'refs/sessions']);
    return [...listing.matchAll(/^(.+)\/(.+)$/gm)].map(([, session = '', tree = '']) => ({ session, tree }));
  }

  unpin(session: string): Promise<void> {
    return remove(path.join(this.pinsFolder, session));
  }

  /** Adds to a set of names. A list can be long and seldom changes, so it is stored once and the sets point to it. */
  async note(set: NoteSet, names: RawPath[]): Promise<void> {
    if (names.length > 0) await this.notes(set).create(await this.keepList(names), true);
  }

  /** Gives the key under which the list is stored. */
  async keepList(lines: string[]): Promise<string> {
    const key = digest(lines);
    if (!(await this.notes('lists').read(key))) await this.notes('lists').create(key, lines);
    return key;
  }

  async list(key: string): Promise<string[]> {
    return (await this.notes('lists').read<string[]>(key)) ?? [];
  }

  async noted(set: NoteSet): Promise<Set<RawPath>> {
    const names = new Set<RawPath>();
    for (const key of await this.notes(set).keys('')) for (const name of await this.list(key)) names.add(name);
    return names;
  }

  async withScratch<T>(work: (scratch: TempIndex) => Promise<T>): Promise<T> {
    await sweep(this.scratches);
    for (; ; await sleep(POLL_MS)) {
      if (await this.isLocked()) continue;
      const folder = path.join(this.scratches, randomUUID());
      try {
        ignoringCodes(['ENOENT'], () => fs.mkdirSync(folder, { recursive: true, mode: 0o700 }));
        // Each side shows itself before it looks for the other, so at least one of them gives way.
        const stats = (await this.isLocked()) ? undefined : fs.statSync(folder, { throwIfNoEntry: false });
        if (stats) return await work({ folder, index: path.join(folder, 'index'), startedAt: new Date(stats.mtimeMs) });
      } finally {
        await remove(folder);
      }
    }
  }

  /**
   * Runs `work` while snapshots wait. Undefined if one is under way: it counts on the objects that it has found in the
   * store, before anything refers to them.
   */
  async exclusively<T>(work: () => Promise<T>): Promise<T | undefined> {
    await overwrite(this.lockFile, JSON.stringify(await identify(process.pid)), true);
    try {
      await sweep(this.scratches);
      return namesIn(this.scratches).length > 0 ? undefined : await work();
    } finally {
      await fs.promises.rm(this.lockFile, { force: true });
    }
  }

  private async isLocked(): Promise<boolean> {
    if (!fs.existsSync(this.lockFile)) return false;
    const holder = await fs.promises.readFile(this.lockFile, 'utf8').catch(ignoring('ENOENT'));
    return holder !== undefined && isRunning(JSON.parse(holder) as ProcessIdentity);
  }

  private notes(set: NoteSet | 'lists'): FileRecords {
    return new FileRecords(path.join(this.folder, 'notes', set));
  }
}

export async function storesIn(home: string, env: Environment): Promise<ObjectStore[]> {
  const parent = path.resolve(home, 'checkpoints');
  const names = namesIn(parent).filter((name) => !name.includes('.'));
  return names.map((name) => new ObjectStore(path.join(parent, name), env));
}

export function pinNameOf(sessionFolder: string): string {
  return digest(path.basename(sessionFolder));
}

function namesIn(folder: string): string[] {
  return ignoringCodes(['ENOENT'], () => fs.readdirSync(folder)) ?? [];
}

async function sweep(parent: string): Promise<void> {
  for (const name of namesIn(parent)) {
    const stats = fs.statSync(path.join(parent, name), { throwIfNoEntry: false });
    if (stats && Date.now() - stats.mtimeMs > ABANDONED_AFTER_MS) await remove(path.join(parent, name));
  }
}

function remove(folder: string): Promise<void> {
  return fs.promises.rm(folder, { recursive: true, force: true, maxRetries: 3 });
}
