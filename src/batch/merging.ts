import type { BatchActivities } from '../core/batch-ports';
import type { ItemProgress, ItemRef } from '../core/batch-state';
import { UserError } from '../core/errors';
import { stagesOf } from '../core/job';
import { clip, oneLine } from '../core/text';
import { Session } from '../session/session';
import { digest } from '../store/digest';
import { mergeGroup, type MergeOutcome } from '../workspace/worktrees/merge-queue';
import type { Batch } from './batches';
import { Bench, type Failure, type Script } from './bench';
import type { PlannedItem } from './job/plan';
import { fillShell } from './job/template';
import type { ItemRecord } from './ledger';

type Fields = PlannedItem['fields'];
type Group = Parameters<BatchActivities['mergeItems']>[0];

const MAX_BODY_CHARS = 2000;

export const mergeName = (batchId: string): string => `${batchId}-merge`;

/** Names the run in which an item's check passed. A retry does not run it again, and still needs its log. */
const passKey = (index: number): string => `passed-${index}`;
const verifyKey = (key: string, script: Script): string => `${key}-verify-${digest(script)}`;

/** Puts a group of items on the branch, as far as the combined tree passes their checks. */
export async function mergeItems(
  batch: Batch,
  group: Group,
  signal: AbortSignal,
): Promise<ItemProgress[] | { obstacle: string }> {
  const { host, ledger, plan, repository } = batch;
  if (!repository || !plan.branch) throw new UserError('A batch without isolation has nothing to merge.');
  const session = new Session(host, mergeName(group.batchId));
  const worktree = repository.worktree(session.id);
  const bench = new Bench(session, plan.brief.heritage, worktree.cwd, signal);
  const members = await Promise.all(group.items.map((ref) => memberOf(batch, ref)));

  let outcomes: MergeOutcome<Failure>[];
  try {
    outcomes = await mergeGroup<Failure>({
      repository,
      worktree,
      branch: plan.branch,
      key: `group-${group.number}`,
      journal: session.store.journal,
      candidates: members,
      check: async (key, positions) => {
        const checked = members.filter((_, position) => positions.includes(position));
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
  for (const [position, { index, seq, record, fields }] of members.entries()) {
    const next = { index, seq: seq + 1 };
    const after = recordAfter(record, outcomes[position] ?? { kind: 'empty' }, stagesOf(plan.job).each.length > 0);
    const pass = after.standing === 'merged' && (await session.store.journal.claimOf<string>(passKey(index)));
    const { verify } = plan.job;
    const log = pass && verify ? await bench.logOf(verifyKey(pass, fillShell(verify, fields))) : after.log;
    await ledger.write(next, { ...after, log });
    if (after.standing === 'merged')
      for (const suffix of ['', '-repair']) await repository.drop(`${group.batchId}-item-${index + 1}${suffix}`);
    progress.push({ ...next, standing: after.standing });
  }
  return progress;
}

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
  return { ...ref, record, fields: item.fields, work: record.work, message };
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
