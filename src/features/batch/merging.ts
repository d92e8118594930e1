import type { BatchActivities } from '../../core/batch-ports';
import type { ItemProgress, ItemRef } from '../../core/batch-state';
import { UserError } from '../../core/errors';
import { stagesOf } from '../../core/job';
import { clip, oneLine } from '../../core/text';
import { Session } from '../../session/session';
import { digest } from '../../store/digest';
import { mergeGroup, type MergeOutcome, type Target } from './merge-queue';
import type { Remote } from '../../platform/git/remote';
import type { Repository } from '../../platform/git/repository';
import type { Batch } from './batches';
import { Bench, type Failure, type Script } from './bench';
import type { PlannedItem } from './job/plan';
import { fillShell } from './job/template';
import { type BatchPlan, type ItemRecord, placeName } from './ledger';

type Fields = PlannedItem['fields'];
type Group = Parameters<BatchActivities['mergeItems']>[0];

const MAX_BODY_CHARS = 2000;

const ITEM_TRAILER = 'Longhaul-Item';

/** A new lead starts afresh, since what the last one journalled names commits that only it had. */
export const mergeName = (batchId: string, term = 0): string => `${batchId}-merge${term > 0 ? `-${term}` : ''}`;

/** Names the run in which an item's check passed. A retry does not run it again, and still needs its log. */
const passKey = (index: number): string => `passed-${index}`;
const verifyKey = (key: string, script: Script): string => `${key}-verify-${digest(script)}`;

/** Puts a group of items on the branch, as far as the combined tree passes their checks. */
export async function mergeItems(
  batch: Batch,
  group: Group,
  signal: AbortSignal,
): Promise<ItemProgress[] | { obstacle: string }> {
  const { host, ledger, plan, repository, remote } = batch;
  const { branch } = plan;
  if (!repository || !branch) throw new UserError('A batch without isolation has nothing to merge.');
  const session = new Session(host, mergeName(group.batchId, group.term));
  const worktree = repository.worktree(session.id);
  const bench = new Bench(session, plan.brief.heritage, worktree.cwd, signal);
  const members = await Promise.all(group.items.map((ref) => memberOf(batch, ref)));

  const landed = await landedEarlier(batch, group, session);
  const candidates = members.filter(({ index }) => !landed[index]);
  await remote?.obtain(...candidates.map(({ work }) => work.commit));

  let outcomes: MergeOutcome<Failure>[];
  try {
    outcomes = await mergeGroup<Failure>({
      repository: remote ? landingOn(remote, repository, group.term) : repository,
      worktree,
      branch,
      key: `group-${group.number}`,
      journal: session.store.journal,
      candidates,
      check: async (key, positions) => {
        const checked = candidates.filter((_, position) => positions.includes(position));
        const failure = await check(
          batch,
          bench,
          key,
          checked.map(({ fields }) => fields),
        );
        // A late attempt would end the checks of a later trial.
        await worktree.alone(async () => {
          if (await session.store.journal.has(`${key}-cleared`)) return;
          await bench.clear();
          await session.store.journal.claim(`${key}-cleared`, true);
        });
        if (!failure) await Promise.all(checked.map(({ index }) => session.store.journal.claim(passKey(index), key)));
        return failure;
      },
      signal,
    });
  } catch (error) {
    if (error instanceof UserError) return { obstacle: error.message };
    throw error;
  }

  const progress: ItemProgress[] = [];
  const spent: string[] = [];
  for (const member of members) {
    const { index, seq, record, fields } = member;
    const next = { index, seq: seq + 1 };
    const commit = landed[index];
    const outcome = commit ? ({ kind: 'merged', commit } as const) : outcomes[candidates.indexOf(member)];
    const after = recordAfter(record, outcome ?? { kind: 'empty' }, stagesOf(plan.job).each.length > 0);
    const pass = after.standing === 'merged' && (await session.store.journal.claimOf<string>(passKey(index)));
    const { verify } = plan.job;
    const log = pass && verify ? await bench.logOf(verifyKey(pass, fillShell(verify, fields))) : after.log;
    await ledger.write(next, { ...after, log });
    if (after.standing === 'merged') spent.push(...refNamesOf(group.batchId, member));
    progress.push({ ...next, standing: after.standing });
  }
  if (remote) await remote.drop(spent);
  else for (const name of spent) await repository.drop(name);
  return progress;
}

