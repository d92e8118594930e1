import { once } from 'node:events';
import path from 'node:path';
import type { ToolState } from '../../core/effects';
import { messageOf, succeeds } from '../../core/errors';
import type { ModelOutcome } from '../../core/outcomes';
import type { Step } from '../../core/ports';
import type { Head } from '../../core/state';
import type { Checkpoint, OtherAuthor } from '../../platform/checkpoints/checkpoint-log';
import { CheckpointsUnavailable } from '../../platform/checkpoints/limits';
import { commandKeys } from '../../platform/commands/command-job';
import { callsIn, type Conversation, openCalls, stateAfter, type ContextView } from '../context/conversation';
import type { Conversations } from '../context/conversations';
import { isBatchItem } from '../context/prompt-cache';
import type { ToolUse } from '../state/entries';
import type { SessionStore } from '../state/session-store';
import { hasToolHooks } from '../tools/availability';
import { OUTCOME_UNKNOWN } from '../tools/result-texts';
import { checkpointsOf, type WorkerHost } from './host';

/** After a shorter time than this, another snapshot would cost more than the chance of finding a change is worth. */
const LOOK_AGAIN_AFTER_MS = 1000;

/** Decides when a session's workspace is recorded: after each round that may have written, and around each wait. */
export class Checkpointer {
  /** The checkpoints that may still be under way when the calls of that answer arrive. */
  private pending: { readonly answer: Head; readonly isTaken: Promise<boolean> } | undefined;
  /** When this worker last began or ended a snapshot. */
  private lastSnapshotAt = 0;

  constructor(
    private readonly host: Pick<WorkerHost, 'home' | 'environments' | 'toolRegistry'>,
    private readonly store: SessionStore,
    private readonly conversations: Conversations,
  ) {}

  /** Records the workspace under the conversation's head. Failing to is no reason to stop the work. */
  async take(
    { head, setup, parts }: Pick<Conversation, 'head' | 'setup' | 'parts'>,
    signal: AbortSignal,
    next?: OtherAuthor,
  ): Promise<string | undefined> {
    // No earlier run of an item has a checkpoint either, so there is nothing to mark.
    if (!setup.settings.checkpoints && isBatchItem(setup)) return undefined;
    const { checkpoints } = this.store;
    const [taken, first] = await Promise.all([checkpoints.at(head), checkpoints.at(setup.runId)]);
    if (taken) return taken.tree;
    if (first?.isHopeless) return undefined;
    if (!setup.settings.checkpoints) {
      // Without this mark, the turns of a resumed session would pass for the last checkpoint of the run before.
      await checkpoints.keep(head, {});
      await checkpoints.keep(setup.runId, { isHopeless: true });
      return undefined;
    }

    const { isHopeless, ...state } = await this.snapshot(setup.root, signal);
    if (!first && (state.tree ?? isHopeless)) await checkpoints.keep(setup.runId, { tree: state.tree, isHopeless });
    const since = endsInLostCall(parts) ? 'unknown' : undefined;
    return (await checkpoints.keep(head, { ...state, since, next })).tree;
  }

  /**
   * Takes the last round's checkpoint while the model answers, and another after a long answer. If the answer leaves only
   * commands to run, they wait for both in `beforeCall`. Other calls cannot be called off once they have begun, so for them
   * the answer waits.
   */
  async whileAnswering(
    conversation: Conversation,
    signal: AbortSignal,
    answer: () => Promise<ModelOutcome>,
  ): Promise<ModelOutcome> {
    const taking = this.mayHaveWritten(conversation) ? this.take(conversation, signal) : Promise.resolve();
    taking.catch(() => undefined);
    const outcome = await answer().catch(async (error: unknown) => {
      await taking;
      throw error;
    });
    const left = outcome.kind === 'tool_calls' ? outcome.calls.filter(({ report }) => !report) : [];
    const leavesOnlyCommands = left.length > 0 && left.every(({ isCommand }) => isCommand);
    if (!leavesOnlyCommands) await taking;
    const isDue = await this.hasWaitedToWrite(conversation, outcome);
    const marking = isDue ? taking.then(() => this.markAnswer(outcome.head, signal)) : taking;
    if (leavesOnlyCommands) this.pending = { answer: outcome.head, isTaken: succeeds(marking) };
    // After a crash, nobody could tell whether a hook has written since the answer.
    if (!leavesOnlyCommands || (isDue && hasToolHooks(conversation.setup))) await marking;
    return outcome;
  }

