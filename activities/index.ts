import { refreshCache } from '../src/agent/activities/cache-refresh';
import { closeSession, releaseSession } from '../src/agent/activities/closing';
import { compact, prepareTurn, spendOfStaging, stageSummaries } from '../src/agent/activities/compaction';
import { openSession } from '../src/agent/activities/opening';
import { beginStep } from '../src/agent/activities/steps';
import { abandonStep, callModel } from '../src/agent/activities/turn';
import { checkWork } from '../src/agent/checks/check-work';
import { runBaseline } from '../src/agent/checks/verify';
import { findCall, type ToolCallScope } from '../src/agent/pipeline/call-scope';
import { callOffToolCall, compensateToolCall, stopToolCall } from '../src/agent/pipeline/cancellation';
import { runToolCall } from '../src/agent/pipeline/pipeline';
import type { Host } from '../src/agent/session/host';
import { notifyOfSession } from '../src/agent/session/notifications';
import { type Attempt, Sessions, type StepScope } from '../src/agent/session/session';
import { SessionStore } from '../src/agent/state/session-store';
import { AccountRefused } from '../src/core/errors';
import type { AccountRefusal } from '../src/core/outcomes';
import type { Activities, CallRef, Step } from '../src/core/ports';
import { finishBatch, leaveBatch } from '../src/features/batch/finishing';
import { offerFor } from '../src/features/batch/host-offer';
import { checkItem, checkpointItem, runItemStep, takeOverItem } from '../src/features/batch/item/steps';
import { checkBranch } from '../src/features/batch/merging/branch-check';
import { mergeItems } from '../src/features/batch/merging/merge-queue';
import { notifyOfBatch } from '../src/features/batch/notifications';
import { joinBatch, listItems, planBatch } from '../src/features/batch/planning/planning';
import { Batches } from '../src/features/batch/state/batches';
import { Dream } from '../src/features/memory/dream';
import { dueAfter, extract, spendOfExtraction } from '../src/features/memory/extraction';
import { attempt, notYet } from './attempt';
import { abandonChild, endedAmong, listHosts, newHosts, searchAttributeProbe, terminateTree } from './temporal';

