// The life of a delivery, from the end of its batch to its result.
import { existsSync } from 'node:fs';
import { LRUCache } from 'lru-cache';
import type { WorkerHost } from '../../agent/session/host';
import type { BatchResult } from '../../core/batch-api';
import type { DeliveryActivities, DeliveryFacts, DeliveryRef, FixRef } from '../../core/delivery-ports';
import { afterRetry, hasBeenClosed } from '../../core/delivery-state';
import { UserError } from '../../core/errors';
import { taskOf } from '../../core/job';
import { NO_SPEND } from '../../core/spend';
import { fitting, oneLine, plural } from '../../core/text';
import { durationMs } from '../../core/time';
import { webUrlOf } from '../../engines/forges/address';
import type { Forges } from '../../engines/forges/forges';
import { surveysOf } from '../batch/campaign/surveys';
import { leaveBatch } from '../batch/finishing';
import { countsOf } from '../batch/merging/branch-check';
import { notifyOfBatch } from '../batch/notifications';
import { joinBatch } from '../batch/planning/planning';
import type { BatchPlan } from '../batch/state/batch-plan';
import { isIsolated, openBatch } from '../batch/state/batches';
import { itemResults, keepResults } from '../batch/state/item-results';
import { batchKeys } from '../batch/state/journal-keys';
import { Ledger } from '../batch/state/ledger';
import { CommitSources } from './branch-commits';
import { type DeliveredBranch, type Delivery, KEPT_COMMITS, keptName, Pull } from './delivery';
import { DeliveryPasses } from './delivery-pass';
import {
  deliverablePlanOf,
  deliveryKeys,
  type DeliveryPlan,
  type DeliveryRun,
  PullRecords,
  pullRecordsOf,
} from './delivery-store';
import { destinationOf } from './destination';
import { finishFix } from './fixes';
import { BranchSplit } from './splitting';

const MAX_CACHED_DELIVERIES = 64;
const MAX_WARNINGS = 100;
/** With the batch's own result, they must fit in a payload. */
const MAX_PULLS_CHARS = 200_000;

type RequestOf<Name extends keyof DeliveryActivities> = Parameters<DeliveryActivities[Name]>[0];

/** The deliveries that a worker has served lately. Each remembers what it has asked its forge. */
export class Deliveries {
  private readonly byRun = new LRUCache<string, DeliveryPasses>({ max: MAX_CACHED_DELIVERIES });

  constructor(
    private readonly host: WorkerHost,
    private readonly forges: Forges,
  ) {}

  async open(request: RequestOf<'openDelivery'>, signal: AbortSignal): Promise<DeliveryFacts> {
    const { batchId, runId, deliver, result: ended } = request;
    await this.host.environments.withdrawForgeTokens(request.environmentId);
    const ledger = new Ledger(this.host, batchId);
    const { job, brief, defaultBudget } = await (ended ? ledger.plan() : deliverablePlanOf(ledger));
    const { options, result } = await ledger.store.journal.once(deliveryKeys.run(runId), async () => ({
      options: { ...job.deliver, ...deliver },
      result: ended ?? (await resultOf(ledger)),
    }));
    const problem = ended ? undefined : await this.reopen(request, signal).then(() => undefined, ifRefused);
    const { usage, costUsd, isEstimate, counts } = result;
    return {
      counts,
      spend: { usage, costUsd, isEstimate },
      followMs: durationMs(options.follow ?? '0s'),
      isWithheld: (result.problem ?? problem) !== undefined,
      problem,
      maxBudgetUsd: job.maxBudgetUsd ?? defaultBudget,
      listing: { memo: { task: oneLine(taskOf(job)), cwd: job.repo ?? brief.root } },
    };
  }

  /** It splits the branch, unless that has been done. */
  async of(ref: DeliveryRef, signal: AbortSignal): Promise<DeliveryPasses> {
    const passes = this.byRun.get(ref.runId) ?? new DeliveryPasses(await this.load(ref, signal));
    this.byRun.set(ref.runId, passes);
    await passes.delivery.batch.repository.pool.create();
    return passes;
  }

