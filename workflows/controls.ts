import { CancellationScope, condition } from '@temporalio/workflow';
import { type ApprovalReply, isDecisionOn, type PendingApproval, type UserDecision } from '../src/core/approvals';
import type { CompactionTrigger } from '../src/core/context-plan';
import { PHASE_LABELS } from '../src/core/details';
import type { Counters } from '../src/core/events';
import type { Limits, LoopConditions } from '../src/core/limits';
import type { BudgetChange } from '../src/core/ports';
import type { Phase } from '../src/core/session-api';
import { MAX_PROMPT_CHARS } from '../src/core/session-input';
import { oneLine, visible } from '../src/core/text';
import type { StopCause } from '../src/core/tool-calls';
import { waitFor } from './activities';
import { followLimits, Signals } from './signals';

/** What the user has asked for and is still due. It is carried into the next run of the workflow. */
export interface UserRequests {
  limits: Limits;
  budgetChange?: BudgetChange;
  messages: string[];
  compactions: CompactionTrigger[];
  /** A pause lasts until `resume`. An interruption also ends with a message. */
  hold?: 'paused' | 'interrupted';
  /** Since the last transition. */
  tally?: UserCounters;
}

type UserCounters = Partial<Pick<Counters, 'interruptions' | 'continuePrompts'>>;

/** The work of a phase, which a signal or the deadline may stop. */
interface Cancellable {
  cancel(cause: StopCause): void;
}

const BARE_CONTINUE = /^\W*(please\W+)?(continue|go on|go ahead|keep going|carry on|proceed)(\W+please)?\W*$/i;
const MAX_BARE_CHARS = 40;

/**
 * What reaches a session from outside. A cancellation is a request, not an exception: the loop runs in a scope that
 * cannot be cancelled, and winds down through its ordinary transitions.
 */
export class Controls {
  readonly signals = new Signals();
  /** The user has asked it to go on, in words or with `resume`. */
  onGoOn: () => void = () => undefined;
  /** It has been told to pause or to resume, which may change its phase only later. */
  onHold: () => void = () => undefined;
  private current: Phase = 'starting';
  private isTyping = false;
  private isCancelled = false;
  private isPastDeadline = false;
  private isInterrupted = false;
  private work: Cancellable | undefined;

  constructor(
    readonly requests: UserRequests,
    private readonly onPhase: () => void,
  ) {
    const { signals } = this;
    CancellationScope.current().cancelRequested.catch(() => this.cancel());
    followLimits(requests, signals, (isPast) => {
      this.isPastDeadline = isPast;
      if (isPast) this.work?.cancel('deadline');
    });
    signals.on('message', ({ text }) => {
      requests.messages.push(text);
      this.countPrompt(text);
      if (requests.hold === 'interrupted') requests.hold = undefined;
      this.onGoOn();
    });
    signals.on('interrupt', () => {
      if (requests.messages.length === 0) requests.hold ??= 'interrupted';
      this.isInterrupted = true;
      this.count('interruptions');
      this.work?.cancel('user');
    });
    signals.on('pause', () => {
      requests.hold = 'paused';
      if (this.phase === 'interrupted') this.phase = 'paused';
      this.onHold();
    });
    signals.on('resume', () => {
      requests.hold = undefined;
      this.onGoOn();
      this.onHold();
    });
    signals.on('prepare', () => (this.isTyping = this.phase === 'idle'));
    signals.on('compact', (range) => requests.compactions.push({ kind: 'manual', ...range }));
  }

  get phase(): Phase {
    return this.current;
  }

  set phase(phase: Phase) {
    this.current = phase;
    this.onPhase();
  }

  cancel(): void {
    this.isCancelled = true;
    this.work?.cancel('user');
  }

  get conditions(): LoopConditions {
    const { isCancelled, isPastDeadline, requests } = this;
    return { limits: requests.limits, isCancelled, isPastDeadline, hasMessages: requests.messages.length > 0 };
  }

  /** Why the work of this iteration has to stop, if it has to. */
  get stopCause(): StopCause | undefined {
    if (this.isCancelled || this.isInterrupted) return 'user';
    return this.isPastDeadline ? 'deadline' : undefined;
  }

  /** Whether the requests fit in one payload, and no cancellation would be left behind with this run. */
  get canBeCarried(): boolean {
    return !this.isCancelled && JSON.stringify(this.requests).length <= MAX_PROMPT_CHARS;
  }

