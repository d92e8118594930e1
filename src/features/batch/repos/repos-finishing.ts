// Joins the results of a batch's repositories into its own.
import type { BatchResult, RoundResult } from '../../../core/batch-api';
import type { FinishRequest } from '../../../core/batch-ports';
import { addCounts, NO_ITEMS, totalsOf } from '../../../core/batch-progress';
import { clip, fitting } from '../../../core/text';
import { discardSandboxIn } from '../../../platform/sandbox/sandbox';
import { endingOfBatch, notifyOfBatch } from '../notifications';
import type { Batch } from '../state/batches';
import { itemResults, keepResults } from '../state/item-results';
import { batchKeys } from '../state/journal-keys';
import { type RepoRecord, repoRecordOf, repoResultOf, unworked } from '../state/repo-results';

/** A payload may take 2 MiB, and a character three bytes. The store has all that does not fit. */
const ROOM = { items: 100_000, pulls: 200_000, text: 10_000, cause: 300 };

export async function finishRepos(
  batch: Batch,
  { spend, stoppedBecause }: Omit<FinishRequest, 'term'>,
  signal: AbortSignal,
): Promise<BatchResult> {
  const { host, ledger, plan } = batch;
  const { batchId, store } = ledger;
  const repos: RepoRecord[] = [];
  for (const part of plan.parts ?? [])
    repos.push((await repoRecordOf(ledger, part)) ?? unworked(part, 'The batch did not get to it.'));
  const named = (textsOf: (one: RepoRecord) => readonly (string | undefined)[]): string[] =>
    repos.flatMap((one) => textsOf(one).flatMap((text) => (text ? `${one.repo}: ${text}` : [])));
  const joined = (texts: string[]): string | undefined => clip(texts.join('\n'), ROOM.text) || undefined;

  const causes = named((one) => (one.isSuccess ? [] : [clip(one.problem ?? totalsOf(one.counts), ROOM.text / 10)]));
  const isSuccess = repos.every((one) => one.isSuccess);
  const problem = isSuccess ? undefined : joined([stoppedBecause ?? [], causes].flat());
  await store.journal.once(batchKeys.ending, async () => ({ costUsd: spend.costUsd, problem }));

  const items = await itemResults(ledger);
  const isCampaign = repos.some(({ rounds }) => rounds);
  const result: BatchResult = {
    ...spend,
    batch_id: batchId,
    branch: null,
    counts: repos.map(({ counts }) => counts).reduce(addCounts, NO_ITEMS),
    isSuccess,
    problem,
    ...(isCampaign && {
      rounds: roundsOf(repos),
      remaining: repos.reduce((sum, { remaining = 0 }) => sum + remaining, 0),
      left: joined(named(({ left }) => [left])),
    }),
    warnings: fitting([...(await ledger.warnings()), ...named(({ warnings = [] }) => warnings)], ROOM.text),
    gathered: joined(named(({ gathered }) => [gathered])),
    items: fitting(items, ROOM.items),
    itemsFile: await keepResults(ledger, 'items'),
    pull_requests:
      plan.job.deliver &&
      fitting(
        repos.flatMap(({ repo, pull_requests: pulls = [] }) => pulls.map((pull) => ({ ...pull, repo }))),
        ROOM.pulls,
      ),
    repos: repos.map((one) => ({ ...repoResultOf(one), problem: one.problem && clip(one.problem, ROOM.cause) })),
  };
  await notifyOfBatch(batch, endingOfBatch(result), { key: `${plan.runId}-end`, signal });
  await discardSandboxIn(store.folder);
  await host.environments.discard(plan.brief.heritage.environmentId);
  store.events.emit({ type: 'batch_ended', id: plan.runId, isSuccess, costUsd: spend.costUsd });
  return result;
}

/** The first rounds of all repositories count as one, and so on. */
function roundsOf(repos: readonly RepoRecord[]): RoundResult[] {
  const sums: RoundResult[] = [];
  for (const { rounds = [] } of repos) {
    rounds.forEach((round, at) => {
      const { findings = 0, merged = 0, costUsd = 0 } = sums[at] ?? {};
      sums[at] = {
        findings: findings + round.findings,
        merged: merged + round.merged,
        costUsd: costUsd + round.costUsd,
      };
    });
  }
  return sums;
}
