import type { Conclusion } from '../../agent/state/child-specs';
import { sessionKeys } from '../../agent/state/journal-keys';
import type { BatchResult, ItemResult } from '../../core/batch-api';
import type { FinishRequest } from '../../core/batch-ports';
import { isSuccess, totalsOf } from '../../core/batch-progress';
import type { ItemRef } from '../../core/batch-state';
import { messageOf, UserError } from '../../core/errors';
import { hasEnded } from '../../core/item-record';
import { stagesOf } from '../../core/job';
import { fitting, plural, some } from '../../core/text';
import { discardSandboxIn } from '../../platform/sandbox/sandbox';
import { endingOfCampaign } from './campaign/rounds';
import { surveysOf } from './campaign/surveys';
import { checksOf, finalCheckOf } from './checks/job-checks';
import { commandsOf } from './checks/job-commands';
import { runItemStep } from './item/steps';
import { checkInPlace } from './item/workspace';
import { BranchCheck, countsOf } from './merging/branch-check';
import { endingOfBatch, notifyOfBatch } from './notifications';
import { delivers } from './state/batch-plan';
import { type Batch, isIsolated, type IsolatedBatch, tipOf } from './state/batches';
import { baseName } from './state/clones';
import { itemResults, keepResults } from './state/item-results';
import { batchKeys } from './state/journal-keys';
import { checksName, mergeName } from './state/ledger';

/** A payload may take 2 MiB, and a character three bytes. */
const MAX_RESULT_CHARS = 400_000;
const ESTIMATED = 'The cost is an estimate: a model with no known price was counted at the highest known one.';
const MAX_WARNINGS = 100;
const MAX_PROBLEMS = 5;

export async function finishBatch(batch: Batch, request: FinishRequest, signal: AbortSignal): Promise<BatchResult> {
  const { term, spend, stoppedBecause } = request;
  const { host, ledger, plan, repository, remote } = batch;
  const { batchId, store } = ledger;
  if (term > 0 && plan.base) await remote?.lead(term, plan.base);
  const gathers = stagesOf(plan.job).gather !== undefined;
  for (let index = 0; index < plan.items.length + Number(gathers); index += 1) {
    if (await ledger.endOf(index)) continue;
    const { seq, record } = await ledger.latestOf(index);
    if (record && hasEnded(record)) await ledger.write({ index, seq }, record);
    else if (record) await runItemStep(batch, { batchId, index, seq, isCancelled: true }, signal);
  }

  const gathered = gathers ? await ledger.endOf(plan.items.length) : undefined;
  const { problem, campaign } = await store.journal.once(batchKeys.ending, async () => {
    let problem = stoppedBecause;
    problem ??= await (isIsolated(batch) ? finishBranch(batch, term, signal) : checkFolder(batch, signal));
    if (gathers && gathered?.standing !== 'done')
      problem ??= `The gathering stage did not finish. ${gathered?.reason ?? ''}`;
    const { costUsd } = spend;
    if (!plan.rounds || !isIsolated(batch)) return { costUsd, problem };
    const { merged } = countsOf((await itemResults(ledger, 'ended')).map(({ status }) => status));
    const now = { merged, costUsd, isStopped: stoppedBecause !== undefined };
    const { problem: ofSurvey, ...campaign } = await endingOfCampaign(batch, now, signal);
    return { costUsd, problem: problem ?? ofSurvey, campaign };
  });
  if (isIsolated(batch)) await surveysOf(batch, signal)?.keepOnly([]);
  const items = await itemResults(ledger);
  await repository?.checkout(mergeName(batchId, term)).remove();
  await remote?.resign(term);
  await leaveBatch(batch, [], signal);

  if (spend.isEstimate) await ledger.warn(ESTIMATED);
  const failures = items.filter(({ status }) => !isSuccess(status, plan.job.allowUnchanged));
  const result: BatchResult = {
    ...spend,
    batch_id: batchId,
    branch: plan.branch,
    counts: countsOf(items.map(({ status }) => status)),
    isSuccess: (campaign && !plan.rehearsal ? campaign.remaining === 0 : failures.length === 0) && !problem,
    problem,
    ...(campaign && { rounds: campaign.rounds, remaining: campaign.remaining, left: campaign.left }),
    warnings: (await ledger.warnings()).slice(0, MAX_WARNINGS),
    gathered: gathered?.answer,
    items:
      JSON.stringify(items).length <= MAX_RESULT_CHARS
        ? items
        : fitting([...new Set([...failures, ...items])], MAX_RESULT_CHARS),
    itemsFile: await keepResults(ledger, 'items'),
  };
  // The environment of a batch that a session started is the session's.
  if (await store.journal.exists(sessionKeys.childSpec))
    await store.journal.write(sessionKeys.conclusion, conclusionOf(result, items));
  else {
    await notifyOfBatch(batch, endingOfBatch(result), { key: `${plan.runId}-end`, signal });
    if (!delivers(plan)) await host.environments.discard(plan.brief.heritage.environmentId);
    store.events.emit({ type: 'batch_ended', id: plan.runId, isSuccess: result.isSuccess, costUsd: spend.costUsd });
  }
  return result;
}

