import { workflowInfo } from '@temporalio/workflow';
import { addSpend, NO_SPEND, type Spend } from '../src/core/spend';
import { isTerminal } from '../src/core/state';
import { activity } from './activities';
import { type BudgetOwner, SharedBudget } from './budget';
import type { Carried } from './carried';
import { Children } from './children';
import { Controls } from './controls';
import type { Loop } from './loop';
import { Parent } from './parent';
import { showPhase, showRefusal, showStatus, statusOf } from './reporter';
import { Staging } from './staging';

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
