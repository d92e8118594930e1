// These use the worker's own PATH, since the session's may hold a `git` that a command wrote.
import path from 'node:path';
import { UserError } from '../../core/errors';
import { Repository } from '../../platform/checkouts/repository';
import { Checkpoints } from '../../platform/checkpoints/checkpoints';
import { programForCheckouts } from '../../platform/git/configured-programs';
import type { Host } from './host';
import type { Grantee } from './rights';

/** Filters and signing also get the variables of the user who started the work, such as their agent's socket. */
export async function repositoryAt(
  { home, environments }: Pick<Host, 'home' | 'environments'>,
  { root, environmentId }: { root: string; environmentId?: string },
  owner: string,
): Promise<Repository> {
  const [own, users] = await Promise.all([
    environments.forCommands(undefined),
    environments.forUsersPrograms(environmentId),
  ]);
  const PATH = [own.PATH, users.PATH].filter(Boolean).join(path.delimiter);
  return Repository.at(root, { home, env: { ...users, PATH } }, owner);
}

/**
 * For a workspace that is not trusted, before its first checkout. Longhaul's git runs outside the sandbox, and a commit
 * that was made without the repository's filter or merge driver would be wrong. `hook` is one that would run unconfined.
 */
export async function assertRunsNoProgram({ layout }: Repository, hook?: string): Promise<void> {
  const program = (await programForCheckouts(layout)) ?? (hook && `the hook ${hook}`);
  if (!program) return;
  throw new UserError(
    `This workspace is not trusted, and git may run a program outside the sandbox through ${program}. To allow that, run \`longhaul trust\` in ${path.join(layout.top, layout.prefix)}.`,
  );
}

export async function checkpointsOf({ host, store }: Grantee, root: string): Promise<Checkpoints> {
  const env = await host.environments.forCommands(undefined);
  return new Checkpoints({ home: host.home, root, sessionFolder: store.folder, env });
}
