import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { ignoring, succeeds } from '../../core/errors';
import { digest } from '../files/digest';
import { removeLargeTree } from '../files/file-programs';
import { inTurn } from '../files/in-turn';
import { statOf, textOf } from '../files/raw-names';
import { checkoutsHome } from '../git/checkout-folders';
import { listTree, type TreeEntry } from '../git/commits';
import type { Git } from '../git/git';
import type { RepoLayout } from '../git/layout';
import { overwrite, publish } from '../store/files';
import { disposeOf } from './disposal';
import { findInstalls } from './installs';
import { ScratchLimit } from './scratch-limit';

/** In the folder of a pool or of a checkout: a link to the git folder of the repository that it belongs to. */
export const OWNER = 'repository';

const FILL_TIME = 'fill-ms';

export interface CheckoutHost {
  home: string;
  env: Environment;
}

/**
 * What one batch or subagent keeps beside the user's repository: the objects that it has made, where no `git gc` finds
 * them, and the checkouts that are not in use. Resetting one of those costs far less than filling a new one.
 */
export class Pool {
  readonly folder: string;
  /** Where new objects go. */
  readonly objects: string;
  /** Reads the objects of the user and of the pool, and writes the pool's. */
  readonly git: Git;
  private readonly scratchLimit = new ScratchLimit();
  private sources: TreeEntry[] | undefined;
  private found: Promise<string[]> | undefined;

  /** `home` is a real path. A clone that Longhaul made needs no protection, and so takes new objects itself. */
  constructor(
    readonly layout: RepoLayout,
    readonly home: string,
    owner: string,
  ) {
    this.folder = path.join(checkoutsHome(home), 'pools', slug(owner, layout.common));
    this.objects = path.join(this.isOfClone ? layout.common : this.folder, 'objects');
    this.git = layout.git.with({ GIT_OBJECT_DIRECTORY: this.objects });
  }

  get isOfClone(): boolean {
    return path.dirname(this.layout.top) === path.join(this.home, 'clones');
  }

  /** The dependencies that the user has installed, from the top of their checkout. */
  installs(): Promise<string[]> {
    return (this.found ??= findInstalls(this.layout.git));
  }

  /** The entries at the top of the user's checkout that git tracks. */
  async usersSources(): Promise<string[]> {
    const { git, top } = this.layout;
    this.sources ??= await listTree(git, 'HEAD', []);
    return this.sources.map((entry) => path.join(top, textOf(entry.path)));
  }

  isScratch(checkout: string): boolean {
    return path.dirname(checkout) === this.folder;
  }

  async create(): Promise<void> {
    const link = path.join(this.folder, OWNER);
    if (statOf(this.folder, OWNER)) return;
    await fs.mkdir(this.idle, { recursive: true, mode: 0o700 });
    const users = path.join(this.layout.common, 'objects');
    if (!this.isOfClone) await publish(path.join(this.objects, 'info', 'alternates'), `${users}\n`);
    await fs.symlink(this.layout.common, link).catch(ignoring('EEXIST'));
  }

  /** Moves an idle checkout to `folder`, if there is one. Of two who want it, the rename lets one have it. */
  async lease(folder: string): Promise<void> {
    if (this.isScratch(folder)) await this.scratchLimit.enter(folder, await this.fillMs());
    await fs.mkdir(path.dirname(folder), { recursive: true, mode: 0o700 });
    for (const name of await fs.readdir(this.idle))
      if (await succeeds(fs.rename(path.join(this.idle, name), folder))) return;
    await fs.mkdir(folder, { recursive: true });
  }

  /** For when no agent is at work, so that checks need not leave any for one. */
  async lendAllToChecks(): Promise<void> {
    this.scratchLimit.raiseTo((await fs.readdir(this.idle)).length);
  }

  /** For a scratch checkout that stays as it is while nobody uses it, so that the next check need not wait for it. */
  setAside(folder: string): void {
    this.scratchLimit.leave(folder);
  }

  async takeBack(folder: string): Promise<void> {
    await fs.rename(folder, path.join(this.idle, randomUUID())).catch(() => removeLargeTree(folder));
    this.scratchLimit.leave(folder);
  }

  /** For a checkout that is of no use to the next one. */
  async discard(folder: string): Promise<void> {
    await disposeOf(folder, this.home);
    this.scratchLimit.leave(folder);
  }

  /** How long it took to fill an empty folder. */
  noteFill(ms: number): Promise<void> {
    return overwrite(path.join(this.folder, FILL_TIME), String(ms));
  }

  /** For work that only saves time. Whatever makes it fail is reported by the first item that meets the same. */
  inBackground(work: () => Promise<void>): void {
    void succeeds(inTurn(this.folder, work));
  }

  /** Waits for the work in the background, which would make the folder again. */
  remove(): Promise<void> {
    return inTurn(this.folder, async () => {
      await fs.rm(path.join(this.folder, OWNER), { force: true });
      await disposeOf(this.folder, this.home);
    });
  }

  private async fillMs(): Promise<number> {
    return Number(await fs.readFile(path.join(this.folder, FILL_TIME), 'utf8').catch(ignoring('ENOENT'))) || 0;
  }

  private get idle(): string {
    return path.join(this.folder, 'idle');
  }
}

const LEGIBLE_CHARS = 48;

/** Makes any text fit to name a file or a ref. The digest tells apart texts that read alike. */
export function slug(text: string, scope = ''): string {
  const legible = text.replace(/\W+/g, '-').slice(0, LEGIBLE_CHARS).replace(/^-|-$/g, '');
  return `${legible || 'x'}-${digest([scope, text])}`;
}
