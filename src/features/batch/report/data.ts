import type { BatchResult, ItemStatus } from '../../../core/batch-api';
import { isSuccess } from '../../../core/batch-state';
import { type Failure, hasEnded, type ItemRecord } from '../../../core/item-record';
import { stagesOf } from '../../../core/job';
import { clip } from '../../../core/text';
import { redacted } from '../../../platform/secrets/redaction';
import { abridged } from '../../../platform/store/failure-lines';
import { batchKeys } from '../state/journal-keys';
import { itemName, itemResults, type Ledger, reasonOf } from '../state/ledger';

/** All that the report shows. Any text in it may come from a user, a model or a command. */
export interface ReportData extends Pick<BatchResult, 'branch' | 'problem' | 'warnings' | 'gathered'> {
  readonly batchId: string;
  readonly link?: string;
  readonly prompt: string;
  readonly cwd: string;
  /** An `unchanged` item is then a success. */
  readonly allowUnchanged?: boolean;
  /** With what belongs to no item, such as a gathering stage. By default, the sum of the items. */
  readonly costUsd?: number;
  readonly items: readonly ReportItem[];
}

/** Its answer, diff and log are cut to a bounded length. The log may hold terminal escapes. */
export interface ReportItem extends Failure, Pick<ItemRecord, 'costUsd' | 'answer' | 'diff' | 'ref'> {
  readonly item: string;
  /** `pending` until it has ended. */
  readonly status: ItemStatus | 'pending';
  /** Into the Temporal Web UI. */
  readonly link?: string;
}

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
    const status = ending ? result.status : record && hasEnded(record) ? record.standing : 'pending';
    const reason = ending ? result.reason : record ? reasonOf(record) : '';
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
    log: take(record?.log, 2, abridged),
    answer: take(record?.answer, 2, clip),
    diff: take(record?.diff, 1, clip),
  };
}
