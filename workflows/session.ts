import {
  CancellationScope,
  defineQuery,
  makeContinueAsNewFunc,
  patched,
  setCurrentDetails,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import { movedDetails } from '../src/core/details';
import { limitsOf, withDefaultLimits } from '../src/core/limits';
import { isMap } from '../src/core/parse';
import type { Activities, Closing, Opening } from '../src/core/ports';
import { type SessionResult, type SessionStatus, SHARED_TASK_QUEUE } from '../src/core/session-api';
import { type SessionInput, sessionInputSchema } from '../src/core/session-input';
import { initialState, type Terminal } from '../src/core/state';
import { dollars } from '../src/core/text';
import { reopen } from '../src/core/transitions';
import { activity, localFirst, lookUp, showingCause } from './activities';
import { listEnd, listStart } from './listing';
import { type Carried, Loop, unopened } from './loop';
import { extractMemories, startDream } from './memory';
import { findHost, nextRun, parseInput } from './runs';
import { takeBaseline, runTurns } from './turn-loop';

/** The Web UI's form leads to the first run, and shows what that passes to the next in place of a result. */
const MOVED =
  'The input is good, and the session has begun. It goes on in a second run, on its host. To follow it, open Latest Execution above.';

/** One agent session, from its prompt to a terminal reason. Longhaul's own runs pass `carried`, and null for the input. */
export async function agentSession(rawInput: unknown, carried?: Carried): Promise<SessionResult> {
  const given = workflowInfo().continuedFromExecutionRunId && isMap(rawInput) ? (rawInput.input ?? rawInput) : rawInput;
  const input = carried && given === null ? undefined : parseInput(sessionInputSchema, given);
  const loop = new Loop(carried ?? unopened(limitsOf(input ?? {}, workflowInfo().startTime.getTime())));
  setHandler(defineQuery<SessionStatus>('status'), () => loop.status);
  return CancellationScope.nonCancellable(async () => {
    if (loop.state.head === '') await showingCause(open(loop, input));
    return loop.parent.reportEnd(await showingCause(runToTheEnd(loop)));
  });
}

async function open(loop: Loop, input: SessionInput | undefined): Promise<void> {
  const { controls } = loop;
  if (workflowInfo().taskQueue === SHARED_TASK_QUEUE) await moveToHost(loop, input);
  const { head, earlierTurns, limits, listing, needsBaseline } = await openOn(undefined, loop, input);
  controls.requests.limits = withDefaultLimits(controls.requests.limits, limits);
  listStart(listing, { isChild: loop.parent.ref !== undefined });
  if (input?.resume && input.prompt) controls.countPrompt(input.prompt);
  loop.earlierTurns = earlierTurns;
  loop.state = initialState(head);
  if (needsBaseline) await takeBaseline(loop);
}

/** A second call, also from the next run, finds what the first one stored. */
function openOn(taskQueue: string | undefined, loop: Loop, input: SessionInput | undefined): Promise<Opening> {
  const canAsk = loop.controls.requests.limits.approvalTimeoutMs !== 0;
  const request = { sessionId: loop.sessionId, runId: workflowInfo().firstExecutionRunId, input, canAsk };
  const summary = 'Open the session';
  const run = (activities: Activities): Promise<Opening> => activities.openSession(request);
  return !taskQueue && patched('open-locally') ? localFirst(summary, run) : run(activity(summary, { taskQueue }));
}

/**
 * A session's activities must all reach the host that has its files, so it leaves the shared queue for that host's. It
 * is opened first, so that bad input fails the run that the user is looking at.
 */
async function moveToHost(loop: Loop, input: SessionInput | undefined): Promise<void> {
  const taskQueue = await findHost(input ?? {});
  const next = (...args: Parameters<typeof agentSession>): Promise<never> | undefined =>
    loop.controls.canBeCarried
      ? makeContinueAsNewFunc<typeof agentSession>({ taskQueue, ...nextRun() })(...args)
      : undefined;
  if (!input || !patched('open-before-moving')) return next(input ?? null, loop.carried);

  const { listing } = await openOn(taskQueue, loop, input);
  listStart({ memo: listing.memo }, { isChild: false });
  setCurrentDetails(movedDetails(listing.memo.task));
  // No signal has come, and no time has begun to run.
  const isAllInInput = !input.deadline && JSON.stringify(loop.carried) === JSON.stringify(unopened(limitsOf(input, 0)));
  return isAllInInput ? next({ note: MOVED, input }) : next({ note: MOVED, input }, loop.carried);
}

/** Each look at the messages comes after the last wait, so one that arrives while the session closes is not lost. */
async function runToTheEnd(loop: Loop): Promise<SessionResult> {
  const { sessionId, controls } = loop;
  const ending =
    (await runTurns(loop)) ?? (await makeContinueAsNewFunc<typeof agentSession>(nextRun())(null, loop.carried));
  let closing = await close(loop, ending);
  const position = { sessionId, head: closing.head };
  // A child has by now stored its conclusion and given up its worktree.
  const mayReopen = ending.reason === 'completed' && !loop.parent.ref;
  const isOver = (): boolean => !controls.conditions.hasMessages || !mayReopen;
  if (closing.memory?.shouldExtract && isOver() && !controls.stopCause)
    loop.collectSpend(await extractMemories(controls, loop.step()));
  if (closing.memory?.dreamId && isOver() && !controls.conditions.isCancelled)
    await startDream(closing.memory.dreamId, position);
  if (isOver()) await lookUp('Release the session').releaseSession(position);
  if (!isOver()) {
    loop.state = reopen(loop.state);
    return runToTheEnd(loop);
  }

  let unanswered = 0;
  while (controls.conditions.hasMessages) {
    const messages = controls.takeMessages();
    unanswered += messages.length;
    closing = await close(loop, ending, messages);
  }
  return resultOf(loop, ending, closing, unanswered);
}

async function close(loop: Loop, { reason }: Terminal, messages: readonly string[] = []): Promise<Closing> {
  const { controls, stager, children } = loop;
  loop.accountHold.lift();
  controls.phase = 'closing';
  stager.cancel();
  await Promise.all([stager.ended(), children.stopAll(), loop.refresher.stop()]);
  loop.collectSpend();
  const summary = `Close (${reason}) · ${dollars(loop.state.spend.costUsd)} in all`;
  const closing = await activity(summary).closeSession(loop.step(messages));
  loop.state = { ...loop.state, head: closing.head, step: loop.state.step + 1 };
  return closing;
}

function resultOf({ state, controls }: Loop, ending: Terminal, closing: Closing, unanswered: number): SessionResult {
  controls.phase = 'closed';
  listEnd(ending.reason, state.spend);
  const { lastWords, structuredOutput, permissionDenials } = closing;
  return {
    reason: ending.reason,
    ...(ending.reason === 'completed' ? { result: lastWords, structuredOutput } : { result: ending.why }),
    turns: state.turns,
    ...state.spend,
    transitions: state.counts,
    permissionDenials,
    unansweredMessages: unanswered || undefined,
  };
}
