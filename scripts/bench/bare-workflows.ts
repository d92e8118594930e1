import { executeChild, proxyActivities } from '@temporalio/workflow';
import { DURABLE } from '../../workflows/activities';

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

/** The workflows and activities of a batch, with nothing in them. */
export async function batch(items: number, turns: number, ms: number): Promise<void> {
  await activities.pause(0);
  await Promise.all(Array.from({ length: items }, () => executeChild(item, { args: [turns, ms] })));
  await activities.pause(0);
}

export async function item(turns: number, ms: number): Promise<void> {
  await activities.pause(0);
  await executeChild(session, { args: [turns, ms] });
  await activities.pause(0);
}

/** It opens, takes its turns, gets a last answer, and closes. */
export async function session(turns: number, ms: number): Promise<void> {
  await activities.pause(0);
  await loop(turns, ms);
  await loop(2, 0);
}
