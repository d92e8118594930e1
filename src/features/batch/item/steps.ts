// Carries out what `advanceItem` asks for. That function is the item's state machine.
import type { Conclusion } from '../../../agent/state/child-specs';
import { sessionKeys } from '../../../agent/state/journal-keys';
import { SessionStore } from '../../../agent/state/session-store';
import type { ItemStatus } from '../../../core/batch-api';
import type { ItemNext, ItemStep, TakenOver, Takeover } from '../../../core/batch-ports';
import { isSuccess } from '../../../core/batch-progress';
import type { ItemProgress, ItemRef, ItemState } from '../../../core/batch-state';
import { MAX_FAILED_ROUNDS } from '../../../core/campaign';
import { messageOf, Superseded, UserError } from '../../../core/errors';
import { hasEnded, type ItemJob, type ItemOutcome, type ItemRecord, NEW_ITEM } from '../../../core/item-record';
import { advanceItem } from '../../../core/item-transitions';
import { mayDoBetter, triesOf } from '../../../core/item-tries';
import { stagesOf, surveyOf } from '../../../core/job';
import { addSpend, NO_SPEND } from '../../../core/spend';
import { oneLine } from '../../../core/text';
import type { CheckFailure } from '../../../engines/checks/verdict';
import { digest } from '../../../platform/files/digest';
import { isStoreFault } from '../../../platform/store/blob-store';
import { surveysOf } from '../campaign/surveys';
import { failureSignatureOf } from '../checks/failure-groups';
import type { BatchPlan } from '../state/batch-plan';
import { type Batch, isIsolated, tipOf } from '../state/batches';
import { itemName } from '../state/ledger';
import { familyOf, storedSpendOf } from '../state/stored-spend';
import { InCheckout } from './in-checkout';
import { storeSessionSpec } from './session-spec';
import { inPlace, type ItemWorkspace } from './workspace';

const TERMINATED: Conclusion = { reason: 'cancelled', text: 'It was terminated.' };
const MAX_CONTENDED_FILES = 8;
const DENIED =
  'Some items finished after a call of theirs was denied, and the job has no verify. `longhaul log` shows the calls.';

/** One step of an item: all that code can do for it, from its current record until it next needs an agent or a merge. */
export async function runItemStep(batch: Batch, step: ItemStep, signal: AbortSignal): Promise<ItemNext> {
  const { ledger, plan } = batch;
  const next = { index: step.index, seq: step.seq + 1 };
  const before = await ledger.read(step);
  const workspace = workspaceOf(batch, step, before, signal);
  const record = await ledger.once(next, () => recordAfter(workspace, before, signal));
  const { standing, sessionId = '', takenBy } = record;
  if (takenBy || standing === 'moved') throw new UserError('The item has moved to another host.');
  if (standing === 'in_session') {
    const { maxTurns, tokenTarget, verifyAttempts } = plan.job;
    const isLastStage = record.stage + 1 >= stagesOf(plan.job).each.length;
    return { sessionId, seq: next.seq, limits: { maxTurns, tokenTarget, verifyAttempts }, isLastStage };
  }
  if (standing !== 'held' && !record.keptIn) await workspace.release?.();
  if (record.denial && (standing === 'ready' || standing === 'done') && !itemJobOf(plan, step.index).hasVerify)
    await ledger.warn(DENIED);
  return progressOf(plan, next, record);
}

export function itemJobOf({ job, items, followUp }: BatchPlan, index: number): ItemJob {
  return {
    stages: stagesOf(job).each.length,
    hasCodemod: job.codemod !== undefined,
    hasVerify: (job.verify ?? surveyOf(job)) !== undefined,
    verifyAttempts: job.verifyAttempts,
    models: job.models,
    allowUnchanged: job.allowUnchanged,
    followUp,
    isIsolated: job.isolation !== 'none',
    gathers: index >= items.length,
  };
}

