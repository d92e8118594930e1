import { refreshCache } from '../src/agent/activities/cache-refresh';
import { closeSession, releaseSession } from '../src/agent/activities/closing';
import { compact, prepareTurn, spendOfStaging, stageSummaries } from '../src/agent/activities/compaction';
import { labelRound, spendOfLabel } from '../src/agent/activities/label';
import { openSession } from '../src/agent/activities/opening';
import { beginStep } from '../src/agent/activities/steps';
import { abandonStep, callModel } from '../src/agent/activities/turn';
import { checkWork } from '../src/agent/checks/check-work';
import { runBaseline } from '../src/agent/checks/verify';
import { findCall, type ToolCallScope } from '../src/agent/pipeline/call-scope';
import { callOffToolCall, compensateToolCall, stopToolCall } from '../src/agent/pipeline/cancellation';
import { runToolCall } from '../src/agent/pipeline/pipeline';
import type { WorkerHost } from '../src/agent/session/host';
import { notifyOfSession } from '../src/agent/session/notifications';
import { Sessions, type StepScope } from '../src/agent/session/session';
import type { Environment } from '../src/core/environment';
import { AccountRefused } from '../src/core/errors';
import type { AccountRefusal } from '../src/core/outcomes';
import type { Activities, CallRef, Step } from '../src/core/ports';
import { Forges } from '../src/engines/forges/forges';
import { offerFor } from '../src/features/batch/host-offer';
import { checkItem } from '../src/features/batch/item/steps';
import { notifyOfBatch } from '../src/features/batch/notifications';
import { Batches } from '../src/features/batch/state/batches';
import { assertDeliverable } from '../src/features/delivery/destination';
import { Dream } from '../src/features/memory/dream';
import { dueAfter, extract, spendOfExtraction } from '../src/features/memory/extraction';
import { attempt, flushingEvents, notYet } from './attempt';
import { batchActivities } from './batch';
import { deliveryActivities } from './delivery';
import { abandonChild, endedAmong, listHosts, newHosts, searchAttributeProbe } from './temporal';

/** `env` is the worker's own. */
export function createActivities(host: WorkerHost, env: Environment = process.env): Activities {
  const sessions = new Sessions(host);
  const batches = new Batches(host);
  const forges = new Forges(env);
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

  return {
    offer: (need) => offerFor(host, need),
    listHosts,
    newHosts,
    attend: () => Promise.reject(notYet('The host is there.')),
    endedAmong,
    abandonChild: (child) => abandonChild(host, child),
    openSession: (request) =>
      flushingEvents(
        host,
        request.sessionId,
        async ({ signal }) =>
          withIndexing(await openSession(sessions.of(request), request.runId, request.input, signal, request.canAsk)),
        'open',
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
    labelRound: (round) => attempt((current) => labelRound(sessions.of(round), round, current)),
    abandonLabel: (round) => attempt(() => spendOfLabel(sessions.of(round).store, round)),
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
      flushingEvents(host, step.sessionId, async (current) => {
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

    ...batchActivities(host, batches, withIndexing, (job, repository) => assertDeliverable(forges, job, repository)),
    ...deliveryActivities(host, forges, withIndexing),
  };
}

/** For `.catch`. Work that the session needs gives the refusal, and holds. Work that only looks ahead is left undone. */
function ifAccountRefused<const T>(instead: (why: string) => T): (error: unknown) => T {
  return (error) => {
    if (error instanceof AccountRefused) return instead(error.message);
    throw error;
  };
}
