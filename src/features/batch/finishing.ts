import type { BatchResult, ItemResult } from '../../core/batch-api';
import type { BatchActivities } from '../../core/batch-ports';
import { isSuccess, type ItemRef, NO_ITEMS } from '../../core/batch-state';
import { stagesOf } from '../../core/job';
import { plural } from '../../core/text';
import { Session } from '../../session/session';
import { BRIEF_KEY, CONCLUSION_KEY, type Conclusion } from '../../store/briefs';
import type { Batch } from './batches';
import { Bench } from './bench';
import { advanceItem } from './item';
import { fillShell } from './job/template';
import { ENDING_KEY, type Ending, hasEnded } from './ledger';
import { mergeName } from './merging';
import { itemResults, keepResults } from './results';
import { baseName } from './clones';

/** A payload may take 2 MiB, and a character three bytes. */
const MAX_RESULT_CHARS = 400_000;

export async function finishBatch(
  batch: Batch,
  { term, spend, stoppedBecause }: Parameters<BatchActivities['finishBatch']>[0],
  signal: AbortSignal,
): Promise<BatchResult> {
  const { host, ledger, plan, repository, remote } = batch;
  const { batchId, store } = ledger;
  if (term > 0 && plan.base) await remote?.lead(term, plan.base);
  const gathers = stagesOf(plan.job).gather !== undefined;
  for (let index = 0; index < plan.items.length + Number(gathers); index += 1) {
    if (await ledger.endOf(index)) continue;
    const { seq, record } = await ledger.latestOf(index);
    if (record && hasEnded(record)) await ledger.write({ index, seq }, record);
    else if (record) await advanceItem(batch, { batchId, index, seq, isCancelled: true }, signal);
  }

  const items = await itemResults(ledger);
  const gathered = gathers ? await ledger.endOf(plan.items.length) : undefined;
  const problem =
    stoppedBecause ??
    (await finalCheck(batch, term, signal)) ??
    (gathers && gathered?.standing !== 'done'
      ? `The gathering stage did not finish. ${gathered?.reason ?? ''}`
      : undefined);
  await store.journal.finish<Ending>(ENDING_KEY, { problem, costUsd: spend.costUsd });
  await repository?.worktree(mergeName(batchId, term)).remove();
  await remote?.resign(term);
  if (remote) await leaveBatch(batch, [], signal);

  const failures = items.filter(({ status }) => !isSuccess(status, plan.job.allowUnchanged));
  const result: BatchResult = {
    ...spend,
    batch_id: batchId,
    branch: plan.branch,
    counts: countsOf(items),
    isSuccess: failures.length === 0 && !problem,
    problem,
    gathered: gathered?.answer,
    items: JSON.stringify(items).length <= MAX_RESULT_CHARS ? items : fitting([...new Set([...failures, ...items])]),
    itemsFile: await keepResults(ledger, 'items'),
  };
  // The environment of a batch that a session started is the session's.
  if (await store.journal.resultOf(BRIEF_KEY)) await store.journal.finish(CONCLUSION_KEY, conclusionOf(result, items));
  else {
    await host.environments.discard(plan.brief.heritage.environmentId);
    store.events.emit({ type: 'batch_ended', id: plan.runId, isSuccess: result.isSuccess, costUsd: spend.costUsd });
  }
  return result;
}

export async function leaveBatch(batch: Batch, held: readonly ItemRef[], signal: AbortSignal): Promise<void> {
  const { ledger, plan, repository } = batch;
  for (const { index, seq } of held)
    await advanceItem(batch, { batchId: ledger.batchId, index, seq, isCancelled: true }, signal);
  await repository?.worktree(baseName(plan.runId)).remove();
}

function countsOf(items: readonly ItemResult[]): BatchResult['counts'] {
  const counts = { ...NO_ITEMS };
  for (const { status } of items) counts[status] += 1;
  return counts;
}

async function finalCheck(
  { host, ledger, plan, repository, remote }: Batch,
  term: number,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { finalCheck: script, setup } = plan.job;
  if (script === undefined) return undefined;
  const session = new Session(host, mergeName(ledger.batchId, term));
  const { journal } = session.store;
  const worktree = repository?.worktree(session.id);
  const tip = plan.branch && (await (remote ?? repository)?.tipOf(plan.branch));
  if (worktree && !tip) return `The final check was not run, because the branch ${plan.branch} is gone.`;
  await worktree?.alone(async () => {
    if (!tip || (await journal.has('final-tree'))) return;
    await worktree.open(tip);
    await worktree.reset(tip);
    await journal.claim('final-tree', tip);
  });
  const bench = new Bench(session, plan.brief.heritage, worktree?.cwd ?? plan.brief.root, signal);
  const unready =
    worktree && setup && !setup.includes('{{') ? await bench.run('setup', 'final-setup', { script: setup }) : undefined;
  const failure = unready ?? (await bench.run('finalCheck', 'final-check', fillShell(script, {})));
  await bench.clear();
  return failure && `${failure.reason}\n${failure.log}`.trimEnd();
}

function fitting(items: ItemResult[]): ItemResult[] {
  let room = MAX_RESULT_CHARS;
  return items.filter((item) => (room -= JSON.stringify(item).length) >= 0);
}

function conclusionOf(
  { isSuccess: isWhole, branch, counts, problem, gathered, itemsFile }: BatchResult,
  items: ItemResult[],
): Conclusion {
  const totals = Object.entries(counts).flatMap(([status, count]) => (count > 0 ? `${count} ${status}` : []));
  const lines = items.map(({ item, status, reason }) => `${status}: ${item}. ${reason}`);
  const text = [
    `${plural(items.length, 'item')}: ${totals.join(', ')}.`,
    branch && `The branch is ${branch}.`,
    problem,
    gathered,
    `Each item's answer is in ${itemsFile}.`,
    ...lines,
  ];
  return { reason: isWhole ? 'completed' : 'verification_failed', text: text.filter(Boolean).join('\n') };
}
