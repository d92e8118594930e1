import { existsSync } from 'node:fs';
import type { Environment } from '../../../core/environment';
import { UserError } from '../../../core/errors';
import { some } from '../../../core/text';
import { Checkpoints } from '../../../platform/checkpoints/checkpoints';
import { Environments } from '../../../platform/commands/environment';
import { longhaulHome } from '../../../platform/configuration/variables';
import { findCommit } from '../../../platform/git/commits';
import { Git, GitFailed } from '../../../platform/git/git';
import { belowOldestCommit, startOf } from '../job/commit-message';
import type { BatchPlan } from '../state/batch-plan';
import { cloneOf, refusingRemote } from '../state/clones';
import type { Ledger } from '../state/ledger';

/** What a batch has changed so far, as a patch. The work of its rehearsal is part of that. */
export async function* batchDiff(
  ledger: Ledger,
  env: Environment,
  { stat = false } = {},
): AsyncGenerator<Buffer, void> {
  const { batchId, store } = ledger;
  const plan = await ledger.plan();
  const { branch, parts } = plan;
  if (parts) {
    const ids = some(parts.map((part) => part.batchId));
    throw new UserError(`The batch ${batchId} worked in several repositories. Give the id of one: ${ids}.`);
  }
  if (branch === null) {
    const rehearsal = await ledger.rehearsal();
    if (rehearsal && (await rehearsal.plan()).brief.originalTree) return yield* batchDiff(rehearsal, env, { stat });
    const { root, originalTree } = plan.brief;
    if (!originalTree)
      throw new UserError(
        `The batch ${batchId} has isolation: none, so it has no branch, and no checkpoint from before it began. Look at ${root} itself, with \`git diff\`.`,
      );
    assertIsHere(root);
    const checkpoints = new Checkpoints({ home: longhaulHome(env), root, sessionFolder: store.folder, env });
    yield* checkpoints.diff(originalTree, await checkpoints.take(), { stat });
    return;
  }

  const { git, tip, where } = await refusingRemote(findBranch(batchId, plan, branch, env));
  if (!tip) throw new UserError(`The branch ${branch} of the batch ${batchId} is no longer in ${where}.`);
  let base = plan.base ?? (await startOf(git, branch, batchId)) ?? tip;
  // A rehearsal's commits may have been put on a later base since its plan was made.
  for (let rehearsal = await ledger.rehearsal(); rehearsal; rehearsal = await rehearsal.rehearsal())
    base = (await belowOldestCommit(git, tip, rehearsal.batchId)) ?? base;
  if (!(await findCommit(git, base)))
    throw new UserError(`The commit ${base}, at which the batch ${batchId} began, is no longer in ${where}.`);
  const format = [stat ? '--stat' : '--patch', '--find-renames', '--no-ext-diff', '--no-textconv'];
  yield* git.stream(['diff-tree', '-r', ...format, base, tip, '--', ':/']);
}

async function findBranch(
  batchId: string,
  { job, brief: spec, runId }: BatchPlan,
  branch: string,
  env: Environment,
): Promise<{ git: Git; tip: string | undefined; where: string }> {
  if (job.repo !== undefined) {
    const home = longhaulHome(env);
    const { remote } = await cloneOf({ home, environments: new Environments(home, env) }, job.repo, { runId, batchId });
    return { git: Git.withUserConfig(env, remote.folder), tip: await remote.tipOf(branch), where: job.repo };
  }
  // A subagent that started the batch may have had a worktree, which is gone once it has ended.
  const where = existsSync(spec.root) ? spec.root : spec.heritage.lineage.projectRoot;
  assertIsHere(where);
  const git = Git.withUserConfig(env, where);
  const tip = await findCommit(git, `refs/heads/${branch}`).catch((error: unknown) => {
    if (!(error instanceof GitFailed)) throw error;
    throw new UserError(`The repository in ${where} cannot be read: ${error.message}`);
  });
  return { git, tip, where };
}

function assertIsHere(folder: string): void {
  if (!existsSync(folder)) throw new UserError(`The batch ran in ${folder}, and this host has no such folder.`);
}
