// Lands groups of items on the branch. A group that fails its checks is halved until the item at fault is alone.
import { SessionStore } from '../../../agent/state/session-store';
import type { MergeRequest } from '../../../core/batch-ports';
import type { ItemProgress } from '../../../core/batch-state';
import { UserError } from '../../../core/errors';
import type { BrokenCheck, Failure, MergeOutcome } from '../../../core/item-record';
import { advanceItem } from '../../../core/item-transitions';
import { slug } from '../../../platform/checkouts/pool';
import type { Landing } from '../../../platform/checkouts/repository';
import type { CommitRange } from '../../../platform/git/commits';
import type { Journal } from '../../../platform/store/journal';
import { type Surveys, surveysOf } from '../campaign/surveys';
import { type SurveyRejection, surveyVerdict } from '../campaign/verdict';
import { checksOf, distinctChecks, type JobChecks, verifyOf } from '../checks/job-checks';
import { itemJobOf, progressOf } from '../item/steps';
import { itemOf, messageFor } from '../job/commit-message';
import { type Batch, existingTipOf, isIsolated, type IsolatedBatch } from '../state/batches';
import { batchKeys, type TrialMerge, type TrialVerdict } from '../state/journal-keys';
import { itemName, mergeName } from '../state/ledger';

/** Puts a group of items on the branch, as far as the combined tree passes their checks. */
export async function mergeItems(batch: Batch, group: MergeRequest, signal: AbortSignal): Promise<ItemProgress[]> {
  if (!isIsolated(batch)) throw new UserError('A batch without isolation has nothing to merge.');
  const { host, ledger, plan, repository, remote } = batch;
  const { batchId, term } = group;
  const { journal } = new SessionStore(host, mergeName(batchId, term));
  const members = await Promise.all(
    group.items.map(async ({ index, seq }) => {
      const record = await ledger.read({ index, seq });
      const fields = plan.items[index]?.fields;
      if (!record?.work || !fields) throw new UserError(`The ledger of ${batchId} has no work for item ${index + 1}.`);
      const checks = [verifyOf(plan.job, fields), ...(record.alsoPasses ?? [])];
      return { index, seq, record, work: record.work, checks };
    }),
  );
  const landedKey = batchKeys.landedEarlier(group.number);
  const landed = remote && term > 0 ? await journal.once(landedKey, () => pushedEarlier(batch, group)) : {};
  const candidates = members.filter(({ index }) => !landed[index]);
  await remote?.obtain(...candidates.map(({ work }) => work.commit));

  const checks = checksOf(batch, signal);
  const surveys = surveysOf(batch, signal);
  const outcomes = await mergeGroup({
    key: slug(`group-${group.number}`),
    journal,
    candidates,
    signal,
    tip: () => existingTipOf(batch),
    land: (item, onto) => land(batch, checks, item, onto),
    check: (commit, items, key) =>
      checks.firstFailureOn(commit, distinctChecks(items.flatMap((one) => one.checks)), key),
    survey: surveys && ((trial, items) => surveyVerdict(batch, surveys, trial, items)),
    sign: (commits) => repository.signed(commits),
    move: (from, to) => (remote ?? repository).moveBranch(plan.branch, from, to, term),
  });

  const remaining = surveys && (await remainingAfterMerge(batch, surveys));
  const progress: ItemProgress[] = [];
  const mergedRefs: string[] = [];
  for (const { index, seq, record: before } of members) {
    const [next, commit] = [{ index, seq: seq + 1 }, landed[index]];
    const outcome: MergeOutcome = commit ? { kind: 'merged', commit } : (outcomes.shift() ?? { kind: 'empty' });
    const record = await ledger.write(next, advanceItem(before, outcome, itemJobOf(plan, index)).record);
    for (let moves = 0; record.standing === 'merged' && moves <= (before.moves?.length ?? 0); moves += 1)
      mergedRefs.push(itemName(batchId, index, moves), `${itemName(batchId, index, moves)}-repair`);
    progress.push({ ...progressOf(plan, next, record), remaining });
  }
  await (remote ?? repository).drop(mergedRefs);
  return progress;
}

/** Also forgets the surveys of trials. A later verdict compares with the tip, and with the start of the round. */
async function remainingAfterMerge(batch: IsolatedBatch, surveys: Surveys): Promise<number | undefined> {
  const tip = await existingTipOf(batch);
  await surveys.keepOnly([tip, batch.plan.rounds?.at(-1)?.commit ?? tip]);
  const remaining = (await surveys.known(tip))?.findings.length;
  if (remaining !== undefined) await batch.ledger.noteRemaining(tip, remaining);
  return remaining;
}

/**
 * By item, the commits that are on the branch without this queue's journal knowing: a lead that has been lost pushed
 * them. Once it has been shut out, no more can come.
 */
async function pushedEarlier(batch: IsolatedBatch, group: MergeRequest): Promise<Record<number, string | undefined>> {
  const { plan, remote, repository } = batch;
  await remote?.lead(group.term, plan.base);
  const commits = await repository.log({ base: plan.base, commit: await existingTipOf(batch) });
  const byItem = new Map(commits.map((commit) => [itemOf(commit, plan.runId), commit.id]));
  return Object.fromEntries(group.items.map(({ index }) => [index, byItem.get(index)]));
}

type TrialFailure = Exclude<TrialVerdict, { commits: string[] }>;

