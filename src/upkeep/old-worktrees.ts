import fs from 'node:fs/promises';
import path from 'node:path';
import { ignoring, messageOf } from '../core/errors';
import { contains } from '../permissions/paths';
import { unregister } from '../platform/git/registration';
import { FILES, findSite, OWNER, registrationOf, type Surroundings } from '../platform/git/site';
import { slug } from '../platform/git/slug';
import { Worktree } from '../platform/git/worktree';
import { type Bin, pathsIn } from './bin';
import type { Holding } from './holding';

/** A worktree that is still there, as when its session was terminated. */
export interface OldWorktree {
  readonly folder: string;
  readonly name: string;
  /** The git folder of its repository. */
  readonly common: string;
  readonly owner: Holding;
}

/** One that no session accounts for is not listed, and so is never removed. */
export async function worktreesOf(home: string, holdings: readonly Holding[]): Promise<OldWorktree[]> {
  const yard = await fs.realpath(path.join(home, 'worktrees')).catch(ignoring('ENOENT'));
  const found: OldWorktree[] = [];
  for (const folder of yard ? await pathsIn(yard) : []) {
    const common = await fs.readlink(path.join(folder, OWNER)).catch(ignoring('ENOENT', 'ENOTDIR'));
    for (const owner of common ? holdings : []) {
      const name = [...owner.worktrees].find((one) => slug(one, common) === path.basename(folder));
      if (common && name !== undefined) found.push({ folder, name, common, owner });
    }
  }
  return found;
}

/** Undefined if nothing would be lost with it. */
export async function reasonToKeep(
  { folder, name }: OldWorktree,
  holdings: readonly Holding[],
  surroundings: Surroundings,
): Promise<string | undefined> {
  if (holdings.some(({ workspaces }) => [...workspaces].some((root) => contains(folder, root))))
    return 'another session works in it';
  try {
    const worktree = new Worktree(await findSite(path.join(folder, FILES), surroundings), name);
    return (await worktree.hasUnsavedWork()) ? 'it holds work that is on no branch or ref' : undefined;
  } catch (error) {
    return `git cannot say what it holds: ${messageOf(error)}`;
  }
}

export async function removeWorktree({ folder, common }: OldWorktree, bin: Bin): Promise<void> {
  await bin.take('worktree', folder);
  // Last, because git itself prunes a registration whose folder is gone.
  if (!bin.isDryRun) await unregister(registrationOf(common, path.basename(folder)));
}
