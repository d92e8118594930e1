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
import { type Batch, checksOf, type IsolatedBatch, isIsolated, moveBranch, tipOf } from './batches';
import { itemOf, messageFor } from './commits';
import { itemJobOf, progressOf } from './item';
import { distinct, type JobChecks, verifyOf } from './job-checks';
import { mergeName, placeName } from './ledger';
import { mergeGroup } from './merge-queue';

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
