import type { BatchStatus } from '../../core/batch-api';
import { endedIn } from '../../core/batch-state';
import { say } from '../terminal';
import { progressLine } from './progress-line';

/** Without a terminal, progress is a line now and then. */
const LOG_EVERY_MS = 30_000;

/** A batch's progress and news, on stderr. */
export class BatchScreen {
  private readonly told = new Set<string>();
  private pausedFor: string | undefined;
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
    for (const { sessionId, toolUseId, summary } of pendingApprovals) {
      this.tellOnce(sessionId + toolUseId, `? ${summary}\n  longhaul approve ${id} ${toolUseId} (or --all, or deny)`);
    }
    if (!this.showsProgress || status.phase === 'planning') return;

    const line = progressLine(status, { columns: (process.stderr.columns || 100) - 1, now: Date.now() });
    if (process.stderr.isTTY) process.stderr.write(`\r${line}\x1b[K`);
    else if (Date.now() - this.loggedAt >= LOG_EVERY_MS) this.tell(line);
  }

  tell(text: string): void {
    this.clear();
    this.loggedAt = Date.now();
    say(text);
  }

  clear(): void {
    if (process.stderr.isTTY) process.stderr.write('\r\x1b[K');
  }

  private tellOnce(key: string, text: string): void {
    if (!this.told.has(key)) this.tell(text);
    this.told.add(key);
  }
}
