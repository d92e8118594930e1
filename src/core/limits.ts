import { type Move, type State, stop } from './state';
import { plural } from './text';

export interface Limits {
  readonly maxTurns?: number;
  readonly maxToolCalls?: number;
  readonly maxBudgetUsd?: number;
  /** In milliseconds since 1970. */
  readonly deadlineAt?: number;
  readonly approvalTimeoutMs?: number;
  /** How long a session that has finished stays open for another message. */
  readonly idleTimeoutMs?: number;
  readonly tokenTarget?: number;
  readonly verifyAttempts?: number;
}

/** What the loop knows of the world outside it, as an iteration ends. */
export interface Outside {
  readonly limits: Limits;
  readonly isCancelled: boolean;
  readonly isPastDeadline: boolean;
  /** The user has sent a message that the model has not seen. */
  readonly hasMessages: boolean;
}

/** Why the session may not do what `state` has next, if it may not. */
export function limitReached({ turns, toolCalls, spend, transition }: State, outside: Outside): Move | undefined {
  const { maxTurns = Infinity, maxToolCalls = Infinity, maxBudgetUsd = Infinity } = outside.limits;
  if (outside.isCancelled) return stop('cancelled', 'The session was cancelled.');
  if (outside.isPastDeadline) return stop('deadline', 'The deadline has passed.');
  // Work that has been paid for is checked, even if it took the last turn or the last cent.
  if (transition.reason === 'final_check') return undefined;
  if (spend.costUsd >= maxBudgetUsd) {
    return stop('max_budget', `Spent $${spend.costUsd.toFixed(4)}, and the budget is $${maxBudgetUsd}.`);
  }
  if (toolCalls >= maxToolCalls) return stop('max_turns', `Stopped after ${plural(toolCalls, 'tool call')}.`);
  return turns >= maxTurns ? stop('max_turns', `Stopped after ${plural(turns, 'turn')}.`) : undefined;
}
