// What the workflow is told of a model call, from the entry that the call stored.
import type { Todo } from '../../core/effects';
import type { EventOf } from '../../core/events';
import type { Finished, ModelOutcome, NoAnswer } from '../../core/outcomes';
import type { Step } from '../../core/ports';
import type { Head } from '../../core/state';
import { clip } from '../../core/text';
import type { CallFacts } from '../../core/tool-calls';
import { type Answer, meaningOf } from '../../engines/model/model';
import { needsCheck } from '../checks/check-work';
import { hasIgnoredFailure } from '../checks/ignored-failure';
import { callsIn, type Conversation, textIn } from '../context/conversation';
import { describeUsage } from '../context/load';
import { lifetimeOf, ttlOf } from '../context/prompt-cache';
import { outputLimit } from '../context/request';
import { reportOf } from '../pipeline/call-scope';
import type { StepScope } from '../session/session';
import { mayAnotherAnswer } from '../session/side-call';
import type { AnswerEntry, Entry, EpochCause, EpochEntry, SessionSetup, ToolUse } from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import type { Stored } from '../state/transcript';
import { endedTasks } from './background-tasks';
import { shouldStage } from './compaction';
import { markPosition } from './steps';

/** The first answer and two more, so that no request is paid for more than three times. */
const MAX_UNUSABLE_ANSWERS = 3;
const AFTER_EMPTY_ANSWER =
  'Your last answer had no text and no call. If work remains, go on with it. If none does, give your final answer.';
const PREVIEW_CHARS = 300;

/** What a model call stores. */
export type TurnEntry = AnswerEntry | EpochEntry<Extract<EpochCause, { spend: unknown }>>;

/** An answer that is discarded stays stored, and the head does not move to it. */
export async function outcomeOf(scope: StepScope, entry: Stored<TurnEntry>): Promise<ModelOutcome> {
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

export const categoryOf = ({ stopDetails }: Answer): string => stopDetails?.category ?? 'no category';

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