function refNamesOf(batchId: string, { index, record: { moves = [] } }: Member): string[] {
  return Array.from({ length: moves.length + 1 }, (_, count) =>
    placeName(batchId, index, { moves: moves.slice(0, count) }),
  ).flatMap((name) => [name, `${name}-repair`]);
}

function landingOn(remote: Remote, clone: Repository, term: number): Target {
  return {
    land: (...args) => clone.land(...args),
    tipOf: (branch) => remote.tipOf(branch),
    moveBranch: (branch, from, to) => remote.moveBranch(branch, from, to, term),
  };
}

/** By item, the commits that a lead pushed before it was lost. Once it has been shut out, no more can come. */
async function landedEarlier(
  { plan, remote }: Batch,
  group: Group,
  { store }: Session,
): Promise<Record<number, string | undefined>> {
  const { branch, base } = plan;
  if (!remote || !branch || !base || group.term === 0) return {};
  const key = `landed-${group.number}`;
  const known = await store.journal.resultOf<Record<number, string>>(key);
  if (known) return known;
  await remote.lead(group.term, base);
  const commits = await remote.commitsBy(ITEM_TRAILER, branch, base);
  return store.journal.finish(
    key,
    Object.fromEntries(group.items.map(({ index }) => [index, commits.get(markOf(plan, index))])),
  );
}

const markOf = ({ runId }: BatchPlan, index: number): string => `${digest(runId).slice(0, 8)}/${index + 1}`;

interface Member extends ItemRef {
  readonly record: ItemRecord;
  readonly fields: Fields;
  readonly work: NonNullable<ItemRecord['work']>;
  readonly message: string;
}

async function memberOf({ ledger, plan }: Batch, ref: ItemRef): Promise<Member> {
  const record = await ledger.read(ref);
  const item = plan.items[ref.index];
  if (!record?.work || !item)
    throw new UserError(`The ledger of ${ledger.batchId} has no work for item ${ref.index + 1}.`);
  const message = `${oneLine(item.item, 72)}\n\n${clip(record.answer ?? '', MAX_BODY_CHARS).replaceAll('\0', '')}\n\nLonghaul-Batch: ${oneLine(ledger.batchId)}`;
  const mark = plan.job.repo ? `\n${ITEM_TRAILER}: ${markOf(plan, ref.index)}` : '';
  return { ...ref, record, fields: item.fields, work: record.work, message: message + mark };
}

/** Items whose commands are the same share one run. Set-ups write, so they take turns; checks run side by side. */
async function check(
  { plan: { job } }: Batch,
  bench: Bench,
  key: string,
  items: Fields[],
): Promise<Failure | undefined> {
  const distinct = (template: string | undefined): Script[] => {
    const scripts = template && job.verify ? items.map((fields) => fillShell(template, fields)) : [];
    return [...new Map(scripts.map((script) => [digest(script), script])).values()];
  };
  let failure: Failure | undefined;
  for (const script of distinct(job.setup))
    failure ??= await bench.run('setup', `${key}-setup-${digest(script)}`, script);
  const checks = distinct(job.verify);
  while (!failure && checks.length > 0) {
    const running = checks
      .splice(0, job.concurrency)
      .map((script) => bench.run('verify', verifyKey(key, script), script));
    failure = (await Promise.all(running)).find(Boolean);
  }
  return failure;
}

function recordAfter(
  record: ItemRecord,
  outcome: MergeOutcome<Failure>,
  hasAgent: boolean,
): ItemRecord & Pick<ItemProgress, 'standing'> {
  const mayRepair = hasAgent && !record.repair;
  switch (outcome.kind) {
    case 'merged':
      return {
        ...record,
        standing: 'merged',
        reason: `Merged as ${outcome.commit.slice(0, 12)}.`,
        ref: undefined,
        log: undefined,
      };
    case 'empty':
      return { ...record, standing: 'unchanged', reason: 'The branch already had this change.' };
    case 'conflict':
      return {
        ...record,
        standing: mayRepair ? 'repair' : 'conflict',
        reason: `It conflicts with merged work in ${oneLine(outcome.paths.join(', '), 300)}.`,
      };
    case 'failed':
      return {
        ...record,
        standing: mayRepair ? 'repair' : 'failed',
        reason: `Together with the merged work, ${outcome.failure.reason}`,
        log: outcome.failure.log,
      };
  }
}
