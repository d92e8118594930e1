import type { Agent } from '../agent';
import type { Bill } from '../api';
import type { Faults } from '../faults';
import type { Line } from '../command-log';
import type { Workload } from '../workload';

/** What was seen from outside Longhaul, and the results that it gave. */
export interface Evidence
  extends
    Pick<Agent, 'calls' | 'repairs'>,
    Pick<Faults, 'outages' | 'killedSupervisors'>,
    Pick<Workload, 'sessions' | 'batches'> {
  readonly lines: readonly Line[];
  readonly bills: readonly Bill[];
}

export interface Verdict {
  readonly figures: string;
  readonly violations: readonly string[];
}

export function grouped<T>(things: readonly T[], keyOf: (thing: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const thing of things) groups.set(keyOf(thing), [...(groups.get(keyOf(thing)) ?? []), thing]);
  return groups;
}

export const sum = (numbers: readonly number[]): number => numbers.reduce((a, b) => a + b, 0);
