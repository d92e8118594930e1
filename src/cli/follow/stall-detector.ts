import { setTimeout as sleep } from 'node:timers/promises';
import type { BatchHandle, SessionHandle } from '../../client/run-handle';
import { shellWord } from '../../core/text';

const QUIET_MS = 2000;
const ANSWER_MS = 4000;

/** Silence may be a long command, or nobody at work. This finds out which, and says so once for each outage. */
export class StallDetector {
  private heardAt = Date.now();
  private quietFrom = this.heardAt;
  private missing: string | undefined;
  private readonly over = new AbortController();

  constructor(
    private readonly run: SessionHandle | BatchHandle,
    private readonly tell: (text: string) => void,
  ) {
    this.watch().catch(() => undefined);
  }

  /** `pauseMs` is for a caller that asks the run itself, and will not do so again for that long. */
  heard(pauseMs = 0): void {
    this.heardAt = Date.now();
    this.quietFrom = this.heardAt + pauseMs;
  }

  [Symbol.dispose](): void {
    this.over.abort();
  }

  private async watch(): Promise<void> {
    const { signal } = this.over;
    for (;;) {
      await sleep(QUIET_MS, undefined, { signal });
      const askedAt = Date.now();
      if (!this.missing && askedAt - this.quietFrom < QUIET_MS / 2) continue;
      const answer = await this.run.whoIsMissing(ANSWER_MS);
      const missing = this.heardAt > askedAt ? undefined : answer;
      if (missing !== this.missing && !signal.aborted) this.tell(this.wordsFor(missing));
      this.missing = missing;
    }
  }

  private wordsFor(missing: string | undefined): string {
    if (!missing) return 'A worker is answering again.';
    const what = missing === 'worker' ? 'No worker is polling' : 'Temporal does not answer';
    const withKey = process.env.LONGHAUL_ENCRYPTION_KEY ? ', and the same LONGHAUL_ENCRYPTION_KEY' : '';
    const own = missing === 'worker' ? `Start one with \`longhaul worker\`${withKey}.` : 'Start it again.';
    return `${what}, so nothing moves. Nothing is lost. ${process.env.TEMPORAL_ADDRESS ? own : 'Run `longhaul up`.'}`;
  }
}

/** Ctrl-C ends only the command line, and says so. */
export function exitOnInterrupt(kind: 'session' | 'batch', id: string, tell: (text: string) => void): void {
  const ways = `  To follow it: longhaul attach ${shellWord(id)}\n  To end it:    longhaul cancel ${shellWord(id)}`;
  process.once('SIGINT', () => {
    tell(`The ${kind} is still running.\n${ways}`);
    process.exit(130);
  });
}
