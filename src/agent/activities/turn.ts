import { AccountRefused } from '../../core/errors';
import type { ModelOutcome } from '../../core/outcomes';
import { NO_SPEND, promptTokens, type Spend } from '../../core/spend';
import type { StopCause } from '../../core/tool-calls';
import { ask, type Asked } from '../../engines/model/ask';
import { type Fault, meaningOf, type ModelRequest } from '../../engines/model/model';
import type { ModelProfile } from '../../engines/model/profiles';
import { checkoutFolderOf } from '../../platform/git/checkout-folders';
import { stopChecks } from '../checks/check-work';
import { type ContextView, snapshotOf } from '../context/conversation';
import { describeUsage } from '../context/load';
import { afterSiblings } from '../context/prompt-cache';
import { afterOverflow, repaired } from '../context/repair';
import { turnRequest } from '../context/request';
import { tokensIn, workingWindow } from '../context/size';
import { StreamingToolExecutor } from '../pipeline/streaming-tool-executor';
import { foundEntry, type StepScope, storeEntry } from '../session/session';
import { mayAnotherAnswer } from '../session/side-call';
import type { Entry, SessionSetup } from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import { isCompactionDue } from './compaction';
import { categoryOf, outcomeOf, type TurnEntry } from './turn-outcome';

/** Throws `AccountRefused` if the session is to hold. */
export function callModel(scope: StepScope): Promise<ModelOutcome> {
  const { session, conversation, attempt } = scope;
  const answer = session.checkpointer.whileAnswering(conversation, attempt.signal, () => nextAnswer(scope));
  const sandbox = sandboxAboutToBeNeeded(session.id, conversation);
  return sandbox ? session.commands(conversation).startingSandbox(sandbox, answer) : answer;
}

/** A user's session, or an agent that was given a checkout, nearly always runs commands. Other children may only read. */
function sandboxAboutToBeNeeded(sessionId: string, { setup, parts }: ContextView): SessionSetup['sandbox'] {
  const isFirst = parts.every(({ kind }) => kind !== 'round');
  const hasBash = setup.tools.some(({ name }) => name === 'Bash');
  const isLikely = setup.lineage.rootId === sessionId || checkoutFolderOf(setup.policy.home, setup.root) !== undefined;
  return isFirst && hasBash && isLikely ? setup.sandbox : undefined;
}

/** The model's next answer: from the transcript if an earlier attempt stored one, and otherwise from the API. */
async function nextAnswer(scope: StepScope): Promise<ModelOutcome> {
  const { session, conversation, step, attempt, key } = scope;
  const { setup, head } = conversation;
  const stored = await foundEntry<TurnEntry>(scope);
  if (stored) return outcomeOf(scope, stored);

  if (isCompactionDue(scope)) return { kind: 'context_full', head, spend: NO_SPEND };
  if (tokensIn(conversation) >= setup.settings.context.stopAt * workingWindow(setup)) {
    const why = `The context is full, and compaction cannot free enough of it. ${describeUsage(conversation)}`;
    return { kind: 'no_room', head, spend: NO_SPEND, why };
  }

  const { events } = session.store;
  const tag = (number: number): string => `${key}.${number}`;
  // A retry may have joined an earlier attempt, so the last one that streamed need not be the one before this.
  for (const number of attempt.number > 1 ? new Set([attempt.number - 1, await lastAttemptAt(scope)]) : [])
    if (number > 0) events.emit({ type: 'tombstone', attempt: tag(number) });
  const request = turnRequest(conversation, step.isEscalated);
  const executor = new StreamingToolExecutor(session, conversation, attempt.signal);
  const onBegun =
    step.step === 0 ? await afterSiblings(session.host.model.rateLimits, conversation, attempt.signal) : undefined;
  let cause: StopCause = 'discarded';
  try {
    const asked = await ask(session.host.model, session.store, {
      ...attempt,
      id: key,
      purpose: 'turn',
      request,
      model: setup.model,
      settings: setup.settings,
      budgetLeftUsd: step.budgetLeftUsd,
      hasFallback: fallbackOf(setup) !== undefined,
      onBegun,
      onText: (text) => events.emit({ type: 'text', attempt: tag(attempt.number), text }),
      async onBlock(block) {
        if (block.type === 'tool_use') await executor.add(block);
        if (block.type === 'thinking' && block.thinking)
          events.emit({ type: 'thinking', attempt: tag(attempt.number), text: block.thinking });
      },
    });
    if (asked.kind === 'failed' && (await isWorthHolding(asked.fault, scope))) {
      events.emit({ type: 'tombstone', attempt: tag(attempt.number) });
      throw new AccountRefused(asked.fault.why);
    }
    const entry = entryFor(asked, scope, request);
    const counted = 'head' in entry ? entry : await storeEntry(scope, entry);
    const isOurs = counted.kind === 'answer' && counted.attempt === attempt.number;
    if (isOurs && meaningOf(counted.answer.stopReason) === 'whole') await executor.keep();
    const outcome = 'head' in counted ? counted : await outcomeOf(scope, counted);
    if (!isOurs || outcome.head === head || outcome.kind === 'discarded')
      events.emit({ type: 'tombstone', attempt: tag(attempt.number) });
    if (outcome.kind === 'fell_back') cause = 'fallback';
    return outcome;
  } finally {
    onBegun?.();
    executor.discard(cause);
  }
}

