import { patched, proxySinks, setCurrentDetails, workflowInfo } from '@temporalio/workflow';
import { sessionDetails } from '../src/core/details';
import type { EventSinks } from '../src/core/events';
import type { ParentRef } from '../src/core/family';
import { capOf, type Limits, mayAskForMore } from '../src/core/limits';
import type { Step } from '../src/core/ports';
import type { Phase, SessionStatus } from '../src/core/session-api';
import { addSpend, NO_SPEND, type Spend } from '../src/core/spend';
import { initialState, isTerminal, type State } from '../src/core/state';
import type { CallReport } from '../src/core/tool-calls';
import type { ListedPhase } from '../src/core/visibility';
import { activity } from './activities';
import { AgentSlot, type SlotRef } from './agent-slot';
import { type BudgetOwner, SharedBudget } from './budget';
import { type CachedContext, CacheRefresher } from './cache-refresher';
import { type Child, Children } from './children';
import { Approvals, Controls, type UserRequests } from './controls';
import { AccountHold, Notifier } from './hold';
import { LabelWriter } from './label-writer';
import { Payer, type PayerRef } from './library-budget';
import { listPhase } from './listing';
import { Parent } from './parent';
import { SummaryStager } from './summary-stager';

const { events } = proxySinks<EventSinks>();

const LISTED_AS: Partial<Record<Phase, ListedPhase>> = { idle: 'idle', interrupted: 'idle', paused: 'paused' };

/** A session, as its workflow holds it and shows it. */
export class Loop {
  readonly sessionId = workflowInfo().workflowId;
  readonly controls: Controls;
  readonly approvals = new Approvals(() => this.showApprovals());
  readonly children: Children<null, Spend>;
  readonly parent: Parent;
  readonly budget: SharedBudget;
  readonly accountHold: AccountHold;
  readonly stager = new SummaryStager((spend) => this.uncollected.push(spend));
  readonly labels = new LabelWriter((spend) => this.uncollected.push(spend));
  readonly refresher: CacheRefresher;
  readonly slot: AgentSlot;
  state: State;
  /** The turns of the runs before a resume. They number the turns of this one, and count for none of its limits. */
  earlierTurns: number;
  /** What the answer cost whose calls are running. The state has it once they have ended. */
  answerSpend = NO_SPEND;
  /** The summaries of the reads that ran within the last answer's activity, until the timeline has named them. */
  readonly unlistedReads: string[] = [];
  /** What children, staging and labels have spent beside the iterations, until it is added to the state. */
  private readonly uncollected: Spend[] = [];
  private readonly notifier = new Notifier((alert) =>
    activity(`Notify (${alert.kind})`).notifyOfSession({ sessionId: this.sessionId, head: this.state.head }, alert),
  );
  private readonly payer: PayerRef | undefined;
  private hasToldOfPause = false;

  constructor({ state, wishes: requests, earlierTurns, children, parent, payer, heldBecause, cached, slot }: Carried) {
    this.state = state;
    this.earlierTurns = earlierTurns;
    this.controls = new Controls(requests, () => this.showPhase());
    const collect = (_: null, spend: Spend): unknown => this.uncollected.push(spend);
    this.children = new Children<null, Spend>(children, {
      onEnd: collect,
      onLost: collect,
      abandon: (id) => activity('Add up the cost of a child that is gone').abandonChild({ id }),
    });
    this.parent = new Parent(parent, () => this.controls.cancel());
    const owner: BudgetOwner = {
      requests,
      spentUsd: () => this.spendWith(this.answerSpend).costUsd,
      demand: () => (isTerminal(this.state.transition) ? 0 : 1),
      isPaused: () => requests.hold === 'paused',
      onPause: (isPaused) => this.controls.showChildrenPaused(isPaused),
    };
    this.payer = payer;
    this.slot = new AgentSlot(slot);
    this.budget = new SharedBudget(owner, this.children, payer ? new Payer(payer) : this.parent);
    this.accountHold = new AccountHold(
      {
        children: this.children,
        parent: this.parent,
        isPaused: () => this.budget.isPaused,
        onChange: () => this.showStatus(),
        onBegin: (why) => this.showHold(why),
      },
      heldBecause,
    );
    this.refresher = new CacheRefresher(cached, {
      phase: () => this.status.phase,
      step: () => this.step(),
      onSpent: (spend) => this.uncollected.push(spend),
    });
    this.listen();
  }

  get status(): SessionStatus {
    const { controls, state, children } = this;
    const { costUsd, isEstimate } = this.spendWith(this.answerSpend);
    const { why } = this.accountHold;
    return {
      phase: why === undefined ? controls.phase : 'paused',
      why,
      turn: state.turns,
      costUsd,
      isEstimate,
      recentTransitions: state.recent,
      children: [...children.running.keys()],
      queuedMessages: controls.requests.messages.length,
      refusedSignals: controls.signals.refused,
      pendingApprovals: [...this.approvals.pending, ...children.approvals],
    };
  }

