// These use the worker's own PATH, since the session's may hold a `git` that a command wrote.
import { Checkpoints } from '../workspace/checkpoints/checkpoints';
import { Repository } from '../platform/git/repository';
import type { Host, Session } from './session';

export async function repositoryAt({ home, environments }: Host, cwd: string): Promise<Repository> {
  return Repository.at(cwd, { home, env: await environments.forCommands(undefined) });
}

export async function checkpointsOf({ host, store }: Session, root: string): Promise<Checkpoints> {
  const env = await host.environments.forCommands(undefined);
  return new Checkpoints({ home: host.home, root, sessionFolder: store.folder, env });
}
