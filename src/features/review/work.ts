import { SessionStore } from '../../agent/state/session-store';
import type { CheckpointLog, OtherAuthor, WorkspaceState, WorkSpan } from '../../platform/checkpoints/checkpoint-log';
import type { Storage } from '../../platform/store/storage';
import type { TimelineEntry } from './timeline';

/** The spans between checkpoints in which the session worked, oldest first. What changed in the others is not its doing. */
export async function workIn(storage: Storage, entries: readonly TimelineEntry[]): Promise<WorkSpan[]> {
  const logs = new Map<string, CheckpointLog>();
  let spans: WorkSpan[] = [];
  let last: WorkspaceState | undefined;
  /** Who has changed the workspace since `last`. */
  let author: OtherAuthor | undefined;
  /** Calls may have run since `last`. */
  let hasOpenCalls = false;
  /** The run ended with no checkpoint of its last work, as one that is terminated does. */
  const wasCutShort = (): boolean => hasOpenCalls || author === 'unknown';

  for (const { sessionId, head, turn, isStart, isSettled } of entries) {
    if (isStart) {
      author = wasCutShort() ? 'unknown' : 'others';
      hasOpenCalls = false;
      // What a rewind left in the files is now part of what the next turn finds.
      spans = endingAt(turn - 1, spans);
    }
    hasOpenCalls ||= !isSettled;

    const log = logs.get(sessionId) ?? new SessionStore(storage, sessionId).checkpoints;
    logs.set(sessionId, log);
    for (const { tree, takenAt, leftOut, reflogBytes, since, next, work } of await log.allAt(head)) {
      if (work) [spans, last] = [[...work], undefined];
      else if (!tree) author = 'unknown';
      else {
        const to = { tree, takenAt, leftOut, reflogBytes };
        author ??= since;
        if (last && author !== 'others') spans.push({ from: last, to, turn, isUnattributed: author === 'unknown' });
        [last, author, hasOpenCalls] = [to, next, !isSettled && !next];
      }
    }
  }
  if (last && wasCutShort()) spans.push({ from: last, turn: entries.at(-1)?.turn ?? 0, isUnattributed: true });
  return spans;
}

/** The work of a conversation that ends at `turn`. What goes beyond that counts as the next turn's. */
export function endingAt(turn: number, work: readonly WorkSpan[]): WorkSpan[] {
  return work.map((span) => ({ ...span, turn: Math.min(span.turn, turn + 1) }));
}
