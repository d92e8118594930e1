// A campaign's course, over all its retries and repositories.
import type { RoundResult } from '../../../core/batch-api';
import { progressOfCampaign } from '../../../core/campaign';
import { surveyOf } from '../../../core/job';
import { redacted } from '../../../platform/secrets/redaction';
import type { ItemAttempt, StoredBatch } from './attempts';
import type { ChartPoint } from './chart';

export interface CampaignReport {
  readonly survey: string;
  readonly remaining: number;
  /** What is left and why, once it has ended. */
  readonly left?: string;
  readonly rounds: readonly { label: string; findings: number; items: number; merged: number; costUsd: number }[];
  readonly overTime: readonly ChartPoint[];
}

/** Undefined unless the latest of `batches` is a campaign. */
export async function campaignOf(
  batches: readonly StoredBatch[],
  attempts: readonly ItemAttempt[],
): Promise<CampaignReport | undefined> {
  const last = batches.at(-1);
  const survey = last && surveyOf(last.plan.job)?.survey;
  if (!last || survey === undefined) return undefined;
  const counts: { at: number; findings: number; repo?: string }[] = [];
  const rounds: CampaignReport['rounds'][number][] = [];
  for (const batch of batches) {
    const { ledger, plan, ending, repo } = batch;
    const own = attempts.filter((attempt) => attempt.batch === batch);
    const found = [...(plan.rounds ?? []), ...(await ledger.remainingOverTime())].sort((a, b) => a.at - b.at);
    const endedAt = own.reduce((latest, { at = 0 }) => Math.max(latest, at), found.at(-1)?.at ?? 0);
    if (ending?.campaign) found.push({ at: endedAt, findings: ending.campaign.remaining });
    counts.push(...found.map(({ at, findings }) => ({ at, findings, repo })));

    const place = batches.length > 1 ? ` of ${repo ?? ledger.batchId}` : '';
    const itemsIn = (round: number): number => plan.items.filter((item) => item.round === round).length;
    rounds.push(
      ...roundsOf(batch, own).map((round, at) => ({ ...round, label: `${at + 1}${place}`, items: itemsIn(at + 1) })),
    );
  }

  const byRepo = new Map<string | undefined, number>();
  let remaining = 0;
  const overTime = counts
    .sort((a, b) => a.at - b.at)
    .map(({ at, findings, repo }): ChartPoint => {
      remaining += findings - (byRepo.get(repo) ?? 0);
      byRepo.set(repo, findings);
      return [at, remaining];
    });
  const left = last.repo === undefined ? last.ending?.campaign?.left : undefined;
  return { survey: redacted(survey, []), remaining, left, rounds, overTime };
}

function roundsOf({ plan, ending }: StoredBatch, attempts: readonly ItemAttempt[]): readonly RoundResult[] {
  const starts = (plan.rounds ?? []).filter(({ findings }) => findings > 0);
  const merged = attempts.filter(({ status }) => status === 'merged').length;
  const costUsd = Math.max(
    starts.at(-1)?.costUsd ?? 0,
    attempts.reduce((sum, attempt) => sum + attempt.costUsd, 0),
  );
  return (ending?.campaign ?? progressOfCampaign({ starts, remaining: 0 }, { merged, costUsd })).rounds;
}
