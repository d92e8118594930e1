import { CancellationScope, patched } from '@temporalio/workflow';
import type { CompactionTrigger } from '../src/core/context-plan';
import { afterIdle } from '../src/core/finishing';
import { limitReached } from '../src/core/limits';
import {
  type AccountRefusal,
  isAccountRefusal,
  type ModelOutcome,
  type Outcome,
  type ToolCalls,
} from '../src/core/outcomes';
import type { Step } from '../src/core/ports';
import type { Phase } from '../src/core/session-api';
import { addSpend, NO_SPEND } from '../src/core/spend';
import { isTerminal, type StateChange, stop, type Terminal, type Transition } from '../src/core/state';
import { dollars, oneLine } from '../src/core/text';
import { advance, enter, resetAfterMessage } from '../src/core/transitions';
import { activity, interruptible } from './activities';
import type { Loop } from './loop';
import { isHistoryLong } from './runs';
import { runToolRound } from './tool-round';

const COMPACTION_AFTER: Partial<Record<Transition['reason'], CompactionTrigger>> = {
  context_full: { kind: 'when_due' },
  collapse_drain_retry: { kind: 'drain' },
  reactive_compact_retry: { kind: 'reactive' },
};

/** What an iteration has come to before any tool has run. A refusal: it holds, and has to continue as new. */
type Begun = Outcome | ToolCalls | AccountRefusal;

/** The agent: do what the last transition calls for, and let `advance` say what follows. Undefined: continue as new. */
export async function runTurns(loop: Loop): Promise<Terminal | undefined> {
  const { controls, budget } = loop;
  loop.refresher.watch();
  while (!isTerminal(loop.state.transition)) {
    loop.collectSpend();
    budget.settle();
    if (isHistoryLong() && loop.canBeCarried) return undefined;
    const move = await awaitTurn(loop);
    const [startedAt, before] = [Date.now(), loop.state.transition.reason];
    const next = move ?? (await act(loop));
    if (isAccountRefusal(next)) continue;
    loop.state = 'kind' in next ? advance(loop.state, next, controls.conditions) : enter(loop.state, next);
    const isStillIdle = before === 'awaiting_user' && loop.state.transition.reason === before;
    if (!isStillIdle) loop.showStep(startedAt, 'reports' in next ? next.reports : []);
  }
  await loop.labels.stop({ mayWait: !controls.stopCause });
  return loop.state.transition;
}

/** Runs the check before the first request, and ends the session if no work could pass it. */
export async function takeBaseline(loop: Loop): Promise<void> {
  const { controls } = loop;
  await controls.safePoint(() => false, false);
  if (limitReached(loop.state, controls.conditions)) return;
  const startedAt = Date.now();
  const checker = interruptible('Run the check before any work');
  const outcome = await runStep(loop, 'starting', (step) => checker.runBaseline(step));
  if (outcome.kind !== 'baseline_taken') {
    // A command that was stopped stays so under its key, which follows from the step.
    loop.state = { ...loop.state, step: loop.state.step + 1 };
    return takeBaseline(loop);
  }
  if (outcome.refusal === undefined) return;
  loop.state = enter(loop.state, stop('verification_failed', outcome.refusal));
  loop.showStep(startedAt);
}

/** Waits until the session may act. A change of state takes the place of acting: a limit, or the end of a wait for the user. */
async function awaitTurn(loop: Loop): Promise<StateChange | undefined> {
  const { controls, budget, slot } = loop;
  const { reason } = loop.state.transition;
  // A rewind must not take what the user changes meanwhile for the session's work. A child has no checkpoints.
  if ((reason === 'awaiting_user' || controls.requests.hold) && !loop.parent.ref && patched('checkpoint-rest'))
    await activity('Checkpoint before waiting').checkpointRest(loop.step());
  if (reason === 'awaiting_user') return (await controls.idle()) ? undefined : afterIdle(controls.conditions);
  if (reason === 'final_check') slot.release();
  else slot.claim();
  const isIdle = (): boolean => budget.isWaitingForGrant || slot.isAwaited || isWaitingForChildren(loop);
  await controls.safePoint(isIdle, reason !== 'final_check');
  // Its item is then held, as at any deadline, and goes on when the batch does.
  if (slot.isRefused) return stop('deadline', 'Its batch paused before it could begin.');
  loop.collectSpend();
  if (controls.conditions.hasMessages) loop.state = resetAfterMessage(loop.state);
  return limitReached(loop.state, controls.conditions);
}

async function act(loop: Loop): Promise<Outcome | AccountRefusal> {
  const outcome = await begin(loop);
  return outcome.kind === 'tool_calls' ? runTools(loop, outcome) : outcome;
}