  /** Holds a command until the checkpoints before its round are stored. One that failed, or began in another worker, is taken here. */
  async beforeCall(conversation: Conversation, use: ToolUse, signal: AbortSignal): Promise<void> {
    if (!this.host.toolRegistry.factsOf(use).isCommand) return;
    signal.throwIfAborted();
    if (this.pending?.answer === conversation.head) {
      const isTaken = await Promise.race([this.pending.isTaken, once(signal, 'abort')]);
      signal.throwIfAborted();
      if (isTaken) return;
    }
    const taking = this.catchUp(conversation, signal);
    this.pending = { answer: conversation.head, isTaken: succeeds(taking) };
    await taking;
  }

  /** The call waits for the user. Only background tasks, and calls that run beside it, can write for the session meanwhile. */
  async beforeQuestion(conversation: Conversation, use: ToolUse, state: ToolState, signal: AbortSignal): Promise<void> {
    const isShared = (one: ToolUse): boolean => this.host.toolRegistry.factsOf(one).isConcurrencySafe;
    const beside = isShared(use) ? openCalls(conversation).filter((one) => one.id !== use.id && isShared(one)) : [];
    const next = beside.some((one) => this.mayWrite(one)) ? 'unknown' : authorAtRest(state);
    await this.mark(conversation, `${conversation.head}.${use.id}`, { next }, signal);
  }

  afterQuestion(conversation: Conversation, use: ToolUse, signal: AbortSignal): Promise<void> {
    return this.endWait(conversation, `${conversation.head}.${use.id}`, signal);
  }

  /** The session is idle, paused or interrupted until `step`. What changes meanwhile is not its work. */
  async beforeRest({ head, step }: Step, signal: AbortSignal): Promise<void> {
    const conversation = await this.conversations.at(head);
    const state = await stateAfter(this.store.journal, conversation, openCalls(conversation));
    await this.mark(conversation, `${head}.step-${step}`, { next: authorAtRest(state) }, signal);
  }

  /** Ends the rest before `step`, if there was one. A chore of an idle session does not. */
  async afterRest(view: ContextView, { head, step, transition }: Step, signal: AbortSignal): Promise<void> {
    if (transition.reason !== 'awaiting_user') await this.endWait(view, `${head}.step-${step}`, signal);
  }

  /** What changes while a summary is written is not the session's work. At rest, the checkpoints around the rest see to that. */
  async whileSummarising<T>(
    conversation: Conversation,
    { step, transition }: Step,
    { layer, signal }: { layer: string; signal: AbortSignal },
    summarise: () => Promise<T>,
  ): Promise<T> {
    if (transition.reason === 'awaiting_user' || conversation.toolState.tasks.length > 0) return summarise();
    await this.take(conversation, signal);
    const summary = await summarise();
    if (Date.now() - this.lastSnapshotAt >= LOOK_AGAIN_AFTER_MS)
      await this.mark(conversation, `${conversation.head}.${layer}-${step}`, { since: 'others' }, signal);
    return summary;
  }

  /** The files that differ from the start of this run, whichever tool changed them. */
  async changedSinceStart(conversation: Conversation, { transition }: Step, signal: AbortSignal): Promise<string[]> {
    const { host, store } = this;
    const { root, runId } = conversation.setup;
    const next = transition.reason === 'awaiting_user' ? authorAtRest(conversation.toolState) : undefined;
    const now = await this.take(conversation, signal, next);
    const start = (await store.checkpoints.at(runId))?.tree;
    if (!now || !start) return [];
    const changes = await (await checkpointsOf(host, store.folder, root)).changes(start, now).catch(() => []);
    return changes.map((change) => path.join(root, change.path));
  }

  private async catchUp(conversation: Conversation, signal: AbortSignal): Promise<void> {
    const hasWaited = this.hasRested(conversation) && !hasToolHooks(conversation.setup);
    await this.takeBeforeAnswer(conversation, signal);
    const writers = this.writersIn(conversation);
    // Only a command's claim shows that it has not begun.
    const areCommands = writers.length > 0 && writers.every((use) => this.host.toolRegistry.factsOf(use).isCommand);
    if (hasWaited && areCommands && !(await this.hasAnyBegun(writers)))
      await this.markAnswer(conversation.head, signal);
  }

