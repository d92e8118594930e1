import { repositoryAt } from '../../agent/session/host-git';
import type { Host } from '../../agent/session/session';
import { BRIEF_KEY, type ChildSpec, CONCLUSION_KEY } from '../../agent/state/child-specs';
import { assertNoSessionHas } from '../../agent/state/fresh-id';
import { SessionStore } from '../../agent/state/session-store';
import type { BatchSpec } from '../../agent/subagents/delegation';
import type { BatchInput } from '../../core/batch-ports';
import type { ItemFacts, PlanFacts } from '../../core/batch-state';
import { UserError } from '../../core/errors';
import { DEFAULT_HOST_TIMEOUT, type Job, stagesOf, taskOf } from '../../core/job';
import type { Budget } from '../../core/limits';
import { oneLine } from '../../core/text';
import { durationMs } from '../../core/time';
import { acceptJob, type Application } from './acceptance';
import type { Batch } from './batches';
import { checkOut, cloneOf, refusingRemote } from './clones';
import { briefFor, forItems } from './common-brief';
import { type BatchPlan, checksName, Ledger } from './ledger';
import { Retry } from './retry';

const PAGE_ITEMS = 200;
const MAX_LISTED_DEPENDENCIES = 100;

export interface PlanRequest {
  readonly batchId: string;
  readonly runId: string;
  readonly input?: BatchInput;
}

export async function planBatch(host: Host, request: PlanRequest, signal: AbortSignal): Promise<PlanFacts> {
  const { batchId, runId, input } = request;
  const ledger = new Ledger(host, batchId);
  try {
    await assertNoSessionHas(host, batchId);
    const plan =
      (await ledger.findPlan()) ?? (await ledger.keepPlan(await refusingRemote(draft(host, request, signal))));
    if (plan.runId !== runId) throw new UserError(`There has been a batch ${batchId} before. Choose another id.`);
    await refusingRemote(ensureBranch(host, plan, batchId));
    for (const warning of plan.warnings ?? []) await ledger.warn(warning);
    if (input) ledger.store.events.emit({ type: 'batch_started', id: runId });
    return factsOf(plan);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    if (input) await host.environments.discard(input.environmentId);
    else await ledger.store.journal.finish(CONCLUSION_KEY, { reason: 'model_error', text: error.message });
    throw error;
  }
}

export function listItems({ plan }: Batch, from: number): ItemFacts[] {
  const page = plan.items.slice(from, from + PAGE_ITEMS).map(({ item, dependsOn }, offset): ItemFacts => ({
    index: from + offset,
    summary: oneLine(item),
    after: dependsOn.length > MAX_LISTED_DEPENDENCIES ? 'all' : dependsOn,
  }));
  return page.length > 0 ? page : [{ index: from, summary: 'Gather the results', after: 'all' }];
}

async function draft(host: Host, { batchId, runId, input }: PlanRequest, signal: AbortSignal): Promise<BatchPlan> {
  const batchStore = new SessionStore(host, batchId);
  async function planOf(
    job: Job,
    brief: ChildSpec,
    more: Pick<Application, 'clone' | 'retry' | 'skipsHooks'>,
  ): Promise<BatchPlan> {
    const store = new SessionStore(host, checksName(batchId));
    const application = { host, store, job, runId, batchId, root: brief.root, confinement: brief.heritage, signal };
    const { originalTree, ...accepted } = await acceptJob({ ...application, ...more });
    return { runId, job, brief: { ...brief, originalTree }, host: host.queue, ...accepted };
  }

  if (!input) {
    // The Batch tool has left the job, with the rights of the session that called it.
    const left = await batchStore.journal.resultOf<BatchSpec>(BRIEF_KEY);
    if (!left) throw new UserError('The input is missing.');
    const { job, ...brief } = left;
    return planOf(job, forItems(batchStore, brief), {
      skipsHooks: !(job.verify ?? job.setup ?? job.codemod ?? job.finalCheck),
    });
  }

  const retry = 'retry' in input ? await Retry.of(host, input, batchId) : undefined;
  const { cwd = '', environmentId: _, ...job } = 'retry' in input ? (retry as Retry).input : input;
  const clone =
    job.repo === undefined ? undefined : await checkOut(host, job.repo, { runId, batchId }, { from: job.base });
  try {
    const place = clone ? { cwd: clone.cwd } : { cwd, environmentId: input.environmentId };
    const plan = await planOf(job, await briefFor(host, batchStore, runId, { ...job, ...place }, signal), {
      clone,
      retry,
    });
    if (clone) await host.environments.discard(input.environmentId);
    return { ...plan, defaultBudget: defaultBudgetOf(plan), ...(await retry?.claim(batchId, plan.items)) };
  } catch (error) {
    if (error instanceof UserError) await clone?.remove();
    throw error;
  }
}

function defaultBudgetOf({ items, brief }: BatchPlan): Budget {
  const { maxBudgetUsd, maxBudgetUsdPerItem } = brief.heritage.settings;
  return maxBudgetUsd === 'none' ? 'none' : Math.max(maxBudgetUsd, maxBudgetUsdPerItem * items.length);
}

async function ensureBranch(
  host: Host,
  { branch, brief, job, runId, base }: BatchPlan,
  batchId: string,
): Promise<void> {
  if (branch === null) return;
  if (job.repo && base) {
    const { remote } = await cloneOf(host, job.repo, { runId, batchId });
    await remote.obtain(base);
    if (!(await remote.tipOf(branch))) await remote.moveBranch(branch, '', base, 0);
    return;
  }
  const repository = await repositoryAt(host, { ...brief.heritage, root: brief.root }, batchId);
  if (!(await repository.tipOf(branch))) await repository.createBranch(branch, base ?? (await repository.head()));
}

function factsOf({ job, items, brief, host, branch, defaultBudget }: BatchPlan): PlanFacts {
  return {
    total: items.length,
    concurrency: job.concurrency,
    canary: Math.min(job.canary ?? 0, items.length),
    gathers: stagesOf(job).gather !== undefined,
    checksBranch: branch !== null && (job.verify ?? job.finalCheck) !== undefined,
    maxBudgetUsd: job.maxBudgetUsd ?? defaultBudget,
    taskQueue: host,
    hostTimeoutMs: job.repo ? durationMs(job.hostTimeout ?? DEFAULT_HOST_TIMEOUT) : undefined,
    listing: { memo: { task: oneLine(taskOf(job)), cwd: job.repo ?? brief.root } },
  };
}
