import { capOf, mayAskForMore } from '../src/core/limits';
import type { Step } from '../src/core/ports';
import { addSpend, type Spend } from '../src/core/spend';
import type { State } from '../src/core/state';
import type { SharedBudget } from './budget';
import type { Children } from './children';
import type { Controls } from './controls';
import type { Parent } from './parent';
import type { Staging } from './staging';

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
