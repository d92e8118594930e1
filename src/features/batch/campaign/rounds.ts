// Makes a round of items from a survey, or says why there is none.
import type { SurveyRequest } from '../../../core/batch-ports';
import { isSuccess } from '../../../core/batch-progress';
import { MAX_FAILED_ROUNDS, progressOfCampaign, type Surveyed, whyNoMoreRounds } from '../../../core/campaign';
import { UserError } from '../../../core/errors';
import { DEFAULT_ROUNDS, type Job, MAX_ITEMS } from '../../../core/job';
import { plural } from '../../../core/text';
import type { Finding } from '../../../engines/survey/findings';
import type { PlannedItem } from '../job/order';
import { planRows } from '../job/plan';
import { playbookOf } from '../learning/playbook';
import type { BatchPlan, PlannedRound, RoundRecord } from '../state/batch-plan';
import { type Batch, existingTipOf, isIsolated, type IsolatedBatch, tipOf } from '../state/batches';
import type { CampaignEnding } from '../state/journal-keys';
import { digestOfFindings } from './groups';
import { linesOfLeft, mostFirst } from './items-left';
import { type Survey, surveysOf } from './surveys';

/** About this many are stored together: one record for each item would be slow to write, and one for all slow to read. */
const PAGE_FINDINGS = 500;

/** Undefined for an item that is not to be tried again. */
type ItemHistory = Pick<PlannedItem, 'supersedes' | 'failedRounds'> | undefined;

interface RoundItems {
  readonly items: PlannedItem[];
  /** By item. */
  readonly findings: (readonly Finding[])[];
}

/** What does not fit is left for the next. */
async function itemsOfRound(
  { job }: Pick<BatchPlan, 'job'>,
  { byItem }: Survey,
  round: number,
  historyOf: (item: string, digest: string) => Promise<ItemHistory> = async () => ({}),
): Promise<RoundItems> {
  const wanted = new Map<string, Partial<PlannedItem>>();
  for (const [item, findings] of byItem) {
    if (wanted.size === MAX_ITEMS) break;
    const digest = digestOfFindings(findings);
    const history = await historyOf(item, digest);
    if (history) wanted.set(item, { round, digest, ...history });
  }
  const rows = [...wanted.keys()].map((content) => ({ where: content, content }));
  const planned = rows.length > 0 ? await planRows(job, rows) : [];
  return {
    items: planned.map((one) => ({ ...one, ...wanted.get(one.item) })),
    findings: planned.map(({ item }) => byItem.get(item) ?? []),
  };
}

function roundFrom(
  { findings, byItem, chatter }: Survey,
  start: Pick<PlannedRound, 'commit' | 'from' | 'merged' | 'costUsd'>,
): PlannedRound {
  const pageItems = Math.ceil((PAGE_FINDINGS * byItem.size) / findings.length) || 1;
  const isOfTests = findings.some(({ isTest }) => isTest);
  return {
    ...start,
    findings: findings.length,
    digest: digestOfFindings(findings, { andLines: true }),
    isOfTests,
    chatter,
    pageItems,
    at: Date.now(),
  };
}

export async function firstRound(
  job: Job,
  survey: Survey,
  commit: string,
): Promise<RoundItems & { rounds: PlannedRound[] }> {
  // The job's templates are held to account even when there is nothing to do.
  if (survey.byItem.size === 0) await planRows(job, [{ where: 'items.survey', content: 'item' }]);
  const round = roundFrom(survey, { commit, from: 0, merged: 0, costUsd: 0 });
  return { ...(await itemsOfRound({ job }, survey, 1)), rounds: [round] };
}

/** Surveys the branch once a round has ended, and adds the next round's items to the plan. */
export async function surveyBranch(batch: Batch, request: SurveyRequest, signal: AbortSignal): Promise<Surveyed> {
  if (!isIsolated(batch)) throw new UserError('A batch without isolation has no branch.');
  const next = await batch.ledger.roundOnce(request.round, () => nextRound(batch, request, signal));
  if ('why' in next) return { remaining: next.remaining };
  return { remaining: next.round.findings, total: next.round.from + next.items.length };
}

