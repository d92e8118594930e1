import type { ScriptedAgent } from '../agent';
import type { Bill } from '../api';
import type { LogLine } from '../command-log';
import type { FaultInjector } from '../faults';
import type { Workload } from '../workload';

/** What was seen from outside Longhaul, and the results that it gave. */
export interface Evidence
  extends
    Pick<ScriptedAgent, 'calls' | 'repairs'>,
    Pick<FaultInjector, 'outages' | 'killedSupervisors'>,
    Pick<Workload, 'sessions' | 'batches' | 'deliveries'> {
  readonly lines: readonly LogLine[];
  readonly bills: readonly Bill[];
}

export interface CheckReport {
  readonly figures: string;
  readonly violations: readonly string[];
}

export function grouped<T>(things: readonly T[], keyOf: (thing: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const thing of things) groups.set(keyOf(thing), [...(groups.get(keyOf(thing)) ?? []), thing]);
  return groups;
}

export const sum = (numbers: readonly number[]): number => numbers.reduce((a, b) => a + b, 0);
