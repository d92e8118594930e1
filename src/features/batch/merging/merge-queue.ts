// Lands groups of items on the branch. A group that fails its checks is halved until the item at fault is alone.
import { SessionStore } from '../../../agent/state/session-store';
import type { BatchActivities } from '../../../core/batch-ports';
import type { ItemProgress, ItemRef, Standing } from '../../../core/batch-state';
import { UserError } from '../../../core/errors';
import type { Check, ItemRecord } from '../../../core/item-record';
import { advanceItem, type MergeOutcome } from '../../../core/item-transitions';
import type { Landing } from '../../../platform/checkouts/repository';
import { slug } from '../../../platform/checkouts/slug';
import type { Work } from '../../../platform/git/commits';
import type { Journal } from '../../../platform/store/journal';
import { checksOf, distinct, type JobChecks, verifyOf } from '../checks/job-checks';
import { itemJobOf, progressOf } from '../item/steps';
import { itemOf, messageFor } from '../job/commit-message';
import { type Batch, existingTipOf, isIsolated, type IsolatedBatch, moveBranch } from '../state/batches';
import { batchKeys, type Rejection, type TrialMerge } from '../state/journal-keys';
import { mergeName, placeName } from '../state/ledger';

type MergeRequest = Parameters<BatchActivities['mergeItems']>[0];

interface QueuedItem extends ItemRef {
  readonly record: ItemRecord;
  readonly work: Work;
  readonly checks: Check[];
}

/** Puts a group of items on the branch, as far as the combined tree passes their checks. */
export async function mergeItems(batch: Batch, group: MergeRequest, signal: AbortSignal): Promise<ItemProgress[]> {
  if (!isIsolated(batch)) throw new UserError('A batch without isolation has nothing to merge.');
  const { host, ledger, plan, repository, remote } = batch;
  const { journal } = new SessionStore(host, mergeName(group.batchId, group.term));
  const members = await Promise.all(group.items.map((ref) => queuedItemOf(batch, ref)));
  const landed = await landedEarlier(batch, group, journal);
  const candidates = members.filter(({ index }) => !landed[index]);
  await remote?.obtain(...candidates.map(({ work }) => work.commit));

  const checks = checksOf(batch, signal);
  const outcomes = await mergeGroup({
    key: slug(`group-${group.number}`),
    journal,
    size: candidates.length,
    signal,
    tip: () => existingTipOf(batch),
    land: (position, onto) => land(batch, checks, candidates[position] as QueuedItem, onto),
    async check(commit, positions, key) {
      const included = positions.flatMap((position) => candidates[position] ?? []);
      return checks.firstFailureOn(commit, distinct(included.flatMap((one) => one.checks)), key);
    },
    sign: (commits) => repository.signed(commits),
    move: (from, to) => moveBranch(batch, from, to, group.term),
  });

  const progress: ItemProgress[] = [];
  const mergedRefs: string[] = [];
  for (const member of members) {
    const { index, seq } = member;
    const [next, commit] = [{ index, seq: seq + 1 }, landed[index]];
    const outcome: MergeOutcome = commit
      ? { kind: 'merged', commit }
      : (outcomes[candidates.indexOf(member)] ?? { kind: 'empty' });
    const record = await ledger.write(next, advanceItem(member.record, outcome, itemJobOf(plan, index)).record);
    if (record.standing === 'merged') mergedRefs.push(...refNamesOf(group.batchId, member));
    progress.push(progressOf(plan, next, record as ItemRecord & { standing: Standing }));
  }
  await (remote ?? repository).drop(mergedRefs);
  return progress;
}

/** What the queue needs of the items that wait to be merged together, and of the branch. */
export interface MergeGroup {
  readonly key: string;
  readonly journal: Journal;
  /** How many candidates there are. They are known by their positions. */
  readonly size: number;
  readonly signal?: AbortSignal;
  tip(): Promise<string>;
  land(position: number, onto: string): Promise<Landing>;
  /** Runs the checks of those candidates on the commit. */
  check(commit: string, positions: number[], key: string): Promise<Rejection | undefined>;
  /** The commits as they are to be on the branch, oldest first. */
  sign(commits: Work): Promise<string[]>;
  /** False if someone else has moved the branch. */
  move(from: string, to: string): Promise<boolean>;
}

/**
 * Puts one commit on the branch for each candidate that passes, and says what became of them all, in order. Whatever a
 * step learns from outside is journalled, so a retry takes the same path up to where the last one died.
 */
