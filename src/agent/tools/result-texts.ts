import { AwaitingUser } from '../../core/approvals';
import type { Task } from '../../core/effects';
import { AccountRefused, messageOf, StoreError } from '../../core/errors';
import type { StopCause } from '../../core/tool-calls';
import type { Exit } from '../../platform/commands/command-runner';
import type { Outputs } from '../../platform/store/outputs';
import type { Conclusion } from '../state/child-specs';
import type { CallResult } from '../state/entries';

export const STOPPED_BECAUSE: Record<StopCause, string> = {
  fallback: 'the session changed to its fallback model',
  discarded: 'the answer that made the call was discarded',
  sibling_error: 'a command in the same answer failed or was denied',
  hook: 'a hook ended the session',
  user: 'the user stopped it',
  deadline: 'the deadline passed',
  task_stop: 'TaskStop was called',
  session_end: 'the session ended',
};

export const OUTCOME_UNKNOWN =
  'Outcome unknown: the process in charge of this call died while it ran. It may have done all, part or none of its work, and it was not run again. Check before you repeat it.';

export function interrupted(toolUseId: string, cause: StopCause, hadBegun: boolean): CallResult {
  const advice = cause === 'sibling_error' ? ' Make this call again if you still need it.' : '';
  const text = hadBegun
    ? `Interrupted, because ${STOPPED_BECAUSE[cause]}. It may have done part of its work.`
    : `Cancelled, because ${STOPPED_BECAUSE[cause]}. It changed nothing.${advice}`;
  return { toolUseId, status: 'interrupted', text, effects: [] };
}

/** A tool's failure is news for the model. */
export function forTheModel(error: unknown, attempt: { signal: AbortSignal }): string {
  rethrowIfOurs(error, attempt);
  return messageOf(error);
}

/** Longhaul's own failure or the account's is not, and neither is a wait for the user. They end the attempt instead. */
export function rethrowIfOurs(error: unknown, { signal }: { signal: AbortSignal }): void {
  if (signal.aborted || [StoreError, AccountRefused, AwaitingUser].some((kind) => error instanceof kind)) throw error;
}

const TASK_OUTPUT_CHARS = 4000;

export function howItEnded(exit: Exit): string {
  switch (exit.kind) {
    case 'exited':
      return `exited with code ${exit.code}`;
    case 'timed_out':
      return 'timed out';
    case 'over_limit':
      return 'was stopped, because its output passed the size limit';
    case 'stopped':
      return `was stopped, because ${STOPPED_BECAUSE[exit.cause]}`;
    case 'not_started':
      return `could not be started: ${exit.why}`;
    case 'unknown':
      return 'has an unknown outcome, because the process in charge of it died';
  }
}

/** Where a background command stands, for the model. */
export async function reportOnTask(task: Task, exit: Exit | undefined, outputs: Outputs): Promise<string> {
  const { id, summary, toolUseId } = task;
  const log = await outputs.excerpt(toolUseId, TASK_OUTPUT_CHARS);
  const output = log ? `Its output is in ${outputs.fileOf(toolUseId)}, and reads:\n${log}` : 'It printed nothing.';
  return `Task ${id} (${summary}) ${exit ? howItEnded(exit) : 'is still running'}. ${output}`.trimEnd();
}

export function reportOnChild(conclusion: Conclusion | undefined): { text: string; isError: boolean } {
  if (!conclusion)
    return { text: 'It was ended from outside, and left no result. It may have done part of its work.', isError: true };
  const { reason, text } = conclusion;
  if (reason !== 'completed') return { text: `It did not complete (${reason}). ${text}`, isError: true };
  return text.trim() ? { text, isError: false } : { text: 'It ended without saying anything.', isError: true };
}
