// A job with a `repo` runs on every host that shares the store, each in a clone of its own.
import { UserError } from '../../core/errors';
import type { Host } from '../../session/session';
import { Remote, RemoteError } from '../../platform/git/remote';
import { Repository } from '../../platform/git/repository';

/** The worktree from which a host reads the project's settings, instructions and skills. */
export const baseName = (runId: string): string => `base-${runId}`;

export async function cloneOf(
  { home, environments }: Pick<Host, 'home' | 'environments'>,
  url: string,
  runId: string,
): Promise<{ remote: Remote; repository: Repository }> {
  const surroundings = { home, env: await environments.forCommands(undefined) };
  const remote = await Remote.open(url, runId, surroundings);
  return { remote, repository: await Repository.at(remote.folder, surroundings) };
}

/** Checks out the commit that a batch starts from, which is the remote's newest unless the plan has one. */
export async function checkOut(
  host: Pick<Host, 'home' | 'environments'>,
  url: string,
  runId: string,
  { planned, isDryRun = false }: { planned?: string; isDryRun?: boolean } = {},
): Promise<{ remote: Remote; base: string; cwd: string; remove: () => Promise<void> }> {
  const { remote, repository } = await cloneOf(host, url, runId);
  // Over git's older protocol, which is what most SSH servers speak, a commit comes only with a tip that descends from it.
  const head = await remote.head();
  const base = planned ?? head;
  await remote.obtain(base);
  if (!isDryRun) await remote.assertWritable(base);
  const worktree = repository.worktree(baseName(runId));
  await worktree.reset(base);
  return { remote, base, cwd: worktree.cwd, remove: () => worktree.remove() };
}

/** Before any work has been done, a remote that cannot be reached is more likely misspelt than down. */
export function refusingRemote<T>(work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    throw error instanceof RemoteError ? new UserError(`repo: ${error.message}`) : error;
  });
}
