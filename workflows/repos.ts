// A batch with `repos`, once it has its plan. It takes a batch's signals, and gives a batch's status and result.
import {
  CancellationScope,
  condition,
  defineQuery,
  makeContinueAsNewFunc,
  setCurrentDetails,
  setHandler,
} from '@temporalio/workflow';
import type { BatchResult, BatchStatus } from '../src/core/batch-api';
import { batchDetails } from '../src/core/details';
import { MAX_GUIDANCE_CHARS } from '../src/core/job';
import { plural } from '../src/core/text';
import { showingCause } from './activities';
import type { BatchCarried } from './dispatcher';
import { listEnd, listPhase } from './listing';
import { RepoDispatcher, type ReposCarried } from './repo-dispatcher';
import { isHistoryLong, nextRun } from './runs';
import { Signals, steerBatch } from './signals';

const statusQuery = defineQuery<BatchStatus>('status');

export function hasRepos(carried: BatchCarried | undefined): carried is ReposCarried {
  return carried?.plan?.repos !== undefined;
}

export function runRepos(carried: ReposCarried): Promise<BatchResult> {
  const batch = new RepoDispatcher(carried);
  const signals = takeSignals(batch);
  const status = (): BatchStatus => statusOf(batch, signals);
  setHandler(statusQuery, status);

  return CancellationScope.nonCancellable(async () => {
    let wasPaused = carried.reposState !== undefined && batch.whyPaused !== undefined;
    while (!batch.isOver) {
      batch.budget.settle();
      if (isHistoryLong() && batch.canBeCarried) await makeContinueAsNewFunc(nextRun())(null, batch.carried);
      const step = isHistoryLong() ? undefined : batch.nextStep();
      if (step) {
        step();
        continue;
      }
      const { whyPaused, limits } = batch;
      const now = status();
      const shown = JSON.stringify(now);
      setCurrentDetails(batchDetails(now, limits));
      listPhase(now.why ? 'paused' : now.pendingApprovals.length > 0 ? 'approval' : 'running');
      if (whyPaused && !wasPaused) batch.notifier.tell('pause', whyPaused);
      wasPaused = whyPaused !== undefined;
      const canGoOn = (): boolean => (isHistoryLong() ? batch.canBeCarried : batch.nextStep() !== undefined);
      await condition(() => batch.isOver || canGoOn() || batch.limits !== limits || JSON.stringify(status()) !== shown);
    }

    const result = await showingCause(batch.finish());
    setCurrentDetails(batchDetails({ ...status(), phase: 'closed' }, batch.limits));
    listEnd(result.isSuccess ? 'completed' : 'incomplete', result);
    return result;
  });
}

function takeSignals(batch: RepoDispatcher): Signals {
  const signals = new Signals();
  const { parts } = batch;
  // To a delivery, a deadline is the end of `follow`. The user means that only once nothing else is left.
  steerBatch(batch, signals, parts, () =>
    batch.nextPart || batch.working.length > 0 ? batch.working.map(([id]) => id) : parts.running.keys(),
  );
  signals.on('message', ({ text }) => {
    if (batch.state.guidanceChars + text.length <= MAX_GUIDANCE_CHARS) return batch.guide(text);
    signals.refuse(`message: a batch takes ${plural(MAX_GUIDANCE_CHARS, 'character')} of guidance in all`);
  });
  signals.listen();
  return signals;
}

function statusOf(batch: RepoDispatcher, { refused }: Signals): BatchStatus {
  const { isOver, working, nextPart, accountHold, parts, progress } = batch;
  const why = isOver ? undefined : (accountHold.why ?? batch.whyPaused);
  const doing = !nextPart && working.length === 0 ? 'delivering' : 'running';
  return {
    ...progress,
    phase: isOver ? 'finishing' : why ? 'paused' : doing,
    why,
    isHeld: why && accountHold.why ? true : undefined,
    pendingApprovals: parts.approvals,
    refusedSignals: refused,
  };
}
