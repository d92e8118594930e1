import { SessionStore } from '../../agent/state/session-store';
import type { PendingApproval } from '../../core/approvals';
import type { Environment } from '../../core/environment';
import type { SessionEvent } from '../../core/events';
import { storageIn } from '../../platform/store/storage';

/** What had happened before somebody began to follow a session. */
export interface Backlog {
  /** The offset after its last event. */
  readonly end: number;
  /** Whether the follower skips all of it. */
  readonly isSkipped: boolean;
  readonly waiting: readonly PendingApproval[];
}

export async function backlogOf(sessionId: string, env: Environment, from = 0): Promise<Backlog> {
  const waiting = new Map<string, PendingApproval>();
  let end = 0;
  for await (const event of new SessionStore(storageIn(env), sessionId).events.read()) {
    end = event.offset;
    if (event.type === 'approval_needed') waiting.set(event.toolUseId, event);
    else waiting.delete(callSettledBy(event) ?? '');
  }
  return { end, isSkipped: from >= end, waiting: [...waiting.values()] };
}

export function callSettledBy(event: SessionEvent): string | undefined {
  const isDecided = event.type === 'tool_end' || (event.type === 'permission' && event.behaviour !== 'ask');
  return isDecided ? event.toolUseId : undefined;
}
