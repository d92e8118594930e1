import type { Task } from '../../core/effects';
import type { Exit } from '../../platform/commands/command-runner';
import type { Outputs } from '../../platform/store/outputs';
import type { Conclusion } from '../state/child-specs';
import { STOPPED_BECAUSE } from './notices';

const LAST_OUTPUT_CHARS = 1500;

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
  const ending = await outputs.ending(toolUseId, await outputs.sizeOf(toolUseId), LAST_OUTPUT_CHARS);
  const output = ending ? `Its output is in ${outputs.fileOf(toolUseId)}, and ends:\n${ending}` : 'It printed nothing.';
  return `Task ${id} (${summary}) ${exit ? howItEnded(exit) : 'is still running'}. ${output}`.trimEnd();
}

export function reportOnChild(conclusion: Conclusion | undefined): { text: string; isError: boolean } {
  if (!conclusion)
    return { text: 'It was ended from outside, and left no result. It may have done part of its work.', isError: true };
  const { reason, text } = conclusion;
  if (reason !== 'completed') return { text: `It did not complete (${reason}). ${text}`, isError: true };
  return text.trim() ? { text, isError: false } : { text: 'It ended without saying anything.', isError: true };
}
