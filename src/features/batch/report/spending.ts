// What a batch's requests cost, by model and over time, from the events that its sessions logged.
import { SessionStore } from '../../../agent/state/session-store';
import type { Storage } from '../../../platform/store/storage';
import { mapTogether } from './attempts';
import type { ChartPoint } from './chart';

export interface ModelCost {
  readonly model: string;
  readonly requests: number;
  readonly costUsd: number;
}

/** A request that died with its worker was never logged, so this may come to less than the batch's total. */
export interface SpendBreakdown {
  /** The dearest first. */
  readonly byModel: readonly ModelCost[];
  /** The running total. */
  readonly overTime: readonly ChartPoint[];
  readonly isEstimate?: boolean;
}

/** Of these sessions and batches, and of the subagents that they tell of. */
export async function spendingOf(storage: Storage, ids: readonly string[]): Promise<SpendBreakdown> {
  const byModel = new Map<string, ModelCost>();
  const payments: ChartPoint[] = [];
  const seen = new Set(ids);
  let [startedAt, isEstimate] = [Infinity, false];

  async function read(id: string): Promise<string[]> {
    const subagents: string[] = [];
    for await (const event of new SessionStore(storage, id).events.read()) {
      startedAt = Math.min(startedAt, event.at);
      if (event.type === 'subagent' && !seen.has(event.sessionId)) {
        seen.add(event.sessionId);
        subagents.push(event.sessionId);
      }
      if (event.type !== 'request' || (event.costUsd === 0 && !event.isAnswered)) continue;
      const { model, requests = 0, costUsd = 0 } = { ...byModel.get(event.model), model: event.model };
      byModel.set(model, { model, requests: requests + 1, costUsd: costUsd + event.costUsd });
      payments.push([event.at, event.costUsd]);
      isEstimate ||= event.isEstimate === true;
    }
    return subagents;
  }

  for (let next = [...seen]; next.length > 0;) next = (await mapTogether(next, read)).flat();
  let total = 0;
  const totals = payments.sort(([a], [b]) => a - b).map(([at, usd]): ChartPoint => [at, (total += usd)]);
  return {
    byModel: [...byModel.values()].sort((a, b) => b.costUsd - a.costUsd),
    overTime: totals.length > 0 ? [[startedAt, 0], ...totals] : [],
    isEstimate,
  };
}
