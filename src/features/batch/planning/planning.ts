// Settles what a batch will do, and stores that as its plan.
import type { WorkerHost } from '../../../agent/session/host';
import type { ChildSpec } from '../../../agent/state/child-specs';
import { sessionKeys } from '../../../agent/state/journal-keys';
import { assertNoSessionHas, SessionStore } from '../../../agent/state/session-store';
import type { PlanRequest } from '../../../core/batch-ports';
import type { ItemFacts, PlanFacts } from '../../../core/batch-state';
import { UserError } from '../../../core/errors';
import { DEFAULT_HOST_TIMEOUT, DEFAULT_ROUNDS, type Job, stagesOf, taskOf } from '../../../core/job';
import type { Budget } from '../../../core/limits';
import { oneLine } from '../../../core/text';
import { durationMs } from '../../../core/time';
import { absolutePath } from '../../../platform/files/paths';
import type { Storage } from '../../../platform/store/storage';
import { Playbook, type PlaybookVersion, readPlaybookFile } from '../learning/playbook';
import { type BatchPlan, delivers } from '../state/batch-plan';
import { type Batch, isIsolated, openBatch, tipOf } from '../state/batches';
import { checkOutClone, refusingRemote } from '../state/clones';
import { batchKeys } from '../state/journal-keys';
import { checksName, Ledger } from '../state/ledger';
import { acceptJob, type JobSubmission } from './acceptance';
import { commonSpecFor, forItems } from './common-spec';
import { rehearsalOf } from './rehearsal';
import { type Retry, retryOf } from './retry';

const PAGE_ITEMS = 200;
const MAX_LISTED_DEPENDENCIES = 100;

type PlanningRequest = PlanRequest & Pick<JobSubmission, 'assertDeliverable'>;

export async function planBatch(host: WorkerHost, request: PlanningRequest, signal: AbortSignal): Promise<PlanFacts> {
  const { batchId, runId, input } = request;
  const ledger = new Ledger(host, batchId);
  try {
    await assertNoSessionHas(host, batchId);
    const draft = (): Promise<BatchPlan> => refusingRemote(draftPlan(host, ledger, request, signal));
    const plan = (await ledger.findPlan()) ?? (await ledger.keepPlan(await draft()));
    if (plan.runId !== runId) throw new UserError(`There has been a batch ${batchId} before. Choose another id.`);
    await refusingRemote(openBatch(host, ledger, plan).then(ensureBranch));
    for (const warning of plan.warnings ?? []) await ledger.warn(warning);
    if (input) ledger.store.events.emit({ type: 'batch_started', id: runId });
    return factsOf(plan);
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    if (input) await host.environments.discard(input.environmentId);
    if (!input || input.partOf)
      await ledger.store.journal.write(sessionKeys.conclusion, { reason: 'model_error', text: error.message });
    throw error;
  }
}

export function listItems({ plan }: Pick<Batch, 'plan'>, from: number): ItemFacts[] {
  const page = plan.items.slice(from, from + PAGE_ITEMS).map(({ item, dependsOn }, offset): ItemFacts => ({
    index: from + offset,
    summary: oneLine(item),
    after: dependsOn.length > MAX_LISTED_DEPENDENCIES ? 'all' : dependsOn,
  }));
  return page.length > 0 ? page : [{ index: from, summary: 'Gather the results', after: 'all' }];
}

