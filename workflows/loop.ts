import { workflowInfo } from '@temporalio/workflow';
import { capOf, mayAskForMore } from '../src/core/limits';
import type { Step } from '../src/core/ports';
import type { SessionStatus } from '../src/core/session-api';
import { addSpend, NO_SPEND, type Spend } from '../src/core/spend';
import { isTerminal, type State } from '../src/core/state';
import { activity } from './activities';
import { type BudgetOwner, SharedBudget } from './budget';
import type { Carried } from './carried';
import { Children } from './children';
import { Controls } from './controls';
import { Parent } from './parent';
import { showPhase, showRefusal, showStatus } from './reporter';
import { SummaryStager } from './summary-stager';

/** A session, as its workflow holds it. */
export class Loop {
  readonly sessionId = workflowInfo().workflowId;
  readonly controls: Controls;
  readonly children: Children<null, Spend>;
  readonly parent: Parent;
  readonly budget: SharedBudget;
  readonly stager = new SummaryStager((spend) => this.uncollected.push(spend));
  state: State;
  /** The turns of the runs before a resume. They number the turns of this one, and count for none of its limits. */
  earlierTurns: number;
  /** What the answer cost whose calls are running. The state has it once they have ended. */
  answerSpend = NO_SPEND;
  /** The summaries of the reads that ran within the last answer's activity, until the timeline has named them. */
  readonly unlistedReads: string[] = [];
  /** What children and staging have spent beside the iterations, until it is added to the state. */
  private readonly uncollected: Spend[] = [];

  constructor({ state, wishes: requests, earlierTurns, children, parent }: Carried) {
    this.state = state;
    this.earlierTurns = earlierTurns;
    this.controls = new Controls(requests);
    const collect = (_: null, spend: Spend): unknown => this.uncollected.push(spend);
    this.children = new Children<null, Spend>(children, {
      onEnd: collect,
      onLost: collect,
      abandon: (id) => activity('Add up the cost of a child that is gone').abandonChild({ id }),
    });
    this.parent = new Parent(parent, () => this.controls.cancel());
    const owner: BudgetOwner = {
      wishes: requests,
      spentUsd: () => this.spendWith(this.answerSpend).costUsd,
      demand: () => (isTerminal(this.state.transition) ? 0 : 1),
      isPaused: () => requests.hold === 'paused',
      onPause: (isPaused) => this.controls.showChildrenPaused(isPaused),
    };
    this.budget = new SharedBudget(owner, this.children, this.parent);
    this.listen();
  }

  get status(): SessionStatus {
    const { controls, state, children } = this;
    const { costUsd, isEstimate } = this.spendWith(this.answerSpend);
    return {
      phase: controls.phase,
      turn: state.turns,
      costUsd,
      isEstimate,
      recentTransitions: state.recent,
      children: [...children.running.keys()],
      queuedMessages: controls.requests.messages.length,
      refusedSignals: controls.signals.refused,
      pendingApprovals: [...controls.approvals.pending, ...children.approvals],
    };
  }

  /** What the next run starts with. */
  get carried(): Carried {
    const { state, controls, earlierTurns, children, parent } = this;
    return { state, wishes: controls.requests, earlierTurns, children: children.carried, parent: parent.ref };
  }

  get canBeCarried(): boolean {
    return [this.controls, this.children, this.budget].every((part) => part.canBeCarried) && !this.stager.isRunning;
  }

  /** What is neither spent nor promised to a child. */
  get budgetLeftUsd(): number | undefined {
    const cap = capOf(this.controls.requests.limits);
    return cap === Infinity ? undefined : cap - this.spendWith().costUsd - this.children.reservedUsd;
  }

  /** Adds to the state what was spent beside the iterations, and `more`. */
  collectSpend(more?: Spend): void {
    this.state = { ...this.state, spend: this.spendWith(more) };
    this.uncollected.length = 0;
  }

  /** What an activity is told of the current iteration. */
  step(messages: readonly string[] = []): Step {
    const { head, step, transition, recovery, compaction } = this.state;
    const { limits, budgetChange } = this.controls.requests;
    const left = this.budgetLeftUsd;
    // An activity cannot ask for more, so a summary or a retry must not fail only because an instalment is nearly used up.
    const mayOverdraw = left !== undefined && mayAskForMore(limits);
    return {
      sessionId: this.sessionId,
      head,
      step,
      transition,
      messages,
      children: [...this.children.running.keys()],
      isEscalated: recovery.isEscalated,
      summaryFailures: compaction.failures,
      budgetLeftUsd: mayOverdraw ? Math.max(left, limits.grant?.instalmentUsd ?? 0) : left,
      budgetChange,
    };
  }

  private spendWith(more = NO_SPEND): Spend {
    return [...this.uncollected, more].reduce(addSpend, this.state.spend);
  }

  private listen(): void {
    const { controls, children } = this;
    const { approvals, signals, requests } = controls;
    controls.onPhase = () => showPhase(this.status, requests.limits);
    approvals.onChange = children.onApprovals = () => {
      this.parent.showApprovals(this.status.pendingApprovals);
      showStatus(this.status, requests.limits);
    };
    signals.onRefused = (why) => showRefusal(this.status, requests.limits, why);
    signals.on('decide', (decision) => {
      const isTaken = approvals.decide(decision) || children.decide(decision);
      if (!isTaken) signals.refuse(`decide: ${decision.toolUseId} is not waiting`);
    });
    signals.listen();
  }
}
