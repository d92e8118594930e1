// Carries out what `advanceItem` asks for. That function is the item's state machine.
import fs from 'node:fs/promises';
import type { ChildSpec, Conclusion } from '../../../agent/state/child-specs';
import { sessionKeys } from '../../../agent/state/journal-keys';
import { SessionStore } from '../../../agent/state/session-store';
import type { ItemNext, ItemStep, TakenOver, Takeover } from '../../../core/batch-ports';
import { isSuccess, type ItemProgress, type ItemRef, type ItemState } from '../../../core/batch-state';
import { messageOf, Superseded, UserError } from '../../../core/errors';
import { hasEnded, type ItemJob, type ItemOutcome, type ItemRecord, NEW_ITEM } from '../../../core/item-record';
import { advanceItem } from '../../../core/item-transitions';
import { stagesOf } from '../../../core/job';
import { addSpend, NO_SPEND } from '../../../core/spend';
import { oneLine } from '../../../core/text';
import type { CheckFailure } from '../../../engines/checks/verdict';
import { type Fields, fillGlob, fillShell, fillText } from '../../../engines/templates/template';
import { digest } from '../../../platform/files/digest';
import { isStoreFault } from '../../../platform/store/blob-store';
import { failureSignatureOf } from '../checks/failure-groups';
import { type Batch, isIsolated } from '../state/batches';
import { type BatchPlan, itemName, keepResults, type Ledger } from '../state/ledger';
import { familyOf, storedSpendOf } from '../state/stored-spend';
import { InCheckout } from './in-checkout';
import { inPlace, type ItemWorkspace } from './workspace';

const TERMINATED: Conclusion = { reason: 'cancelled', text: 'It was terminated.' };
const MAX_CONTENDED_FILES = 8;
const MAX_INLINE_RESULTS_BYTES = 100_000;
const DENIED =
  'Some items finished after a call of theirs was denied, and the job has no verify. `longhaul log` shows the calls.';
const CLEAN_COPY =
  'Your work is checked in a clean copy of the repository. Nothing that you install, or write to a path that git ignores, is there.';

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
    return { sessionId, seq: next.seq, limits: { maxTurns, tokenTarget, verifyAttempts } };
  }
  if (standing !== 'held' && !record.keptIn) await workspace.release?.();
  if (record.denial && (standing === 'ready' || standing === 'done') && !plan.job.verify) await ledger.warn(DENIED);
  return progressOf(plan, next, record);
}

export function itemJobOf({ job, items }: BatchPlan, index: number): ItemJob {
  return {
    stages: stagesOf(job).each.length,
    hasCodemod: job.codemod !== undefined,
    hasVerify: job.verify !== undefined,
    isIsolated: job.isolation !== 'none',
    gathers: index >= items.length,
  };
}

