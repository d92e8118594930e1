import type { BatchResult, RepoResult } from '../../../core/batch-api';
import type { PullRequestResult } from '../../../core/delivery';
import { stagesOf } from '../../../core/job';
import { plural } from '../../../core/text';
import { redacted } from '../../../platform/secrets/redaction';
import type { Storage } from '../../../platform/store/storage';
import { Playbook, type PlaybookVersion } from '../learning/playbook';
import { Ledger } from '../state/ledger';
import { repoResults } from '../state/repo-results';
import { familyOf } from '../state/stored-spend';
import { attemptsByItem, chainOf, type ItemAttempt, mapTogether, partsOf, type StoredBatch } from './attempts';
import type { ChartPoint } from './chart';
import { hasPassed, type ReportItem, reportItemsOf } from './items';
import { campaignOf, type CampaignReport } from './rounds';
import { type SpendBreakdown, spendingOf } from './spending';
import type { WorkflowState } from './state';

const DETAIL_CHARS = 10_000_000;

/** All that the report shows. Any text in it may come from a user, a model or a command. */
export interface ReportData extends Pick<BatchResult, 'branch' | 'problem' | 'warnings' | 'gathered' | 'costUsd'> {
  /** The last of `batches`, which is the one that commands go to. */
  readonly batchId: string;
  /** A batch and its retries, oldest first. */
  readonly batches: readonly string[];
  readonly writtenAt: number;
  readonly hasEnded: boolean;
  readonly isRehearsal?: boolean;
  readonly workflow: WorkflowState;
  readonly link?: string;
  readonly prompt: string;
  readonly cwd: string;
  /** An `unchanged` item is then a success. */
  readonly allowUnchanged?: boolean;
  readonly items: readonly ReportItem[];
  /** How many items had yet to succeed. */
  readonly itemsOverTime: readonly ChartPoint[];
  readonly spending: SpendBreakdown;
  readonly campaign?: CampaignReport;
  readonly playbook?: Omit<PlaybookVersion, 'number'>;
  readonly pullRequests?: readonly PullRequestResult[];
  readonly repos?: readonly ReportRepo[];
}

export interface ReportRepo
  extends Pick<RepoResult, 'repo' | 'costUsd'>, Partial<Pick<RepoResult, 'branch' | 'problem' | 'remaining'>> {
  readonly state: 'done' | 'failed' | 'pending';
}

/** What the batches' own stores do not say. */
export interface ReportLookups {
  /** A workflow's page in the Web UI, if there is one. */
  readonly linkTo: (workflowId: string) => string | undefined;
  readonly stateOf: (batchId: string) => Promise<WorkflowState>;
  readonly pullRequestsOf: (ledger: Ledger) => Promise<readonly PullRequestResult[] | undefined>;
  /** The batches that have worked on its pull requests. */
  readonly fixIdsOf: (ledger: Ledger) => Promise<readonly string[]>;
}

