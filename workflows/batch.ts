import {
  CancellationScope,
  condition,
  defineQuery,
  makeContinueAsNewFunc,
  patched,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import type { BatchResult, BatchStatus } from '../src/core/batch-api';
import { type BatchInput, retryInputSchema } from '../src/core/batch-ports';
import { batchInputSchema } from '../src/core/job';
import { limitsOf } from '../src/core/limit-input';
import { SHARED_TASK_QUEUE } from '../src/core/session-api';
import { activity, interruptible, showingCause, waitFor } from './activities';
import { type BatchCarried, Dispatcher } from './dispatcher';
import { findHost } from './find-host';
import { listEnd } from './listing';
import { isHistoryLong, nextRun, parseInput } from './runs';

const statusQuery = defineQuery<BatchStatus>('status');

/** Many items, one job. Code decides what runs when. Longhaul's own runs pass `carried`, and null for the input. */
export async function agentBatch(rawInput: unknown, carried?: BatchCarried): Promise<BatchResult> {
  const input = carried && rawInput === null ? undefined : inputOf(rawInput);
  const { workflowId: batchId, firstExecutionRunId: runId, startTime } = workflowInfo();
  const { maxBudgetUsd, deadlineAt, approvalTimeoutMs } = limitsOf(input ?? {}, startTime.getTime());
  const batch = new Dispatcher(batchId, carried ?? { limits: { maxBudgetUsd, deadlineAt, approvalTimeoutMs } });
  setHandler(statusQuery, () => batch.status);
  const cancelled = CancellationScope.current().cancelRequested;

  return CancellationScope.nonCancellable(async () => {
    if (!batch.plan) {
      const planner = interruptible('Plan the batch, and try its commands', { taskQueue: await plannerOf(input) });
      const planning = new CancellationScope();
      // Trying the commands can take as long as they do.
      cancelled.catch(() => !batch.plan && patched('cancel-planning') && planning.cancel());
      const plan = await showingCause(planning.run(() => planner.planBatch({ batchId, runId, input })));
      batch.adopt(plan, plan.hostTimeoutMs ? await activity('List the hosts').listHosts() : []);
    }
    while (!batch.isOver) {
      batch.budget.settle();
      if (isHistoryLong() && batch.canBeCarried) {
        await makeContinueAsNewFunc<typeof agentBatch>(nextRun())(null, batch.carried);
      }
      // Nothing new starts once the history is long, or there might never be a quiet moment to continue as new.
      const due = isHistoryLong() ? undefined : batch.nextDuty();
      if (due) await due();
      else await untilThereIsNews(batch);
    }

    const result = await showingCause(batch.finish());
    batch.show('closed');
    listEnd(result.isSuccess ? 'completed' : 'incomplete', result);
    return batch.parent.reportEnd(result);
  });
}

/** Undefined if any worker that has this workflow will do. */
async function plannerOf(input: BatchInput | undefined): Promise<string | undefined> {
  const isPlaced = !input || workflowInfo().taskQueue !== SHARED_TASK_QUEUE;
  return isPlaced || ('repo' in input && input.repo) ? undefined : showingCause(findHost(input));
}

async function untilThereIsNews(batch: Dispatcher): Promise<void> {
  batch.show();
  const shown = batch.outline;
  const canGoOn = (): boolean => (isHistoryLong() ? batch.canBeCarried : batch.nextDuty() !== undefined);
  const hasNews = (): boolean => batch.isOver || canGoOn() || batch.outline !== shown;
  const { why } = batch.status;
  await (why ? waitFor(`Paused. ${why}`, hasNews) : condition(hasNews));
}

function inputOf(raw: unknown): BatchInput {
  const isRetry = typeof raw === 'object' && raw !== null && 'retry' in raw;
  return isRetry ? parseInput(retryInputSchema, raw) : parseInput(batchInputSchema, raw);
}
