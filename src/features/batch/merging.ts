import { SessionStore } from '../../agent/state/session-store';
import type { BatchActivities } from '../../core/batch-ports';
import type { ItemProgress, ItemRef, Standing } from '../../core/batch-state';
import { UserError } from '../../core/errors';
import type { Check, ItemRecord } from '../../core/item-record';
import { advanceItem, type MergeOutcome } from '../../core/item-transitions';
import type { Fields } from '../../engines/templates/placeholders';
import type { Landing } from '../../platform/checkouts/repository';
import { slug } from '../../platform/checkouts/slug';
import type { Work } from '../../platform/git/commits';
import type { Journal } from '../../platform/store/journal';
import { type Batch, checksOf, isIsolated, type IsolatedBatch, moveBranch, tipOf } from './batches';
import { itemOf, messageFor } from './commits';
import { itemJobOf, progressOf } from './item';
import { distinct, type JobChecks, verifyOf } from './job-checks';
import { mergeName, placeName } from './ledger';

type Group = Parameters<BatchActivities['mergeItems']>[0];

interface Member extends ItemRef {
  readonly record: ItemRecord;
  readonly fields: Fields;
  readonly work: Work;
  readonly checks: Check[];
}

/** Puts a group of items on the branch, as far as the combined tree passes their checks. */
export async function mergeItems(batch: Batch, group: Group, signal: AbortSignal): Promise<ItemProgress[]> {
  if (!isIsolated(batch)) throw new UserError('A batch without isolation has nothing to merge.');
  const { host, ledger, plan, repository, remote } = batch;
  const { journal } = new SessionStore(host, mergeName(group.batchId, group.term));
  const members = await Promise.all(group.items.map((ref) => memberOf(batch, ref)));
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
    land: (position, onto) => land(batch, checks, candidates[position] as Member, onto),
    async check(commit, positions, key) {
      const included = positions.flatMap((position) => candidates[position] ?? []);
      return checks.firstFailureOn(commit, distinct(included.flatMap((one) => one.checks)), key);
    },
    sign: (commits) => repository.signed(commits),
    move: (from, to) => moveBranch(batch, from, to, group.term),
  });

  const progress: ItemProgress[] = [];
  const spent: string[] = [];
  for (const member of members) {
    const { index, seq } = member;
    const [next, commit] = [{ index, seq: seq + 1 }, landed[index]];
    const outcome: MergeOutcome = commit
      ? { kind: 'merged', commit }
      : (outcomes[candidates.indexOf(member)] ?? { kind: 'empty' });
    const record = await ledger.write(next, advanceItem(member.record, outcome, itemJobOf(plan, index)).record);
    if (record.standing === 'merged') spent.push(...refNamesOf(group.batchId, member));
    progress.push(progressOf(plan, next, record as ItemRecord & { standing: Standing }));
  }
  await (remote ?? repository).drop(spent);
  return progress;
}

export async function existingTipOf(batch: IsolatedBatch): Promise<string> {
  const tip = await tipOf(batch);
  if (!tip) throw new UserError(`The branch ${batch.plan.branch} is gone. Create it again.`);
  return tip;
}

/** A conflict in generated files alone needs no agent. */
export async function land(
  { repository, plan, ledger }: IsolatedBatch,
  checks: JobChecks,
  { index, work }: { index: number; work: Work },
  onto: string,
): Promise<Landing> {
  const message = messageFor(plan, ledger.batchId, index);
  const landing = await repository.land(work, onto, message);
  if (!('conflicts' in landing) || !landing.conflicts.every((file) => checks.isGenerated(file))) return landing;
  const made = await checks.regenerate(
    { base: onto, commit: landing.tree },
    landing.conflicts,
    plan.items[index]?.fields ?? {},
  );
  return made && 'work' in made ? repository.land(made.work, onto, message) : landing;
}

function refNamesOf(batchId: string, { index, record: { moves = [] } }: Member): string[] {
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
  group: Group,
  journal: Journal,
): Promise<Record<number, string | undefined>> {
  const { plan, remote, repository } = batch;
  if (!remote || group.term === 0) return {};
  const key = `landed-${group.number}`;
  const known = await journal.resultOf<Record<number, string>>(key);
  if (known) return known;
  await remote.lead(group.term, plan.base);
  const commits = await repository.log({ base: plan.base, commit: await existingTipOf(batch) });
  const byItem = new Map(commits.map((commit) => [itemOf(commit, plan.runId), commit.id]));
  return journal.finish(key, Object.fromEntries(group.items.map(({ index }) => [index, byItem.get(index)])));
}

