import type { Todo } from '../../core/effects';
import { AccountRefused } from '../../core/errors';
import type { EventOf } from '../../core/events';
import type { Finished, ModelOutcome, NoAnswer } from '../../core/outcomes';
import type { Step } from '../../core/ports';
import { NO_SPEND, promptTokens, type Spend } from '../../core/spend';
import type { Head } from '../../core/state';
import { clip } from '../../core/text';
import type { CallFacts, StopCause } from '../../core/tool-calls';
import { ask, type Asked } from '../../engines/model/ask';
import { type Answer, type Fault, meaningOf, type ModelRequest } from '../../engines/model/model';
import type { ModelProfile } from '../../engines/model/profiles';
import { checkoutFolderOf } from '../../platform/git/checkout-folders';
import { needsCheck, stopChecks } from '../checks/check-work';
import { hasIgnoredFailure } from '../checks/ignored-failure';
import { callsIn, type Conversation, snapshotOf, textIn, type ContextView } from '../context/conversation';
import { describeUsage } from '../context/load';
import { afterSiblings, lifetimeOf, ttlOf } from '../context/prompt-cache';
import { afterOverflow, repaired } from '../context/repair';
import { outputLimit, turnRequest } from '../context/request';
import { tokensIn, workingWindow } from '../context/size';
import { reportOf } from '../pipeline/call-scope';
import { StreamingToolExecutor } from '../pipeline/streaming-tool-executor';
import { foundEntry, type StepScope, storeEntry } from '../session/session';
import { mayAnotherAnswer } from '../session/side-call';
import type { AnswerEntry, EpochCause, Entry, EpochEntry, SessionSetup, ToolUse } from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import type { Stored } from '../state/transcript';
import { endedTasks } from './background-tasks';
import { isCompactionDue, shouldStage } from './compaction';
import { markPosition } from './steps';

/** The first answer and two more, so that no request is paid for more than three times. */
const MAX_UNUSABLE_ANSWERS = 3;
const AFTER_EMPTY_ANSWER =
  'Your last answer had no text and no call. If work remains, go on with it. If none does, give your final answer.';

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

  const { spend, stopReason, content } = entry.answer;
  const discarded = { head: before.head, spend };
  switch (meaningOf(stopReason)) {
    case 'whole':
      if (callsIn(content).length > 0 || textIn(content).trim()) return wholeAnswer(scope, accept(), entry.answer);
      return unusable(step, { head: await afterEmptyAnswer(scope), spend }, 'The model kept answering with nothing.');
    case 'truncated':
      return outputLimit(before, true) > outputLimit(before, step.isEscalated)
        ? { kind: 'truncated', ...discarded, canEscalate: true }
        : { kind: 'truncated', head: accept().head, spend };
    case 'paused':
      return { kind: 'paused', head: accept().head, spend };
    case 'refused':
      return { kind: 'refused', ...discarded, why: whyRefused(entry.answer, before.setup) };
    default:
      return unusable(step, discarded, `The model's answers kept ending in ${stopReason}.`);
  }
}

function unusable({ discards = 0 }: Step, where: Pick<NoAnswer, 'head' | 'spend'>, why: string): NoAnswer {
  return { kind: discards + 1 < MAX_UNUSABLE_ANSWERS ? 'discarded' : 'failed', ...where, why };
}

/** The API takes no empty message back, and the same request would get the same answer, so a note stands in its place. */
async function afterEmptyAnswer({ session, conversation, step }: StepScope): Promise<Head> {
  const prose = [{ kind: 'note', text: AFTER_EMPTY_ANSWER } as const];
  const entry: Entry = { kind: 'input', results: [], prose, effects: [] };
  return (await session.conversations.add(conversation, `empty-${step.step}`, entry)).head;
}

const categoryOf = ({ stopDetails }: Answer): string => stopDetails?.category ?? 'no category';

function whyRefused(answer: Answer, { options }: SessionSetup): string {
  const cure = mayAnotherAnswer(answer)
    ? `Reword the task, or ${options.fallbackModel ? 'choose another --model' : 'give it a --fallback-model'}.`
    : 'Something asks it to write out its reasoning, which no model does. Reword the prompt, skill or schema that asks.';
  const explanation = clip(answer.stopDetails?.explanation ?? '', PREVIEW_CHARS);
  return [`The model refused to go on (${categoryOf(answer)}).`, explanation, cure].filter(Boolean).join(' ');
}

/** Of an answer that was cut off, only the text enters the conversation. */
function answerEvent({ id, answer }: Stored<AnswerEntry>, { parts }: Conversation): EventOf<'answer'> {
  const { model, stopReason, usage } = answer;
  const { turn = 0, content = [] } = parts.findLast((part) => part.kind === 'round') ?? {};
  return { type: 'answer', id, turn, model, content, stopReason, usage };
}

async function wholeAnswer(
  { session, step, conversation: before }: StepScope,
  after: Conversation,
  { content, spend, usage }: Answer,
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
  const cache = lifetimeOf(after.setup, usage, ttlOf(before));
  const answered = { head, spend, cache, preview };
  const shouldLabel = after.setup.options.labelRounds;
  if (calls.length > 0)
    return { kind: 'tool_calls', ...answered, calls, shouldStage: shouldStage(after, step), shouldLabel };
  const hasNews = (await endedTasks(store, session.commands(after), toolState.tasks, step.children)).length > 0;
  const children = toolState.tasks.flatMap(({ childId }) => childId ?? []);
  return {
    kind: 'finished',
    ...answered,
    hasNews,
    children,
    todos: stateOf(toolState.todos),
    hasIgnoredFailure: hasIgnoredFailure(after, host.toolRegistry),
    needsCheck: await needsCheck(store.journal, after),
  };
}

function stateOf(todos: readonly Todo[]): Finished['todos'] {
  if (todos.length === 0) return 'none';
  return todos.every(({ status }) => status === 'completed') ? 'done' : 'open';
}
