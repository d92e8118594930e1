import { CancellationScope, condition } from '@temporalio/workflow';
import type { Limits } from '../src/core/limits';
import type { BudgetChange } from '../src/core/ports';
import { deadlineAt, durationMs } from '../src/core/time';
import type { Signals } from './signals';

/** Lets `setLimits` change the limits, and says whether the deadline has passed whenever that may have changed. */
export function followLimits(
  wishes: { limits: Limits; budgetChange?: BudgetChange },
  signals: Signals,
  onDeadline: (isPast: boolean) => unknown,
): void {
  void CancellationScope.nonCancellable(async () => {
    for (;;) {
      const at = wishes.limits.deadlineAt;
      const isMoved = (): boolean => wishes.limits.deadlineAt !== at;
      const isPast = at !== undefined && at <= Date.now();
      onDeadline(isPast);
      await (at === undefined || isPast
        ? condition(isMoved)
        : condition(isMoved, at - Date.now(), { summary: 'Deadline' }));
    }
  });
  signals.on('setLimits', ({ maxBudgetUsd, deadline, idleTimeout }) => {
    const at = deadline === undefined ? wishes.limits.deadlineAt : deadlineAt(deadline, Date.now());
    const idleTimeoutMs = idleTimeout === undefined ? wishes.limits.idleTimeoutMs : durationMs(idleTimeout);
    wishes.limits = { ...wishes.limits, deadlineAt: at, idleTimeoutMs };
    if (maxBudgetUsd === undefined) return;
    // A child that the user gives a budget keeps to that, and asks its parent for no more.
    const { grant } = wishes.limits;
    wishes.limits = { ...wishes.limits, maxBudgetUsd, grant: grant && { ...grant, isLast: true } };
    wishes.budgetChange = { number: (wishes.budgetChange?.number ?? 0) + 1, maxBudgetUsd };
  });
}