async function nextRound(batch: IsolatedBatch, request: SurveyRequest, signal: AbortSignal): Promise<RoundRecord> {
  const { plan, ledger } = batch;
  const { job, rounds = [] } = plan;
  const commit = await existingTipOf(batch);
  const survey = await (surveysOf(batch, signal)?.of(commit) as Promise<Survey>);
  const remaining = survey.findings.length;
  if (remaining === 0) return { remaining, why: '' };

  const latest = new Map(plan.items.map(({ item }, index) => [item, index]));
  const { number: version } = await playbookOf(batch).current();
  const listing = (isLastTry: boolean): Promise<RoundItems> =>
    itemsOfRound(plan, survey, request.round, async (item, digest) => {
      const supersedes = latest.get(item);
      const [earlier, end] = supersedes === undefined ? [] : [plan.items[supersedes], await ledger.endOf(supersedes)];
      if (earlier?.digest !== digest || !end || isSuccess(end.standing)) return { supersedes };
      const failedRounds = (earlier.failedRounds ?? 0) + 1;
      const hasNews = isLastTry && (end.playbookVersion ?? version) < version && !end.hasHadLastTry;
      return failedRounds < MAX_FAILED_ROUNDS + Number(hasNews) ? { supersedes, failedRounds } : undefined;
    });
  const usual = await listing(false);
  const { items, findings } = usual.items.length > 0 ? usual : await listing(true);
  const { merged, costUsd } = request;
  const round = roundFrom(survey, { commit, from: plan.items.length, merged, costUsd });
  const digests = rounds.map(({ digest }) => digest);
  const maxRounds = job.rounds ?? DEFAULT_ROUNDS;
  const why = whyNoMoreRounds({ digests, digest: round.digest, maxRounds, items: items.length });
  if (why) return { remaining, why };
  await ledger.keepFindings(round, findings);
  ledger.store.notify(`Round ${request.round}: ${plural(remaining, 'finding')} in ${plural(items.length, 'item')}.`);
  return { round, items };
}

/** A batch that was stopped does not wait for a survey. Without one, the count is the last that was known. */
export async function endingOfCampaign(
  batch: IsolatedBatch,
  now: { merged: number; costUsd: number; isStopped: boolean },
  signal: AbortSignal,
): Promise<CampaignEnding & { problem?: string }> {
  const { plan, ledger } = batch;
  const { rounds = [] } = plan;
  const surveys = surveysOf(batch, signal);
  const tip = await tipOf(batch);
  const found = tip === undefined ? undefined : await (now.isStopped ? surveys?.known(tip) : surveys?.attempt(tip));
  const survey = found && 'findings' in found ? found : undefined;
  const remaining = survey?.findings.length ?? Math.max(1, rounds.at(-1)?.findings ?? 0);
  const starts = rounds.filter(({ findings }) => findings > 0);
  const progress = progressOfCampaign({ starts, remaining }, now);
  const problem = found && 'reason' in found ? `${found.reason}\n${found.log ?? ''}`.trimEnd() : undefined;
  if (remaining === 0) return { ...progress, leftByItem: [] };
  if (!survey) {
    const left = `The branch could not be surveyed. Its last round began with ${plural(remaining, 'finding')}.`;
    return { ...progress, left, leftByItem: [], problem };
  }

  const leftByItem = mostFirst(survey.byItem);
  const count = `${plural(remaining, 'finding')} ${remaining === 1 ? 'is' : 'are'} left, in ${plural(leftByItem.length, 'item')}.`;
  if (plan.rehearsal) return { ...progress, left: count, leftByItem };
  const last = await ledger.findRound(rounds.length + 1);
  const heading = last && 'why' in last ? `${count} ${last.why}` : count;
  return { ...progress, left: [heading, ...(await linesOfLeft(ledger, leftByItem))].join('\n'), leftByItem };
}