export async function leaveBatch(batch: Batch, held: readonly ItemRef[], signal: AbortSignal): Promise<void> {
  const { ledger, plan, repository } = batch;
  for (const { index, seq } of held)
    await runItemStep(batch, { batchId: ledger.batchId, index, seq, isCancelled: true }, signal);
  await commandsOf(batch, checksName(ledger.batchId), signal).end();
  await discardSandboxIn(ledger.store.folder);
  await repository?.checkout(baseName(plan.runId)).remove();
  await repository?.pool.remove();
}

/** The workflow has usually seen to the checks, and their verdict is known. It is too late for a repair now. */
async function finishBranch(batch: IsolatedBatch, term: number, signal: AbortSignal): Promise<string | undefined> {
  try {
    const { problems } = await new BranchCheck(batch, { term, mayRepair: false }, signal).run();
    await reviewBranch(batch, signal);
    return problems.slice(0, MAX_PROBLEMS).join('\n\n') || undefined;
  } catch (error) {
    if (error instanceof UserError) return `The finished branch could not be checked. ${messageOf(error)}`;
    throw error;
  }
}

/** What whoever merges the branch should know. */
async function reviewBranch(batch: IsolatedBatch, signal: AbortSignal): Promise<void> {
  const { ledger, plan, repository, remote } = batch;
  const { job, branch, base, baseRef } = plan;
  const tip = (await tipOf(batch)) ?? base;
  const checks = checksOf(batch, signal);
  const changed = job.verify
    ? (await checks.checker.checkFilesChangedIn(tip)).filter((file) => !checks.mayAnyEdit(file))
    : [];
  if (changed.length > 0)
    await ledger.warn(
      `${branch} changes files of the check: ${some(changed)}. It also passes with them as they were, but review them.`,
    );

  const now = baseRef === undefined ? undefined : await (remote ?? repository).commitOf(baseRef);
  if (!now || now === base) return;
  const { behind, conflicts } = await repository.divergence(tip, now);
  if (behind === 0) return;
  const name = baseRef === 'HEAD' ? 'The default branch' : baseRef;
  const fit = conflicts
    ? `conflicts with it${conflicts.length > 0 ? ` in ${some(conflicts)}` : ''}`
    : 'merges with it cleanly, but was not checked with them';
  await ledger.warn(`${name} has moved on by ${plural(behind, 'commit')}. ${branch} ${fit}.`);
}

async function checkFolder(batch: Batch, signal: AbortSignal): Promise<string | undefined> {
  const { ledger, plan } = batch;
  const check = finalCheckOf(plan.job);
  if (!check) return undefined;
  const commands = commandsOf(batch, mergeName(ledger.batchId), signal);
  const editors = plan.items.map(({ fields }) => fields);
  const failure = await checkInPlace(plan, commands, check, 'final-check', editors);
  await commands.end();
  return failure && `${failure.reason}\n${failure.log ?? ''}`.trimEnd();
}

function conclusionOf(result: BatchResult, items: ItemResult[]): Conclusion {
  const { branch, counts, problem, warnings = [], gathered, itemsFile } = result;
  const lines = items.map(({ item, status, reason }) => `${status}: ${item}. ${reason}`);
  const text = [
    `${plural(items.length, 'item')}: ${totalsOf(counts)}.`,
    branch && `The branch is ${branch}.`,
    problem,
    ...warnings,
    gathered,
    `Each item's answer is in ${itemsFile}.`,
    ...lines,
  ];
  return { reason: result.isSuccess ? 'completed' : 'verification_failed', text: text.filter(Boolean).join('\n') };
}