  /** What the next run starts with. */
  get carried(): Carried {
    const { state, controls, earlierTurns, children, parent } = this;
    const [wishes, heldBecause] = [controls.requests, this.accountHold.own];
    return {
      state,
      wishes,
      earlierTurns,
      children: children.carried,
      parent: parent.ref,
      payer: this.payer,
      heldBecause,
      cached: this.refresher.cached,
      slot: this.slot.carried,
    };
  }

  get canBeCarried(): boolean {
    const parts = [this.controls, this.children, this.budget, this.accountHold, this.notifier, this.slot];
    const isBusy = [this.stager, this.refresher, this.labels].some(({ isRunning }) => isRunning);
    return !isBusy && parts.every((part) => part.canBeCarried);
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
      discards: recovery.discards,
      budgetLeftUsd: mayOverdraw ? Math.max(left, limits.grant?.instalmentUsd ?? 0) : left,
      budgetChange,
    };
  }

  /** Tells of the transition that the loop has just taken. */
  showStep(startedAt: number, reports: readonly CallReport[] = []): void {
    const { transition, step, turns, spend } = this.state;
    events.emit({
      type: 'step',
      id: `${workflowInfo().firstExecutionRunId}.${step}.${transition.reason}`,
      reason: transition.reason,
      costUsd: spend.costUsd,
      isEstimate: spend.isEstimate,
      toolCalls: reports.length,
      failedCalls: reports.filter(({ status }) => status !== 'ok').length,
      turn: this.earlierTurns + turns,
      ms: Date.now() - startedAt,
      ...this.controls.takeCounters(),
    });
  }

  private spendWith(more = NO_SPEND): Spend {
    return [...this.uncollected, more].reduce(addSpend, this.state.spend);
  }

  private listen(): void {
    const { approvals, children } = this;
    const { signals } = this.controls;
    this.controls.onGoOn = () => {
      if (!this.budget.isPaused) this.accountHold.resume();
    };
    this.controls.onHold = () => this.showDetails();
    children.onApprovals = () => this.showApprovals();
    // A refusal adds nothing to history, so the history of any release replays through it.
    signals.onRefused = (why) => {
      this.showDetails();
      events.emit({ type: 'notice', text: `A signal was refused, and did nothing. ${why}` });
    };
    signals.on('decide', (decision) => {
      const isTaken = approvals.decide(decision) || children.decide(decision);
      if (!isTaken) signals.refuse(`decide: ${decision.toolUseId} is not waiting`);
    });
    signals.listen();
  }

  private showApprovals(): void {
    this.parent.showApprovals(this.status.pendingApprovals);
    this.showStatus();
  }

  private showPhase(): void {
    const { phase } = this.controls;
    this.showStatus();
    if (phase === 'idle' || phase === 'waiting' || phase === 'paused' || phase === 'interrupted')
      events.emit({ type: 'waiting', phase });
    if (phase === 'paused' && !this.hasToldOfPause && !this.parent.ref && patched('notify-pause'))
      this.notifier.tell('pause', '');
    this.hasToldOfPause = phase === 'paused' || (this.hasToldOfPause && this.controls.requests.hold === 'paused');
  }

  private showHold(why: string): void {
    events.emit({ type: 'notice', text: why });
    events.emit({ type: 'waiting', phase: 'paused' });
    if (!this.parent.ref) this.notifier.tell('account_hold', why);
  }

  /** Tells the Web UI and the list of workflows what the session is doing. */
  private showStatus(): void {
    const { phase, pendingApprovals } = this.status;
    this.showDetails();
    if (phase !== 'closed') listPhase(pendingApprovals.length > 0 ? 'approval' : (LISTED_AS[phase] ?? 'running'));
  }

  private showDetails(): void {
    const { limits, hold } = this.controls.requests;
    setCurrentDetails(sessionDetails(this.status, limits, this.sessionId, hold === 'paused'));
  }
}

/** What one run of a session's workflow hands to the next. */
export interface Carried {
  readonly state: State;
  readonly wishes: UserRequests;
  readonly earlierTurns: number;
  readonly children: readonly [string, Child<null>][];
  readonly parent?: ParentRef;
  readonly payer?: PayerRef;
  readonly cached?: CachedContext;
  readonly heldBecause?: string;
  readonly slot?: SlotRef;
}

/** A session that has not been opened yet. A child finds its task in the spec that its parent stored. */
export function unopened(limits: Limits, parent?: ParentRef): Carried {
  const wishes = { limits, messages: [], compactions: [] };
  return { state: initialState(''), wishes, earlierTurns: 0, children: [], parent };
}
