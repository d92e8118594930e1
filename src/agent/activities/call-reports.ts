// What the workflow, and whoever follows the session, is told of a call.
import type { EventOf } from '../../core/events';
import { clip } from '../../core/text';
import type { CallFacts, CallReport } from '../../core/tool-calls';
import { digest } from '../../platform/files/digest';
import type { Session } from '../session/session';
import type { CallResult, ToolUse } from '../state/entries';
import type { ToolCallScope } from './call-scope';
import { spendOnClassifying } from './classifier';

const PREVIEW_CHARS = 200;

/** What the workflow is told of a new call. One that ran during the stream needs no activity of its own. */
export async function factsOf(session: Session, use: ToolUse): Promise<CallFacts> {
  const result = await session.store.journal.resultOf<CallResult>(use.id);
  return { ...session.host.toolRegistry.factsOf(use), report: result && reported(session, use, result) };
}

export function announce({ host, store }: Session, use: ToolUse): void {
  store.events.emit({ type: 'tool_start', toolUseId: use.id, summary: host.toolRegistry.factsOf(use).summary });
}

/** Those who follow the session hear of a result when the workflow does, so no crash can come between the two. */
export async function reportOf({ session, use, context }: ToolCallScope, result: CallResult): Promise<CallReport> {
  const spend = context.state.mode === 'auto' ? await spendOnClassifying(context.journal, use.id) : undefined;
  return { ...reported(session, use, result), spend };
}

export function endOf({ host }: Session, use: ToolUse, { status, text }: CallResult): EventOf<'tool_end'> {
  const { toolUseId, summary } = host.toolRegistry.factsOf(use);
  return { type: 'tool_end', toolUseId, tool: use.name, summary, status, output: text };
}

function reported(session: Session, use: ToolUse, result: CallResult): CallReport {
  const { status, text, stop } = result;
  session.store.events.emit({ ...endOf(session, use, result), id: use.id });
  return {
    status,
    preview: clip(text, PREVIEW_CHARS),
    // A pointer to the stored output names the call, and would make every result look new.
    fingerprint: digest([use.name, use.input, status, text.replaceAll(use.id, '')]).slice(0, 10),
    stop,
  };
}
