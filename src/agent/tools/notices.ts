import { messageOf, StoreError } from '../../core/errors';
import type { StopCause } from '../../core/tool-calls';
import type { CallResult } from '../state/entries';

export const STOPPED_BECAUSE: Record<StopCause, string> = {
  fallback: 'the session changed to its fallback model',
  discarded: 'the answer that made the call was discarded',
  sibling_error: 'a command in the same answer failed',
  hook: 'a hook ended the session',
  user: 'the user stopped it',
  deadline: 'the deadline passed',
  task_stop: 'TaskStop was called',
  session_end: 'the session ended',
};

export const OUTCOME_UNKNOWN =
  'Outcome unknown: the process in charge of this call died while it ran. It may have done all, part or none of its work, and it was not run again. Check before you repeat it.';

export function interrupted(toolUseId: string, cause: StopCause, hadBegun: boolean): CallResult {
  const effect = hadBegun ? 'It may have done part of its work.' : 'It changed nothing.';
  return {
    toolUseId,
    status: 'interrupted',
    text: `Interrupted, because ${STOPPED_BECAUSE[cause]}. ${effect}`,
    effects: [],
  };
}

/** A tool's failure is news for the model. */
export function forTheModel(error: unknown, attempt: { signal: AbortSignal }): string {
  rethrowIfOurs(error, attempt);
  return messageOf(error);
}

/** Longhaul's own failure is not, and fails the attempt instead. */
export function rethrowIfOurs(error: unknown, { signal }: { signal: AbortSignal }): void {
  if (error instanceof StoreError || signal.aborted) throw error;
}
