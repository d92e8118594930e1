import { SessionStore } from '../../agent/state/session-store';
import type { Checkpoint, Outsider, WorkspaceState, WorkSpan } from '../../platform/checkpoints/checkpoint-log';
import type { Storage } from '../../platform/store/storage';
import type { Moment } from './timeline';

/** The spans between checkpoints in which the session worked, oldest first. What changed in the others is not its doing. */
export async function workIn(storage: Storage, moments: readonly Moment[]): Promise<WorkSpan[]> {
  const stores = new Map<string, SessionStore>();
  const reader = new WorkReader();
  for (const moment of moments) {
    const store = stores.get(moment.sessionId) ?? new SessionStore(storage, moment.sessionId);
    stores.set(moment.sessionId, store);
    reader.reach(moment);
    for (const checkpoint of await store.checkpoints.allAt(moment.head)) reader.add(checkpoint, moment);
  }
  return reader.end(moments.at(-1)?.turn ?? 0);
}

/** The work of a conversation that ends at `turn`. What goes beyond that counts as the next turn's. */
export function endingAt(turn: number, work: readonly WorkSpan[]): WorkSpan[] {
  return work.map((span) => ({ ...span, turn: Math.min(span.turn, turn + 1) }));
}

class WorkReader {
  private spans: WorkSpan[] = [];
  private last: WorkspaceState | undefined;
  /** Who has changed the workspace since `last`. */
  private author: Outsider | undefined;
  /** Calls may have run since `last`. */
  private hasOpenCalls = false;

  reach({ isStart, isSettled, turn }: Moment): void {
    if (isStart) {
      this.author = this.wasCutShort ? 'unknown' : 'others';
      this.hasOpenCalls = false;
      // What a rewind left in the files is now part of what the next turn finds.
      this.spans = endingAt(turn - 1, this.spans);
    }
    this.hasOpenCalls ||= !isSettled;
  }

  add({ tree, takenAt, leftOut, reflogBytes, since, next, work }: Checkpoint, { turn, isSettled }: Moment): void {
    if (work) {
      [this.spans, this.last] = [[...work], undefined];
      return;
    }
    if (!tree) {
      this.author = 'unknown';
      return;
    }
    const [from, to] = [this.last, { tree, takenAt, leftOut, reflogBytes }];
    const author = this.author ?? since;
    if (from && author !== 'others') this.spans.push({ from, to, turn, isUnattributed: author === 'unknown' });
    [this.last, this.author] = [to, next];
    this.hasOpenCalls = !isSettled && !next;
  }

  end(turn: number): WorkSpan[] {
    return this.last && this.wasCutShort
      ? [...this.spans, { from: this.last, turn, isUnattributed: true }]
      : this.spans;
  }

  /** The run ended with no checkpoint of its last work, as one that is terminated does. */
  private get wasCutShort(): boolean {
    return this.hasOpenCalls || this.author === 'unknown';
  }
}
