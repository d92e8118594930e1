import type { ContextView } from '../../agent/context/conversation';
import { requestOnPrefix } from '../../agent/context/request';
import { estimateJson, tokensIn } from '../../agent/context/size';
import type { Attempt, Session, StepScope } from '../../agent/session/session';
import { askSideCall } from '../../agent/session/side-call';
import { sessionKeys, type SideAnswer } from '../../agent/state/journal-keys';
import type { SessionStore } from '../../agent/state/session-store';
import { messageOf } from '../../core/errors';
import type { MemoryDue, Step } from '../../core/ports';
import { NO_SPEND, type Spend } from '../../core/spend';
import type { Transition } from '../../core/state';
import { DreamSchedule } from '../../engines/memory/dream-schedule';
import { Memory } from '../../engines/memory/memory';
import { dayOf } from '../../engines/memory/metadata';
import { DIALOGUE, isOneOf } from '../../engines/memory/names';
import { extractionInstruction } from '../../engines/memory/prompts';
import { afterWrite, isNote, WRITE_TOOL, writeIn } from '../../engines/memory/write';
import { spendOf } from '../../engines/model/profiles';
import { coversCall } from '../../engines/permissions/rules';

const MAX_OUTPUT_TOKENS = 8000;

/** Asks the model of a closed session what to remember. The question and the answer stay out of the transcript. */
export async function extract(session: Session, step: Step, attempt: Attempt): Promise<Spend> {
  const conversation = await session.conversations.at(step.head);
  const key = keyOf(session.store, step);
  const memory = new Memory(session.host.home, conversation.setup.lineage.projectRoot);
  const answer = await askWhatToKeep({ session, conversation, step, attempt, key }, memory);
  if ('failure' in answer) session.store.notify(`No memories were extracted. ${answer.failure}`);

  const known = await session.secrets(conversation);
  const calls = 'failure' in answer ? [] : (answer.calls ?? []);
  for (const [index, call] of calls.filter(({ name }) => name === WRITE_TOOL).entries()) {
    try {
      const write = writeIn(call, known);
      const hasChanged = await memory.change(write.file, `${session.id}/${key}/${index}`, (text) => {
        // Of the notes, the model was shown only the dialogue.
        if (text.trim() !== '' && isNote(write.file) && !isOneOf(write.file, DIALOGUE))
          throw new Error(`It would have replaced all of ${write.file}.`);
        return afterWrite(text, write, `extraction after ${session.id}`, Date.now());
      });
      if (hasChanged) session.store.notify(`Saved a memory in ${write.file}.`);
    } catch (error) {
      session.store.notify(`An extracted memory was dropped. ${messageOf(error)}`);
    }
  }
  return spendOfExtraction(session.store, step);
}

export function spendOfExtraction(store: SessionStore, step: Step): Promise<Spend> {
  return store.attempts.spendUnder(keyOf(store, step));
}

function keyOf({ transcript }: SessionStore, { head, step }: Step): string {
  return transcript.idOf(head, `memory-${step}`);
}

async function askWhatToKeep(scope: StepScope, memory: Memory): Promise<SideAnswer> {
  const { conversation, step, session, key } = scope;
  const { model } = conversation.setup;
  const name = 'memory';
  // What was paid for is used, even if the question would no longer fit.
  const stored = await session.store.journal.read(sessionKeys.sideAnswer(`${key}-${name}`));
  if (stored) return stored;

  const dialogue = await memory.read(DIALOGUE, Date.now()).catch(() => '');
  const instruction = extractionInstruction(dialogue, dayOf(Date.now()));
  const whole = requestOnPrefix(conversation, instruction);
  const request = { ...whole, max_tokens: Math.min(whole.max_tokens, MAX_OUTPUT_TOKENS) };
  const input_tokens = tokensIn(conversation) + estimateJson(instruction) * conversation.gauge.density;
  if (input_tokens + request.max_tokens > model.contextWindow) return { failure: 'The context is too full.' };
  // The cache may have lapsed during a long check, and then all of the prefix is written to it again.
  const worst = { ...NO_SPEND.usage, cache_creation_input_tokens: input_tokens, output_tokens: request.max_tokens };
  const { costUsd: spentUsd } = await spendOfExtraction(session.store, step);
  if (spentUsd + spendOf(worst, model).costUsd > (step.budgetLeftUsd ?? Infinity)) {
    return { failure: 'It could have cost more than is left of the budget.' };
  }
  return askSideCall(scope, { name, purpose: 'memory', model, request, wantsCalls: true });
}

/** After any other ending, either the user wants no more or the model can give no more. */
const WORTH_EXTRACTING: readonly Transition['reason'][] = ['completed', 'max_turns', 'verification_failed', 'stuck'];

/** Counts a session that is closing towards the next dream, and says what should follow it. */
export async function dueAfter({ session, conversation, step }: StepScope): Promise<MemoryDue | undefined> {
  const { head, setup } = conversation;
  const { settings, options, lineage, runId } = setup;
  const isOn = settings.memory.enabled && !options.bare && (settings.memory.extract || settings.memory.dream);
  if (!isOn || lineage.rootId !== session.id || !mayWriteUnasked(conversation)) return undefined;

  const shouldExtract = settings.memory.extract && WORTH_EXTRACTING.includes(step.transition.reason);
  if (!settings.memory.dream) return { shouldExtract };
  try {
    const memory = new Memory(session.host.home, lineage.projectRoot);
    const schedule = new DreamSchedule(memory);
    await schedule.noteSession({ sessionId: session.id, runId, head, at: Date.now() });
    const isDue = await schedule.isDue(settings.memory, Date.now());
    return { shouldExtract, dreamId: isDue ? `dream-${memory.project}` : undefined };
  } catch (error) {
    session.store.notify(`This session was not counted towards a dream: ${messageOf(error)}`);
    return { shouldExtract };
  }
}

/** The setting stands in for an allow rule, and like one it gives way to a deny rule, an ask rule and plan mode. */
function mayWriteUnasked({ setup: { tools, policy }, toolState }: ContextView): boolean {
  const request = { tool: WRITE_TOOL, input: {}, access: { kind: 'unknown' } } as const;
  const isRuledOut = policy.rules.some((rule) => rule.behaviour !== 'allow' && coversCall(rule, request));
  return tools.some(({ name }) => name === WRITE_TOOL) && !isRuledOut && toolState.mode !== 'plan';
}
