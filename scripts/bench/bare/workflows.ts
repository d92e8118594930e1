import { executeChild, proxyActivities } from '@temporalio/workflow';
import { DURABLE } from '../../../workflows/activities';

export interface BareActivities {
  pause(ms: number): Promise<void>;
}

const activities = proxyActivities<BareActivities>(DURABLE);

export async function loop(turns: number, ms: number): Promise<void> {
  for (let turn = 0; turn < turns; turn += 1) await activities.pause(ms);
}

export async function fanOut(children: number, turns: number, ms: number): Promise<void> {
  await Promise.all(Array.from({ length: children }, () => executeChild(loop, { args: [turns, ms] })));
}
