import type { PendingApproval } from '../../core/approvals';
import type { BatchStatus } from '../../core/batch-api';
import { endedIn } from '../../core/batch-state';
import { describeApproval } from './approval';
import { progressLine } from './progress-line';
import { say, shellWord } from './terminal';

/** Without a terminal, progress is a line now and then. */
const LOG_EVERY_MS = 30_000;

export const PLANNING =
  'Waiting for the job to be accepted. Its items are listed and its commands are tried on a sample, which can take minutes.';
/** Planning that is over sooner needs no comment. */
const NOTABLE_PLANNING_MS = 2000;

/** A batch's progress and news, on stderr. */
export class BatchScreen {
  private readonly told = new Set<string>();
  private readonly notices = new Set<string>();
  private readonly warnings = new Set<string>();
  private pausedFor: string | undefined;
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
      this.tellOnce(
        'canary',
        `At the canary's rate, the batch costs $${projection.costUsd.toFixed(2)} and ends by ${finish}.`,
      );
    }
    if (why && why !== this.pausedFor)
      this.tell(
        `Paused. ${why} Go on with \`longhaul resume ${id}\`, or raise a limit with \`longhaul limits ${id}\`.`,
      );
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

  private tellOnce(key: string, text: string): void {
    if (!this.told.has(key)) this.tell(text);
    this.told.add(key);
  }
}
