import fs from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignoring, messageOf, UserError } from '../../core/errors';
import { isAncestor } from './commits';
import type { RepoLayout } from './layout';

/** Git holds a ref's lock for milliseconds. One this old was left by a process that was killed. */
const STALE_LOCK_MS = 10_000;
const LOCK_POLL_MS = 100;
export const HEADS = 'refs/heads/';

/** The files that name a branch which a checkout is on, or will go back to. */
const BRANCH_FILES = ['HEAD', 'rebase-merge/head-name', 'rebase-apply/head-name', 'BISECT_START'];

export async function branchTips({ git }: RepoLayout): Promise<Map<string, string>> {
  const listing = await git.text(['for-each-ref', '--format=%(refname:lstrip=2) %(objectname)', HEADS]);
  return new Map([...listing.matchAll(/([^ \n]+) (\w+)/g)].map(([, branch = '', tip = '']) => [branch, tip]));
}

export async function assertUsableName(layout: RepoLayout, branch: string): Promise<void> {
  const isValid =
    !/^-|^HEAD$|^@$|\0/.test(branch) && (await layout.git.answer(['check-ref-format', HEADS + branch])).isYes;
  if (!isValid)
    throw new UserError(`Git does not allow a branch called ${JSON.stringify(branch)}. Choose another name.`);
  // Refs are files, so one cannot be inside another, and on some disks case does not tell them apart.
  const holds = (outer: string, inner: string): boolean =>
    `${inner}/`.toLowerCase().startsWith(`${outer}/`.toLowerCase());
  const clash = [...(await branchTips(layout)).keys()].find(
    (other) => other !== branch && (holds(other, branch) || holds(branch, other)),
  );
  if (clash) throw new UserError(`The name ${branch} clashes with the branch ${clash}. Choose another name.`);
}

/** Reads the files itself, because `git worktree list` leaves out rebases and fails on one damaged worktree. */
export async function assertNotCheckedOut({ common, config }: RepoLayout, branch: string): Promise<void> {
  const names = (await fs.readdir(path.join(common, 'worktrees')).catch(ignoring('ENOENT'))) ?? [];
  const linked = names.map((name) => path.join(common, 'worktrees', name));
  for (const dir of config.all['core.bare'] === 'true' ? linked : [common, ...linked]) {
    const read = async (file: string): Promise<string> =>
      (await fs.readFile(path.join(dir, file), 'utf8').catch(() => '')).trim();
    const held = await Promise.all(BRANCH_FILES.map(read));
    if (!held.some((text) => text.replace(/^(ref: )?refs\/heads\//, '') === branch)) continue;
    const where = path.dirname((await read('gitdir')) || dir);
    throw new UserError(
      `The branch ${branch} is checked out in ${where}, so it cannot be moved. Switch to another branch there.`,
    );
  }
}

/** Moves a branch only if it is at `from`, or absent if that is empty. True if it has been at `to`, now or earlier. */
export async function swapBranch(layout: RepoLayout, branch: string, from: string, to: string): Promise<boolean> {
  const tipNow = async (): Promise<string> => (await branchTips(layout)).get(branch) ?? '';
  let tip = await tipNow();
  if (tip === from) {
    await assertNotCheckedOut(layout, branch);
    try {
      await updateRef(layout, HEADS + branch, to, from);
      return true;
    } catch (error) {
      tip = await tipNow();
      if (tip === from) throw error;
    }
  }
  return tip !== '' && isAncestor(layout.git, to, tip);
}

/** Without `to`, it deletes the ref. */
export async function updateRef({ common, git }: RepoLayout, ref: string, to?: string, from?: string): Promise<void> {
  const args = to === undefined ? ['-d', ref] : [ref, to, ...(from === undefined ? [] : [from])];
  const deadline = Date.now() + 2 * STALE_LOCK_MS;
  for (;;) {
    try {
      await git.run(['update-ref', '--no-deref', '-m', 'longhaul', ...args]);
      return;
    } catch (error) {
      const locks = [`${ref}.lock`, 'packed-refs.lock', 'packed-refs.new'];
      const blocker = locks.find((name) => messageOf(error).includes(name));
      if (!blocker || Date.now() > deadline) throw error;
      const lock = path.join(common, blocker);
      const stats = await fs.stat(lock).catch(ignoring('ENOENT'));
      if (stats && Date.now() - stats.mtimeMs > STALE_LOCK_MS) await fs.rm(lock, { force: true });
      else await sleep(LOCK_POLL_MS);
    }
  }
}