async function draftPlan(
  host: WorkerHost,
  ledger: Ledger,
  request: PlanningRequest,
  signal: AbortSignal,
): Promise<BatchPlan> {
  const { store } = ledger;
  const { batchId, runId, input } = request;
  async function planOf(job: Job, spec: ChildSpec, more: Partial<JobSubmission>): Promise<BatchPlan> {
    const place = { host, store: new SessionStore(host, checksName(batchId)), root: spec.root };
    const submission = { job, runId, batchId, ...place, confinement: spec.heritage, signal, ...more };
    const whole = await acceptJob({ ...submission, isForReal: !input?.rehearse });
    const rehearsed = input?.rehearse && rehearsalOf(job, whole, input.rehearse);
    const { originalTree, findings, ...accepted } = { job, ...whole, ...rehearsed };
    if (accepted.rounds?.[0] && findings) await ledger.keepFindings(accepted.rounds[0], findings);
    return { runId, brief: { ...spec, originalTree }, host: host.queue, ...accepted };
  }

  if (!input) {
    const left = await store.journal.read(batchKeys.spec);
    if (!left) throw new UserError('The input is missing.');
    const { job, ...spec } = left;
    const skipsHooks = !(job.verify ?? job.setup ?? job.codemod ?? job.finalCheck);
    return planOf(job, forItems(spec, store.outputs.folder), { skipsHooks });
  }

  const { environmentId, rehearse, partOf } = input;
  const retried = 'retry' in input ? input.retry : undefined;
  const retry = 'retry' in input ? await retryOf(host, input, batchId) : undefined;
  const { cwd = '', ...given } = 'retry' in input ? (retry as Retry).input : input;
  const job = { ...given, environmentId: undefined, rehearse: undefined, partOf: undefined };
  const clone = job.repo === undefined ? undefined : await checkOutClone(host, job.repo, request, { from: job.base });
  try {
    if (job.deliver) await host.environments.withdrawForgeTokens(environmentId);
    const place = clone ? { cwd: clone.cwd } : { cwd, environmentId };
    const spec = await commonSpecFor(host, store, runId, { ...job, ...place }, signal);
    const seed = partOf ? undefined : await playbookSeedOf(host, job, spec.root, retried);
    const assertDeliverable = rehearse ? undefined : request.assertDeliverable;
    const plan = await planOf(job, spec, { clone, retry, assertDeliverable });
    const inherited = {
      ...(await retry?.claim(plan.items)),
      usersGuidance: 'retry' in input ? input.guidance : undefined,
    };
    if (seed) await new Playbook(host, batchId).seed(seed);
    if (clone) await host.environments.discard(environmentId);
    return { ...plan, partOf, playbookOf: partOf, defaultBudget: defaultBudgetOf(plan), ...inherited };
  } catch (error) {
    if (error instanceof UserError) await clone?.remove();
    throw error;
  }
}

/** A retry goes on with what has been learnt, and edited, unless its job names another file. */
export async function playbookSeedOf(
  storage: Storage,
  { playbook: file }: Job,
  cwd: string,
  retried: string | undefined,
): Promise<Partial<PlaybookVersion>> {
  const earlier = retried === undefined ? undefined : await new Ledger(storage, retried).plan();
  const inherited = retried && (await new Playbook(storage, earlier?.playbookOf ?? retried).current());
  if (file === undefined || file === earlier?.job.playbook) return { ...inherited };
  const kept = await readPlaybookFile(absolutePath(cwd, file)).catch((error: unknown) => {
    throw error instanceof UserError ? new UserError(`playbook: ${error.message}`) : error;
  });
  return { ...inherited, kept };
}

function defaultBudgetOf({ items, brief: spec }: BatchPlan): Budget {
  const { maxBudgetUsd, maxBudgetUsdPerItem } = spec.heritage.settings;
  return maxBudgetUsd === 'none' ? 'none' : Math.max(maxBudgetUsd, maxBudgetUsdPerItem * items.length);
}

async function ensureBranch(batch: Batch): Promise<void> {
  if (!isIsolated(batch)) return;
  const { repository, remote, plan } = batch;
  await remote?.obtain(plan.base);
  if (await tipOf(batch)) return;
  await (remote?.moveBranch(plan.branch, '', plan.base, 0) ?? repository.createBranch(plan.branch, plan.base));
}

function factsOf(plan: BatchPlan): PlanFacts {
  const { job, items, brief: spec, host, branch, defaultBudget, rounds, partOf } = plan;
  return {
    total: items.length,
    concurrency: job.concurrency,
    canary: Math.min(job.canary ?? 0, items.length),
    gathers: stagesOf(job).gather !== undefined,
    checksBranch: branch !== null && (job.verify ?? job.finalCheck) !== undefined,
    maxBudgetUsd: job.maxBudgetUsd ?? defaultBudget,
    taskQueue: host,
    hostTimeoutMs: job.repo ? durationMs(job.hostTimeout ?? DEFAULT_HOST_TIMEOUT) : undefined,
    triesAgain: branch !== null,
    hasQuickSteps: branch === null && (job.setup ?? job.codemod) === undefined,
    delivers: delivers(plan),
    isPart: partOf !== undefined,
    survey: rounds?.[0] && { findings: rounds[0].findings, maxRounds: job.rounds ?? DEFAULT_ROUNDS },
    listing: { memo: { task: oneLine(taskOf(job)), cwd: job.repo ?? spec.root } },
  };
}

/** Each host works out the items' rights for itself, so that its own settings and caps hold. */
export async function joinBatch(host: WorkerHost, batchId: string, signal: AbortSignal): Promise<void> {
  const ledger = new Ledger(host, batchId);
  const { job, runId, base, baseRef } = await ledger.plan();
  try {
    const start = { from: baseRef, planned: base };
    const { cwd } = await refusingRemote(checkOutClone(host, job.repo ?? '', { runId, batchId }, start));
    await ledger.keepSpecOf(host.queue, await commonSpecFor(host, ledger.store, runId, { ...job, cwd }, signal));
  } catch (error) {
    if (error instanceof UserError) ledger.store.notify(`The host ${host.queue} takes no items. ${error.message}`);
    throw error;
  }
}
