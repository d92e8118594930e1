// A job with a `repo` runs on every host that shares the store, each in a clone of its own.
import type { WorkerHost } from '../../../agent/session/host';
import { UserError } from '../../../core/errors';
import { forgesOf } from '../../../engines/forges/forges';
import { Remote, RemoteError } from '../../../platform/checkouts/remote';
import { Repository } from '../../../platform/checkouts/repository';

type CloningHost = Pick<WorkerHost, 'home' | 'environments'>;

export interface BatchRun {
  readonly runId: string;
  readonly batchId: string;
}

/** The checkout from which a host reads the project's settings, instructions and skills. */
export const baseName = (runId: string): string => `base-${runId}`;

export interface Clone {
  readonly remote: Remote;
  readonly repository: Repository;
}

export async function cloneOf({ home, environments }: CloningHost, url: string, run: BatchRun): Promise<Clone> {
  const surroundings = { home, env: await environments.forUsersPrograms(undefined) };
  const remote = await Remote.open(url, run.runId, surroundings, (git) =>
    forgesOf(environments.own).authorize(git, url),
  );
  return { remote, repository: await Repository.at(remote.folder, surroundings, run.batchId) };
}

export type CheckedOutClone = Clone & { base: string; cwd: string; remove: () => Promise<void> };

/** Checks out the commit that a batch starts from, which is the newest of `from` unless the plan has one. */
export async function checkOutClone(
  host: CloningHost,
  url: string,
  run: BatchRun,
  { from, planned, isDryRun = false }: { from?: string; planned?: string; isDryRun?: boolean },
): Promise<CheckedOutClone> {
  const { remote, repository } = await cloneOf(host, url, run);
  const checkout = repository.checkout(baseName(run.runId));
  const remove = (): Promise<void> => checkout.remove().then(() => repository.pool.remove());
  // Over git's older protocol, which is what most SSH servers speak, a commit comes only with a tip that descends from it.
  const newest = await remote.commitOf(from);
  const base = planned ?? newest;
  if (!base) {
    await remove();
    const wanted = from === undefined ? 'default branch' : `branch or tag ${from}`;
    throw new UserError(`The repository ${url} has no ${wanted} to start from.`);
  }
  await remote.obtain(base);
  if (!isDryRun) await remote.assertWritable(base);
  await Promise.all([checkout.reset(base), remote.checkOutAttributes(base)]);
  return { remote, repository, base, cwd: checkout.cwd, remove };
}

/** Before any work has been done, a remote that cannot be reached is more likely misspelt than down. */
export function refusingRemote<T>(work: Promise<T>): Promise<T> {
  return work.catch((error: unknown) => {
    throw error instanceof RemoteError ? new UserError(`repo: ${error.message}`) : error;
  });
}
