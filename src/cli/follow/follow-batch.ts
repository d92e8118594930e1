import { setTimeout as sleep } from 'node:timers/promises';
import type { BatchHandle } from '../../client/run-handle';
import type { PendingApproval } from '../../core/approvals';
import type { BatchResult, BatchStatus, ItemResult } from '../../core/batch-api';
import { endedIn, isSuccess, totalsOf } from '../../core/batch-progress';
import { deliveryProgressOf, deliveryTotalsOf } from '../../core/delivery';
import { firstOf, oneLine, plural, shellWord } from '../../core/text';
import { leftInRound } from '../../features/batch/campaign/items-left';
import { itemResults } from '../../features/batch/state/item-results';
import { batchKeys } from '../../features/batch/state/journal-keys';
import { Ledger } from '../../features/batch/state/ledger';
import { pullRequestsOf } from '../../features/delivery/delivery-store';
import { plainText } from '../../platform/commands/plain-output';
import { storageIn } from '../../platform/store/storage';
import { describeApproval } from '../view/approval';
import { progressLine } from '../view/progress-line';
import { hasTerminal } from '../view/prompt';
import { print, printJson, say } from '../view/terminal';
import { PLANNING } from './detach';
import { exitOnInterrupt, StallDetector } from './stall-detector';

/** Each look is a query, which is work for the server and a worker. */
const POLL_MS = { drawn: 500, undrawn: 2000 };
const MAX_LISTED = 30;
const LINE_CHARS = 300;
/** Without a terminal, progress is a line now and then. */
const LOG_EVERY_MS = 30_000;
/** Planning that is over sooner needs no comment. */
const NOTABLE_PLANNING_MS = 2000;

type FollowedEnding = Pick<BatchResult, 'counts' | 'costUsd' | 'isSuccess'> &
  Partial<BatchResult> & { readonly paused?: string };

/**
 * Shows a batch until it ends, or until it pauses with nobody there to see it. `afterEnd` runs before the result of one
 * that has ended is printed, and gives further fields for it.
 */
export async function followBatch(
  batch: BatchHandle,
  format: 'text' | 'json',
  afterEnd?: () => Promise<object | undefined>,
): Promise<void> {
  const ledger = new Ledger(storageIn(process.env), batch.id);
  const screen = new BatchScreen(batch.id, format === 'text');
  exitOnInterrupt('batch', batch.id, (text) => screen.tell(text));
  using stalls = new StallDetector(batch, (text) => screen.tell(text));
  const over = new AbortController();
  void (async () => {
    for await (const event of batch.events()) if (event.type === 'notice') screen.notice(event.text);
  })();
  const ending: FollowedEnding = await Promise.race([
    batch.result(),
    untilPaused(batch, ledger, screen, stalls, over.signal),
  ]).finally(() => over.abort());
  screen.clear();

  const items = await itemResults(ledger, ending.paused ? 'ended' : 'all');
  const { job, branch } = await ledger.plan();
  const warnings = [...new Set([...(await ledger.warnings()), ...(ending.warnings ?? [])])];
  for (const warning of warnings) screen.warn(warning);
  const pulls = ending.pull_requests ?? (await pullRequestsOf(ledger));
  const more = ending.paused ? undefined : await afterEnd?.();
  if (!ending.isSuccess) process.exitCode = 1;
  if (format === 'json') {
    const { costUsd: total_cost_usd, isEstimate: cost_is_estimate, isSuccess: _, rounds, repos, ...rest } = ending;
    await printJson({
      type: 'result',
      is_error: !ending.isSuccess,
      ...rest,
      rounds: rounds?.map(({ costUsd, ...round }) => ({ ...round, cost_usd: costUsd })),
      repos: repos?.map(({ costUsd, isSuccess, ...repo }) => ({ ...repo, cost_usd: costUsd, is_error: !isSuccess })),
      pull_requests: pulls,
      batch_id: batch.id,
      branch,
      total_cost_usd,
      cost_is_estimate,
      warnings,
      items,
      ...more,
    });
  } else {
    const failures = items.filter(({ status }) => !isSuccess(status, job.allowUnchanged));
    printEnding(batch.id, { ...ending, branch, pull_requests: pulls }, failures, await rehearsalCost(ledger));
  }
  // The wait for the result would keep the process alive.
  if (ending.paused) process.stdout.write('', () => process.exit());
}

/** The counts include what its rehearsals did, but the batch's own cost does not. */
async function rehearsalCost(ledger: Ledger): Promise<number> {
  const rehearsal = await ledger.rehearsal();
  if (!rehearsal) return 0;
  return ((await rehearsal.store.journal.read(batchKeys.ending))?.costUsd ?? 0) + (await rehearsalCost(rehearsal));
}

