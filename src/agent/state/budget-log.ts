import type { Budget } from '../../core/limits';
import type { BudgetChange } from '../../core/ports';
import type { Records } from '../../platform/store/records';

/** The budgets that a session's runs were given while they ran, so that a resume keeps the last. */
export class BudgetLog {
  constructor(private readonly records: Records) {}

  async note(runId: string, change: BudgetChange): Promise<void> {
    const key = `${runId}.${change.number}`;
    if (!(await this.records.read(key))) await this.records.create(key, change);
  }

  /** Undefined if the run kept the budget that it started with. */
  async latest(runId: string): Promise<Budget | undefined> {
    const keys = await this.records.keys(`${runId}.`);
    const changes = await Promise.all(keys.map((key) => this.records.read<BudgetChange>(key)));
    return changes
      .filter((change) => change !== undefined)
      .toSorted((a, b) => a.number - b.number)
      .at(-1)?.maxBudgetUsd;
  }
}