/** What the queue needs of the items that wait to be merged together, and of the branch. */
export interface MergeGroup<Candidate> {
  readonly key: string;
  readonly journal: Journal;
  readonly candidates: readonly Candidate[];
  readonly signal?: AbortSignal;
  tip(): Promise<string>;
  land(candidate: Candidate, onto: string): Promise<Landing>;
  /** Runs the checks of those candidates on the commit. */
  check(commit: string, candidates: Candidate[], key: string): Promise<BrokenCheck | undefined>;
  /** In a campaign. `trial` has the work of those candidates on the branch's tip. */
  survey?(trial: CommitRange, candidates: Candidate[]): Promise<SurveyRejection<Candidate> | undefined>;
  /** The commits as they are to be on the branch, oldest first. */
  sign(commits: CommitRange): Promise<string[]>;
  /** False if someone else has moved the branch. */
  move(from: string, to: string): Promise<boolean>;
}

/**
 * Puts one commit on the branch for each candidate that passes, and says what became of them all, in order. Whatever a
 * step learns from outside is journalled, so a retry takes the same path up to where the last one died.
 */
export async function mergeGroup<Candidate>(group: MergeGroup<Candidate>): Promise<MergeOutcome[]> {
  const { journal, candidates, signal } = group;
  const settled = new Map<Candidate, MergeOutcome>();
  let trials = 0;
  // Nothing is recorded after a cancellation, since a check that was cut short has not failed.
  const once: Journal['once'] = (key, step) =>
    journal.once(key, async () => {
      signal?.throwIfAborted();
      const result = await step();
      signal?.throwIfAborted();
      return result;
    });

  async function settle(part: readonly Candidate[]): Promise<void> {
    const trial = `${group.key}-trial-${trials++}`;
    const [verdictKey, movedKey] = [batchKeys.verdict(trial), batchKeys.branchMoved(trial)];
    const { tip, top, outcomes } = await once(batchKeys.trial(trial), () => trialMerge(part));
    let commits: string[] = [];
    // Release 0.1.0 kept its verdicts elsewhere, and did not sign.
    const isOnBranch = !(await journal.exists(verdictKey)) && (await journal.read(movedKey));
    if (top !== tip && !isOnBranch) {
      const landed = part.filter((_, at) => outcomes[at]?.kind === 'merged');
      const verdict = await once(verdictKey, () => verdictOn({ base: tip, commit: top }, landed));
      if (!('commits' in verdict)) return split(part, tip, verdict);
      commits = [...verdict.commits];
      if (!(await once(movedKey, () => group.move(tip, commits.at(-1) ?? top)))) return settle(part);
    }
    for (const [at, candidate] of part.entries()) {
      const one = outcomes[at] ?? { kind: 'empty' };
      settled.set(candidate, one.kind === 'merged' ? { ...one, commit: commits.shift() ?? one.commit } : one);
    }
  }

  async function verdictOn(trial: CommitRange, landed: Candidate[]): Promise<TrialVerdict> {
    const unfixed = await group.survey?.(trial, landed);
    if (unfixed) {
      const culprits = unfixed.culprits.map(([one, failure]): [number, Failure] => [candidates.indexOf(one), failure]);
      return { unfixed: unfixed.failure, culprits };
    }
    // Those merged earlier count, or one could break another's check and still get in.
    const included = candidates.filter((one) => landed.includes(one) || settled.get(one)?.kind === 'merged');
    const rejection = await group.check(trial.commit, included, group.key);
    return rejection ? { rejection } : { commits: await group.sign(trial) };
  }

  /** Takes out those who are known to be at fault, or else tries each half. */
  async function split(part: readonly Candidate[], tip: string, verdict: TrialFailure): Promise<void> {
    const [first] = part;
    if (first !== undefined && part.length === 1) {
      const outcome: MergeOutcome =
        'unfixed' in verdict
          ? { kind: 'unfixed', failure: verdict.unfixed }
          : { kind: 'rejected', tip, ...verdict.rejection };
      return void settled.set(first, outcome);
    }
    for (const [at, failure] of 'culprits' in verdict ? verdict.culprits : [])
      settled.set(candidates[at] as Candidate, { kind: 'unfixed', failure });
    const rest = part.filter((one) => !settled.has(one));
    const half = Math.ceil(part.length / 2);
    for (const next of rest.length < part.length ? [rest] : [part.slice(0, half), part.slice(half)])
      if (next.length > 0) await settle(next);
  }

  async function trialMerge(part: readonly Candidate[]): Promise<TrialMerge> {
    const tip = await group.tip();
    let top = tip;
    const outcomes: MergeOutcome[] = [];
    for (const candidate of part) {
      signal?.throwIfAborted();
      const landing = await group.land(candidate, top);
      if ('commit' in landing) {
        top = landing.commit;
        outcomes.push({ kind: 'merged', commit: top });
      } else outcomes.push('conflicts' in landing ? { kind: 'conflict', paths: landing.conflicts } : { kind: 'empty' });
    }
    return { tip, top, outcomes };
  }

  if (candidates.length > 0) await settle(candidates);
  return candidates.flatMap((one) => settled.get(one) ?? []);
}

/** A conflict in generated files alone needs no agent. */
export async function land(
  { repository, plan, ledger }: IsolatedBatch,
  checks: JobChecks,
  { index, work }: { index: number; work: CommitRange },
  onto: string,
): Promise<Landing> {
  const message = messageFor(plan, ledger.batchId, index);
  const landing = await repository.land(work, onto, message);
  if (!('conflicts' in landing) || !landing.conflicts.every((file) => checks.isGenerated(file))) return landing;
  const fields = plan.items[index]?.fields ?? {};
  const made = await checks.regenerate({ base: onto, commit: landing.tree }, landing.conflicts, fields);
  return made && 'work' in made ? repository.land(made.work, onto, message) : landing;
}
