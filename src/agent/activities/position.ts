import type { Head } from '../../core/state';
import type { Journal } from '../../platform/store/journal';
import type { Conversation } from '../context/conversation';
import { sessionKeys } from '../state/journal-keys';
import type { SessionStore } from '../state/session-store';

/** Notes where the session stands. A stalled attempt that wakes after the close must not wind that back. */
export async function markPosition(
  { journal, latest }: SessionStore,
  { head, setup }: Conversation,
  step: number,
): Promise<void> {
  if ((await closeFrom(journal, setup.runId, step)).head) return;
  await latest.set(head);
  // It may have stalled between the look and the write.
  const close = await closeFrom(journal, setup.runId, step);
  if (close.head) await latest.set(close.head, { flush: true });
}

export async function markClose(
  { journal, latest }: SessionStore,
  { head, setup }: Conversation,
  step: number,
): Promise<void> {
  const { nth } = await closeFrom(journal, setup.runId, step);
  const close = await journal.write(sessionKeys.close(setup.runId, nth), { step, head });
  await latest.set(close.head, { flush: true });
}

/** The first close at or after `step`, or else the number for it. */
async function closeFrom(journal: Journal, runId: string, step: number): Promise<{ nth: number; head?: Head }> {
  for (let nth = 0; ; nth += 1) {
    const close = await journal.read(sessionKeys.close(runId, nth));
    if (!close || close.step >= step) return { nth, head: close?.head };
  }
}
