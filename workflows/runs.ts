import { ApplicationFailure, type ContinueAsNewOptions, workflowInfo } from '@temporalio/workflow';
import { describeIssues, type Schema } from '../src/core/parse';
import { WORKFLOW_TASK_TIMEOUT } from '../src/core/session-api';

/** A history of this length replays in under a second. */
const MAX_HISTORY_EVENTS = 1500;

export function parseInput<T>(schema: Schema<T>, rawInput: unknown): T {
  const parsed = schema.safeParse(rawInput);
  if (parsed.success) return parsed.data;
  throw ApplicationFailure.nonRetryable(`The input is not valid. ${describeIssues(parsed.error)}`, 'UserError');
}

/** What a run passes on to the next, besides its arguments. */
export function nextRun(): ContinueAsNewOptions {
  return { workflowTaskTimeout: WORKFLOW_TASK_TIMEOUT, memo: workflowInfo().memo };
}

/** Whether it is time to continue as new. */
export function isHistoryLong(): boolean {
  const { historyLength, continueAsNewSuggested } = workflowInfo();
  return historyLength >= MAX_HISTORY_EVENTS || continueAsNewSuggested;
}