export function createActivities(host: Host): Activities {
  const sessions = new Sessions(host);
  const batches = new Batches(host);
  const withIndexing = searchAttributeProbe();
  const inStep = <T>(step: Step, act: (scope: StepScope) => Promise<T>): Promise<T> =>
    attempt(async (current) => act(await beginStep(sessions.of(step), step, current)));
  const inModelStep = <T>(step: Step, act: (scope: StepScope) => Promise<T>): Promise<T | AccountRefusal> =>
    attempt(async (current) => {
      const number = current.number + (step.earlierAttempts ?? 0);
      const scope = await beginStep(sessions.of(step), step, { ...current, number });
      return act(scope).catch(ifAccountRefused((why) => ({ kind: 'account_refused', why, attempts: number })));
    });
  const inCall = <T>(call: CallRef, act: (scope: ToolCallScope) => Promise<T>): Promise<T> =>
    attempt(async ({ signal }) => act(await findCall(sessions.of(call), call, signal)));
  /** A follower stops reading when the workflow ends, so the events must be stored by then. */
  const flushingEvents = <T>(id: string, work: (current: Attempt) => Promise<T>): Promise<T> =>
    attempt((current) => work(current).finally(() => new SessionStore(host, id).events.flush()));

  return {
    offer: (need) => offerFor(host, need),
    listHosts,
    newHosts,
    attend: () => Promise.reject(notYet('The host is there.')),
    endedAmong,
    abandonChild: (child) => abandonChild(host, child),
    openSession: (request) =>
      flushingEvents(request.sessionId, async ({ signal }) =>
        withIndexing(await openSession(sessions.of(request), request.runId, request.input, signal, request.canAsk)),
      ),
    runBaseline: (step) => inStep(step, runBaseline),
    callModel: (step) => inModelStep(step, callModel),
    compact: (step, trigger) => inModelStep(step, (scope) => compact(scope, trigger)),
    checkpointRest: (step) => attempt(({ signal }) => sessions.of(step).checkpointer.beforeRest(step, signal)),
    prepareTurn: (step) =>
      attempt((current) =>
        prepareTurn(sessions.of(step), step, current).catch(
          ifAccountRefused(async () => abandonStep(await beginStep(sessions.of(step), step, current), 'discarded')),
        ),
      ),
    stageSummaries: (step) =>
      attempt((current) =>
        stageSummaries(sessions.of(step), step, current).catch(
          ifAccountRefused(() => spendOfStaging(sessions.of(step).store, step)),
        ),
      ),
    refreshCache: (step, expiresAt) => attempt((current) => refreshCache(sessions.of(step), step, expiresAt, current)),
    checkWork: (step, options) =>
      inModelStep(step, (scope) =>
        checkWork(scope, options, async (item, key) =>
          checkItem(await batches.of(item), item, key, scope.attempt.signal),
        ),
      ),
    abandonStep: (step, cause) => inStep(step, (scope) => abandonStep(scope, cause)),
    abandonStaging: (step) => attempt(() => spendOfStaging(sessions.of(step).store, step)),
    runTool: (call, asking) =>
      inCall(call, (scope) =>
        runToolCall(scope, asking).catch(ifAccountRefused((why) => ({ kind: 'account_refused', why }))),
      ),
    stopTool: (call, cause) => inCall(call, (scope) => stopToolCall(scope, cause)),
    callOffTool: (call) => inCall(call, callOffToolCall),
    compensateTool: (call) => inCall(call, compensateToolCall),
    notifyOfSession: (position, alert) =>
      attempt(async ({ signal }) => {
        const session = sessions.of(position);
        await notifyOfSession(session, await session.conversations.at(position.head), alert, {
          key: alert.key,
          signal,
        });
      }),
    notifyOfBatch: (request, alert) =>
      attempt(async ({ signal }) => notifyOfBatch(await batches.of(request), alert, { key: alert.key, signal })),
    closeSession: (step) =>
      flushingEvents(step.sessionId, async (current) => {
        const scope = await beginStep(sessions.of(step), step, current);
        return { ...(await closeSession(scope)), memory: await dueAfter(scope) };
      }),
    releaseSession: (position) => releaseSession(sessions.release(position), position.head),

    extractMemories: (step) => attempt((current) => extract(sessions.of(step), step, current)),
    abandonExtraction: (step) => attempt(() => spendOfExtraction(sessions.of(step).store, step)),
    orientDream: (ref) => attempt(async () => (await Dream.of(host, ref)).orient()),
    gatherDream: (ref) => attempt(async () => (await Dream.of(host, ref)).gather()),
    consolidateDream: (ref) => attempt(async (current) => (await Dream.of(host, ref)).consolidate(current)),
    pruneDream: (ref) => attempt(async () => (await Dream.of(host, ref)).prune()),

    planBatch: (request) =>
      flushingEvents(request.batchId, async ({ signal }) => {
        batches.forget(request);
        return withIndexing(await planBatch(host, request, signal));
      }),
    listItems: (request) => attempt(async () => listItems(await batches.of(request), request.from)),
    advanceItem: (step) => attempt(async ({ signal }) => runItemStep(await batches.of(step), step, signal)),
    mergeItems: (group) => attempt(async ({ signal }) => mergeItems(await batches.of(group), group, signal)),
    checkBranch: (request) =>
      attempt(async ({ signal }) => checkBranch(await batches.of(request), request.term, signal)),
    finishBatch: (request) =>
      flushingEvents(request.batchId, async ({ signal }) => finishBatch(await batches.of(request), request, signal)),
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

/** For `.catch`. Work that the session needs gives the refusal, and holds. Work that only looks ahead is left undone. */
function ifAccountRefused<const T>(instead: (why: string) => T): (error: unknown) => T {
  return (error) => {
    if (error instanceof AccountRefused) return instead(error.message);
    throw error;
  };
}