/** What became of a step that was cancelled: the model's answer if it got that far, and otherwise what it cost. */
export async function abandonStep(scope: StepScope, cause: StopCause): Promise<ModelOutcome> {
  const { session, conversation, key } = scope;
  const stored = await foundEntry<Entry>(scope);
  if (stored?.kind === 'answer') return outcomeOf(scope, stored);
  await stopChecks(scope, cause);
  // Each earlier attempt was retracted by the one after it.
  const last = await lastAttemptAt(scope);
  if (last > 0) session.store.events.emit({ type: 'tombstone', attempt: `${key}.${last}` });
  const head = stored ? session.conversations.after(conversation, stored).head : conversation.head;
  return { kind: 'abandoned', head, spend: await session.store.attempts.spendUnder(key) };
}

async function lastAttemptAt({ session, key }: StepScope): Promise<number> {
  return Math.max(0, ...(await session.store.attempts.under(`${key}.`)).map(({ number }) => number));
}

/**
 * The user's very first request ends the session: nothing is lost, and they are there to see why. A child's first is
 * part of work that is under way, unless it is a subagent on a model that the key may not use, which its parent can mend.
 */
async function isWorthHolding(fault: Fault, { session, conversation, step }: StepScope): Promise<boolean> {
  if (fault.kind !== 'account') return false;
  if (conversation.turns > 0 || step.transition.reason !== 'start') return true;
  const spec = await session.store.journal.read(sessionKeys.childSpec);
  return spec !== undefined && (spec.item !== undefined || !fault.isAboutModel);
}

function fallbackOf({ model, fallbackModel }: SessionSetup): ModelProfile | undefined {
  return fallbackModel?.id === model.id ? undefined : fallbackModel;
}

/** An answer, or the new epoch that may cure a fault. A fault without a cure leaves nothing to store. */
function entryFor(asked: Asked, { conversation, attempt }: StepScope, request: ModelRequest): TurnEntry | ModelOutcome {
  const { setup, head } = conversation;
  const epoch = (
    cause: 'fallback' | 'repair' | 'overflow',
    view: ContextView,
    why: string,
    spend: Spend,
  ): TurnEntry => ({
    kind: 'epoch',
    change: { cause, why, spend },
    snapshot: snapshotOf(view),
  });

  const fallback = fallbackOf(setup);
  const fallBack = (model: ModelProfile, because: string, spend: Spend): TurnEntry => {
    const why = `${setup.model.id} ${because}, so the session goes on with ${model.id}.`;
    return epoch('fallback', { ...conversation, setup: { ...setup, model, fallbackModel: undefined } }, why, spend);
  };

  if (asked.kind === 'answered') {
    const { answer } = asked;
    if (fallback && mayAnotherAnswer(answer))
      return fallBack(fallback, `refused (${categoryOf(answer)})`, answer.spend);
    if (meaningOf(answer.stopReason) !== 'overflowed') return { kind: 'answer', answer, attempt: attempt.number };
    const tokens = promptTokens(answer.usage) || tokensIn(conversation);
    const view = afterOverflow(conversation, { tokens, limit: tokens + answer.usage.output_tokens });
    return epoch('overflow', view, "The answer ran into the end of the model's window.", answer.spend);
  }

  const { fault, spend } = asked;
  switch (fault.kind) {
    case 'overloaded':
      return fallBack(fallback ?? setup.model, 'is overloaded', spend);
    case 'overflow':
      return epoch('overflow', afterOverflow(conversation, fault), fault.why, spend);
    case 'rejected': {
      const view = repaired(conversation, fault, request);
      if (view) return epoch('repair', view, fault.why, spend);
      if (fault.what === 'bytes') return epoch('overflow', afterOverflow(conversation, {}), fault.why, spend);
      return { kind: 'failed', head, spend, why: fault.why };
    }
    case 'over_budget':
      return { kind: 'abandoned', head, spend };
    case 'account':
    case 'lasting':
      return { kind: 'failed', head, spend, why: fault.why };
  }
}
