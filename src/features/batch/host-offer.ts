import fs from 'node:fs/promises';
import { latestConversation } from '../../agent/context/conversations';
import type { WorkerHost } from '../../agent/session/host';
import { SessionStore } from '../../agent/state/session-store';
import type { HostRequirements, HostOffer } from '../../core/ports';
import type { Storage } from '../../platform/store/storage';
import { Ledger } from './state/ledger';

/** Whether this host can take a session or a batch. */
export async function offerFor(host: WorkerHost, need: HostRequirements): Promise<HostOffer> {
  const hasWorkspace = await hasWorkspaceFor(host, need);
  const isCallers = need.environmentId === undefined || (await host.environments.has(need.environmentId));
  return { queue: host.queue, hasWorkspace, isBest: hasWorkspace && isCallers };
}

/** Two hosts may have different clones at one path, so what has run somewhere goes on there and nowhere else. */
async function hasWorkspaceFor(
  host: Storage & Pick<WorkerHost, 'queue'>,
  { cwd, resume, retry }: HostRequirements,
): Promise<boolean> {
  if (retry !== undefined) {
    const plan = await new Ledger(host, retry).findPlan();
    return (
      plan !== undefined &&
      ((plan.job.repo ?? plan.job.repos) !== undefined || !host.bucket || plan.host === host.queue)
    );
  }
  if (resume === undefined)
    return cwd === undefined || ((await fs.stat(cwd).catch(() => undefined))?.isDirectory() ?? false);
  const store = new SessionStore(host, resume);
  if (!host.bucket) return (await store.latest.get()) !== undefined;
  return (await latestConversation(store))?.setup.host === host.queue;
}