export async function mergeGroup(group: MergeGroup): Promise<MergeOutcome[]> {
  const { journal, signal } = group;
  /** Candidates are settled strictly in order, so the length of this is the position of the next. */
  const settled: MergeOutcome[] = [];
  let trials = 0;
  // Nothing is recorded after a cancellation, since a check that was cut short has not failed.
  const once: Journal['once'] = (key, step) =>
    journal.once(key, async () => {
      signal?.throwIfAborted();
      const result = await step();
      signal?.throwIfAborted();
      return result;
    });

  async function settle(positions: number[]): Promise<void> {
    const trial = `${group.key}-trial-${trials++}`;
    const [verdictKey, movedKey] = [batchKeys.verdict(trial), batchKeys.branchMoved(trial)];
    const { tip, top, outcomes } = await once(batchKeys.trial(trial), () => trialMerge(group, positions));
    let commits: string[] = [];
    // Release 0.1.0 kept its verdicts elsewhere, and did not sign.
    const isOnBranch = !(await journal.exists(verdictKey)) && (await journal.read(movedKey));
    if (top !== tip && !isOnBranch) {
      // Those merged earlier count, or one could break another's check and still get in.
      const included = [...settled, ...outcomes].flatMap(({ kind }, at) => (kind === 'merged' ? [at] : []));
      const verdict = await once(verdictKey, async () => {
        const rejection = await group.check(top, included, group.key);
        return rejection ? { rejection } : { commits: await group.sign({ base: tip, commit: top }) };
      });
      if ('rejection' in verdict) return bisect(positions, { kind: 'rejected', tip, ...verdict.rejection });
      commits = [...verdict.commits];
      if (!(await once(movedKey, () => group.move(tip, commits.at(-1) ?? top)))) return settle(positions);
    }
    for (const one of outcomes)
      settled.push(one.kind === 'merged' ? { ...one, commit: commits.shift() ?? one.commit } : one);
  }

  async function bisect(positions: number[], rejection: MergeOutcome): Promise<void> {
    if (positions.length === 1) return void settled.push(rejection);
    const half = Math.ceil(positions.length / 2);
    await settle(positions.slice(0, half));
    await settle(positions.slice(half));
  }

  if (group.size > 0) await settle(Array.from({ length: group.size }, (_, position) => position));
  return settled;
}

async function trialMerge(group: MergeGroup, positions: number[]): Promise<TrialMerge> {
  const tip = await group.tip();
  let top = tip;
  const outcomes: MergeOutcome[] = [];
  for (const position of positions) {
    group.signal?.throwIfAborted();
    const landing = await group.land(position, top);
    if ('commit' in landing) {
      top = landing.commit;
      outcomes.push({ kind: 'merged', commit: top });
    } else outcomes.push('conflicts' in landing ? { kind: 'conflict', paths: landing.conflicts } : { kind: 'empty' });
  }
  return { tip, top, outcomes };
}

/** A conflict in generated files alone needs no agent. */
export async function land(
  { repository, plan, ledger }: Pick<IsolatedBatch, 'repository' | 'plan' | 'ledger'>,
  checks: JobChecks,
  { index, work }: { index: number; work: Work },
  onto: string,
): Promise<Landing> {
  const message = messageFor(plan, ledger.batchId, index);
  const landing = await repository.land(work, onto, message);
  if (!('conflicts' in landing) || !landing.conflicts.every((file) => checks.isGenerated(file))) return landing;
  const fields = plan.items[index]?.fields ?? {};
  const made = await checks.regenerate({ base: onto, commit: landing.tree }, landing.conflicts, fields);
  return made && 'work' in made ? repository.land(made.work, onto, message) : landing;
}

function refNamesOf(batchId: string, { index, record: { moves = [] } }: QueuedItem): string[] {
  return Array.from({ length: moves.length + 1 }, (_, count) =>
    placeName(batchId, index, { moves: moves.slice(0, count) }),
  ).flatMap((name) => [name, `${name}-repair`]);
}

/**
 * By item, the commits that are on the branch without this queue's journal knowing: a lead that has been lost pushed
 * them. Once it has been shut out, no more can come.
 */
async function landedEarlier(
  batch: IsolatedBatch,
  group: MergeRequest,
  journal: Journal,
): Promise<Record<number, string | undefined>> {
  const { plan, remote, repository } = batch;
  if (!remote || group.term === 0) return {};
  return journal.once(batchKeys.landedEarlier(group.number), async () => {
    await remote.lead(group.term, plan.base);
    const commits = await repository.log({ base: plan.base, commit: await existingTipOf(batch) });
    const byItem = new Map(commits.map((commit) => [itemOf(commit, plan.runId), commit.id]));
    return Object.fromEntries(group.items.map(({ index }) => [index, byItem.get(index)]));
  });
}

async function queuedItemOf({ ledger, plan }: Pick<Batch, 'ledger' | 'plan'>, ref: ItemRef): Promise<QueuedItem> {
  const record = await ledger.read(ref);
  const fields = plan.items[ref.index]?.fields;
  if (!record?.work || !fields)
    throw new UserError(`The ledger of ${ledger.batchId} has no work for item ${ref.index + 1}.`);
  const checks = distinct([verifyOf(plan.job, fields), ...(record.alsoPasses ?? [])]);
  return { index: ref.index, seq: ref.seq, record, work: record.work, checks };
}
