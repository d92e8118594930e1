import type { z } from 'zod';
import type { Limits } from './limits';
import type { limitsSchema } from './session-input';
import { deadlineAt, durationMs } from './time';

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
