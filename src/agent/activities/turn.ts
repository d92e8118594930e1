import type { Todo } from '../../core/effects';
import type { EventOf } from '../../core/events';
import type { Finished, ModelOutcome } from '../../core/outcomes';
import { NO_SPEND, promptTokens, type Spend } from '../../core/spend';
import { clip } from '../../core/text';
import type { CallFacts, StopCause } from '../../core/tool-calls';
import { ask, type Asked } from '../../engines/model/ask';
import { type Answer, meaningOf, type ModelRequest } from '../../engines/model/model';
import { needsCheck, stopChecks } from '../checks/check-work';
import { callsIn, type Conversation, snapshotOf, textIn, type View } from '../context/conversation';
import { describeUsage } from '../context/load';
import { afterOverflow, repaired } from '../context/repair';
import { outputLimit, turnRequest } from '../context/request';
import { tokensIn, workingWindow } from '../context/size';
import { reportOf } from '../pipeline/call-scope';
import { StreamingToolExecutor } from '../pipeline/streaming-tool-executor';
import { foundEntry, type StepScope, storeEntry } from '../session/session';
import type { AnswerEntry, EpochCause, Entry, EpochEntry, ToolUse } from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import type { Stored } from '../state/transcript';
import { endedTasks } from './background-tasks';
import { isCompactionDue, shouldStage } from './compaction';
import { markPosition } from './steps';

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
    const why = `The context is full, and compaction cannot free enough of it. ${describeUsage(conversation)}`;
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
    case 'account':
    case 'lasting':
      return { kind: 'failed', head, spend, why: fault.why };
  }
}

const PREVIEW_CHARS = 300;

/** What a model call stores. */
type TurnEntry = AnswerEntry | EpochEntry<Extract<EpochCause, { spend: unknown }>>;

/** What the workflow is told of it. An answer that is discarded stays stored, and the head does not move to it. */
async function outcomeOf(scope: StepScope, entry: Stored<TurnEntry>): Promise<ModelOutcome> {
  const { session, conversation: before, step } = scope;
  function accept(): Conversation {
    const after = session.conversations.after(before, entry);
    if (entry.kind === 'answer') session.store.events.emit(answerEvent(entry, after));
    return after;
  }
  if (entry.kind === 'epoch') {
    const { cause, why, spend } = entry.change;
    const after = accept();
    const { head } = after;
    if (cause === 'overflow') return { kind: 'overflowed', head, spend, why: `${why} ${describeUsage(after)}` };
    if (cause === 'fallback') session.store.notify(why);
    return { kind: cause === 'fallback' ? 'fell_back' : 'repaired', head, spend };
  }

  const { spend, stopReason, stopDetails } = entry.answer;
  const discarded = { head: before.head, spend };
  switch (meaningOf(stopReason)) {
    case 'whole':
      return wholeAnswer(scope, accept(), entry.answer);
    case 'truncated':
      return outputLimit(before, true) > outputLimit(before, step.isEscalated)
        ? { kind: 'truncated', ...discarded, canEscalate: true }
        : { kind: 'truncated', head: accept().head, spend };
    case 'paused':
      return { kind: 'paused', head: accept().head, spend };
    case 'refused': {
      const why = `The model refused to go on (${stopDetails?.category ?? 'no category'}). ${stopDetails?.explanation ?? ''}`;
      return { kind: 'refused', ...discarded, why: clip(why.trim(), PREVIEW_CHARS) };
    }
    default:
      return { kind: 'discarded', ...discarded, why: `The model's answers kept ending in ${stopReason}.` };
  }
}

/** Of an answer that was cut off, only the text enters the conversation. */
function answerEvent({ id, answer }: Stored<AnswerEntry>, { parts }: Conversation): EventOf<'answer'> {
  const { model, stopReason, usage } = answer;
  const { turn = 0, content = [] } = parts.findLast((part) => part.kind === 'round') ?? {};
  return { type: 'answer', id, turn, model, content, stopReason, usage };
}

async function wholeAnswer(
  { session, step }: StepScope,
  after: Conversation,
  { content, spend }: Answer,
): Promise<ModelOutcome> {
  const { head, toolState } = after;
  const { host, store } = session;
  const preview = clip(textIn(content), PREVIEW_CHARS);
  // A call that ran during the stream is reported with its facts, and needs no activity of its own.
  async function factsOf(use: ToolUse): Promise<CallFacts> {
    const result = await store.journal.read(sessionKeys.callResult(use.id));
    const report = result && reportOf(store.events, host.toolRegistry, use, result);
    return { ...host.toolRegistry.factsOf(use), report };
  }
  const calls = await Promise.all(callsIn(content).map(factsOf));
  await markPosition(store, after, step.step);
  if (calls.length > 0)
    return { kind: 'tool_calls', head, spend, preview, calls, shouldStage: shouldStage(after, step) };
  const hasNews = (await endedTasks(store, session.commands(after), toolState.tasks, step.children)).length > 0;
  const children = toolState.tasks.flatMap(({ childId }) => childId ?? []);
  const todos = stateOf(toolState.todos);
  const isChecked = await needsCheck(store.journal, after);
  return { kind: 'finished', head, spend, preview, hasNews, children, todos, needsCheck: isChecked };
}

function stateOf(todos: readonly Todo[]): Finished['todos'] {
  if (todos.length === 0) return 'none';
  return todos.every(({ status }) => status === 'completed') ? 'done' : 'open';
}
