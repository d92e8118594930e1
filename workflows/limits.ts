import { CancellationScope, condition } from '@temporalio/workflow';
import { limitsOf } from '../src/core/limit-input';
import type { Limits } from '../src/core/limits';
import type { BudgetChange } from '../src/core/ports';
import type { Signals } from './signals';

/** Lets `setLimits` change the limits, and says whether the deadline has passed whenever that may have changed. */
export function followLimits(
  requests: { limits: Limits; budgetChange?: BudgetChange },
  signals: Signals,
  onDeadline: (isPast: boolean) => unknown,
): void {
  void CancellationScope.nonCancellable(async () => {
    for (;;) {
      const at = requests.limits.deadlineAt;
      const isMoved = (): boolean => requests.limits.deadlineAt !== at;
      const isPast = at !== undefined && at <= Date.now();
      onDeadline(isPast);
      await (at === undefined || isPast
        ? condition(isMoved)
        : condition(isMoved, at - Date.now(), { summary: 'Deadline' }));
    }
  });
  signals.on('setLimits', (input) => {
    const { limits } = requests;
    const given = limitsOf(input, Date.now());
    const { maxBudgetUsd, deadlineAt = limits.deadlineAt, idleTimeoutMs = limits.idleTimeoutMs } = given;
    requests.limits = { ...limits, deadlineAt, idleTimeoutMs };
    if (maxBudgetUsd === undefined) return;
    // A child that the user gives a budget keeps to that, and asks its parent for no more.
    requests.limits = { ...requests.limits, maxBudgetUsd, grant: limits.grant && { ...limits.grant, isLast: true } };
    requests.budgetChange = { number: (requests.budgetChange?.number ?? 0) + 1, maxBudgetUsd };
  });
}