/** What the workflow is told of a record that is out of the agents' hands. */
export function progressOf(plan: BatchPlan, { index, seq }: ItemRef, record: ItemRecord): ItemProgress {
  const { standing, reason, log, repair } = record as ItemRecord & { standing: ItemState };
  if (standing === 'repair') {
    const contends = repair?.conflicts.slice(0, MAX_CONTENDED_FILES).map((file) => digest(file).slice(0, 8));
    return { index, seq, standing, contends };
  }
  const hadTrouble = isSuccess(standing as ItemStatus)
    ? (record.hasStumbled ?? record.tries)
    : mayDoBetter(record, itemJobOf(plan, index));
  const hasLesson = hadTrouble && plan.job.lessons !== false && index < plan.items.length;
  const progress = { index, seq, standing, ...(hasLesson && { hasLesson }) };
  if (standing !== 'failed' && standing !== 'conflict') return progress;
  const { item = '', failedRounds } = plan.items[index] ?? {};
  if (failedRounds) return { ...progress, isRepeat: true };
  const alike = failureSignatureOf({ item, status: standing, reason, log });
  return { ...progress, likeness: { digest: digest(alike), reason: oneLine(reason, 400) } };
}

/** For a session that says it is done. `key` names that attempt. */
export async function checkItem(
  batch: Batch,
  ref: ItemRef,
  key: string,
  signal: AbortSignal,
): Promise<CheckFailure | undefined> {
  const record = await batch.ledger.read(ref);
  if (!record || !isIsolated(batch)) throw new UserError(`The ledger has no checkout for item ${ref.index + 1}.`);
  const step = { ...ref, batchId: batch.ledger.batchId, isCancelled: false };
  const failure = await new InCheckout(batch, step, record, signal).check(record, key);
  return failure && { ...failure, log: failure.log ?? '' };
}

export async function checkpointItem(batch: Batch, step: ItemStep, signal: AbortSignal): Promise<void> {
  const record = await batch.ledger.read(step);
  const hasOpened = record?.sessionId && (await new SessionStore(batch.host, record.sessionId).latest.get());
  if (hasOpened) await workspaceOf(batch, step, record, signal).checkpoint?.(record);
}

function workspaceOf(batch: Batch, step: ItemStep, record: ItemRecord | undefined, signal: AbortSignal): ItemWorkspace {
  return isIsolated(batch) ? new InCheckout(batch, step, record, signal) : inPlace(batch, step, signal);
}

/** Does what each transition calls for, until one calls for nothing. */
async function recordAfter(
  workspace: ItemWorkspace,
  before: ItemRecord | undefined,
  signal: AbortSignal,
): Promise<ItemRecord> {
  const { batch, step } = workspace;
  const job = itemJobOf(batch.plan, step.index);
  const costUsd = (before?.costUsd ?? 0) + (step.spentUsd ?? 0);
  const known = before ?? (await earlierTriesOf(batch, step.index));
  let record: ItemRecord = {
    ...NEW_ITEM,
    ...known,
    ...(step.hasStumbled && { hasStumbled: true }),
    takenBy: undefined,
    costUsd,
  };

  let act = (): Promise<ItemOutcome> => latestOutcome(workspace, record, before === undefined, signal);
  for (let isSealing = false; ;) {
    const outcome = await act().catch((error: unknown): ItemOutcome => {
      if (isStoreFault(error) || error instanceof Superseded || signal.aborted) throw error;
      const reason = oneLine(messageOf(error), 500);
      if (!isSealing) return { kind: 'failed', failure: { reason } };
      const keptIn = workspace.checkout?.root;
      const violation = keptIn && `Its work could not be saved, and is left in ${keptIn}: ${reason}`;
      return { kind: 'sealed', keptIn, violation };
    });
    const { record: next, action } = advanceItem(record, outcome, job);
    record = next;
    if (!action) break;
    isSealing = action.kind === 'seal';
    act = () => (action.kind === 'brief' ? storeSessionSpec(workspace, next, action) : workspace[action.kind](next));
  }
  // It may wait for hours, and nothing publishes its files meanwhile.
  if (record.standing === 'held') await workspace.checkpoint?.(record);
  return { ...record, host: batch.host.queue };
}

