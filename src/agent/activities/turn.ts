import type { ModelOutcome } from '../../core/outcomes';
import { NO_SPEND, promptTokens, type Spend } from '../../core/spend';
import type { StopCause } from '../../core/tool-calls';
import type { ModelRequest } from '../../engines/model/anthropic';
import { ask, type Asked } from '../../engines/model/ask';
import { meaningOf } from '../../engines/model/stop-reasons';
import { snapshotOf, type View } from '../context/conversation';
import { fillerOf } from '../context/load';
import { afterOverflow, repaired } from '../context/repair';
import { turnRequest } from '../context/request';
import { tokensIn, workingWindow } from '../context/size';
import { StreamingToolExecutor } from '../pipeline/streaming-tool-executor';
import type { StepScope } from '../session/session';
import type { Entry } from '../state/entries';
import { outcomeOf, type TurnEntry } from './answers';
import { stopChecks } from './check-work';
import { isCompactionDue } from './compaction';
import { foundEntry, storeEntry } from './steps';

export function callModel(scope: StepScope): Promise<ModelOutcome> {
  return scope.session.checkpointer.whileAnswering(scope.conversation, scope.attempt.signal, () => nextAnswer(scope));
}

/** The model's next answer: from the transcript if an earlier attempt stored one, and otherwise from the API. */
async function nextAnswer(scope: StepScope): Promise<ModelOutcome> {
  const { session, conversation, step, attempt, key } = scope;
  const { setup, head } = conversation;
  const stored = await foundEntry<TurnEntry>(scope);
  if (stored) return outcomeOf(scope, stored);

  if (isCompactionDue(scope)) return { kind: 'context_full', head, spend: NO_SPEND };
  if (tokensIn(conversation) >= setup.settings.context.stopAt * workingWindow(setup)) {
    const why = `The context is full, and compaction cannot free enough of it. ${fillerOf(conversation)}`;
    return { kind: 'no_room', head, spend: NO_SPEND, why };
  }

  const { events } = session.store;
  const tag = (number: number): string => `${key}.${number}`;
  if (attempt.number > 1) events.emit({ type: 'tombstone', attempt: tag(attempt.number - 1) });
  const request = turnRequest(conversation, step.isEscalated);
  const executor = new StreamingToolExecutor(session, conversation, attempt.signal);
  const { forkedAt } = setup.lineage;
  const onBegun =
    forkedAt && step.step === 0 ? await session.host.model.rateLimits.follow(forkedAt, attempt.signal) : undefined;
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
      hasFallback: setup.fallbackModel !== undefined,
      onBegun,
      onText: (text) => events.emit({ type: 'text', attempt: tag(attempt.number), text }),
      onBlock: async (block) => (block.type === 'tool_use' ? executor.add(block) : undefined),
    });
    const entry = entryFor(asked, scope, request);
    const counted = 'head' in entry ? entry : await storeEntry(scope, entry);
    const isOurs = counted.kind === 'answer' && counted.attempt === attempt.number;
    if (isOurs && meaningOf(counted.answer.stopReason) === 'whole') await executor.keep();
    const outcome = 'head' in counted ? counted : await outcomeOf(scope, counted);
    if (!isOurs || outcome.head === head) events.emit({ type: 'tombstone', attempt: tag(attempt.number) });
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
  const last = Math.max(0, ...(await session.store.attempts.under(`${key}.`)).map(({ number }) => number));
  if (last > 0) session.store.events.emit({ type: 'tombstone', attempt: `${key}.${last}` });
  const head = stored ? session.conversations.after(conversation, stored).head : conversation.head;
  return { kind: 'abandoned', head, spend: await session.store.attempts.spendUnder(key) };
}

/** An answer, or the new epoch that may cure a fault. A fault without a cure leaves nothing to store. */
function entryFor(asked: Asked, { conversation, attempt }: StepScope, request: ModelRequest): TurnEntry | ModelOutcome {
  const { setup, head } = conversation;
  const epoch = (cause: 'fallback' | 'repair' | 'overflow', view: View, why: string, spend: Spend): TurnEntry => ({
    kind: 'epoch',
    change: { cause, why, spend },
    snapshot: snapshotOf(view),
  });

  if (asked.kind === 'answered') {
    const { answer } = asked;
    if (meaningOf(answer.stopReason) !== 'overflowed') return { kind: 'answer', answer, attempt: attempt.number };
    const tokens = promptTokens(answer.usage) || tokensIn(conversation);
    const view = afterOverflow(conversation, { tokens, limit: tokens + answer.usage.output_tokens });
    return epoch('overflow', view, "The answer ran into the end of the model's window.", answer.spend);
  }

  const { fault, spend } = asked;
  switch (fault.kind) {
    case 'overloaded': {
      const model = setup.fallbackModel ?? setup.model;
      const why = `${setup.model.id} is overloaded, so the session goes on with ${model.id}.`;
      return epoch('fallback', { ...conversation, setup: { ...setup, model, fallbackModel: undefined } }, why, spend);
    }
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
    case 'lasting':
      return { kind: 'failed', head, spend, why: fault.why };
  }
}
