import type { Step } from '../../core/ports';
import { isTerminal } from '../../core/state';
import { noteFor } from '../../engines/model/notes';
import { sentKey } from '../../platform/commands/command-job';
import { untilStored } from '../../platform/store/full-disk';
import { afterResults, openCalls, type View } from '../context/conversation';
import { withinRoundBudget } from '../context/round-budget';
import { nestedInstructions, serverChanges } from '../extensions/standing';
import type { Attempt, Session, StepScope } from '../session/session';
import type { CallResult, Entry, InputEntry } from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import type { SessionStore } from '../state/session-store';
import type { Stored } from '../state/transcript';
import { interrupted } from '../tools/notices';
import { markPosition } from './position';
import { endedTasks } from './tasks';
import { userTurn } from './user-turn';

const nameOf = ({ step }: Step): string => `step-${step}`;

/** Tells the transcript what the model is due to hear: the last round's results, notes, and the user's messages. */
export async function beginStep(session: Session, step: Step, attempt: Attempt): Promise<StepScope> {
  const before = await session.conversations.at(step.head);
  await session.checkpointer.afterRest(before, step, attempt.signal);
  const { transcript, events } = session.store;
  if (step.budgetChange) await session.store.budgets.note(before.setup.runId, step.budgetChange);
  const results = await resultsFor(session.store, before);
  const { tasks } = afterResults(before.toolState, results);
  const ended = await endedTasks(session.store, session.commands(before), tasks, step.children);
  const notes = [noteFor(step.transition) ?? [], ended.map(({ note }) => note)].flat();
  // What depends on the moment is added only to an entry that every attempt stores.
  const isStored = results.length + step.messages.length > 0;
  const name = `input-${step.step}`;
  // Each retry comes this way again. It must not run the commands of a skill that has changed meanwhile.
  const hasNews = step.messages.length + ended.length > 0;
  const earlier = hasNews ? await transcript.find<InputEntry>(before.head, name) : undefined;
  const [nested, turn] = await Promise.all([
    nestedInstructions(session, before, results),
    hasNews && !earlier ? userTurn(session, before, step, attempt.signal) : { prose: [], effects: [] },
  ]);
  const input: InputEntry = {
    kind: 'input',
    results,
    prose: await session.masked(before, [
      ...notes.map((text) => ({ kind: 'note', text }) as const),
      ...nested,
      ...(isStored ? serverChanges(session.mcp(before), before) : []),
      ...turn.prose,
    ]),
    effects: [...ended.map(({ event }) => ({ kind: 'task_ended', taskId: event.taskId }) as const), ...turn.effects],
  };

  // While tasks run, even an empty entry is stored. Otherwise a retry that found one ended would start from another
  // head, miss the answer that was already paid for, and buy it again.
  const isEmpty = !isStored && notes.length + tasks.length === 0;
  const conversation = isEmpty ? before : await session.conversations.add(before, name, input);
  const told = earlier ?? input;
  // The model never sees what is added as the session closes.
  for (const [index, { kind, text }] of (isTerminal(step.transition) ? [] : told.prose).entries()) {
    if (kind === 'user') events.emit({ type: 'message_consumed', id: `${conversation.head}.${index}`, text });
  }
  for (const { event } of ended)
    if (told.effects.some((effect) => effect.kind === 'task_ended' && effect.taskId === event.taskId))
      events.emit(event);
  attempt.signal.throwIfAborted();
  await markPosition(session.store, conversation, step.step);
  return { session, conversation, step, attempt, key: transcript.idOf(conversation.head, nameOf(step)) };
}

/** The entry that an earlier attempt at this step added. */
export function foundEntry<E extends Entry>({
  session,
  conversation,
  step,
}: StepScope): Promise<Stored<E> | undefined> {
  return session.store.transcript.find<E>(conversation.head, nameOf(step));
}

/** Stores the step's one entry, and returns the one that counts. */
export function storeEntry<E extends Entry>(
  { session, conversation, step, attempt }: StepScope,
  entry: E,
): Promise<Stored<E>> {
  return untilStored(() => session.store.transcript.append(conversation.head, nameOf(step), entry), attempt.signal);
}

/** One result for each open call, in call order. */
export async function resultsFor({ journal, outputs }: SessionStore, view: View): Promise<CallResult[]> {
  const hadBegun = async (id: string): Promise<boolean> =>
    (await journal.exists(sessionKeys.callClaim(id))) || journal.has(sentKey(id));
  const results = await Promise.all(
    openCalls(view).map(
      async (use) =>
        (await journal.read(sessionKeys.callResult(use.id))) ??
        interrupted(use.id, 'session_end', await hadBegun(use.id)),
    ),
  );
  return withinRoundBudget(results, view.setup, outputs);
}
