// What a child cost that never reported it, from what its sessions stored.
import { sessionKeys } from '../../../agent/state/journal-keys';
import { SessionStore } from '../../../agent/state/session-store';
import type { ChildRef } from '../../../core/family';
import { addSpend, NO_SPEND, type Spend } from '../../../core/spend';
import type { Storage } from '../../../platform/store/storage';
import { Ledger } from './ledger';

/** The ids of the child and of all the sessions and batches below it. */
export async function familyOf(storage: Storage, { id, item }: ChildRef): Promise<string[]> {
  const tops = item ? await sessionsOfItem(new Ledger(storage, id), item.index, item.seq) : [id];
  const family = new Set(tops);
  for (const top of tops) for (const child of await descendantsOf(storage, top)) family.add(child);
  // A set's loop also visits what is added meanwhile, which does no harm: an item's session has no plan.
  for (const member of family) {
    const ledger = new Ledger(storage, member);
    const plan = await ledger.findPlan();
    // The index after the last item's is the gathering stage's.
    for (let index = 0; plan && index <= plan.items.length; index += 1)
      for (const session of await sessionsOfItem(ledger, index, 0)) family.add(session);
  }
  return [...family];
}

export async function storedSpendOf(storage: Storage, sessionIds: readonly string[]): Promise<Spend> {
  let total = NO_SPEND;
  for (const id of sessionIds) {
    const { attempts, transcript } = new SessionStore(storage, id);
    for (const [callId, noted] of await attempts.spendByCall()) {
      // A turn that was answered has its whole cost in the transcript, and only its input among the attempts.
      const entry = await transcript.read(callId);
      total = addSpend(total, entry?.kind === 'answer' ? entry.answer.spend : noted);
    }
  }
  return total;
}

async function sessionsOfItem(ledger: Ledger, index: number, after: number): Promise<string[]> {
  const ids: string[] = [];
  for (let seq = after + 1, record; (record = await ledger.read({ index, seq })); seq += 1)
    if (record.standing === 'in_session' && record.sessionId) ids.push(record.sessionId);
  return ids;
}

/** The subagents and batches at any depth below it. The root lists those of the whole tree, and each id starts with its parent's. */
async function descendantsOf(storage: Storage, id: string): Promise<string[]> {
  const spec = await new SessionStore(storage, id).journal.read(sessionKeys.childSpec);
  if (!spec) return [];
  const { rootId, rootRunId } = spec.heritage.lineage;
  const { journal } = new SessionStore(storage, rootId);
  const ids: string[] = [];
  for (let place = 0, child; (child = await journal.read(sessionKeys.child(rootRunId, place))); place += 1)
    if (child.startsWith(`${id}-`)) ids.push(child);
  return ids;
}