  /** The safe point between two iterations, at which a session waits while it is paused or `isIdle`. */
  async safePoint(isIdle: () => boolean, mayCompact: boolean): Promise<void> {
    const { requests } = this;
    const hold = (): UserRequests['hold'] => requests.hold ?? (requests.limits.grant?.isPaused ? 'paused' : undefined);
    const mayGoOn = (): boolean => (mayCompact && requests.compactions.length > 0) || !(hold() || isIdle());
    if (!mayGoOn()) this.phase = hold() ?? 'waiting';
    await waitFor(PHASE_LABELS[this.phase], () => mayGoOn() || this.isCancelled || this.isPastDeadline);
    this.isInterrupted = false;
  }

  /** A session that waits for paused children reaches no safe point at which to say that it is paused. */
  showChildrenPaused(arePaused: boolean): void {
    if (arePaused && (this.phase === 'tools' || this.phase === 'waiting')) this.phase = 'paused';
    if (!arePaused && this.phase === 'paused') this.phase = this.work ? 'tools' : 'waiting';
  }

  /** Waits for the user, after the work is done. True if there is only the context to prepare or compact, and the wait then goes on. */
  async idle(): Promise<boolean> {
    const { requests } = this;
    const hasIdleWork = (): boolean => this.isTyping || requests.compactions.length > 0;
    const isOver = (): boolean =>
      requests.messages.length > 0 || this.isCancelled || this.isPastDeadline || !requests.limits.idleTimeoutMs;
    if (!isOver() && !hasIdleWork()) this.phase = 'idle';
    while (!isOver() && !hasIdleWork()) {
      const { idleTimeoutMs } = requests.limits;
      const hasNews = (): boolean => isOver() || hasIdleWork() || requests.limits.idleTimeoutMs !== idleTimeoutMs;
      if (!(await condition(hasNews, idleTimeoutMs ?? 0, { summary: PHASE_LABELS.idle }))) break;
    }
    // There was nothing to interrupt.
    if (requests.hold === 'interrupted') requests.hold = undefined;
    const isIdleWork = !isOver() && hasIdleWork();
    this.isTyping = this.isInterrupted = false;
    return isIdleWork;
  }

  countPrompt(text: string): void {
    if (text.length <= MAX_BARE_CHARS && BARE_CONTINUE.test(text)) this.count('continuePrompts');
  }

  takeCounters(): Required<UserCounters> {
    const { interruptions = 0, continuePrompts = 0 } = this.requests.tally ?? {};
    this.requests.tally = undefined;
    return { interruptions, continuePrompts };
  }

  /** The oldest messages, as many as fit in one payload. */
  takeMessages(): string[] {
    let room = MAX_PROMPT_CHARS;
    const { messages } = this.requests;
    const firstUnfit = messages.findIndex(({ length }) => (room -= length) < 0);
    return messages.splice(0, firstUnfit < 0 ? Infinity : Math.max(1, firstUnfit));
  }

  /** Awaits `run` as `phase`, and cancels `work` if it has to stop. */
  async during<T>(phase: Phase, work: Cancellable, run: () => Promise<T>): Promise<T> {
    this.phase = phase;
    this.work = work;
    if (this.stopCause) work.cancel(this.stopCause);
    return run().finally(() => (this.work = undefined));
  }

  private count(what: keyof UserCounters): void {
    const { tally } = this.requests;
    this.requests.tally = { ...tally, [what]: (tally?.[what] ?? 0) + 1 };
  }
}

/** The calls that wait for the user. A wait is a timer in the workflow, so it holds no worker and survives them all. */
export class Approvals {
  private readonly waiting = new Set<{ approval: PendingApproval; decided?: UserDecision }>();

  constructor(private readonly onChange: () => void) {}

  get pending(): PendingApproval[] {
    return [...this.waiting].filter(({ decided }) => !decided).map(({ approval }) => approval);
  }

  /** False if the call is not waiting. Nothing can be approved before it has been shown. */
  decide(decision: UserDecision): boolean {
    const entry = [...this.waiting].find(({ approval, decided }) => !decided && isDecisionOn(decision, approval));
    if (entry) entry.decided = decision;
    return entry !== undefined;
  }

  async ask(approval: PendingApproval, timeoutMs: number, isCalledOff: () => boolean): Promise<ApprovalReply> {
    const entry = { approval, decided: undefined as UserDecision | undefined };
    this.waiting.add(entry);
    this.onChange();
    const summary = oneLine(`Waiting for approval: ${visible(approval.summary)}`);
    await condition(() => entry.decided !== undefined || isCalledOff(), timeoutMs, { summary });
    this.waiting.delete(entry);
    this.onChange();
    const { decision = 'timeout', reason, answers, always } = entry.decided ?? {};
    const rules = always && decision === 'allow' ? approval.rules : undefined;
    return { decision, reason, answers, why: approval.why, rules };
  }
}
