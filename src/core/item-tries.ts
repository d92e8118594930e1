// An item that has failed may be tried again from the start: by a better model, or with a longer playbook.
import { type FailedTry, type ItemJob, type ItemRecord, NEW_ITEM } from './item-record';
import { MAX_MODELS } from './job';
import { clip } from './text';

const TRY_CHARS = { reason: 1000, log: 2000, diff: 4000 };

/** Undefined unless the job has `models`. */
export function modelOf({ tries = [] }: ItemRecord, { models }: Pick<ItemJob, 'models'>): string | undefined {
  return models?.[tries.length] ?? models?.at(-1);
}

/** An agent has failed it, and nothing of that is in the way of another. */
export function mayDoBetter({ standing, sessionId, isHopeless, keptIn }: ItemRecord, job: ItemJob): boolean {
  const hasFailed =
    standing === 'failed' || standing === 'conflict' || (standing === 'unchanged' && !job.allowUnchanged);
  return hasFailed && sessionId !== undefined && !isHopeless && !keptIn && !job.gathers;
}

export function hasNextModel(record: ItemRecord, job: ItemJob): boolean {
  return mayDoBetter(record, job) && (record.tries?.length ?? 0) + 1 < (job.models?.length ?? 0);
}

/** With the one that has just failed. */
export function triesOf(record: ItemRecord, job: ItemJob): FailedTry[] {
  const { tries = [], reason, log, diff, answer } = record;
  const told = log ?? answer;
  const last = {
    model: modelOf(record, job),
    reason: clip(reason, TRY_CHARS.reason),
    log: told && clip(told, TRY_CHARS.log),
    diff: diff && clip(diff, TRY_CHARS.diff),
  };
  return [...tries, last].slice(-MAX_MODELS);
}

/** What an item keeps when it begins again. */
export function lastingPartOf(record: ItemRecord): Partial<ItemRecord> {
  const { costUsd, moves, alsoPasses, removals, tries, hasHadLastTry } = record;
  return { costUsd, moves, alsoPasses, removals, tries, hasHadLastTry };
}

/** The failed work stays under its ref until other work takes its place. */
export function forNextTry(record: ItemRecord, job: ItemJob): ItemRecord {
  const { ref, reason, host } = record;
  return { ...NEW_ITEM, ...lastingPartOf(record), standing: 'repair', ref, reason, host, tries: triesOf(record, job) };
}
