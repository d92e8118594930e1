// Shows what a rehearsal did, and what the whole job would take.
import { isSuccess } from '../../core/batch-progress';
import { UserError } from '../../core/errors';
import { clip, dollars, oneLine, plural, shellWord } from '../../core/text';
import { type Estimate, projectionOf } from '../../features/batch/rehearsal/projection';
import { batchDiff } from '../../features/batch/report/diff';
import { batchKeys } from '../../features/batch/state/journal-keys';
import type { Ledger } from '../../features/batch/state/ledger';
import { bytesUpTo } from '../../platform/files/regular-file';
import { paintDiffLine, painterFor, print, printable, printLine, say } from '../view/terminal';

const MAX_ANSWER_CHARS = 2000;
const MAX_DIFF_BYTES = 1_000_000;

interface Tried {
  readonly item: string;
  readonly status: string;
  readonly isSuccess: boolean;
  readonly costUsd: number;
  readonly diff?: string | undefined;
  readonly answer?: string | undefined;
}

/** Gives the fields for the JSON result. Undefined for any other batch. */
export async function showRehearsal(ledger: Ledger, format: 'text' | 'json'): Promise<object | undefined> {
  const { job, rehearsal } = await ledger.plan();
  if (!rehearsal) return undefined;
  const { of, findings, sampled } = rehearsal;
  const tried = await triedIn(ledger);
  const succeeded = tried.filter((one) => one.isSuccess).length;
  const left = of - succeeded;
  const ending = await ledger.store.journal.read(batchKeys.ending);
  // Failures say nothing of what a success takes.
  const projection =
    succeeded === 0
      ? undefined
      : projectionOf({
          costsUsd: tried.map(({ costUsd }) => costUsd),
          totalUsd: ending?.costUsd ?? 0,
          elapsedMs: await elapsedIn(ledger),
          concurrency: job.concurrency,
          left,
          findingsRatio: findings && sampled ? findings / sampled - succeeded / tried.length : undefined,
        });
  const diff = job.isolation === 'none' ? await diffInPlace(ledger) : undefined;
  if (format === 'json') {
    const diffs = tried.map(({ item, status, costUsd, diff: own }) => ({ item, status, cost_usd: costUsd, diff: own }));
    const whole = { cost_usd: projection?.costUsd, duration_ms: projection?.durationMs };
    return { rehearsal: { of, findings, items: diffs, diff, projection: projection && whole } };
  }

  for (const { item, status, costUsd, diff: own, answer = '' } of tried) {
    print(`\n${oneLine(item)}: ${status}, ${dollars(costUsd)}`);
    await printDiff(own ?? clip(answer, MAX_ANSWER_CHARS));
  }
  if (diff) await printDiff(diff);
  print(`\nRehearsed ${tried.length} of ${plural(of, 'item')}, and ${succeeded} succeeded.`);
  if (!projection) print('That gives nothing to project from.');
  else if (left > 0) {
    print(`The whole job should cost ${range(projection.costUsd, dollars)}, with this rehearsal.`);
    print(`The rest should take ${range(projection.durationMs, roughly)}.`);
    if (findings !== undefined) print('That is for one round. Findings that the fixes uncover come on top.');
    if (typeof job.maxBudgetUsd === 'number' && projection.costUsd.high > job.maxBudgetUsd)
      print(`It may pause at its budget of ${dollars(job.maxBudgetUsd)}.`);
  }
  say(`To go on from here, run the job without --rehearse, or: longhaul batch --retry ${shellWord(ledger.batchId)}`);
  return undefined;
}

async function triedIn(ledger: Ledger): Promise<Tried[]> {
  const { items, job } = await ledger.plan();
  const tried: Tried[] = [];
  for (const [index, { item }] of items.entries()) {
    const end = await ledger.endOf(index);
    if (!end || end.standing === 'skipped') continue;
    const { standing: status, costUsd, diff, answer } = end;
    tried.push({ item, status, isSuccess: isSuccess(status, job.allowUnchanged), costUsd, diff, answer });
  }
  return tried;
}

async function elapsedIn({ store }: Ledger): Promise<number> {
  let [start, end] = [Date.now(), Date.now()];
  for await (const { type, at } of store.events.read()) {
    if (type === 'batch_started') start = at;
    if (type === 'batch_ended') end = at;
  }
  return end - start;
}

/** Such items have no diffs of their own, and the folder has a checkpoint only if the job has a check. */
async function diffInPlace(ledger: Ledger): Promise<string | undefined> {
  try {
    const diff = await bytesUpTo(batchDiff(ledger, process.env), MAX_DIFF_BYTES);
    return diff?.toString() ?? `The diff is long. See it with: longhaul diff ${shellWord(ledger.batchId)}`;
  } catch (error) {
    if (error instanceof UserError) return undefined;
    throw error;
  }
}

async function printDiff(diff: string): Promise<void> {
  const paint = painterFor(process.stdout);
  for (const line of printable(diff).trimEnd().split('\n')) await printLine(paintDiffLine(line, paint));
}

function range({ low, likely, high }: Estimate, show: (value: number) => string): string {
  return `about ${show(likely)} (${show(low)} to ${show(high)})`;
}

function roughly(ms: number): string {
  const minutes = Math.round(ms / 60_000);
  if (minutes < 2) return `${Math.ceil(ms / 1000)}s`;
  return minutes < 120 ? `${minutes}m` : `${Math.round(minutes / 60)}h`;
}
