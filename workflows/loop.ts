import { workflowInfo } from '@temporalio/workflow';
import { capOf, mayAskForMore } from '../src/core/limits';
import type { Step } from '../src/core/ports';
import { addSpend, NO_SPEND, type Spend } from '../src/core/spend';
import { isTerminal, type State } from '../src/core/state';
import { activity } from './activities';
import { type BudgetOwner, SharedBudget } from './budget';
import type { Carried } from './carried';
import { Children } from './children';
import { Controls } from './controls';
import { Parent } from './parent';
import { showPhase, showRefusal, showStatus, statusOf } from './reporter';
import { Staging } from './staging';

/** A session, as its workflow holds it. */
export interface Loop {
  readonly sessionId: string;
  readonly controls: Controls;
  readonly staging: Staging;
  readonly children: Children<null, Spend>;
  readonly parent: Parent;
  readonly budget: SharedBudget;
  /** The turns of the runs before a resume. They number the turns of this one, and count for none of its limits. */
  earlierTurns: number;
  state: State;
  /** What children and staging have spent beside the iterations, until it is added to the state. */
  readonly uncollected: Spend[];
  /** What the answer cost whose calls are running. The state has it once they have ended. */
  answer: Spend;
  /** The summaries of the reads that ran within the last answer's activity, until the timeline has named them. */
  readonly unlistedReads: string[];
}

export function createLoop(carried: Carried): Loop {
  const { state, wishes, earlierTurns } = carried;
  const uncollected: Spend[] = [];
  const controls = new Controls(wishes);
  const collect = (_: null, spend: Spend): unknown => uncollected.push(spend);
  const children = new Children<null, Spend>(carried.children, {
    onEnd: collect,
    onLost: collect,
    abandon: (id) => activity('Add up the cost of a child that is gone').abandonChild({ id }),
  });
  const parent = new Parent(carried.parent, () => controls.cancel());
  const owner: BudgetOwner = {
    wishes,
    spentUsd: () => uncollected.reduce(addSpend, loop.state.spend).costUsd + loop.answer.costUsd,
    demand: () => (isTerminal(loop.state.transition) ? 0 : 1),
    isPaused: () => wishes.hold === 'paused',
    onPause: (isPaused) => controls.showChildrenPaused(isPaused),
  };
  const loop: Loop = {
    sessionId: workflowInfo().workflowId,
    controls,
    staging: new Staging((spend) => uncollected.push(spend)),
    children,
    parent,
    budget: new SharedBudget(owner, children, parent),
    uncollected,
    answer: NO_SPEND,
    unlistedReads: [],
    earlierTurns,
    state,
  };
  const { approvals, signals } = controls;
  controls.onPhase = () => showPhase(loop);
  approvals.onChange = loop.children.onApprovals = () => {
    loop.parent.showApprovals(statusOf(loop).pendingApprovals);
    showStatus(loop);
  };
  signals.onRefused = (why) => showRefusal(loop, why);
  signals.on('decide', (decision) => {
    const isTaken = approvals.decide(decision) || loop.children.decide(decision);
    if (!isTaken) signals.refuse(`decide: ${decision.toolUseId} is not waiting`);
  });
  signals.listen();
  return loop;
}

export function collectSpend(loop: Loop): void {
  loop.state = { ...loop.state, spend: loop.uncollected.splice(0).reduce(addSpend, loop.state.spend) };
}

/** What is neither spent nor promised to a child. */
export function budgetLeft({ controls, state, uncollected, children }: Loop): number | undefined {
  const cap = capOf(controls.wishes.limits);
  return cap === Infinity ? undefined : cap - uncollected.reduce(addSpend, state.spend).costUsd - children.reservedUsd;
}

/** An activity cannot ask for more, so a summary or a retry must not fail only because an instalment is nearly used up. */
function allowanceOf(loop: Loop): number | undefined {
  const { limits } = loop.controls.wishes;
  const left = budgetLeft(loop);
  return left !== undefined && mayAskForMore(limits) ? Math.max(left, limits.grant?.instalmentUsd ?? 0) : left;
}

/** What an activity is told of the current iteration. */
export function stepOf(loop: Loop, messages: readonly string[] = []): Step {
  const { head, step, transition, recovery, compaction } = loop.state;
  return {
    sessionId: loop.sessionId,
    head,
    step,
    transition,
    messages,
    children: [...loop.children.running.keys()],
    isEscalated: recovery.isEscalated,
    summaryFailures: compaction.failures,
    budgetLeftUsd: allowanceOf(loop),
    budgetChange: loop.controls.wishes.budgetChange,
  };
}
