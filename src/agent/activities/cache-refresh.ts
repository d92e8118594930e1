import type { Step } from '../../core/ports';
import { type CacheRefresh, NO_SPEND } from '../../core/spend';
import { spendOf } from '../../engines/model/profiles';
import { Postponed } from '../../platform/commands/slots';
import type { Conversation } from '../context/conversation';
import { hasMissedCache, lastSent, lifetimeOf } from '../context/prompt-cache';
import { refreshRequest } from '../context/request';
import { tokensIn } from '../context/size';
import type { Attempt, Session } from '../session/session';
import { askOnce } from '../session/side-call';

/** Keeps the conversation at `step.head` cached for an hour. It only saves money, so it gets one try and never fails. */
export async function refreshCache(
  session: Session,
  step: Step,
  expiresAt: number,
  attempt: Attempt,
): Promise<CacheRefresh> {
  const { host, store } = session;
  const conversation = await session.conversations.at(step.head);
  const { setup } = conversation;
  const id = store.transcript.idOf(step.head, `cache-${expiresAt}`);
  const isInTime = Date.now() + host.model.rateLimits.heldForMs(setup.model.id) < expiresAt;
  const hasBegun = (await store.attempts.under(`${id}.`)).length > 0;

  // A request that came too late would write the whole context, at a higher price than the next turn will.
  if (isInTime && !hasBegun && isWorthReading(conversation, step)) {
    const settings = { ...setup.settings, outageMinutes: 0 };
    const call = { id, purpose: 'cache', model: setup.model, request: refreshRequest(conversation), settings };
    await askOnce(host.model, store, { ...attempt, ...call, hasFallback: false }).catch((error: unknown) => {
      if (attempt.signal.reason instanceof Postponed) throw error;
    });
  }
  const spend = await store.attempts.spendUnder(`${id}.`);
  // A refresh that missed has written the whole context, and the next would be likely to do the same.
  const hasMissed = hasMissedCache(conversation, spend.usage);
  return { spend, cache: hasMissed ? undefined : lifetimeOf(setup, spend.usage, '1h') };
}

function isWorthReading(conversation: Conversation, { budgetLeftUsd = Infinity }: Step): boolean {
  const read = { ...NO_SPEND.usage, cache_read_input_tokens: tokensIn(conversation) };
  // With no budget left for the next turn's own read, there will be no next turn.
  return lastSent(conversation).length > 0 && 2 * spendOf(read, conversation.setup.model).costUsd < budgetLeftUsd;
}
