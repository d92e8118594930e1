// What a whole job will cost, and how long it will take, going by a few of its items.

/** Nine in ten fall within so many standard deviations. */
const DEVIATIONS = 1.645;
/** Agents' costs vary by about their own size. A small sample cannot show that they vary less, so this counts as some items. */
const ASSUMED = { variation: 1, items: 2 };

export interface Estimate {
  readonly low: number;
  readonly likely: number;
  readonly high: number;
}

export interface RehearsalSample {
  /** Of each item that was run. */
  readonly costsUsd: readonly number[];
  /** With what belongs to no item. */
  readonly totalUsd: number;
  readonly elapsedMs: number;
  readonly concurrency: number;
  /** How many items the real run has to do. */
  readonly left: number;
  /** For a survey: how many findings that leaves, for each one that was rehearsed. */
  readonly findingsRatio?: number | undefined;
}

/** The cost includes the rehearsal's. The time is that of the real run. */
export function projectionOf(sample: RehearsalSample): Record<'costUsd' | 'durationMs', Estimate> {
  const { costsUsd, totalUsd, elapsedMs, concurrency, left, findingsRatio } = sample;
  const count = costsUsd.length;
  // Both the sample's mean and that of the rest are uncertain. Costs are skewed, so the margin is a factor.
  const margin = Math.exp(DEVIATIONS * spreadOf(costsUsd) * Math.sqrt(1 / count + 1 / Math.max(1, left)));
  const byItems = left / count;
  // An item's cost is partly fixed, and partly grows with its findings.
  const ratios = [byItems, findingsRatio ?? byItems];
  const [least, most] = [Math.min(...ratios), Math.max(...ratios)];
  const waves = Math.ceil(left / concurrency) / Math.ceil(count / concurrency);
  return {
    costUsd: {
      low: totalUsd * (1 + least / margin),
      likely: totalUsd * (1 + (least + most) / 2),
      high: totalUsd * (1 + most * margin),
    },
    durationMs: {
      low: (elapsedMs * waves) / margin,
      likely: elapsedMs * waves,
      // The machine or the API may not let more run at once than the rehearsal did.
      high: elapsedMs * Math.max(waves * margin, most),
    },
  };
}

/** The standard deviation of the logarithm, for costs that vary as these do. */
function spreadOf(costs: readonly number[]): number {
  const mean = costs.reduce((sum, cost) => sum + cost, 0) / costs.length;
  const squares = mean > 0 ? costs.reduce((sum, cost) => sum + (cost / mean - 1) ** 2, 0) : 0;
  const variance = (squares + ASSUMED.items * ASSUMED.variation ** 2) / (costs.length - 1 + ASSUMED.items);
  return Math.sqrt(Math.log(1 + variance));
}
