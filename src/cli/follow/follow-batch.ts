import { setTimeout as sleep } from 'node:timers/promises';
import type { BatchHandle } from '../../client/run-handle';
import type { BatchResult } from '../../core/batch-api';
import { isSuccess } from '../../core/batch-state';
import type { Environment } from '../../core/environment';
import { oneLine } from '../../core/text';
import type { Ledger } from '../../features/batch/ledger';
import { itemResults } from '../../features/batch/results';
import { BatchScreen } from '../view/batch-screen';
import { hasTerminal, print, printJson, say } from '../view/terminal';
import { stillRunning, StallDetector } from './stall-detector';

/** Each look is a query, which is work for the server and a worker. */
const POLL_MS = { drawn: 500, undrawn: 2000 };
const MAX_LISTED = 30;

type Ending = Pick<BatchResult, 'counts' | 'costUsd' | 'isSuccess'> &
  Partial<BatchResult> & { readonly paused?: string };

/** Shows a batch until it ends, or until it pauses with nobody there to see it. */
export async function followBatch(
  batch: BatchHandle,
  ledger: Ledger,
  format: 'text' | 'json',
  env: Environment,
): Promise<void> {
  const screen = new BatchScreen(batch.id, format === 'text');
  process.once('SIGINT', () => {
    screen.tell(stillRunning('batch', batch.id));
    process.exit(130);
  });
  using _vigil = new StallDetector(batch, env, (text) => screen.tell(text));
  const over = new AbortController();
  void (async () => {
    for await (const event of batch.events()) if (event.type === 'notice') screen.notice(event.text);
  })();
  const ending: Ending = await Promise.race([batch.result(), untilPaused(batch, ledger, screen, over.signal)]).finally(
    () => over.abort(),
  );
  screen.clear();

  const items = await itemResults(ledger, ending.paused ? 'ended' : 'all');
  const { job, branch } = await ledger.plan();
  const warnings = [...new Set([...(await ledger.warnings()), ...(ending.warnings ?? [])])];
  for (const warning of warnings) screen.warn(warning);
  if (!ending.isSuccess) process.exitCode = 1;
  if (format === 'json') {
    const { costUsd: total_cost_usd, isEstimate: cost_is_estimate, isSuccess: _, ...rest } = ending;
    await printJson({
      type: 'result',
      is_error: !ending.isSuccess,
      ...rest,
      batch_id: batch.id,
      branch,
      total_cost_usd,
      cost_is_estimate,
      warnings,
      items,
    });
  } else {
    const failures = items.filter(({ status }) => !isSuccess(status, job.allowUnchanged));
    for (const { item, status, reason } of failures.slice(0, MAX_LISTED))
      say(oneLine(`${status}: ${item}. ${reason}`, 300));
    if (failures.length > MAX_LISTED) say(`and ${failures.length - MAX_LISTED} more`);
    if (ending.problem) say(ending.problem);
    if (ending.gathered) print(ending.gathered);
    const totals = Object.entries(ending.counts).flatMap(([status, count]) => (count > 0 ? `${count} ${status}` : []));
    const cost = `$${ending.costUsd.toFixed(2)}${ending.isEstimate ? ' (an estimate)' : ''}`;
    print(`${totals.join(', ') || 'No item ended'}${branch ? `, on ${branch}` : ''}, ${cost}`);
    say(
      `The report: longhaul report ${batch.id}${failures.length > 0 && !ending.paused ? `\nTo try those again: longhaul batch --retry ${batch.id}` : ''}`,
    );
  }
  // The wait for the result would keep the process alive.
  if (ending.paused) process.stdout.write('', () => process.exit());
}

async function untilPaused(
  batch: BatchHandle,
  ledger: Ledger,
  screen: BatchScreen,
  over: AbortSignal,
): Promise<Ending> {
  while (!over.aborted) {
    await sleep(hasTerminal() ? POLL_MS.drawn : POLL_MS.undrawn, undefined, { signal: over });
    // No worker may be there to answer just now.
    const status = await batch.status().catch(() => undefined);
    if (!status || over.aborted) continue;
    screen.show(status, (await ledger.findPlan())?.job.canary);
    const { counts, costUsd, isEstimate, why } = status;
    if (why && !hasTerminal()) return { counts, costUsd, isEstimate, isSuccess: false, paused: why };
  }
  throw over.reason;
}