function begin(loop: Loop): Promise<Begun> {
  const { reason } = loop.state.transition;
  if (reason === 'final_check') return check(loop);
  const trigger = COMPACTION_AFTER[reason] ?? loop.controls.requests.compactions.shift();
  if (trigger) return compact(loop, trigger);
  if (reason !== 'awaiting_user') return askModel(loop);
  return runStep(loop, 'compacting', (step) => interruptible('Prepare the next turn').prepareTurn(step));
}

function askModel(loop: Loop): Promise<Begun> {
  const { state, controls, earlierTurns } = loop;
  const spent = state.spend.costUsd > 0 ? ` · ${dollars(state.spend.costUsd)} so far` : '';
  const reads = loop.unlistedReads.splice(0).join(', ');
  const title = `Turn ${earlierTurns + state.turns + 1} (${state.transition.reason})${spent}`;
  const model = interruptible(reads ? oneLine(`${title} · after ${reads}`) : title);
  return loop.refresher.around(() => runStep(loop, 'model', (step) => model.callModel(step), controls.takeMessages()));
}

async function runTools(loop: Loop, answer: ToolCalls): Promise<Outcome> {
  const { head, spend, shouldStage, shouldLabel } = answer;
  loop.stager.follow(shouldStage, { ...loop.step(), head });
  loop.answerSpend = spend;
  loop.unlistedReads.push(...answer.calls.filter(({ report }) => report).map(({ summary }) => summary));
  const reports = await runToolRound(loop, answer);
  // A label that is under way keeps a long history from continuing as new, and each round would bring another.
  if (shouldLabel && !loop.controls.stopCause && !isHistoryLong()) {
    const { sessionId, budgetLeftUsd: left } = loop.step();
    loop.labels.start({ sessionId, head, budgetLeftUsd: left && left - spend.costUsd });
  }
  loop.answerSpend = NO_SPEND;
  const spent = reports.flatMap((report) => report.spend ?? []).reduce(addSpend, spend);
  return { kind: 'tools_ran', head, reports, spend: spent };
}

async function compact(loop: Loop, trigger: CompactionTrigger): Promise<Begun> {
  await loop.controls.during('compacting', loop.stager, () => loop.stager.ended());
  const compactor = interruptible(`Compact (${trigger.kind})`);
  return runStep(loop, 'compacting', (step) => compactor.compact(step, trigger));
}

function check(loop: Loop): Promise<Begun> {
  const options = { isStopHookActive: loop.state.finishing.hookBlocks > 0 };
  return runStep(loop, 'checking', (step) => interruptible('Check the work').checkWork(step, options));
}

/**
 * Runs a step's activity, and again for as long as the account refuses it. If the session has to stop meanwhile, gives
 * whatever had come of the step by then.
 */
async function runStep<T extends object>(
  loop: Loop,
  phase: Phase,
  run: (step: Step) => Promise<T | AccountRefusal>,
  messages?: string[],
): Promise<T | ModelOutcome | AccountRefusal> {
  const step = loop.step(messages);
  const scope = new CancellationScope();
  const untilTaken = (): Promise<T | AccountRefusal> =>
    loop.accountHold.run(
      (earlierAttempts) => run(earlierAttempts ? { ...loop.step(messages), earlierAttempts } : step),
      // A check or a compaction that began anew would run the user's command and hooks a second time.
      () => phase === 'model' && isHistoryLong() && loop.canBeCarried,
    );
  try {
    const outcome = await loop.controls.during(phase, scope, () => scope.run(untilTaken));
    if (isAccountRefusal(outcome)) await setAside(loop, step);
    return outcome;
  } catch (error) {
    if (!scope.consideredCancelled) throw error;
    return activity(`Interrupted (${phase})`).abandonStep(step, loop.controls.stopCause ?? 'deadline');
  }
}

/** Ends a turn that holds, so that the next run can begin it anew. What the model was due to hear is in the transcript. */
async function setAside(loop: Loop, step: Step): Promise<void> {
  const { head, spend } = await activity('Still on hold').abandonStep(step, 'discarded');
  const { state } = loop;
  // The note that came with the transition is not to be added again.
  const transition: Transition = { reason: 'next_turn' };
  loop.state = { ...state, head, transition, step: state.step + 1, spend: addSpend(state.spend, spend) };
}

/** The model has nothing to do until a child ends, or nothing to spend until one hands back its grant. */
function isWaitingForChildren({ state: { transition }, children, controls, budget }: Loop): boolean {
  if (budget.isHeldByChildren) return true;
  if (transition.reason !== 'awaiting_children' || controls.conditions.hasMessages) return false;
  return transition.children.every((id) => children.running.has(id));
}
