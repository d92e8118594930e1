import fs from 'node:fs/promises';
import { type Host, Session } from '../../agent/session/session';
import type { Need, Offer } from '../../core/host-ports';
import { Ledger } from './ledger';

/** Whether this host can take a session or a batch. */
export async function offerFor(host: Host, need: Need): Promise<Offer> {
  const hasWorkspace = await has(host, need);
  const isCallers = need.environmentId === undefined || (await host.environments.has(need.environmentId));
  return { queue: host.queue, hasWorkspace, isBest: hasWorkspace && isCallers };
}

/** Two hosts may have different clones at one path, so what has run somewhere goes on there and nowhere else. */
async function has(host: Host, { cwd, resume, retry }: Need): Promise<boolean> {
  const isHere = (queue: string | undefined): boolean => !host.bucket || queue === host.queue;
  if (retry !== undefined) {
    const plan = await new Ledger(host, retry).findPlan();
    return plan !== undefined && (plan.job.repo !== undefined || isHere(plan.host));
  }
  if (resume === undefined) return cwd === undefined || (await opens(cwd));
  const session = new Session(host, resume);
  const head = await session.store.latest.get();
  return head !== undefined && (!host.bucket || isHere((await session.at(head)).setup.host));
}

async function opens(folder: string): Promise<boolean> {
  return (await fs.stat(folder).catch(() => undefined))?.isDirectory() ?? false;
}
