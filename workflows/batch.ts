import { CancellationScope, condition, makeContinueAsNewFunc, patched, workflowInfo } from '@temporalio/workflow';
import { nextAction } from '../src/core/batch-actions';
import type { BatchResult } from '../src/core/batch-api';
import { type BatchInput, retryInputSchema } from '../src/core/batch-ports';
import { batchInputSchema } from '../src/core/job';
import { limitsOf } from '../src/core/limits';
import { SHARED_TASK_QUEUE } from '../src/core/session-api';
import { activity, interruptible, showingCause } from './activities';
import { BatchControls, isOver } from './batch-controls';
import type { batchDelivery } from './delivery';
import { type BatchCarried, Dispatcher } from './dispatcher';
import { listEnd, listStart } from './listing';
import { hasRepos, runRepos } from './repos';
import { findHost, isHistoryLong, nextRun, parseInput } from './runs';

/** Many items, one job. Code decides what runs when. Longhaul's own runs pass `carried`, and null for the input. */
export async function agentBatch(rawInput: unknown, carried?: BatchCarried): Promise<BatchResult> {
  if (hasRepos(carried)) return runRepos(carried);
  const input = carried && rawInput === null ? undefined : inputOf(rawInput);
  const { workflowId, startTime } = workflowInfo();
  const { maxBudgetUsd, deadlineAt, approvalTimeoutMs } = limitsOf(input ?? {}, startTime.getTime());
  const batch = new Dispatcher(workflowId, carried ?? { limits: { maxBudgetUsd, deadlineAt, approvalTimeoutMs } });
  const controls = new BatchControls(batch);
  const cancelled = CancellationScope.current().cancelRequested;

  return CancellationScope.nonCancellable(async () => {
    if (!batch.plan) await makePlan(batch, input, cancelled);
    if (batch.plan?.repos && !batch.isCancelled)
      await makeContinueAsNewFunc<typeof agentBatch>(nextRun())(null, batch.carried);
    while (!isOver(batch)) {
      batch.budget.settle();
      if (isHistoryLong() && batch.canBeCarried)
        await makeContinueAsNewFunc<typeof agentBatch>(nextRun())(null, batch.carried);
      // Nothing new starts once the history is long, or there might never be a quiet moment to continue as new.
      const action = isHistoryLong() ? undefined : nextAction(batch);
      await (action ? batch.perform(action) : controls.untilThereIsNews());
    }

    const result = await showingCause(batch.finish());
    if (batch.plan?.delivers) return continueAsDelivery(batch, result);
    controls.showDetails('closed');
    listEnd(result.isSuccess ? 'completed' : 'incomplete', result);
    return batch.parent.reportEnd(result);
  });
}

function inputOf(raw: unknown): BatchInput {
  const isRetry = typeof raw === 'object' && raw !== null && 'retry' in raw;
  return isRetry ? parseInput(retryInputSchema, raw) : parseInput(batchInputSchema, raw);
}

async function makePlan(batch: Dispatcher, input: BatchInput | undefined, cancelled: Promise<never>): Promise<void> {
  const { workflowId: batchId, firstExecutionRunId: runId } = workflowInfo();
  const planner = interruptible('Plan the batch, and try its commands', { taskQueue: await plannerOf(input) });
  const planning = new CancellationScope();
  // Trying the commands can take as long as they do.
  cancelled.catch(() => !batch.plan && patched('cancel-planning') && planning.cancel());
  const plan = await showingCause(planning.run(() => planner.planBatch({ batchId, runId, input })));
  const otherHosts = plan.hostTimeoutMs ? await activity('List the hosts').listHosts() : [];
  batch.limits = { ...batch.limits, maxBudgetUsd: batch.limits.maxBudgetUsd ?? plan.maxBudgetUsd };
  listStart(plan.listing, { isChild: batch.parent.ref !== undefined, batch: batchId });
  batch.begin(plan, otherHosts);
}

/** The delivery keeps the batch's id, budget and parent. It withholds the branch of a batch that had a problem. */
async function continueAsDelivery(batch: Dispatcher, ended: BatchResult): Promise<never> {
  await condition(() => batch.budget.canBeCarried && batch.notifier.canBeCarried);
  // A request to cancel does not reach the next run.
  const isCutShort = batch.isCancelled && ended.problem === undefined;
  const result = isCutShort ? { ...ended, isSuccess: false, problem: batch.stoppedBecause } : ended;
  const limits = { ...batch.limits, deadlineAt: undefined };
  const carried = { limits, parent: batch.parent.ref, host: batch.fleet.state.hosts[0], result };
  return makeContinueAsNewFunc<typeof batchDelivery>({ ...nextRun(), workflowType: 'batchDelivery' })(null, carried);
}

/** Undefined if any worker that has this workflow will do. */
async function plannerOf(input: BatchInput | undefined): Promise<string | undefined> {
  const isOnItsHost = !input || workflowInfo().taskQueue !== SHARED_TASK_QUEUE;
  return isOnItsHost || ('repo' in input && input.repo) ? undefined : showingCause(findHost(input));
}