/** What is known so far of the batch `id`, and of the others in its chain of retries. */
export async function reportDataOf(
  storage: Storage,
  id: string,
  sources: ReportLookups,
  detailChars = DETAIL_CHARS,
): Promise<ReportData> {
  const { linkTo } = sources;
  const writtenAt = Date.now();
  // Asked before the ledger is read, so that a batch that ends meanwhile is not taken for one that was stopped.
  const workflow = await sources.stateOf((await chainOf(storage, id)).last.ledger.batchId);
  const { chain, last } = await chainOf(storage, id);
  const { ledger, plan, ending } = last;
  const { batchId } = ledger;
  const { job, brief: spec, branch, items: planned } = plan;

  const parts = (await mapTogether(chain, (batch) => partsOf(storage, batch))).flat();
  const byItem = await attemptsByItem(parts);
  const attempts = byItem.flat();
  const latest = [...new Map(parts.map((part) => [part.repo, part])).values()];
  const gatherings = await mapTogether(
    parts,
    async (part) => (await part.ledger.latestOf(part.plan.items.length)).record,
  );
  const fixIds = await mapTogether(parts, (part) => sources.fixIdsOf(part.ledger));
  const fixesUsd = await mapTogether(fixIds, (ids) => costOfFixes(storage, ids));
  const costOf = (part: StoredBatch): number => {
    const at = parts.indexOf(part);
    const itemsUsd = attempts.reduce((sum, { batch, costUsd }) => sum + (batch === part ? costUsd : 0), 0);
    return (part.ending?.costUsd ?? itemsUsd + (gatherings[at]?.costUsd ?? 0)) + (fixesUsd[at] ?? 0);
  };

  const everyBatch = [...new Set([...chain, ...parts])].map((batch) => batch.ledger);
  const fixes = await mapTogether(fixIds.flat(), (fixId) => familyOf(storage, { id: fixId }));
  const spending = await spendingOf(storage, [
    ...everyBatch.map((one) => one.batchId),
    ...attempts.flatMap(({ sessionIds }) => sessionIds),
    ...gatherings.flatMap((record) => record?.sessionId ?? []),
    ...fixes.flat(),
  ]);
  const pulls = await mapTogether(
    parts,
    async ({ ledger: own, repo }) => (await sources.pullRequestsOf(own))?.map((pull) => ({ ...pull, repo })) ?? [],
  );
  const warnings = (await mapTogether(everyBatch, (one) => one.warnings())).flat();
  return {
    batchId,
    batches: chain.map((batch) => batch.ledger.batchId),
    writtenAt,
    hasEnded: ending !== undefined,
    isRehearsal: plan.rehearsal !== undefined,
    workflow,
    link: linkTo(batchId),
    prompt: redacted(stagesOf(job).each[0]?.prompt ?? job.codemod ?? '', []),
    cwd: job.repo ?? spec.root,
    branch,
    allowUnchanged: job.allowUnchanged,
    // An item's record lacks what its running session has spent.
    costUsd: Math.max(
      parts.reduce((sum, part) => sum + costOf(part), 0),
      spending.overTime.at(-1)?.[1] ?? 0,
    ),
    problem: ending?.problem,
    warnings: [...new Set([...caveatsOf(chain, last), ...warnings])],
    gathered: (await ledger.latestOf(planned.length)).record?.answer,
    items: await reportItemsOf(byItem, { latest, linkTo, detailChars }),
    itemsOverTime: itemsOverTime(byItem, spending.overTime[0]?.[0]),
    spending,
    campaign: await campaignOf(parts, attempts),
    playbook: await new Playbook(storage, plan.playbookOf ?? batchId).current(),
    pullRequests: pulls.flat(),
    repos: plan.parts && (await reposOf(chain, parts, costOf)),
  };
}

/** A batch's own ending was written before its pull requests had any. */
async function costOfFixes(storage: Storage, ids: readonly string[]): Promise<number> {
  const fixes = await mapTogether(ids, (id) => new Ledger(storage, id).latestOf(0));
  return fixes.reduce((sum, { record }) => sum + (record?.costUsd ?? 0), 0);
}

function caveatsOf([first]: readonly StoredBatch[], { plan: { rehearsal, items } }: StoredBatch): string[] {
  const earlier = first?.plan.earlier;
  const what = `an earlier batch, in which ${plural(earlier?.items.length ?? 0, 'item')} succeeded`;
  return [
    ...(earlier ? [`This goes on from ${what}. That one cannot be found, so it is left out here.`] : []),
    ...(rehearsal
      ? [`This is a rehearsal, which has only ${items.length} of the job's ${plural(rehearsal.of, 'item')}.`]
      : []),
  ];
}

/** Release 0.1.0 stored no times. */
function itemsOverTime(byItem: readonly ItemAttempt[][], startedAt: number | undefined): ChartPoint[] {
  const passed = byItem.flatMap((attempts) => attempts.slice(-1).filter(hasPassed));
  const times = passed.flatMap(({ at }) => at ?? []).sort((a, b) => a - b);
  const [first] = times;
  if (first === undefined || times.length < passed.length) return [];
  return [Math.min(startedAt ?? first, first), ...times].map((at, count) => [at, byItem.length - count]);
}

/** A retry has only the repositories that had failed. */
async function reposOf(
  chain: readonly StoredBatch[],
  parts: readonly StoredBatch[],
  costOf: (part: StoredBatch) => number,
): Promise<ReportRepo[]> {
  const repos = new Map<string, ReportRepo>();
  for (const { ledger, plan } of chain) {
    const results = await repoResults(ledger);
    for (const { repo } of plan.parts ?? []) {
      const result = results.find((one) => one.repo === repo);
      const own = parts.filter((part) => part.repo === repo);
      const costUsd = own.reduce((sum, part) => sum + costOf(part), 0);
      const state = !result ? 'pending' : result.isSuccess ? 'done' : 'failed';
      repos.set(repo, { ...result, repo, state, costUsd, branch: own.at(-1)?.plan.branch });
    }
  }
  return [...repos.values()];
}
