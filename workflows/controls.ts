import { CancellationScope, condition } from '@temporalio/workflow';
import type { Demand } from '../src/core/context-plan';
import { DOING } from '../src/core/details';
import type { Counters } from '../src/core/events';
import type { Limits, Outside } from '../src/core/limits';
import type { BudgetChange } from '../src/core/ports';
import type { Phase } from '../src/core/session-api';
import { MAX_PROMPT_CHARS } from '../src/core/session-input';
import type { StopCause } from '../src/core/tool-calls';
import { waitFor } from './activities';
import { Approvals } from './approvals';
import { followLimits } from './limits';
import { Signals } from './signals';

/** What the user has asked for and is still due. It is carried into the next run of the workflow. */
export interface Wishes {
  limits: Limits;
  budgetChange?: BudgetChange;
  messages: string[];
  compactions: Demand[];
  /** A pause lasts until `resume`. An interruption also ends with a message. */
  hold?: 'paused' | 'interrupted';
  /** Since the last transition. */
  tally?: Tally;
}

type Tally = Partial<Pick<Counters, 'interruptions' | 'continuePrompts'>>;

const BARE_CONTINUE = /^\W*(please\W+)?(continue|go on|go ahead|keep going|carry on|proceed)(\W+please)?\W*$/i;
const MAX_BARE_CHARS = 40;

/**
 * What reaches a session from outside. A cancellation is a request, not an exception: the loop runs in a scope that
 * cannot be cancelled, and winds down through its ordinary transitions.
 */
export class Controls {
  onPhase: () => void = () => undefined;
  readonly signals = new Signals();
  readonly approvals = new Approvals();
  private current: Phase = 'starting';
  private isTyping = false;
  private isCancelled = false;
  private isPastDeadline = false;
  private isInterrupted = false;
  private interruptWork: ((cause: StopCause) => void) | undefined;

  constructor(readonly wishes: Wishes) {
    const { signals } = this;
    CancellationScope.current().cancelRequested.catch(() => this.cancel());
    followLimits(wishes, signals, (isPast) => {
      this.isPastDeadline = isPast;
      if (isPast) this.interruptWork?.('deadline');
    });
    signals.on('message', ({ text }) => {
      wishes.messages.push(text);
      this.countPrompt(text);
      if (wishes.hold === 'interrupted') wishes.hold = undefined;
    });
    signals.on('interrupt', () => {
      if (wishes.messages.length === 0) wishes.hold ??= 'interrupted';
      this.isInterrupted = true;
      this.count('interruptions');
      this.interruptWork?.('user');
    });
    signals.on('pause', () => {
      wishes.hold = 'paused';
      if (this.phase === 'interrupted') this.phase = 'paused';
    });
    signals.on('resume', () => (wishes.hold = undefined));
    signals.on('prepare', () => (this.isTyping = this.phase === 'idle'));
    signals.on('compact', (range) => wishes.compactions.push({ kind: 'manual', ...range }));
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
    this.interruptWork?.('user');
  }

  get outside(): Outside {
    const { isCancelled, isPastDeadline, wishes } = this;
    return { limits: wishes.limits, isCancelled, isPastDeadline, hasMessages: wishes.messages.length > 0 };
  }

  /** Why the work of this iteration has to stop, if it has to. */
  get stopCause(): StopCause | undefined {
    if (this.isCancelled || this.isInterrupted) return 'user';
    return this.isPastDeadline ? 'deadline' : undefined;
  }

  /** Whether the wishes fit in one payload, and no cancellation would be left behind with this run. */
  get canBeCarried(): boolean {
    return !this.isCancelled && JSON.stringify(this.wishes).length <= MAX_PROMPT_CHARS;
  }

  /** The safe point between two iterations, at which a session waits while it is paused or `isIdle`. */
  async safePoint(isIdle: () => boolean, mayCompact: boolean): Promise<void> {
    const { wishes } = this;
    const hold = (): Wishes['hold'] => wishes.hold ?? (wishes.limits.grant?.isPaused ? 'paused' : undefined);
    const mayGoOn = (): boolean => (mayCompact && wishes.compactions.length > 0) || !(hold() || isIdle());
    if (!mayGoOn()) this.phase = hold() ?? 'waiting';
    await waitFor(DOING[this.phase], () => mayGoOn() || this.isCancelled || this.isPastDeadline);
    this.isInterrupted = false;
  }

  /** A session that waits for paused children reaches no safe point at which to say that it is paused. */
  showChildrenPaused(arePaused: boolean): void {
    if (arePaused && (this.phase === 'tools' || this.phase === 'waiting')) this.phase = 'paused';
    if (!arePaused && this.phase === 'paused') this.phase = this.interruptWork ? 'tools' : 'waiting';
  }

  /** Waits for the user, after the work is done. True if there is only a chore to do, and the wait then goes on. */
  async idle(): Promise<boolean> {
    const { wishes } = this;
    const hasChore = (): boolean => this.isTyping || wishes.compactions.length > 0;
    const isOver = (): boolean =>
      wishes.messages.length > 0 || this.isCancelled || this.isPastDeadline || !wishes.limits.idleTimeoutMs;
    if (!isOver() && !hasChore()) this.phase = 'idle';
    while (!isOver() && !hasChore()) {
      const { idleTimeoutMs } = wishes.limits;
      const hasNews = (): boolean => isOver() || hasChore() || wishes.limits.idleTimeoutMs !== idleTimeoutMs;
      if (!(await condition(hasNews, idleTimeoutMs ?? 0, { summary: DOING.idle }))) break;
    }
    // There was nothing to interrupt.
    if (wishes.hold === 'interrupted') wishes.hold = undefined;
    const isChore = !isOver() && hasChore();
    this.isTyping = this.isInterrupted = false;
    return isChore;
  }

  countPrompt(text: string): void {
    if (text.length <= MAX_BARE_CHARS && BARE_CONTINUE.test(text)) this.count('continuePrompts');
  }

  takeTally(): Required<Tally> {
    const { interruptions = 0, continuePrompts = 0 } = this.wishes.tally ?? {};
    this.wishes.tally = undefined;
    return { interruptions, continuePrompts };
  }

  /** The oldest messages, as many as fit in one payload. */
  takeMessages(): string[] {
    let room = MAX_PROMPT_CHARS;
    const { messages } = this.wishes;
    const firstUnfit = messages.findIndex(({ length }) => (room -= length) < 0);
    return messages.splice(0, firstUnfit < 0 ? Infinity : Math.max(1, firstUnfit));
  }

  /** Does `work` as `phase`, and calls `interrupt` if it has to stop. */
  async during<T>(phase: Phase, interrupt: (cause: StopCause) => void, work: () => Promise<T>): Promise<T> {
    this.phase = phase;
    this.interruptWork = interrupt;
    if (this.stopCause) interrupt(this.stopCause);
    return work().finally(() => (this.interruptWork = undefined));
  }

  private count(what: keyof Tally): void {
    const { tally } = this.wishes;
    this.wishes.tally = { ...tally, [what]: (tally?.[what] ?? 0) + 1 };
  }
}
