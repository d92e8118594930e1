import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring, messageOf } from '../../core/errors';
import { registrationOf } from '../../platform/checkouts/checkout';
import { OWNER, slug, type CheckoutHost } from '../../platform/checkouts/pool';
import { Repository } from '../../platform/checkouts/repository';
import { removeTree } from '../../platform/files/file-programs';
import { contains } from '../../platform/files/paths';
import { ownFolders } from '../../platform/git/checkout-folders';
import { checkoutOf } from '../../platform/git/layout';
import type { StoredSession } from './session-graph';
import { pathsIn, type Trash } from './trash';

/** A checkout, or a pool of them, that is still there, as when its session was terminated. */
export interface OldWorktree {
  readonly folder: string;
  readonly name: string;
  /** The git folder of its repository. */
  readonly common: string;
  readonly owner: StoredSession;
}

/** One that no session accounts for is not listed, and so is never removed. */
export async function worktreesOf(home: string, sessions: readonly StoredSession[]): Promise<OldWorktree[]> {
  const real = await fs.realpath(home).catch(ignoring('ENOENT'));
  const found: OldWorktree[] = [];
  const parents = (real ? ownFolders(real) : []).flatMap((own) =>
    ['worktrees', 'pools'].map((one) => path.join(own, one)),
  );
  for (const folder of (await Promise.all(parents.map(pathsIn))).flat()) {
    const common = await fs.readlink(path.join(folder, OWNER)).catch(ignoring('ENOENT', 'ENOTDIR'));
    for (const owner of common ? sessions : []) {
      const name = owner.worktrees.find((one) => slug(one, common) === path.basename(folder));
      if (common && name !== undefined) found.push({ folder, name, common, owner });
    }
  }
  return found;
}

/** Undefined if nothing would be lost with it. */
export async function reasonToKeep(
  { folder, name, common }: OldWorktree,
  sessions: readonly StoredSession[],
  surroundings: CheckoutHost,
): Promise<string | undefined> {
  if (sessions.some(({ workspaces }) => workspaces.some((root) => contains(folder, root))))
    return 'another session works in it';
  if (path.basename(path.dirname(folder)) === 'pools') return undefined;
  try {
    const cwd = await checkoutOf(common, surroundings.env);
    const repository = await Repository.at(cwd, surroundings, `gc-${process.pid}`);
    const checkout = repository.checkout(name);
    const isUnsaved = await checkout.hasUnsavedWork().finally(() => repository.pool.remove());
    return isUnsaved ? 'it holds work that is on no branch or ref' : undefined;
  } catch (error) {
    return `git cannot say what it holds: ${messageOf(error)}`;
  }
}

export async function removeWorktree({ folder, common }: OldWorktree, trash: Trash): Promise<void> {
  await trash.take('worktree', folder);
  // Last, because git itself prunes a registration whose folder is gone.
  if (!trash.isDryRun) await removeTree(registrationOf(common, folder));
}