/** A campaign is judged by what is left, so its failed items are named only there. */
function printEnding(id: string, ending: FollowedEnding, failures: readonly ItemResult[], rehearsalUsd: number): void {
  const { counts, branch, problem, left, gathered, rounds = [], remaining, pull_requests: pulls = [], repos } = ending;
  const named = left !== undefined || remaining === 0 ? [] : failures;
  const lines = named.map(({ repo, item, status, reason }) =>
    oneLine(`${status}: ${repo ? `${repo} ` : ''}${item}. ${reason}`, LINE_CHARS),
  );
  for (const line of [...firstOf(lines, MAX_LISTED), left, problem]) if (line) say(plainText(line));
  if (gathered) print(gathered);
  const cost = `$${ending.costUsd.toFixed(2)}${ending.isEstimate ? ' (an estimate)' : ''}`;
  const earlier = rehearsalUsd > 0 ? `, plus $${rehearsalUsd.toFixed(2)} for the rehearsal` : '';
  print(`${totalsOf(counts) || 'No item ended'}${branch ? `, on ${branch}` : ''}, ${cost}${earlier}`);
  if (remaining !== undefined)
    print(
      `${plural(remaining, 'finding')} left${rounds.length > 0 ? `, of ${rounds[0]?.findings} at the start, after ${plural(rounds.length, 'round')}` : ''}`,
    );
  const listed = pulls.map(({ state, url, title, reason }) =>
    oneLine(`${state}: ${url ?? title} ${reason ?? ''}`, LINE_CHARS),
  );
  for (const line of firstOf(listed, MAX_LISTED)) print(line);
  if (pulls.length > 0) print(deliveryTotalsOf(deliveryProgressOf(pulls)));
  say(`The report: longhaul report ${shellWord(id)}`);
  const canRetry = named.length > 0 || Boolean(remaining) || repos?.some((repo) => !repo.isSuccess);
  if (canRetry && !ending.paused) say(`To try those again: longhaul batch --retry ${shellWord(id)}`);
}

async function untilPaused(
  batch: BatchHandle,
  ledger: Ledger,
  screen: BatchScreen,
  stalls: StallDetector,
  over: AbortSignal,
): Promise<FollowedEnding> {
  const pollMs = hasTerminal() ? POLL_MS.drawn : POLL_MS.undrawn;
  let told: string | undefined;
  while (!over.aborted) {
    await sleep(pollMs, undefined, { signal: over });
    // No worker may be there to answer just now.
    const status = await batch.status().catch(() => undefined);
    if (!status || over.aborted) continue;
    stalls.heard(pollMs);
    screen.show(status, (await ledger.findPlan())?.job.canary);
    const { counts, costUsd, isEstimate, rounds, remaining, why } = status;
    const left = why && why !== told && remaining ? await leftInRound(ledger) : undefined;
    told = why;
    if (why && !hasTerminal())
      return { counts, costUsd, isEstimate, rounds, remaining, left, isSuccess: false, paused: why };
    if (left) screen.tell(plainText(left));
  }
  throw over.reason;
}

/** A batch's progress and news, on stderr. */
class BatchScreen {
  private readonly told = new Set<string>();
  private readonly notices = new Set<string>();
  private readonly warnings = new Set<string>();
  private pausedFor: string | undefined;
  private lastLine = '';
  private readonly startedAt = Date.now();
  private loggedAt = Date.now();

  constructor(
    private readonly id: string,
    private readonly showsProgress: boolean,
  ) {}

  show(status: BatchStatus, canary = Infinity): void {
    const { id } = this;
    const { why, projection, pendingApprovals, counts } = status;
    if (projection && endedIn(counts) >= canary) {
      const finish = new Date(projection.finishAt).toLocaleString();
      const cost = projection.costUsd.toFixed(2);
      this.tellOnce('canary', `At the canary's rate, the batch costs $${cost} and ends by ${finish}.`);
    }
    const ways = `Go on with \`longhaul resume ${id}\`, or raise a limit with \`longhaul limits ${id}\`.`;
    if (why && why !== this.pausedFor) this.tell(`Paused. ${why} ${ways}`);
    this.pausedFor = why;
    for (const approval of pendingApprovals) this.showApproval(approval);
    for (const refusal of status.refusedSignals)
      this.tellOnce(refusal, `A signal was refused, and did nothing. ${refusal}`);
    if (!this.showsProgress) return;
    if (status.phase === 'planning') {
      if (Date.now() - this.startedAt >= NOTABLE_PLANNING_MS) this.tellOnce('planning', PLANNING);
      return;
    }

    const line = progressLine(status, { columns: (process.stderr.columns || 100) - 1, now: Date.now() });
    if (process.stderr.isTTY) process.stderr.write(`\r${line}\x1b[K`);
    // Pull requests may be followed for a week.
    else if (status.delivery) this.tellIfNew(line);
    else if (Date.now() - this.loggedAt >= LOG_EVERY_MS) this.tell(line);
  }

  /** A warning comes as a notice when it arises, and again in the result. Either may be heard of first. */
  notice(text: string): void {
    if (!this.warnings.has(text)) this.tell(text);
    this.notices.add(text);
  }

  warn(text: string): void {
    if (!this.notices.has(text)) this.tell(text);
    this.warnings.add(text);
  }

  tell(text: string): void {
    this.clear();
    this.loggedAt = Date.now();
    say(text);
  }

  clear(): void {
    if (process.stderr.isTTY) process.stderr.write('\r\x1b[K');
  }

  /** Again if it asks for another reason, or if there is now room for more of it. */
  private showApproval(approval: PendingApproval): void {
    const { sessionId, toolUseId, why, detail, questions } = approval;
    const key = JSON.stringify([sessionId, toolUseId, why, detail.length]);
    if (this.told.has(key)) return;
    const how = questions ? `${'--answer ANSWER '.repeat(questions.length)}(or deny)` : '(or --all, or deny)';
    this.clear();
    process.stderr.write(`${describeApproval(approval, this.id)}\n`);
    this.tellOnce(key, `Answer with: longhaul approve ${shellWord(this.id)} ${toolUseId} ${how}`);
  }

  private tellIfNew(line: string): void {
    if (line !== this.lastLine) this.tell(line);
    this.lastLine = line;
  }

  private tellOnce(key: string, text: string): void {
    if (!this.told.has(key)) this.tell(text);
    this.told.add(key);
  }
}
