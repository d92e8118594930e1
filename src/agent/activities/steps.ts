import { UserError } from '../../core/errors';
import type { Step } from '../../core/ports';
import { type Head, isTerminal } from '../../core/state';
import { oneLine } from '../../core/text';
import { scan, withRightsOf } from '../../engines/extensions/catalog';
import { commandKeys } from '../../platform/commands/command-job';
import { redacted } from '../../platform/secrets/redaction';
import type { Journal } from '../../platform/store/journal';
import { afterResults, type Conversation, openCalls, type ContextView, withInput } from '../context/conversation';
import { noteFor } from '../context/prompts';
import { withinRoundBudget } from '../context/size';
import { catalogChanges, nestedInstructions, serverChanges } from '../extensions/pinned-context';
import { invokedBy } from '../extensions/slash-commands';
import { fire } from '../session/hooks';
import { type Attempt, entryNameOf, type Session, type StepScope } from '../session/session';
import type { CallResult, InputEntry, TurnInput } from '../state/entries';
import { sessionKeys } from '../state/journal-keys';
import type { SessionStore } from '../state/session-store';
import { interrupted } from '../tools/result-texts';
import { attachedTo } from './attachments';
import { endedTasks } from './background-tasks';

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
  return { session, conversation, step, attempt, key: transcript.idOf(conversation.head, entryNameOf(step)) };
}

/** One result for each open call, in call order. */
export async function resultsFor({ journal, outputs }: SessionStore, view: ContextView): Promise<CallResult[]> {
  const hadBegun = async (id: string): Promise<boolean> =>
    (await journal.exists(sessionKeys.callClaim(id))) || journal.exists(commandKeys.sent(id));
  const results = await Promise.all(
    openCalls(view).map(
      async (use) =>
        (await journal.read(sessionKeys.callResult(use.id))) ??
        interrupted(use.id, 'session_end', await hadBegun(use.id)),
    ),
  );
  return withinRoundBudget(results, view.setup, outputs);
}

/** Whoever takes longer over a message may have edited a skill meanwhile. */
const SCAN_KEEPS_MS = 30_000;

/** The messages that the hooks let through, with what the hooks add and what a new user turn brings. */
async function userTurn(session: Session, view: ContextView, step: Step, signal: AbortSignal): Promise<TurnInput> {
  // A child's messages come from a model, and those that come as the session closes are only recorded.
  const isUsers = view.setup.lineage.rootId === session.id && !isTerminal(step.transition);
  const news: TurnInput[] = [];
  let fresh: TurnInput | undefined;
  for (const [index, prompt] of step.messages.entries()) {
    const firing = { key: session.store.transcript.idOf(step.head, `message-${step.step}-${index}`), signal };
    const { block, stop, context } = await fire(session, view, { hook_event_name: 'UserPromptSubmit', prompt }, firing);
    if ((block ?? stop) !== undefined) {
      session.store.notify(`A hook rejected the message "${oneLine(redacted(prompt, await session.secrets(view)))}".`);
      continue;
    }
    const notes = context.map((text) => ({ kind: 'note', text }) as const);
    news.push({ prose: [...notes, { kind: 'user', text: prompt }], effects: [] });
    if (!isUsers) continue;
    fresh ??= await rescanned(session, view);
    const now = withInput(view, { ...fresh, results: [] });
    news.push(await attachedTo(prompt, [], session, now, signal));
    news.push(await invokedBy(prompt, session, now, firing).catch((error: unknown) => refused(session.store, error)));
  }
  const all = fresh ? [fresh, ...news] : news;
  return { prose: all.flatMap(({ prose }) => prose), effects: all.flatMap(({ effects }) => effects) };
}

async function rescanned(session: Session, view: ContextView): Promise<TurnInput> {
  const { scanned } = session;
  session.scanned = undefined;
  const isRecent = scanned !== undefined && Date.now() - scanned.at < SCAN_KEEPS_MS;
  const found = withRightsOf(
    await session.store.catalog(view.setup.catalog),
    isRecent ? scanned.catalog : await scan(view.setup.places),
  );
  for (const notice of found.notices) session.store.notifyOnce(notice);
  const catalog = await session.store.keepCatalog(found, view.toolState.catalog);
  return { prose: catalogChanges(view, found), effects: [{ kind: 'user_turn', catalog }] };
}

function refused(store: SessionStore, error: unknown): TurnInput {
  if (!(error instanceof UserError)) throw error;
  store.notify(error.message);
  return { prose: [{ kind: 'note', text: `That command failed, so tell the user: ${error.message}` }], effects: [] };
}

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