  /** Another worker may see no need for this one, and begin a command while it is being taken. */
  private async markAnswer(head: Head, signal: AbortSignal): Promise<void> {
    const answer = await this.conversations.at(head);
    const isTooLate = (): Promise<boolean> => this.hasAnyBegun(this.writersIn(answer));
    await this.mark(answer, `${head}.answered`, { since: 'others' }, signal, isTooLate);
  }

  private async hasAnyBegun(commands: readonly ToolUse[]): Promise<boolean> {
    const claims = await Promise.all(commands.map(({ id }) => this.store.journal.exists(commandKeys.claim(id))));
    return claims.includes(true);
  }

  private writersIn(view: ContextView): ToolUse[] {
    return openCalls(view).filter((use) => this.mayWrite(use));
  }

  private async takeBeforeAnswer(conversation: Conversation, signal: AbortSignal): Promise<void> {
    const before = { ...conversation, parts: conversation.parts.slice(0, -1) };
    if (!this.mayHaveWritten(before)) return;
    const { parent } = await this.store.transcript.get(conversation.head);
    if (parent) await this.take({ ...before, head: parent }, signal);
  }

  /** Whether the session is about to write or be checked, after a while in which only others can have written. */
  private async hasWaitedToWrite(view: ContextView, outcome: ModelOutcome): Promise<boolean> {
    if (!this.hasRested(view)) return false;
    if (outcome.kind !== 'tool_calls') return outcome.kind === 'finished';
    return this.mayHaveWritten(await this.conversations.at(outcome.head));
  }

  private hasRested({ setup, toolState }: ContextView): boolean {
    const isLong = Date.now() - this.lastSnapshotAt >= LOOK_AGAIN_AFTER_MS;
    return isLong && setup.settings.checkpoints && toolState.tasks.length === 0;
  }

  private async endWait(view: ContextView, key: string, signal: AbortSignal): Promise<void> {
    if (view.setup.settings.checkpoints && (await this.store.checkpoints.at(key)))
      await this.mark(view, `${key}.over`, {}, signal);
  }

  /** A checkpoint between those of the turns, which tells the session's changes from others'. */
  private async mark(
    { setup }: ContextView,
    key: string,
    authors: Pick<Checkpoint, 'since' | 'next'>,
    signal: AbortSignal,
    isTooLate?: () => Promise<boolean>,
  ): Promise<void> {
    const { checkpoints } = this.store;
    if (!(await checkpoints.at(setup.runId))?.tree || (await checkpoints.at(key))) return;
    const state = await this.snapshot(setup.root, signal);
    if (!(await isTooLate?.())) await checkpoints.keep(key, { ...state, ...authors });
  }

  private async snapshot(root: string, signal: AbortSignal): Promise<Checkpoint> {
    const { host, store } = this;
    const takenAt = (this.lastSnapshotAt = Date.now());
    try {
      return await (await checkpointsOf(host, store.folder, root)).takeState(signal);
    } catch (error) {
      signal.throwIfAborted();
      const isHopeless = error instanceof CheckpointsUnavailable;
      store.notify(isHopeless ? error.message : `No checkpoint was taken: ${messageOf(error)}`);
      return { takenAt, isHopeless };
    } finally {
      this.lastSnapshotAt = Date.now();
    }
  }

  /** False only if all that happened since the last request is a round of reads. */
  private mayHaveWritten({ parts, toolState, setup }: ContextView): boolean {
    const last = parts.at(-1);
    if (last?.kind !== 'round' || toolState.tasks.length > 0 || hasToolHooks(setup)) return true;
    return callsIn(last.content).some((use) => this.mayWrite(use));
  }

  private mayWrite(use: ToolUse): boolean {
    const call = this.host.toolRegistry.parse(use);
    return 'tool' in call && (!call.tool.isReadOnly(call.input) || use.name.startsWith('Task'));
  }
}

function authorAtRest({ tasks }: ToolState): OtherAuthor {
  return tasks.length > 0 ? 'unknown' : 'others';
}

/** After a reboot, the user may have worked for hours before the session went on. */
function endsInLostCall(parts: ContextView['parts']): boolean {
  const round = parts.findLast((part) => part.kind === 'round');
  return round?.results.some(({ status, text }) => status === 'error' && text.includes(OUTCOME_UNKNOWN)) ?? false;
}
