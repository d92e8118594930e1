// The repository and the branch that pull requests go to.
import type { DeliverOptions } from '../../core/delivery';
import { UserError } from '../../core/errors';
import type { Job } from '../../core/job';
import { webUrlOf } from '../../engines/forges/address';
import { type Forge, ForgeUnavailable, RateLimited } from '../../engines/forges/forge';
import type { Forges } from '../../engines/forges/forges';
import type { Repository } from '../../platform/checkouts/repository';
import { ignoringGitFailure } from '../../platform/git/git';

const DEFAULT_REMOTE = 'origin';

export interface Destination {
  readonly forge: Forge;
  readonly base: string;
  /** The commit that the base is at. */
  readonly tip: string;
}

/** It may hold a password, so it is neither stored nor shown. */
export async function remoteUrlOf({ repo }: Job, options: DeliverOptions, { layout }: Repository): Promise<string> {
  const { remote = DEFAULT_REMOTE } = options;
  const url = repo ?? (await layout.git.text(['remote', 'get-url', '--', remote]).catch(ignoringGitFailure));
  if (!url) throw new UserError(`The repository has no remote called ${remote}. Add it, or set deliver.remote.`);
  return url;
}

export async function destinationOf(
  forges: Forges,
  { job, baseRef }: { job: Job; baseRef?: string },
  options: DeliverOptions,
  repository: Repository,
): Promise<Destination> {
  const forge = await forges.open(await remoteUrlOf(job, options, repository), options.forge);
  return destinationAt(forge, { baseRef }, options, repository);
}

/** Unless the job names one, the base is the branch that the batch started from, or else the default branch. */
export async function destinationAt(
  forge: Forge,
  { baseRef }: { baseRef?: string },
  options: DeliverOptions,
  repository: Repository,
): Promise<Destination> {
  const { defaultBranch } = await forge.checkAccess();
  const tracking = `${options.remote ?? DEFAULT_REMOTE}/`;
  const started = baseRef?.startsWith(tracking) ? baseRef.slice(tracking.length) : baseRef;
  const isBranch = started !== undefined && /^(?!HEAD$)[^~^:@]+$/.test(started);
  const names = options.base ? [options.base] : [...new Set([isBranch ? started : defaultBranch, defaultBranch])];
  const tips = await forge.fetch(repository.layout.git, names);
  for (const base of names) {
    const tip = tips.get(base);
    if (!tip) continue;
    // A token may have the rights to write, and lack those to read what CI says.
    if (options.follow !== undefined) await forge.ci(tip);
    return { forge, base, tip };
  }
  throw new UserError(`${webUrlOf(forge.repository)} has no branch ${names.at(-1)} to open pull requests against.`);
}

/** Before any work has been done, a forge that cannot be reached is more likely misspelt than down. */
export async function assertDeliverable(forges: Forges, job: Job, repository: Repository): Promise<void> {
  await destinationOf(forges, { job }, job.deliver ?? {}, repository).catch((error: unknown) => {
    const isRefusal = error instanceof UserError || error instanceof ForgeUnavailable || error instanceof RateLimited;
    throw isRefusal ? new UserError(`deliver: ${error.message} Nothing was spent.`) : error;
  });
}
