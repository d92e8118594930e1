import type { ItemStatus } from '../../../core/batch-api';
import { isSuccess } from '../../../core/batch-state';
import { hasEnded, type ItemRecord } from '../../../core/item-record';
import { stagesOf } from '../../../core/job';
import { clip, tail } from '../../../core/text';
import { redacted } from '../../../platform/secrets/redaction';
import { batchKeys } from '../state/journal-keys';
import { itemName, itemResults, type Ledger, reasonOf } from '../state/ledger';

/** All that the report shows. Any text in it may come from a user, a model or a command. */
export interface ReportData {
  readonly batchId: string;
  readonly link?: string;
  readonly prompt: string;
  readonly cwd: string;
  readonly branch: string | null;
  /** An `unchanged` item is then a success. */
  readonly allowUnchanged?: boolean;
  /** With what belongs to no item, such as a gathering stage. By default, the sum of the items. */
  readonly costUsd?: number;
  /** What went wrong apart from the items, such as the final check. */
  readonly problem?: string;
  /** What the user should know, though it failed nothing. */
  readonly warnings?: readonly string[];
  readonly gathered?: string;
  readonly items: readonly ReportItem[];
}

export interface ReportItem {
  readonly item: string;
  /** `pending` until it has ended. */
  readonly status: ItemStatus | 'pending';
  /** One or two sentences. It may hold the item's own text, paths and numbers. */
  readonly reason: string;
  /** Whether `verify` passed before any work was done. */
  readonly baseline?: 'passing' | 'failing';
  readonly costUsd: number;
  /** The agent's last words. */
  readonly answer?: string;
  /** A unified diff, already cut to a bounded length. */
  readonly diff?: string;
  /** The output of the last check, already cut to a bounded length. It may hold terminal escapes. */
  readonly log?: string;
  /** The git ref that holds work that was not merged. */
  readonly ref?: string;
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
