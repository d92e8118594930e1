import type { Position } from '../../core/ports';
import type { Head } from '../../core/state';
import type { Storage } from '../../platform/store/storage';
import type { Entry } from '../state/entries';
import { SessionStore } from '../state/session-store';
import type { Stored, Transcript } from '../state/transcript';
import { type Conversation, fold } from './conversation';

/** Enough for a retry, which starts from the head before the newest. */
const CACHED_HEADS = 4;

/** Loads the conversations of one transcript, and remembers the latest. */
export class Conversations {
  private recent: Conversation[] = [];

  constructor(private readonly transcript: Transcript) {}

  /** Reads back to the nearest head that is cached or starts an epoch, so no turn's work grows with the session. */
  async at(head: Head): Promise<Conversation> {
    const cached = this.cached(head);
    if (cached) return cached;
    const entry = await this.transcript.get(head);
    const missing: Stored[] = [];
    let oldest = entry;
    while (oldest.kind !== 'epoch' && oldest.parent !== null && !this.cached(oldest.parent)) {
      oldest = await this.transcript.get(oldest.parent);
      missing.push(oldest);
    }
    return this.after(missing.reduceRight<Conversation | undefined>(fold, this.cached(oldest.parent)), entry);
  }

  /** The conversation once `entry` has been added. */
  after(before: Conversation | undefined, entry: Stored): Conversation {
    const conversation = fold(before, entry);
    this.recent = [conversation, ...this.recent.filter(({ head }) => head !== entry.id)].slice(0, CACHED_HEADS);
    return conversation;
  }

  async add(before: Conversation, name: string, entry: Entry): Promise<Conversation> {
    return this.after(before, await this.transcript.append(before.head, name, entry));
  }

  private cached(head: Head | null): Conversation | undefined {
    return this.recent.find((conversation) => conversation.head === head);
  }
}

/** For whoever is not the session's worker, and so has nothing cached. */
export function conversationAt(storage: Storage, { sessionId, head }: Position): Promise<Conversation> {
  return new Conversations(new SessionStore(storage, sessionId).transcript).at(head);
}

/** Where a session stands. Undefined if there is none. */
export async function latestConversation({ latest, transcript }: SessionStore): Promise<Conversation | undefined> {
  const head = await latest.get();
  return head === undefined ? undefined : new Conversations(transcript).at(head);
}
