import path from 'node:path';
import { UserError } from '../../core/errors';
import type { McpPool } from '../../engines/mcp/pool';
import { McpServers } from '../../engines/mcp/servers';
import type { Model } from '../../engines/model/model';
import { hiddenTools, workingRoots } from '../../engines/permissions/policy';
import { Repository } from '../../platform/checkouts/repository';
import { Checkpoints } from '../../platform/checkpoints/checkpoints';
import type { SupervisorLink } from '../../platform/commands/commands';
import type { Environments } from '../../platform/commands/environment';
import { programForCheckouts } from '../../platform/git/configured-programs';
import type { Storage } from '../../platform/store/storage';
import type { SessionSetup } from '../state/entries';
import { isWithheld, serversOf, type ToolLimits } from '../tools/availability';
import type { ToolModules, ToolRegistry } from '../tools/tool-registry';

/** What all the sessions on a worker share. */
export interface WorkerHost extends Storage {
  /** The task queue that only this host's workers poll. */
  readonly queue: string;
  readonly model: Model;
  readonly toolRegistry: ToolRegistry;
  readonly toolModules: ToolModules;
  readonly mcp: McpPool;
  readonly supervisor: SupervisorLink;
  readonly environments: Environments;
}

export function mcpServersOf(
  { mcp, environments }: Pick<WorkerHost, 'mcp' | 'environments'>,
  setup: ToolLimits & Pick<SessionSetup, 'root' | 'environmentId'>,
  notify: (text: string) => void,
): McpServers {
  return new McpServers(mcp, {
    servers: serversOf(setup),
    cwd: setup.root,
    roots: workingRoots(setup.policy),
    settings: setup.settings.mcp,
    // Without what hooks and items add, so that the sessions of one run share their connections.
    environment: () => environments.forUsersPrograms(setup.environmentId),
    isOffered: (name) => !isWithheld(setup, name) && hiddenTools(setup.policy, [name]).length === 0,
    notify,
  });
}

// These use the worker's own PATH, since the session's may hold a `git` that a command wrote.

/** Filters and signing also get the variables of the user who started the work, such as their agent's socket. */
export async function repositoryAt(
  { home, environments }: Pick<WorkerHost, 'home' | 'environments'>,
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

export async function checkpointsOf(
  { home, environments }: Pick<WorkerHost, 'home' | 'environments'>,
  sessionFolder: string,
  root: string,
): Promise<Checkpoints> {
  return new Checkpoints({ home, root, sessionFolder, env: await environments.forCommands(undefined) });
}
