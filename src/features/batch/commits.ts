// A batch's commits, which are known by their trailers.
import { oneLine } from '../../core/text';
import type { LoggedCommit } from '../../platform/checkouts/repository';
import { digest } from '../../platform/files/digest';
import type { FolderGit } from '../../platform/git/folder-git';
import { redacted } from '../../platform/secrets/redaction';
import { commitMessageOf } from './job/commit-message';
import type { BatchPlan } from './ledger';

const ENDS_IN_TRAILERS = /\n\n([\w-]+: .*\n?)+$/;

const markOf = (runId: string): string => digest(runId).slice(0, 8);

export function messageFor(
  { runId, job, items }: Pick<BatchPlan, 'runId' | 'job' | 'items'>,
  batchId: string,
  index: number,
): string {
  const own = redacted(commitMessageOf(job, items[index]?.fields ?? {}), []).trimEnd();
  const trailers = `Longhaul-Batch: ${oneLine(batchId)}\nLonghaul-Item: ${markOf(runId)}/${index + 1}`;
  return `${own}${ENDS_IN_TRAILERS.test(own) ? '\n' : '\n\n'}${trailers}`;
}

/** The index of the item of this run that a commit is. */
export function itemOf({ message }: LoggedCommit, runId: string): number | undefined {
  const [, mark, number] = /\nLonghaul-Item: (\w+)\/(\d+)\n*$/.exec(message) ?? [];
  return mark === markOf(runId) ? Number(number) - 1 : undefined;
}

/** Where a batch began whose plan does not say: below its oldest commit, or at the tip if it has none yet. */
export async function startOf(git: FolderGit, branch: string, batchId: string): Promise<string | undefined> {
  const tip = await git.ask(['rev-parse', '--quiet', '--verify', `refs/heads/${branch}`]);
  if (!tip) return undefined;
  const trailer = `Longhaul-Batch: ${oneLine(batchId)}`;
  const log = await git.text(['log', '-z', '--first-parent', '--format=%P%n%B', '-F', `--grep=${trailer}`, tip, '--']);
  const oldest = log.split('\0').findLast((entry) => entry.split('\n').includes(trailer));
  return oldest ? oldest.split(/\s/, 1)[0] : tip;
}
