import type { View } from '../../agent/context/conversation';
import type { StepScope } from '../../agent/session/session';
import { messageOf } from '../../core/errors';
import type { MemoryDue } from '../../core/memory-ports';
import type { Transition } from '../../core/state';
import { Diary } from '../../engines/memory/diary';
import { Memory } from '../../engines/memory/memory';
import { WRITE_TOOL } from '../../engines/memory/write';
import { coversCall } from '../../engines/permissions/call-rules';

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
    const diary = new Diary(memory);
    await diary.noteSession({ sessionId: session.id, runId, head, at: Date.now() });
    const isDue = await diary.isDue(settings.memory, Date.now());
    return { shouldExtract, dreamId: isDue ? `dream-${memory.project}` : undefined };
  } catch (error) {
    session.store.notify(`This session was not counted towards a dream: ${messageOf(error)}`);
    return { shouldExtract };
  }
}

/** The setting stands in for an allow rule, and like one it gives way to a deny rule, an ask rule and plan mode. */
function mayWriteUnasked({ setup: { tools, policy }, toolState }: View): boolean {
  const request = { tool: WRITE_TOOL, input: {}, access: { kind: 'unknown' } } as const;
  const isRuledOut = policy.rules.some((rule) => rule.behaviour !== 'allow' && coversCall(rule, request));
  return tools.some(({ name }) => name === WRITE_TOOL) && !isRuledOut && toolState.mode !== 'plan';
}