  async finishFix(ref: DeliveryRef, { id, pull: index }: FixRef, signal: AbortSignal): Promise<void> {
    const { delivery } = await this.of(ref, signal);
    await delivery.records.refresh();
    const pull = Pull.allOf(delivery, signal)[index];
    if (pull?.record.fix?.id === id) await finishFix(pull);
  }

  async close(request: RequestOf<'closeDelivery'>, signal: AbortSignal): Promise<BatchResult> {
    const { batchId, runId, spend, environmentId } = request;
    const ledger = new Ledger(this.host, batchId);
    const { result } = await this.runOf(ledger, runId);
    const plan = await ledger.store.journal.read(deliveryKeys.plan);
    const records = await new PullRecords(ledger).refresh();
    const pulls = plan ? records.resultsOf(plan) : [];
    const [waiting = 0, failed = 0] = ['waiting', 'failed'].map(
      (one) => pulls.filter(({ state }) => state === one).length,
    );
    const again = `longhaul deliver ${batchId}`;
    const warnings = [
      ...(await ledger.warnings()).slice(0, MAX_WARNINGS),
      ...(result.problem ? [`Nothing was delivered. To deliver the branch as it is: ${again}`] : []),
      ...(waiting > 0 ? [`${plural(waiting, 'pull request')} could not be opened yet. To go on later: ${again}`] : []),
    ];
    const unopened =
      failed > 0 ? `${plural(failed, 'pull request')} could not be opened. To try again: ${again}` : undefined;
    const problem = result.problem ?? request.problem ?? unopened;
    await this.leave(request, { plan, records, problem: result.problem ? undefined : problem }, signal).catch(
      ifRefused,
    );
    await this.host.environments.discard(environmentId ?? (await ledger.plan()).brief.heritage.environmentId);
    this.byRun.delete(runId);
    const isSuccess = result.isSuccess && !problem;
    return { ...result, ...spend, isSuccess, problem, warnings, pull_requests: fitting(pulls, MAX_PULLS_CHARS) };
  }

  /** For `longhaul deliver`. What an earlier run left under way is given up, and what failed in it is tried again. */
  private async reopen(ref: DeliveryRef, signal: AbortSignal): Promise<void> {
    const { batch, options } = await this.branchOf(ref);
    await destinationOf(this.forges, batch.plan, options, batch.repository);
    if (!(await batch.ledger.store.journal.exists(deliveryKeys.plan))) return;
    const { delivery } = await this.of(ref, signal);
    await delivery.records.refresh();
    for (const pull of Pull.allOf(delivery, signal)) {
      await finishFix(pull);
      const { status } = pull.record;
      if (status === 'failed' || status === 'waiting') await pull.update(afterRetry(pull.record));
    }
  }

  private async runOf({ store, batchId }: Ledger, runId: string): Promise<DeliveryRun> {
    const run = await store.journal.read(deliveryKeys.run(runId));
    if (!run) throw new UserError(`The records of ${batchId} are gone.`);
    return run;
  }

  private async branchOf(ref: DeliveryRef): Promise<DeliveredBranch> {
    const { host } = this;
    const ledger = new Ledger(host, ref.batchId);
    const { options } = await this.runOf(ledger, ref.runId);
    const batch = await openBatch(host, ledger, await this.planOf(ledger, ref));
    if (!isIsolated(batch)) throw new UserError('A batch without isolation has no branch.');
    return { batch, sources: new CommitSources(batch), options, runId: ref.runId };
  }

  /** With the environment of whoever asked for this delivery. The hosts of a `repo` each use their own. */
  private async planOf(ledger: Ledger, { environmentId }: DeliveryRef): Promise<BatchPlan> {
    const plan = await ledger.planOn(this.host.queue);
    if (environmentId === undefined || plan.job.repo) return plan;
    return { ...plan, brief: { ...plan.brief, heritage: { ...plan.brief.heritage, environmentId } } };
  }

