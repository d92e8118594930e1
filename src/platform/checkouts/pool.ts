import { randomUUID } from 'node:crypto';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { ignoring, succeeds } from '../../core/errors';
import { digest } from '../files/digest';
import { removeLargeTree } from '../files/file-programs';
import { checkoutsHome } from '../git/checkout-folders';
import type { Git } from '../git/git';
import type { RepoLayout } from '../git/layout';
import { publish } from '../store/files';
import { findInstalls } from './installs';

/** In the folder of a pool or of a checkout: a link to the git folder of the repository that it belongs to. */
export const OWNER = 'repository';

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

  async create(): Promise<void> {
    const link = path.join(this.folder, OWNER);
    if (await succeeds(fs.lstat(link))) return;
    await fs.mkdir(this.idle, { recursive: true, mode: 0o700 });
    const users = path.join(this.layout.common, 'objects');
    if (!this.isOfClone) await publish(path.join(this.objects, 'info', 'alternates'), `${users}\n`);
    await fs.symlink(this.layout.common, link).catch(ignoring('EEXIST'));
  }

  /** Moves an idle checkout to `folder`, if there is one. Of two who want it, the rename lets one have it. */
  async lease(folder: string): Promise<void> {
    await fs.mkdir(path.dirname(folder), { recursive: true, mode: 0o700 });
    for (const name of await fs.readdir(this.idle))
      if (await succeeds(fs.rename(path.join(this.idle, name), folder))) return;
    await fs.mkdir(folder, { recursive: true });
  }

  async takeBack(folder: string): Promise<void> {
    await fs.rename(folder, path.join(this.idle, randomUUID())).catch(() => removeLargeTree(folder));
  }

  remove(): Promise<void> {
    return fs.rm(path.join(this.folder, OWNER), { force: true }).then(() => removeLargeTree(this.folder));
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