/** What the workflow is told of a record that is out of the agents' hands. */
export function progressOf({ items }: BatchPlan, { index, seq }: ItemRef, record: ItemRecord): ItemProgress {
  const { standing, reason, log, repair } = record as ItemRecord & { standing: ItemState };
  if (standing === 'repair') {
    const contends = repair?.conflicts.slice(0, MAX_CONTENDED_FILES).map((file) => digest(file).slice(0, 8));
    return { index, seq, standing, contends };
  }
  if (standing !== 'failed' && standing !== 'conflict') return { index, seq, standing };
  const alike = failureSignatureOf({ item: items[index]?.item ?? '', status: standing, reason, log });
  return { index, seq, standing, likeness: { digest: digest(alike), reason: oneLine(reason, 400) } };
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
  let record: ItemRecord = { ...NEW_ITEM, ...before, takenBy: undefined, costUsd };

  let act = (): Promise<ItemOutcome> => latestOutcome(workspace, record, before === undefined);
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

/** What has happened to the item since its last record. */
async function latestOutcome(workspace: ItemWorkspace, record: ItemRecord, isNew: boolean): Promise<ItemOutcome> {
  const { batch, step } = workspace;
  const { host, ledger, plan } = batch;
  if (step.isCancelled) return { kind: 'cancelled' };
  for (const index of (isNew || record.standing === 'moved' ? plan.items[step.index]?.dependsOn : undefined) ?? []) {
    const status = (await ledger.endOf(index))?.standing ?? 'failed';
    if (!isSuccess(status, plan.job.allowUnchanged))
      return { kind: 'blocked', reason: `It depends on ${plan.items[index]?.item}, which ended as ${status}.` };
  }
  const { standing, sessionId = '' } = record;
  if (standing === 'held' && sessionId && workspace.inspect) return workspace.inspect();
  if (standing !== 'in_session') return { kind: 'due' };
  const conclusion = await new SessionStore(host, sessionId).journal.read(sessionKeys.conclusion);
  const ended = { kind: 'session_ended', ...(conclusion ?? TERMINATED) } as const;
  return workspace.inspect?.(ended) ?? ended;
}

/** Stores the spec of an item's next session. One that `resume`s another is told only the `note`. */
async function storeSessionSpec(
  workspace: ItemWorkspace,
  record: ItemRecord,
  { resume, note }: { resume?: string; note?: string },
): Promise<ItemOutcome> {
  const { batch, step } = workspace;
  const item = batch.plan.items[step.index];
  const { job, brief: common, guidance } = batch.plan;
  const { each, gather } = stagesOf(job);
  const stage = item ? each[record.stage] : gather;
  if (!stage) throw new Error('The job has no prompt for an agent.');

  const isLast = item !== undefined && record.stage === each.length - 1;
  const verify = isLast && job.verify ? fillShell(job.verify, item.fields) : undefined;
  const fields = async (): Promise<Fields> =>
    item ? { ...item.fields, previous: record.answer ?? '' } : { results: await resultsOf(batch.ledger) };
  const task = resume ? undefined : fillText(stage.prompt, await fields());
  const { heritage: inherited, options } = common;
  const own = (await workspace.forSession?.(record, isLast)) ?? {};
  const globs = (templates?: string[]): string[] | undefined =>
    item && templates?.map((template) => fillGlob(template, item.fields));
  const advice = [options.appendSystemPrompt, own.item && CLEAN_COPY];
  const spec: ChildSpec = {
    ...common,
    heritage: { ...inherited, variables: { ...inherited.variables, ...own.variables, ...verify?.env } },
    root: workspace.cwd,
    item: own.item,
    resume,
    prompt: resume ? note : [task, guidance?.[step.index], note].filter(Boolean).join('\n\n'),
    command: inherited.lineage.depth === 0 && /^\s*\/[^\s{]+(\s|$)/.test(stage.prompt) ? task : undefined,
    options: {
      ...options,
      model: stage.model ?? options.model,
      jsonSchema: stage.outputSchema,
      judge: isLast ? options.judge : undefined,
      verify: verify?.script,
      protect: globs(job.protect),
      mayEditChecks: globs(job.mayEditChecks),
      testReport: isLast && job.testReport ? fillText(job.testReport, item.fields) : undefined,
      appendSystemPrompt: advice.filter(Boolean).join('\n\n') || undefined,
    },
  };
  // Otherwise a checkpoint from before the end of the last session could pass for the start of this one.
  if (record.sessionId ?? record.work) await workspace.checkpoint?.(record);
  const sessionId = `${workspace.name}-session-${step.seq + 1}`;
  await new SessionStore(batch.host, sessionId).journal.write(sessionKeys.childSpec, spec);
  return { kind: 'briefed', sessionId };
}

/** Too many for a prompt are left in a file that the session may read. */
async function resultsOf(ledger: Ledger): Promise<string> {
  const file = await keepResults(ledger, 'results');
  if ((await fs.stat(file)).size <= MAX_INLINE_RESULTS_BYTES) return (await fs.readFile(file, 'utf8')).trimEnd();
  return `(${(await ledger.plan()).items.length} results, one JSON object a line, in ${file})`;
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
