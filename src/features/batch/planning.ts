import type { BatchInput } from '../../core/batch-ports';
import type { ItemFacts, PlanFacts } from '../../core/batch-state';
import { UserError } from '../../core/errors';
import { DEFAULT_HOST_TIMEOUT, stagesOf, taskOf } from '../../core/job';
import { oneLine } from '../../core/text';
import { durationMs } from '../../core/time';
import { type Host, Session } from '../../session/session';
import { CONCLUSION_KEY } from '../../store/briefs';
import { repositoryAt } from '../../session/host-git';
import type { Batch } from './batches';
import { draftForSession, draftForUser } from './draft';
import { type BatchPlan, Ledger } from './ledger';
import { draftRetry } from './retry';
import { cloneOf, refusingRemote } from './clones';

const PAGE_ITEMS = 200;
const MAX_LISTED_DEPENDENCIES = 100;

export interface PlanRequest {
  readonly batchId: string;
  readonly runId: string;
  readonly input?: BatchInput;
}

export async function planBatch(host: Host, request: PlanRequest, signal: AbortSignal): Promise<PlanFacts> {
  const { batchId, runId, input } = request;
  const session = new Session(host, batchId);
  const ledger = new Ledger(host, batchId);
  try {
    const plan =
      (await ledger.findPlan()) ?? (await ledger.keepPlan(await refusingRemote(draft(session, request, signal))));
    if (plan.runId !== runId) throw new UserError(`There has been a batch ${batchId} before. Choose another id.`);
    await refusingRemote(ensureBranch(host, plan));
    if (input) session.store.events.emit({ type: 'batch_started', id: runId });
    return factsOf(plan);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    if (input) await host.environments.discard(input.environmentId);
    else await session.store.journal.finish(CONCLUSION_KEY, { reason: 'model_error', text: error.message });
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

function draft(session: Session, { runId, input }: PlanRequest, signal: AbortSignal): Promise<BatchPlan> {
  if (!input) return draftForSession(session, runId, signal);
  return 'retry' in input ? draftRetry(session, runId, input, signal) : draftForUser(session, runId, input, signal);
}

async function ensureBranch(host: Host, { branch, brief, job, runId, base }: BatchPlan): Promise<void> {
  if (branch === null) return;
  if (job.repo && base) {
    const { remote } = await cloneOf(host, job.repo, runId);
    await remote.obtain(base);
    if (!(await remote.tipOf(branch))) await remote.moveBranch(branch, '', base, 0);
    return;
  }
  const repository = await repositoryAt(host, brief.root);
  if (!(await repository.tipOf(branch))) await repository.createBranch(branch, await repository.head());
}

function factsOf({ job, items, brief, host }: BatchPlan): PlanFacts {
  return {
    total: items.length,
    concurrency: job.concurrency,
    canary: Math.min(job.canary ?? 0, items.length),
    gathers: stagesOf(job).gather !== undefined,
    maxBudgetUsd: job.maxBudgetUsd,
    taskQueue: host,
    hostTimeoutMs: job.repo ? durationMs(job.hostTimeout ?? DEFAULT_HOST_TIMEOUT) : undefined,
    listing: { memo: { task: oneLine(taskOf(job)), cwd: job.repo ?? brief.root } },
  };
}
