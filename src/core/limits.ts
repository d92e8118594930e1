import type { z } from 'zod';
import type { limitsSchema } from './session-input';
import { type StateChange, type State, stop } from './state';
import { plural } from './text';
import { deadlineAt, durationMs } from './time';

/** In dollars. */
export type Budget = number | 'none';

export interface Limits {
  readonly maxTurns?: number;
  readonly maxToolCalls?: number;
  /** Unset until the default is known, and in a run that 0.1.0 began without one. */
  readonly maxBudgetUsd?: Budget;
  /** Set for a child, whose `maxBudgetUsd` is only what it has been granted so far. */
  readonly grant?: BudgetGrant;
  /** In milliseconds since 1970. */
  readonly deadlineAt?: number;
  readonly approvalTimeoutMs?: number;
  /** How long a session that has finished stays open for another message. */
  readonly idleTimeoutMs?: number;
  readonly tokenTarget?: number;
  readonly verifyAttempts?: number;
}

/** What the loop knows of the world outside it, as an iteration ends. */
export interface LoopConditions {
  readonly limits: Limits;
  readonly isCancelled: boolean;
  readonly isPastDeadline: boolean;
  /** The user has sent a message that the model has not seen. */
  readonly hasMessages: boolean;
}

export function capOf({ maxBudgetUsd = 'none' }: Pick<Limits, 'maxBudgetUsd'>): number {
  return maxBudgetUsd === 'none' ? Infinity : maxBudgetUsd;
}

/** Whether a parent may yet raise the budget. */
export function mayAskForMore({ grant }: Limits): boolean {
  return grant !== undefined && !grant.isLast;
}

/** Why the session may not do what `state` has next, if it may not. */
export function limitReached(
  { turns, toolCalls, spend, transition }: State,
  conditions: LoopConditions,
): StateChange | undefined {
  const { limits } = conditions;
  const { maxTurns = Infinity, maxToolCalls = Infinity } = limits;
  if (conditions.isCancelled) return stop('cancelled', 'The session was cancelled.');
  if (conditions.isPastDeadline) return stop('deadline', 'The deadline has passed.');
  // Work that has been paid for is checked, even if it took the last turn or the last cent.
  if (transition.reason === 'final_check') return undefined;
  if (spend.costUsd >= capOf(limits) && !mayAskForMore(limits)) {
    const budget = limits.grant
      ? 'nothing is left of the budget'
      : `the budget is $${capOf(limits)}. Resume the session to spend as much again, or give it another --max-budget-usd`;
    return stop('max_budget', `Spent $${spend.costUsd.toFixed(4)}, and ${budget}.`);
  }
  if (toolCalls >= maxToolCalls) return stop('max_turns', `Stopped after ${plural(toolCalls, 'tool call')}.`);
  return turns >= maxTurns ? stop('max_turns', `Stopped after ${plural(turns, 'turn')}.`) : undefined;
}

/** What a parent allows a child for now. */
export interface BudgetGrant {
  /** Signals can overtake each other, so the highest counts. */
  readonly version: number;
  /** In all, for the child and its descendants. */
  readonly maxBudgetUsd: Budget;
  /** How much is handed out at a time, anywhere in the tree. */
  readonly instalmentUsd: number;
  /** The budget of the whole tree is spent, so there is no use in asking for more. */
  readonly isLast: boolean;
  readonly isPaused: boolean;
  /** How many items a batch may run at once, if it shares its parent's concurrency. */
  readonly slots?: number;
}

/** The limits that were asked for at `now`. */
export function limitsOf(input: z.infer<typeof limitsSchema>, now: number): Limits {
  const { maxTurns, maxBudgetUsd, tokenTarget, verifyAttempts, deadline, approvalTimeout, idleTimeout } = input;
  return {
    maxTurns,
    maxBudgetUsd,
    tokenTarget,
    verifyAttempts,
    deadlineAt: deadline === undefined ? undefined : deadlineAt(deadline, now),
    approvalTimeoutMs: approvalTimeout === undefined ? undefined : durationMs(approvalTimeout),
    idleTimeoutMs: idleTimeout === undefined ? undefined : durationMs(idleTimeout),
  };
}

/** The user's turns and budget replace the defaults. The cap on tool calls is the operator's, and is only lowered. */
export function withDefaultLimits(given: Limits, defaults: Limits): Limits {
  const caps = [given.maxToolCalls, defaults.maxToolCalls].filter((cap) => cap !== undefined);
  const maxToolCalls = caps.length > 0 ? Math.min(...caps) : undefined;
  const { maxTurns = defaults.maxTurns, maxBudgetUsd = defaults.maxBudgetUsd } = given;
  return { ...given, maxTurns, maxBudgetUsd, maxToolCalls };
}
