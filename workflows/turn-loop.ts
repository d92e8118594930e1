import { CancellationScope, patched } from '@temporalio/workflow';
import type { Demand } from '../src/core/context-plan';
import { afterIdle } from '../src/core/finishing';
import { limitReached } from '../src/core/limits';
import type { ModelOutcome, Outcome, ToolCalls } from '../src/core/outcomes';
import type { Step } from '../src/core/ports';
import type { Phase } from '../src/core/session-api';
import { addSpend, NO_SPEND } from '../src/core/spend';
import { isTerminal, type Move, stop, type Terminal } from '../src/core/state';
import { dollars, oneLine } from '../src/core/text';
import { advance, enter, hear } from '../src/core/transitions';
import { activity, interruptible } from './activities';
import { collectSpend, type Loop, stepOf } from './loop';
import { showStep } from './reporter';
import { isHistoryLong } from './runs';
import { runToolRound } from './tool-round';

/** The agent: do what the last transition calls for, and let `advance` say what follows. Undefined: continue as new. */
export async function runTurns(loop: Loop): Promise<Terminal | undefined> {
  const { controls, staging, children, budget } = loop;
  while (!isTerminal(loop.state.transition)) {
    collectSpend(loop);
    budget.settle();
    const canBeCarried = [controls, children, budget].every((part) => part.canBeCarried);
    if (isHistoryLong() && canBeCarried && !staging.isRunning) return undefined;
    const move = await awaitTurn(loop);
    const [startedAt, before] = [Date.now(), loop.state.transition.reason];
    const next = move ?? (await act(loop));
    loop.state = 'kind' in next ? advance(loop.state, next, controls.outside) : enter(loop.state, next);
    const isStillIdle = before === 'awaiting_user' && loop.state.transition.reason === before;
    if (!isStillIdle) showStep(loop, startedAt, next);
  }
  return loop.state.transition;
}

/** Runs the check before the first request, and ends the session if no work could pass it. */
export async function runBaseline(loop: Loop): Promise<void> {
  const { controls } = loop;
  await controls.safePoint(() => false, false);
  if (limitReached(loop.state, controls.outside)) return;
  const startedAt = Date.now();
  const checker = interruptible('Run the check before any work');
  const outcome = await untilStopped(loop, 'starting', stepOf(loop), (step) => checker.runBaseline(step));
  if (outcome.kind !== 'baseline_taken') {
    // A command that was stopped stays so under its key, which follows from the step.
    loop.state = { ...loop.state, step: loop.state.step + 1 };
    return runBaseline(loop);
  }
  if (outcome.refusal === undefined) return;
  const move = stop('verification_failed', outcome.refusal);
  loop.state = enter(loop.state, move);
  showStep(loop, startedAt, move);
}

/** Waits until the session may act. A move takes the place of acting: a limit, or the end of a wait for the user. */
async function awaitTurn(loop: Loop): Promise<Move | undefined> {
  const { controls } = loop;
  const { reason } = loop.state.transition;
  // A rewind must not take what the user changes meanwhile for the session's work. A child has no checkpoints.
  if ((reason === 'awaiting_user' || controls.wishes.hold) && !loop.parent.ref && patched('checkpoint-rest'))
    await activity('Checkpoint before waiting').checkpointRest(stepOf(loop));
  if (reason === 'awaiting_user') return (await controls.idle()) ? undefined : afterIdle(controls.outside);
  await controls.safePoint(() => loop.budget.isWaitingForGrant || isWaitingForChildren(loop), reason !== 'final_check');
  collectSpend(loop);
  if (controls.outside.hasMessages) loop.state = hear(loop.state);
  return limitReached(loop.state, controls.outside);
}

async function act(loop: Loop): Promise<Outcome> {
  const outcome = await begin(loop);
  return outcome.kind === 'tool_calls' ? runTools(loop, outcome) : outcome;
}

