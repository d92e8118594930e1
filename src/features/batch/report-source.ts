import { isSuccess } from '../../core/batch-state';
import { hasEnded, type ItemRecord } from '../../core/item-record';
import { stagesOf } from '../../core/job';
import { clip, tail } from '../../core/text';
import { redacted } from '../../platform/secrets/redaction';
import { batchKeys } from './journal-keys';
import { itemName, type Ledger, reasonOf } from './ledger';
import type { ReportData, ReportItem } from './report/data';
import { itemResults } from './results';

/** Of logs, answers and diffs: once for the items that succeeded, and once for the others, which are usually fewer. */
const DETAIL_CHARS = 10_000_000;

/** What the ledger has so far. `linkTo` gives a workflow's page in the Web UI, if there is one. */
export async function reportDataOf(
  ledger: Ledger,
  linkTo: (workflowId: string) => string | undefined,
  detailChars = DETAIL_CHARS,
): Promise<ReportData> {
  const { batchId, store } = ledger;
  const { job, items: planned, brief: spec, branch } = await ledger.plan();
  const ending = await store.journal.read(batchKeys.ending);
  const results = await itemResults(ledger);
  const succeeded = results.map(({ status }) => isSuccess(status, job.allowUnchanged));
  const successes = succeeded.filter(Boolean).length;

  const items: ReportItem[] = [];
  for (const [index, result] of results.entries()) {
    const { record } = await ledger.latestOf(index);
    const { costUsd = 0, baseline, ref, sessionId } = record ?? {};
    const { status, reason } = ending ? result : statusSoFar(record);
    const room = detailChars / (succeeded[index] ? successes : results.length - successes);
    const link = record && linkTo(sessionId ?? itemName(batchId, index));
    items.push({ item: result.item, status, reason, costUsd, baseline, ref, link, ...detailOf(record, room) });
  }
  const { record: gathering } = await ledger.latestOf(planned.length);
  return {
    batchId,
    link: linkTo(batchId),
    prompt: redacted(stagesOf(job).each[0]?.prompt ?? job.codemod ?? '', []),
    cwd: job.repo ?? spec.root,
    branch,
    allowUnchanged: job.allowUnchanged,
    costUsd: ending?.costUsd ?? items.reduce((sum, { costUsd }) => sum + costUsd, gathering?.costUsd ?? 0),
    problem: ending?.problem,
    warnings: await ledger.warnings(),
    gathered: gathering?.answer,
    items,
  };
}

function statusSoFar(record: ItemRecord | undefined): Pick<ReportItem, 'status' | 'reason'> {
  return { status: record && hasEnded(record) ? record.standing : 'pending', reason: record ? reasonOf(record) : '' };
}

/** Each part leaves to the next what it does not need of `room`. */
function detailOf(record: ItemRecord | undefined, room: number): Pick<ReportItem, 'log' | 'answer' | 'diff'> {
  let left = room;
  const take = (text: string | undefined, parts: number, cut: typeof clip): string | undefined => {
    // A slice would keep all of the text that it was cut from in memory.
    const kept = text && Buffer.from(cut(text, Math.floor(left / parts))).toString();
    left -= kept?.length ?? 0;
    return kept;
  };
  return {
    log: take(record?.log, 2, clipStart),
    answer: take(record?.answer, 2, clip),
    diff: take(record?.diff, 1, clip),
  };
}

function clipStart(text: string, length: number): string {
  return text.length > length ? `…${tail(text, length - 1)}` : text;
}