/** An item that failed in an earlier round goes on with the model that it had come to, and is told what was tried. */
async function earlierTriesOf({ ledger, plan }: Batch, index: number): Promise<Partial<ItemRecord>> {
  const { supersedes, failedRounds = 0 } = plan.items[index] ?? {};
  const end = supersedes === undefined ? undefined : await ledger.endOf(supersedes);
  const job = itemJobOf(plan, index);
  const hasHadLastTry = failedRounds >= MAX_FAILED_ROUNDS || undefined;
  return end && mayDoBetter(end, job) ? { tries: triesOf(end, job), hasHadLastTry } : {};
}

/** By the survey that the last merge made of the branch. None is run for this. */
async function areFindingsGone(batch: Batch, index: number, signal: AbortSignal): Promise<boolean> {
  if (!batch.plan.rounds || !isIsolated(batch)) return false;
  const tip = await tipOf(batch);
  const survey = tip && (await surveysOf(batch, signal)?.known(tip));
  return Boolean(survey && !survey.byItem.has(batch.plan.items[index]?.item ?? ''));
}

/** What has happened to the item since its last record. */
async function latestOutcome(
  workspace: ItemWorkspace,
  record: ItemRecord,
  isNew: boolean,
  signal: AbortSignal,
): Promise<ItemOutcome> {
  const { batch, step } = workspace;
  const { host, ledger, plan } = batch;
  if (step.isCancelled) return { kind: 'cancelled' };
  for (const index of (isNew || record.standing === 'moved' ? plan.items[step.index]?.dependsOn : undefined) ?? []) {
    const status = (await ledger.endOf(index))?.standing ?? 'failed';
    if (!isSuccess(status, plan.job.allowUnchanged))
      return { kind: 'blocked', reason: `It depends on ${plan.items[index]?.item}, which ended as ${status}.` };
  }
  const { standing, sessionId = '' } = record;
  if (!sessionId && !record.work && (await areFindingsGone(batch, step.index, signal))) return { kind: 'needless' };
  if (standing === 'held' && sessionId && workspace.inspect) return workspace.inspect();
  if (standing !== 'in_session') return { kind: 'due' };
  const conclusion = await new SessionStore(host, sessionId).journal.read(sessionKeys.conclusion);
  const ended = { kind: 'session_ended', ...(conclusion ?? TERMINATED) } as const;
  return workspace.inspect?.(ended) ?? ended;
}

/**
 * Takes an item from a host that was lost, by writing its next record. A record can be written once, so whatever that
 * host has to say afterwards is refused. Whatever it said before counts, though the workflow never heard of it.
 */
export async function takeOverItem(batch: Batch, takeover: Takeover): Promise<TakenOver> {
  const { index, seq: known, by, isCancelled } = takeover;
  const { host, ledger, plan, remote } = batch;
  let record = (await ledger.read({ index, seq: known })) ?? NEW_ITEM;
  const { costUsd } = record;
  let spend = NO_SPEND;
  async function takenRecord(): Promise<ItemRecord> {
    const { sessionId } = record;
    const hasOpened = sessionId !== undefined && (await new SessionStore(host, sessionId).latest.get()) !== undefined;
    const published = await remote?.publishedAs(itemName(ledger.batchId, index, record.moves?.length));
    const outcome = { kind: 'host_lost', host: host.queue, hasOpened, published, isCancelled } as const;
    const after = advanceItem(record, outcome, itemJobOf(plan, index)).record;
    return { ...after, takenBy: by, costUsd: costUsd + spend.costUsd };
  }

  for (let seq = known; ; seq += 1) {
    // The host may have been lost between an item's last record and the note that it is the last.
    if (hasEnded(record)) await ledger.write({ index, seq }, record);
    if (hasEnded(record)) return { index, seq, spend, standing: record.standing };
    if (record.standing === 'ready') return { index, seq, spend, standing: 'ready' };
    if (record.takenBy === by) return { index, seq, spend };
    record = await ledger.once({ index, seq: seq + 1 }, takenRecord);
    if (record.standing === 'in_session')
      spend = addSpend(spend, await storedSpendOf(host, await familyOf(host, { id: record.sessionId ?? '' })));
    if (record.takenBy === by && !isCancelled) ledger.store.notify(`Item ${index + 1} has moved: its host was lost.`);
  }
}