async function memberOf({ ledger, plan }: Batch, ref: ItemRef): Promise<Member> {
  const record = await ledger.read(ref);
  const fields = plan.items[ref.index]?.fields;
  if (!record?.work || !fields)
    throw new UserError(`The ledger of ${ledger.batchId} has no work for item ${ref.index + 1}.`);
  const checks = distinct([verifyOf(plan.job, fields), ...(record.alsoPasses ?? [])]);
  return { index: ref.index, seq: ref.seq, record, fields, work: record.work, checks };
}

export type Rejection = Omit<Extract<MergeOutcome, { kind: 'rejected' }>, 'kind' | 'tip'>;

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

/** Some candidates, landed one on another from the branch's tip. */
interface Trial {
  readonly tip: string;
  readonly top: string;
  /** What becomes of each if `top` passes. */
  readonly outcomes: MergeOutcome[];
}

/** Puts one commit on the branch for each candidate that passes, and says what became of them all, in order. */
export async function mergeGroup(group: MergeGroup): Promise<MergeOutcome[]> {
  const queue = new MergeQueue(group);
  await queue.settle(Array.from({ length: group.size }, (_, position) => position));
  return queue.outcomes;
}

/** Whatever a step learns from outside is journalled, so a retry takes the same path up to where the last one died. */
class MergeQueue {
  /** Candidates are settled strictly in order, so the length of this is the position of the next. */
  readonly outcomes: MergeOutcome[] = [];
  private trials = 0;

  constructor(private readonly group: MergeGroup) {}

  async settle(positions: number[]): Promise<void> {
    if (positions.length === 0) return;
    const { group } = this;
    const key = `${group.key}-trial-${this.trials++}`;
    const { tip, top, outcomes } = await this.once(key, () => this.land(positions));
    let commits: string[] = [];
    // Release 0.1.0 kept its verdicts elsewhere, and did not sign.
    const isSettled = !(await group.journal.has(`${key}-verdict`)) && (await group.journal.resultOf(`${key}-move`));
    if (top !== tip && !isSettled) {
      // Those merged earlier count, or one could break another's check and still get in.
      const included = [...this.outcomes, ...outcomes].flatMap(({ kind }, at) => (kind === 'merged' ? [at] : []));
      const verdict = await this.once(`${key}-verdict`, async () => {
        const rejection = await group.check(top, included, group.key);
        return rejection ? { rejection } : { commits: await group.sign({ base: tip, commit: top }) };
      });
      if (verdict.rejection) return this.bisect(positions, { kind: 'rejected', tip, ...verdict.rejection });
      commits = [...verdict.commits];
      if (!(await this.once(`${key}-move`, () => group.move(tip, commits.at(-1) ?? top))))
        return this.settle(positions);
    }
    this.outcomes.push(
      ...outcomes.map((one) => (one.kind === 'merged' ? { ...one, commit: commits.shift() ?? one.commit } : one)),
    );
  }

  private async bisect(positions: number[], rejection: MergeOutcome): Promise<void> {
    if (positions.length === 1) return void this.outcomes.push(rejection);
    const half = Math.ceil(positions.length / 2);
    await this.settle(positions.slice(0, half));
    await this.settle(positions.slice(half));
  }

  private async land(positions: number[]): Promise<Trial> {
    const tip = await this.group.tip();
    let top = tip;
    const outcomes: MergeOutcome[] = [];
    for (const position of positions) {
      this.group.signal?.throwIfAborted();
      const landing = await this.group.land(position, top);
      if ('commit' in landing) {
        top = landing.commit;
        outcomes.push({ kind: 'merged', commit: top });
      } else outcomes.push('conflicts' in landing ? { kind: 'conflict', paths: landing.conflicts } : { kind: 'empty' });
    }
    return { tip, top, outcomes };
  }

  private async once<T>(key: string, step: () => Promise<T>): Promise<T> {
    const { journal, signal } = this.group;
    const recorded = await journal.resultOf<T>(key);
    if (recorded !== undefined) return recorded;
    signal?.throwIfAborted();
    const result = await step();
    // A check that was cut short has not failed.
    signal?.throwIfAborted();
    return journal.finish(key, result);
  }
}
