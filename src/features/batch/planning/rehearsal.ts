// A rehearsal is a batch of a few of a job's items. The real run is its retry.
import { type Job, stagesOf } from '../../../core/job';
import type { PlannedItem } from '../job/order';
import type { BatchPlan } from '../state/batch-plan';
import type { AcceptedJob } from './acceptance';

type Rehearsed = Pick<BatchPlan, 'job' | 'items' | 'rehearsal'> & Pick<AcceptedJob, 'findings'>;

export function rehearsalOf(job: Job, { items, findings, rounds }: AcceptedJob, count: number): Rehearsed {
  const chosen = sampleOf(items, count);
  const positions = new Map(chosen.map((index, position) => [index, position]));
  const sampled = findings && chosen.map((index) => findings[index] ?? []);
  return {
    // The rest is about the whole of the work.
    job: { ...job, stages: job.stages && stagesOf(job).each, finalCheck: undefined, rounds: rounds && 1 },
    items: chosen.flatMap((index) => {
      const item = items[index];
      return item ? { ...item, dependsOn: item.dependsOn.flatMap((at) => positions.get(at) ?? []) } : [];
    }),
    findings: sampled,
    rehearsal: { job, of: items.length, findings: rounds?.[0]?.findings, sampled: sampled?.flat().length },
  };
}

/**
 * Positions in the plan, spread evenly, since neighbours tend to be alike. It takes items that need no others, and only
 * if those are too few the ones that follow, which the plan has in an order that they can run in.
 */
function sampleOf(items: readonly PlannedItem[], count: number): number[] {
  const free = items.filter(({ dependsOn }) => dependsOn.length === 0).length;
  const among = Math.min(items.length, Math.max(free, count));
  const length = Math.min(count, among);
  return Array.from({ length }, (_, at) => Math.floor(((at + 0.5) * among) / length));
}
