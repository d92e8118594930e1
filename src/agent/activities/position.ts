import type { Head } from '../../core/state';
import type { Conversation } from '../context/conversation';
import type { SessionStore } from '../state/session-store';

/** Where a run closed. A late message reopens it, so it can have several. */
interface Close {
  readonly step: number;
  readonly head: Head;
}

/** Notes where the session stands. A stalled attempt that wakes after the close must not wind that back. */
export async function markPosition(store: SessionStore, conversation: Conversation, step: number): Promise<void> {
  if ((await closeFrom(store, conversation, step)).close) return;
  await store.latest.set(conversation.head);
  // It may have stalled between the look and the write.
  const { close } = await closeFrom(store, conversation, step);
  if (close) await store.latest.set(close.head, { flush: true });
}

export async function markClose(store: SessionStore, conversation: Conversation, step: number): Promise<void> {
  const { key } = await closeFrom(store, conversation, step);
  const { head } = await store.journal.finish<Close>(key, { step, head: conversation.head });
  await store.latest.set(head, { flush: true });
}

/** The first close at or after `step`, or else the key for it. */
async function closeFrom(
  { journal }: SessionStore,
  { setup }: Conversation,
  step: number,
): Promise<{ key: string; close: Close | undefined }> {
  for (let nth = 0; ; nth += 1) {
    const key = `${setup.runId}.close-${nth}`;
    const close = await journal.resultOf<Close>(key);
    if (!close || close.step >= step) return { key, close };
  }
}
