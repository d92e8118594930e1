import type { Environment } from '../../core/environment';
import { clip } from '../../core/text';
import { readConfig, withoutFilters } from '../../platform/git/config';
import { Git } from '../../platform/git/git';

const MAX_STATUS_CHARS = 2000;
const MAX_LOG_CHARS = 600;
/** The model can ask git itself, so the start of a session does not wait long. */
const GIT_DEADLINE_MS = 3000;

export function describeWorkspace(root: string): string {
  return `Workspace: ${root}\nPlatform: ${process.platform}\nDate: ${new Date().toISOString().slice(0, 10)}`;
}

/** Empty outside a repository. It runs none of the programs that a repository's own config may name. */
export async function describeGit(root: string, env: Environment): Promise<string> {
  const deadline = AbortSignal.timeout(GIT_DEADLINE_MS);
  const git = Git.withUserConfig(env, root).until(deadline);
  const shortStatus = ['status', '--short', '--branch', '--ignore-submodules'];
  const [status, log] = await Promise.all([
    readConfig(git)
      .then((config) => git.withSettings(withoutFilters(config)).text(shortStatus))
      // With nothing said of git, a very large repository would pass for a plain folder.
      .catch(() => (deadline.aborted ? 'Unknown, because `git status` is slow here.' : undefined)),
    git.text(['log', '-5', '--oneline', '--no-color', '--no-show-signature']).catch(() => 'none'),
  ]);
  if (status === undefined) return '';
  return `Git status at the start:\n${clip(status, MAX_STATUS_CHARS)}\nLast commits:\n${clip(log, MAX_LOG_CHARS)}`;
}
