import { LRUCache } from 'lru-cache';
import { type Host, Session } from './session';

const MAX_CACHED_SESSIONS = 256;

/** The sessions that a worker has served lately. One that is dropped is read from the store again when needed. */
export class Sessions {
  private readonly byId = new LRUCache<string, Session>({ max: MAX_CACHED_SESSIONS });

  constructor(private readonly host: Host) {}

  of(request: { sessionId: string }): Session {
    const session = this.release(request);
    this.byId.set(request.sessionId, session);
    return session;
  }

  /** The session, for one last use. */
  release({ sessionId }: { sessionId: string }): Session {
    const session = this.byId.get(sessionId) ?? new Session(this.host, sessionId);
    this.byId.delete(sessionId);
    return session;
  }
}
