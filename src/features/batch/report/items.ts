// Each item as the report shows it: how its latest attempt stands, and what came before.
import type { ItemStatus } from '../../../core/batch-api';
import { isSuccess } from '../../../core/batch-progress';
import type { Failure } from '../../../core/item-record';
import { modelOf } from '../../../core/item-tries';
import { clip } from '../../../core/text';
import { fillShell, fillText, withValuesShown } from '../../../engines/templates/template';
import { redacted } from '../../../platform/secrets/redaction';
import { identityOfItem } from '../job/order';
import { itemName } from '../state/ledger';
import { type ItemAttempt, mapTogether, type StoredBatch } from './attempts';
import { detailOf, type ItemDetail } from './item-detail';

const CHECK_CHARS = 500;
const CLEARED = 'Its findings are gone, through other work.';

export interface ReportItem extends ItemDetail, Pick<Failure, 'reason' | 'baseline'> {
  readonly item: string;
  readonly repo?: string;
  /** `pending` until it has ended. In a campaign, one that fell short is `cleared` if it has no findings all the same. */
  readonly status: ItemStatus | 'pending' | 'cleared';
  /** Of all its attempts. */
  readonly costUsd: number;
  /** Which retry, round and model this was, as far as there is more than one. */
  readonly label?: string;
  readonly check?: string;
  /** How many it has left, once its campaign has ended. */
  readonly findings?: number;
  /** Into the Temporal Web UI. */
  readonly link?: string;
  readonly earlier?: readonly EarlierTry[];
}

export interface EarlierTry extends ItemDetail, Pick<ItemAttempt, 'status' | 'reason'> {
  readonly label: string;
}

interface ItemSources {
  /** The one that has the last word on each repository. */
  readonly latest: readonly StoredBatch[];
  readonly linkTo: (workflowId: string) => string | undefined;
  /** Of logs, answers and diffs: once for the attempts that succeeded, and once for the others, which are usually fewer. */
  readonly detailChars: number;
}

export const hasPassed = ({ status, batch }: ItemAttempt): boolean =>
  status !== 'pending' && isSuccess(status, batch.plan.job.allowUnchanged);

export async function reportItemsOf(byItem: readonly ItemAttempt[][], sources: ItemSources): Promise<ReportItem[]> {
  const all = byItem.flat();
  const passes = all.filter(hasPassed).length;
  const roomOf = (attempt: ItemAttempt): number =>
    sources.detailChars / (hasPassed(attempt) ? passes : all.length - passes);
  const items = await mapTogether(byItem, async (attempts) => {
    let item: ReportItem | undefined;
    for (const attempt of attempts) item = await after(item, attempt, roomOf(attempt), sources.linkTo);
    return item ?? [];
  });
  return sources.latest.reduce(withWhatIsLeft, items.flat());
}

async function after(
  before: ReportItem | undefined,
  attempt: ItemAttempt,
  room: number,
  linkTo: ItemSources['linkTo'],
): Promise<ReportItem> {
  const { batch, planned, index, seq, status, costUsd } = attempt;
  const { ledger, plan, repo } = batch;
  const { verify } = plan.job;
  const record = await ledger.read({ index, seq });
  const tries = record?.tries ?? [];
  // Each try has at most half as much room as the one that counts.
  const share = room / (tries.length + 2);
  const values = verify === undefined ? {} : fillShell(verify, planned.fields).env;
  const shown = (reason: string): string => withValuesShown(reason, values);
  const earlier: EarlierTry[] = [
    ...(before?.earlier ?? []),
    ...(before ? [asEarlier(before)] : []),
    ...tries.map(({ model, reason, ...detail }) => ({
      ...detailOf(detail, share),
      label: labelOf(attempt, model) || 'A try',
      status: 'failed' as const,
      reason: shown(reason),
    })),
  ];
  return {
    ...(record && detailOf(record, 2 * share)),
    item: planned.item,
    repo,
    status,
    mergedBy: status === 'merged' ? ledger.batchId : undefined,
    reason: shown(attempt.reason),
    baseline: record?.baseline,
    costUsd: (before?.costUsd ?? 0) + costUsd,
    label: labelOf(attempt, record?.sessionId && modelOf(record, plan.job)),
    check: verify && clip(redacted(fillText(verify, planned.fields), []), CHECK_CHARS),
    link: record && linkTo(record.sessionId ?? itemName(ledger.batchId, index)),
    earlier,
  };
}

/** Its ref is left out, since a later attempt's work may have taken its place. */
function asEarlier(item: ReportItem): EarlierTry {
  const { label, status, reason, log, answer, diff, cut, mergedBy } = item;
  const detail = { log, answer, diff, cut, mergedBy };
  return { ...detail, label: label || 'At first', status: status === 'cleared' ? 'done' : status, reason };
}

function labelOf({ batch: { ledger, plan }, planned: { round } }: ItemAttempt, model: string | undefined): string {
  const isOneOfSeveral = (plan.rounds?.length ?? 0) > 1;
  return [plan.earlier && `in ${ledger.batchId}`, isOneOfSeveral && `round ${round}`, model].filter(Boolean).join(', ');
}

/** The last survey of a campaign says which items still matter, and may name some that no round has had. */
function withWhatIsLeft(items: ReportItem[], { plan, ending, repo }: StoredBatch): ReportItem[] {
  const { leftByItem = [], remaining } = ending?.campaign ?? {};
  if (leftByItem.length === 0 && remaining !== 0) return items;
  const unlisted = new Map(leftByItem.map(([item, findings]) => [identityOfItem(item), { item, findings }]));
  const known = items.map((one): ReportItem => {
    if (one.repo !== repo) return one;
    const findings = unlisted.get(identityOfItem(one.item))?.findings;
    unlisted.delete(identityOfItem(one.item));
    if (findings || one.status === 'merged' || one.status === 'done') return { ...one, findings };
    const earlier = [...(one.earlier ?? []), asEarlier(one)];
    return { item: one.item, repo, status: 'cleared', reason: CLEARED, costUsd: one.costUsd, link: one.link, earlier };
  });
  const fresh = plan.rehearsal ? [] : [...unlisted.values()];
  return [
    ...known,
    ...fresh.map((left): ReportItem => ({
      ...left,
      repo,
      status: 'skipped',
      reason: 'No agent has had its findings yet.',
      costUsd: 0,
    })),
  ];
}
