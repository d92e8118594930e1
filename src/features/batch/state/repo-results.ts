// What came of each repository of a batch with `repos`.
import { sessionKeys } from '../../../agent/state/journal-keys';
import type { BatchResult, RepoResult } from '../../../core/batch-api';
import { NO_ITEMS } from '../../../core/batch-progress';
import type { RepoEnding, RepoPart } from '../../../core/repos';
import { oneLine } from '../../../core/text';
import type { Records } from '../../../platform/store/records';
import type { Ledger } from './ledger';

const CAUSE_CHARS = 1000;

export type RepoRecord = RepoResult & Pick<BatchResult, 'pull_requests' | 'warnings' | 'rounds' | 'left' | 'gathered'>;

const recordsOf = ({ store }: Ledger): Records => store.records('repos');

export function unworked({ repo, batchId }: RepoPart, problem: string, costUsd = 0): RepoRecord {
  return { repo, batch_id: batchId, branch: null, counts: NO_ITEMS, costUsd, isSuccess: false, problem };
}

export async function keepRepoEnding(ledger: Ledger, { part, result, costUsd }: RepoEnding): Promise<void> {
  const { store } = ledger;
  const refusal = result ? undefined : await store.of(part.batchId).journal.read(sessionKeys.conclusion);
  const cause = refusal?.text.replace(/^repo: /, '') ?? 'Its batch was stopped before it could finish.';
  const record: RepoRecord = result ? { ...result, repo: part.repo } : unworked(part, cause, costUsd);
  const { created } = await recordsOf(ledger).create(keyOf(part), record);
  if (created && record.problem) store.notify(`${part.repo}: ${oneLine(record.problem, CAUSE_CHARS)}`);
}

export function repoRecordOf(ledger: Ledger, part: RepoPart): Promise<RepoRecord | undefined> {
  return recordsOf(ledger).read(keyOf(part));
}

/** Of those that have ended or were refused, in the job's order. */
export async function repoResults(ledger: Ledger): Promise<RepoResult[]> {
  const results: RepoResult[] = [];
  for (const part of (await ledger.plan()).parts ?? []) {
    const record = await repoRecordOf(ledger, part);
    if (record) results.push(repoResultOf(record));
  }
  return results;
}

export function repoResultOf(record: RepoRecord): RepoResult {
  const { repo, batch_id, branch, counts, costUsd, isSuccess, problem, remaining } = record;
  return { repo, batch_id, branch, counts, costUsd, isSuccess, problem, remaining };
}

/** The number with which its id ends. The rest may be any text. */
const keyOf = ({ batchId }: RepoPart): string => batchId.slice(batchId.lastIndexOf('-') + 1);