  private async load(ref: DeliveryRef, signal: AbortSignal): Promise<Delivery> {
    const branch = await this.branchOf(ref);
    const { ledger, plan: batchPlan } = branch.batch;
    const plan = await ledger.store.journal.once(deliveryKeys.plan, () => this.split(branch, signal));
    const briefForFix: Delivery['briefForFix'] = async (current) => {
      // The checkout from which a host of a `repo` reads the project's files went when the batch ended.
      if (batchPlan.job.repo && !existsSync((await this.planOf(ledger, ref)).brief.root))
        await joinBatch(this.host, ref.batchId, current);
      return (await this.planOf(ledger, ref)).brief;
    };
    const openForge: Delivery['openForge'] = () => this.forges.open(plan.url, plan.forge);
    return { ...branch, plan, records: new PullRecords(ledger), openForge, briefForFix };
  }

  private async split(branch: DeliveredBranch, signal: AbortSignal): Promise<DeliveryPlan> {
    const { batch, sources, options } = branch;
    const { forge, base, tip } = await destinationOf(this.forges, batch.plan, options, batch.repository);
    const { commits, earlier } = await sources.undelivered();
    const [start, last] = [commits[0]?.parent ?? tip, commits.at(-1)?.id ?? tip];
    // The user may delete the branch while some of its pull requests still wait.
    await batch.repository.keep(keptName(batch.ledger.batchId), { base: last, commit: last });
    const split = await BranchSplit.of(branch, commits, tip, forge.repository.kind);
    await split.findNeeds(tip, signal);
    const pulls = await split.pulls();
    const { maxFiles = Infinity } = options;
    for (const { title, files } of pulls.filter((pull) => pull.files.length > maxFiles))
      await batch.ledger.warn(
        `"${title}" has ${plural(files.length, 'file')}, more than maxFiles, since they cannot be parted.`,
      );
    signal.throwIfAborted();
    return { url: webUrlOf(forge.repository), forge: forge.repository.kind, base, start, pulls, earlier };
  }

  /** Tells of a problem, since the batch's own notification has gone out. Keeps only the refs that another delivery needs. */
  private async leave(
    ref: DeliveryRef,
    { plan, records, problem }: { plan?: DeliveryPlan; records: PullRecords; problem?: string },
    signal: AbortSignal,
  ): Promise<void> {
    const { batch } = await this.branchOf(ref);
    if (problem && !batch.plan.partOf)
      await notifyOfBatch(batch, { kind: 'batch_end', why: problem }, { key: `${ref.runId}-delivered`, signal });
    const indexes = [...(plan?.pulls.keys() ?? [])];
    const sent = indexes.filter((index) => {
      const record = records.at(index);
      return !record.outbox && (record.status === 'open' || hasBeenClosed(record));
    });
    const names = sent.flatMap((index) => KEPT_COMMITS.map((kind) => keptName(ref.batchId, index, kind)));
    await batch.repository.drop(sent.length === indexes.length ? [...names, keptName(ref.batchId)] : names);
    await surveysOf(batch, signal)?.keepOnly([]);
    await leaveBatch(batch, [], signal);
  }
}

function ifRefused(error: unknown): string {
  if (error instanceof UserError) return error.message;
  throw error;
}

/** For a batch that ended earlier. Whoever delivers it has seen how, so only the delivery can fail now. */
async function resultOf(ledger: Ledger): Promise<BatchResult> {
  const { costUsd = 0 } = (await ledger.store.journal.read(batchKeys.ending)) ?? {};
  return {
    ...NO_SPEND,
    costUsd: (await pullRecordsOf(ledger)).reduce((sum, { fixesUsd }) => sum + fixesUsd, costUsd),
    batch_id: ledger.batchId,
    branch: (await ledger.plan()).branch,
    counts: countsOf((await itemResults(ledger)).map(({ status }) => status)),
    isSuccess: true,
    items: [],
    itemsFile: await keepResults(ledger, 'items'),
  };
}
