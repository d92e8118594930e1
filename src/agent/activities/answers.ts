import type { Todo } from '../../core/effects';
import type { EventOf } from '../../core/events';
import type { Finished, ModelOutcome } from '../../core/outcomes';
import { clip } from '../../core/text';
import type { CallFacts } from '../../core/tool-calls';
import type { Answer } from '../../engines/model/draft';
import { meaningOf } from '../../engines/model/stop-reasons';
import { callsIn, type Conversation, textIn } from '../context/conversation';
import { fillerOf } from '../context/load';
import { outputLimit } from '../context/request';
import { reportOf } from '../pipeline/call-scope';
import type { StepScope } from '../session/session';
import type { AnswerEntry, Change, EpochEntry, ToolUse } from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import type { SessionStore } from '../state/session-store';
import type { Stored } from '../state/transcript';
import type { ToolRegistry } from '../tools/tool-registry';
import { needsCheck } from './check-work';
import { shouldStage } from './compaction';
import { markPosition } from './position';
import { endedTasks } from './tasks';

const PREVIEW_CHARS = 300;

/** What a model call stores. */
export type TurnEntry = AnswerEntry | EpochEntry<Extract<Change, { spend: unknown }>>;

/** What the workflow is told of it. An answer that is discarded stays stored, and the head does not move to it. */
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
    if (cause === 'overflow') return { kind: 'overflowed', head, spend, why: `${why} ${fillerOf(after)}` };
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
  const calls = await Promise.all(callsIn(content).map((use) => factsOf(host.toolRegistry, store, use)));
  await markPosition(store, after, step.step);
  if (calls.length > 0)
    return { kind: 'tool_calls', head, spend, preview, calls, shouldStage: shouldStage(after, step) };
  const hasNews = (await endedTasks(store, session.commands(after), toolState.tasks, step.children)).length > 0;
  const children = toolState.tasks.flatMap(({ childId }) => childId ?? []);
  return {
    kind: 'finished',
    head,
    spend,
    preview,
    hasNews,
    children,
    todos: stateOf(toolState.todos),
    needsCheck: await needsCheck(store.journal, after),
  };
}

/** A call that ran during the stream is reported with its facts, and needs no activity of its own. */
async function factsOf(
  toolRegistry: ToolRegistry,
  { journal, events }: SessionStore,
  use: ToolUse,
): Promise<CallFacts> {
  const result = await journal.read(sessionKeys.callResult(use.id));
  return { ...toolRegistry.factsOf(use), report: result && reportOf(events, toolRegistry, use, result) };
}

function stateOf(todos: readonly Todo[]): Finished['todos'] {
  if (todos.length === 0) return 'none';
  return todos.every(({ status }) => status === 'completed') ? 'done' : 'open';
}