function begin(loop: Loop): Promise<Outcome | ToolCalls> {
  switch (loop.state.transition.reason) {
    case 'context_full':
      return compact(loop, { kind: 'when_due' });
    case 'collapse_drain_retry':
      return compact(loop, { kind: 'drain' });
    case 'reactive_compact_retry':
      return compact(loop, { kind: 'reactive' });
    case 'final_check':
      return check(loop);
    default: {
      const demand = loop.controls.wishes.compactions.shift();
      if (demand) return compact(loop, demand);
      return loop.state.transition.reason === 'awaiting_user' ? prepare(loop) : askModel(loop);
    }
  }
}

function askModel(loop: Loop): Promise<ModelOutcome> {
  const { state, controls, earlierTurns } = loop;
  const spent = state.spend.costUsd > 0 ? ` · ${dollars(state.spend.costUsd)} so far` : '';
  const reads = loop.unlistedReads.splice(0).join(', ');
  const title = `Turn ${earlierTurns + state.turns + 1} (${state.transition.reason})${spent}`;
  const model = interruptible(reads ? oneLine(`${title} · after ${reads}`) : title);
  return untilStopped(loop, 'model', stepOf(loop, controls.takeMessages()), (step) => model.callModel(step));
}

async function runTools(loop: Loop, answer: ToolCalls): Promise<Outcome> {
  const { head, spend, shouldStage } = answer;
  loop.staging.follow(shouldStage, { ...stepOf(loop), head });
  loop.answer = spend;
  loop.unlistedReads.push(...answer.calls.filter(({ report }) => report).map(({ summary }) => summary));
  const reports = await runToolRound(loop, answer);
  loop.answer = NO_SPEND;
  return {
    kind: 'tools_ran',
    head,
    reports,
    spend: reports.flatMap((report) => report.spend ?? []).reduce(addSpend, spend),
  };
}

async function compact(loop: Loop, demand: Demand): Promise<Outcome | ToolCalls> {
  const { controls, staging } = loop;
  await controls.during(
    'compacting',
    () => staging.cancel(),
    () => staging.ended(),
  );
  const compactor = interruptible(`Compact (${demand.kind})`);
  return untilStopped(loop, 'compacting', stepOf(loop), (step) => compactor.compact(step, demand));
}

function prepare(loop: Loop): Promise<Outcome | ToolCalls> {
  const preparer = interruptible('Prepare the next turn');
  return untilStopped(loop, 'compacting', stepOf(loop), (step) => preparer.prepareTurn(step));
}

function check(loop: Loop): Promise<Outcome | ToolCalls> {
  const options = { isStopHookActive: loop.state.finishing.hookBlocks > 0 };
  const checker = interruptible('Check the work');
  return untilStopped(loop, 'checking', stepOf(loop), (step) => checker.checkWork(step, options));
}

/** Runs a step's activity. If the session has to stop meanwhile, gives whatever had come of the step by then. */
async function untilStopped<T>(
  { controls }: Loop,
  phase: Phase,
  step: Step,
  run: (step: Step) => Promise<T>,
): Promise<T | ModelOutcome> {
  const scope = new CancellationScope();
  try {
    return await controls.during(
      phase,
      () => scope.cancel(),
      () => scope.run(() => run(step)),
    );
  } catch (error) {
    if (!scope.consideredCancelled) throw error;
    return activity(`Interrupted (${phase})`).abandonStep(step, controls.stopCause ?? 'deadline');
  }
}

/** The model has nothing to do until a child ends, or nothing to spend until one hands back its grant. */
function isWaitingForChildren(loop: Loop): boolean {
  const {
    state: { transition },
    children,
    controls,
    budget,
  } = loop;
  if (budget.isHeldByChildren) return true;
  if (transition.reason !== 'awaiting_children' || controls.outside.hasMessages) return false;
  return transition.children.every((id) => children.running.has(id));
}
