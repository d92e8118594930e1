import {
  type ActivityOptions,
  CancellationScope,
  isCancellation,
  ParentClosePolicy,
  rootCause,
  startChild,
  workflowInfo,
} from '@temporalio/workflow';
import type { DreamResult, Position, Step } from '../src/core/ports';
import { WORKFLOW_TASK_TIMEOUT } from '../src/core/session-api';
import { NO_SPEND, type Spend } from '../src/core/spend';
import { activity, interruptible } from './activities';
import type { Controls } from './controls';

const EXTRACTION: ActivityOptions = {
  // A session that has done its work does not wait out an outage for this.
  scheduleToCloseTimeout: '5 minutes',
  retry: { initialInterval: '100ms', maximumAttempts: 4 },
};

/** Memory is an extra: whatever becomes of it, the session ends as it would have, and only its cost is added. */
export function extractMemories(controls: Controls, step: Step): Promise<Spend> {
  const scope = new CancellationScope();
  return controls
    .during('closing', scope, () =>
      scope.run(() => interruptible('Extract memories', EXTRACTION).extractMemories(step)),
    )
    .catch(() => activity('Extraction was given up', { retry: EXTRACTION.retry }).abandonExtraction(step))
    .catch(() => NO_SPEND);
}

/** A dream that retried for ever would hold its project's lock for ever. */
const DREAM_PHASE: ActivityOptions = {
  retry: { initialInterval: '100ms', maximumInterval: '1s', maximumAttempts: 12 },
};

/** Tidies one project's memory. Its workflow id is the lock that keeps a second one from running beside it. */
export async function agentDream(input: Position): Promise<DreamResult> {
  const dream = { ...input, runId: workflowInfo().runId };
  let result: DreamResult = { sessions: 0, changed: [], ...NO_SPEND };
  const noteProblem = (error: unknown): undefined => {
    if (isCancellation(error)) throw error;
    result = { problem: rootCause(error), ...result };
  };

  try {
    const isDue = await activity('Orient', DREAM_PHASE).orientDream(dream);
    if (!isDue) return { ...result, problem: 'Another dream has just run.' };
    result = { ...result, sessions: await activity('Gather', DREAM_PHASE).gatherDream(dream) };
    result = { ...result, ...(await activity('Consolidate', DREAM_PHASE).consolidateDream(dream)) };
  } catch (error) {
    noteProblem(error);
  }
  const pruned = await activity('Prune', DREAM_PHASE).pruneDream(dream).catch(noteProblem);
  return { ...result, ...pruned };
}

/** The dream outlives the session. If it cannot start, as when one is running, a later session will try again. */
export async function startDream(workflowId: string, input: Position): Promise<void> {
  await startChild(agentDream, {
    workflowId,
    args: [input],
    staticSummary: 'Consolidate memory',
    workflowTaskTimeout: WORKFLOW_TASK_TIMEOUT,
    parentClosePolicy: ParentClosePolicy.ABANDON,
  }).catch(() => undefined);
}
