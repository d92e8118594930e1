// The plan of a batch with `repos`. It has a part for each, and no items: each part plans for itself when its turn comes.
import fs from 'node:fs/promises';
import path from 'node:path';
import type { WorkerHost } from '../../../agent/session/host';
import { assertNoSessionHas } from '../../../agent/state/session-store';
import type { BatchInput, RetryInput } from '../../../core/batch-ports';
import type { PlanFacts } from '../../../core/batch-state';
import { UserError } from '../../../core/errors';
import type { Job } from '../../../core/job';
import type { RepoPart } from '../../../core/repos';
import { namesUpTo, plural } from '../../../core/text';
import { forgesOf } from '../../../engines/forges/forges';
import { Playbook } from '../learning/playbook';
import { commonSpecFor } from '../planning/common-spec';
import { planBatch, playbookSeedOf } from '../planning/planning';
import type { BatchPlan } from '../state/batch-plan';
import { batchKeys } from '../state/journal-keys';
import { Ledger } from '../state/ledger';
import { repoRecordOf } from '../state/repo-results';

/** For any other batch, this is `planBatch`. */
export async function planWithRepos(
  host: WorkerHost,
  request: Parameters<typeof planBatch>[1],
  signal: AbortSignal,
): Promise<PlanFacts> {
  const { batchId, runId, input } = request;
  const retry = input && 'retry' in input ? input : undefined;
  const earlier = retry && (await new Ledger(host, retry.retry).findPlan());
  if (!input || !('retry' in input ? earlier?.parts : input.repos)) return planBatch(host, request, signal);

  const ledger = new Ledger(host, batchId);
  // As with `repo`, commands get the environment of the worker that runs them.
  await host.environments.discard(input.environmentId);
  await assertNoSessionHas(host, batchId);
  const plan =
    (await ledger.findPlan()) ?? (await ledger.keepPlan(await draftPlan(host, ledger, runId, input, signal)));
  const facts = await planBatch(host, request, signal);
  const {
    parts = [],
    job: { repos = [], ...job },
    brief,
  } = plan;
  const { guidance, model, passEnv } = retry ?? {};
  return {
    ...facts,
    delivers: false,
    listing: {
      memo: {
        task: facts.listing.memo.task,
        cwd: namesUpTo(repos, 1),
      },
    },
    repos: {
      parts,
      job,
      retry: retry && { input: { guidance, model, passEnv }, isCorrected: retry.job !== undefined },
      usdPerItem: job.maxBudgetUsd === undefined ? brief.heritage.settings.maxBudgetUsdPerItem : undefined,
      taskQueue: host.bucket ? undefined : host.queue,
    },
  };
}

async function draftPlan(
  host: WorkerHost,
  ledger: Ledger,
  runId: string,
  input: BatchInput,
  signal: AbortSignal,
): Promise<BatchPlan> {
  const { batchId, store } = ledger;
  const earlier = 'retry' in input ? new Ledger(host, input.retry) : undefined;
  const { cwd = host.home, environmentId: _, ...job } = 'retry' in input ? await retriedJob(host, input) : input;
  const { repos = [] } = job;
  const twice = repos.find((repo, at) => repos.findIndex((other) => identityOf(other) === identityOf(repo)) < at);
  if (twice) throw new UserError(`repos: ${twice} is listed twice.`);
  const { left, succeeded } = earlier
    ? await whatIsLeft(host, earlier, repos, batchId)
    : { left: repos.map((repo) => ({ repo })), succeeded: [] };
  await assertSomeDeliverable(host, job, left);

  // With no project's files, this holds what is the same in every repository: the user's own settings and hooks.
  const root = path.join(store.folder, 'empty');
  await fs.mkdir(root, { recursive: true, mode: 0o700 });
  const brief = await commonSpecFor(host, store, runId, { ...job, cwd: root }, signal);
  await new Playbook(host, batchId).seed(await playbookSeedOf(host, job, cwd, earlier?.batchId));
  if (earlier) assertOnlyRetry(earlier, batchId, await earlier.store.journal.write(batchKeys.retriedAs, batchId));
  if (job.deliver?.follow)
    store.notify(
      `The pull requests will be followed for ${job.deliver.follow}, also after Ctrl-C. To stop that, cancel ${batchId}.`,
    );
  return {
    runId,
    job,
    brief,
    host: host.queue,
    items: [],
    branch: null,
    parts: left.map((part, at) => ({ ...part, batchId: `${batchId}-repo-${at + 1}` })),
    defaultBudget: brief.heritage.settings.maxBudgetUsd,
    earlier: earlier && { id: earlier.batchId, items: succeeded, checks: [] },
  };
}

async function retriedJob(
  host: WorkerHost,
  input: RetryInput,
): Promise<Job & { cwd?: string; environmentId?: string }> {
  const { retry, job = (await new Ledger(host, retry).plan()).job, model, maxBudgetUsd = job.maxBudgetUsd } = input;
  if (!job.repos)
    throw new UserError(`repos: ${retry} worked in several repositories, so its retry must list them too.`);
  const stages = job.stages?.map((stage) => ({ ...stage, model: model ?? stage.model }));
  const passEnv = [...new Set([...(job.passEnv ?? []), ...(input.passEnv ?? [])])];
  return { ...job, ...(model && { model, models: undefined }), stages, maxBudgetUsd, passEnv };
}

/** A repository in which a batch has worked goes on from that one. Any other starts afresh. */
async function whatIsLeft(
  host: WorkerHost,
  earlier: Ledger,
  repos: readonly string[],
  batchId: string,
): Promise<{ left: Omit<RepoPart, 'batchId'>[]; succeeded: string[] }> {
  assertOnlyRetry(earlier, batchId, await earlier.store.journal.read(batchKeys.retriedAs));
  const plan = await earlier.plan();
  const succeeded = [...(plan.earlier?.items ?? [])];
  const retries = new Map<string, Omit<RepoPart, 'batchId'>>();
  for (const part of plan.parts ?? []) {
    const { repo } = part;
    const hasWorked = (await new Ledger(host, part.batchId).findPlan()) !== undefined;
    const retry = hasWorked ? part.batchId : part.retry;
    if ((await repoRecordOf(earlier, part))?.isSuccess) succeeded.push(identityOf(repo));
    else if (retry) retries.set(identityOf(repo), { repo, retry });
  }
  const left = repos.filter((repo) => !succeeded.includes(identityOf(repo)));
  if (left.length === 0)
    throw new UserError(`Every repository of ${earlier.batchId} succeeded, so there is nothing to retry.`);
  return { left: left.map((repo) => retries.get(identityOf(repo)) ?? { repo }), succeeded };
}

function assertOnlyRetry({ batchId: earlier }: Ledger, batchId: string, retriedAs = batchId): void {
  if (retriedAs !== batchId) throw new UserError(`${earlier} has been retried as ${retriedAs}. Retry that one.`);
}

/** Each part checks its own rights. A token that is missing, or good for none of them, refuses the whole. */
async function assertSomeDeliverable(
  host: WorkerHost,
  { deliver }: Job,
  parts: readonly { repo: string }[],
): Promise<void> {
  if (!deliver) return;
  let first: UserError | undefined;
  for (const { repo } of parts) {
    try {
      await (await forgesOf(host.environments.own).open(repo, deliver.forge)).checkAccess();
      return;
    } catch (error) {
      if (!(error instanceof UserError)) return;
      first ??= error;
    }
  }
  throw new UserError(`deliver: none of the ${plural(parts.length, 'repo')} can take pull requests. ${first?.message}`);
}

const identityOf = (repo: string): string => repo.replace(/(\.git)?\/*$/, '');
