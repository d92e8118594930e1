import type { WorkerHost } from '../src/agent/session/host';
import type { BatchActivities } from '../src/core/batch-ports';
import { surveyBranch } from '../src/features/batch/campaign/rounds';
import { finishBatch, leaveBatch } from '../src/features/batch/finishing';
import { checkpointItem, runItemStep, takeOverItem } from '../src/features/batch/item/steps';
import { learnFrom } from '../src/features/batch/learning/lessons';
import { playbookOf } from '../src/features/batch/learning/playbook';
import { checkBranch } from '../src/features/batch/merging/branch-check';
import { mergeItems } from '../src/features/batch/merging/merge-queue';
import { sendBackFailures } from '../src/features/batch/merging/second-tries';
import type { AssertDeliverable } from '../src/features/batch/planning/acceptance';
import { joinBatch, listItems } from '../src/features/batch/planning/planning';
import { finishRepos } from '../src/features/batch/repos/repos-finishing';
import { planWithRepos } from '../src/features/batch/repos/repos-plan';
import type { Batches } from '../src/features/batch/state/batches';
import { keepRepoEnding } from '../src/features/batch/state/repo-results';
import { attempt, flushingEvents, notYet } from './attempt';
import { type searchAttributeProbe, terminateTree } from './temporal';

export function batchActivities(
  host: WorkerHost,
  batches: Batches,
  withIndexing: ReturnType<typeof searchAttributeProbe>,
  assertDeliverable: AssertDeliverable,
): BatchActivities {
  return {
    planBatch: (request) =>
      flushingEvents(host, request.batchId, async ({ signal }) => {
        batches.forget(request);
        return withIndexing(await planWithRepos(host, { ...request, assertDeliverable }, signal));
      }),
    listItems: (request) => attempt(async () => listItems(await batches.of(request), request.from)),
    advanceItem: (step) => attempt(async ({ signal }) => runItemStep(await batches.of(step), step, signal)),
    mergeItems: (group) => attempt(async ({ signal }) => mergeItems(await batches.of(group), group, signal)),
    checkBranch: (request) =>
      attempt(async ({ signal }) => checkBranch(await batches.of(request), request.term, signal)),
    surveyBranch: (request) =>
      flushingEvents(host, request.batchId, async ({ signal }) =>
        surveyBranch(await batches.of(request), request, signal),
      ),
    learnFromItems: (request) =>
      attempt(async (current) => learnFrom(host, await batches.of(request), request, current)),
    async guideBatch(request) {
      await attempt(async () => playbookOf(await batches.of(request)).guide(request.texts));
    },
    sendBackFailures: (request) => attempt(async () => sendBackFailures(await batches.of(request))),
    finishBatch: (request) =>
      flushingEvents(host, request.batchId, async ({ signal }) =>
        finishBatch(await batches.of(request), request, signal),
      ),
    endRepo: (ending) =>
      flushingEvents(host, ending.batchId, async () => keepRepoEnding((await batches.of(ending)).ledger, ending)),
    finishRepos: (request) =>
      flushingEvents(host, request.batchId, async ({ signal }) =>
        finishRepos(await batches.of(request), request, signal),
      ),
    joinBatch: (request) =>
      attempt(({ signal }) => {
        batches.forget(request);
        return joinBatch(host, request.batchId, signal);
      }),
    checkpointItem: (ref) =>
      attempt(async ({ signal }) => {
        await checkpointItem(await batches.of(ref), { ...ref, isCancelled: false }, signal);
        throw notYet('The session goes on.');
      }),
    takeOverItem: (takeover) =>
      attempt(async () => {
        for (const orphan of takeover.orphans) await terminateTree(orphan);
        return takeOverItem(await batches.of(takeover), takeover);
      }),
    leaveBatch: (request) => attempt(async ({ signal }) => leaveBatch(await batches.of(request), request.held, signal)),
  };
}
