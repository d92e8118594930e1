import fs from 'node:fs/promises';
import { Context } from '@temporalio/activity';
import { latestConversation } from '../src/agent/context/conversations';
import type { Host } from '../src/agent/session/host';
import { SessionStore } from '../src/agent/state/session-store';
import type { Dismissals, Need, Offer } from '../src/core/host-ports';
import { SHARED_TASK_QUEUE } from '../src/core/session-api';
import { Ledger } from '../src/features/batch/state/ledger';
import { queueIn } from '../src/platform/store/host';
import type { Storage } from '../src/platform/store/storage';
import { attempt, notYet } from './attempt';
import { unlessNotFound } from './workflows';

const WORKFLOW_TASKS = 1;

export async function listHosts(dismissed: Dismissals = {}): Promise<string[]> {
  const { client, info } = Context.current();
  const request = { namespace: info.namespace, taskQueue: { name: SHARED_TASK_QUEUE }, taskQueueType: WORKFLOW_TASKS };
  const { pollers } = await attempt(() => client.workflowService.describeTaskQueue(request));
  const queues = pollers.flatMap(({ identity, lastAccessTime }) => {
    const queue = queueIn(identity ?? '');
    return queue && Number(lastAccessTime?.seconds) * 1000 > (dismissed[queue] ?? 0) ? queue : [];
  });
  return [...new Set(queues)].sort();
}

export async function newHosts(dismissed: Dismissals): Promise<string[]> {
  const found = await listHosts(dismissed);
  if (found.length === 0) throw notYet('There is no other host.');
  return found;
}

/** Ends a workflow and its descendants. None of them can wind down, since no worker of their host is left. */
export async function terminateTree(workflowId: string): Promise<void> {
  const workflow = Context.current().client.workflow.getHandle(workflowId);
  const described = await workflow.describe().catch(unlessNotFound);
  for (const child of described?.raw.pendingChildren ?? []) if (child.workflowId) await terminateTree(child.workflowId);
  await workflow.terminate('Its host was lost.').catch(unlessNotFound);
}

/** Whether this host can take a session or a batch. */
export async function offerFor(host: Host, need: Need): Promise<Offer> {
  const hasWorkspace = await hasWorkspaceFor(host, need);
  const isCallers = need.environmentId === undefined || (await host.environments.has(need.environmentId));
  return { queue: host.queue, hasWorkspace, isBest: hasWorkspace && isCallers };
}

/** Two hosts may have different clones at one path, so what has run somewhere goes on there and nowhere else. */
async function hasWorkspaceFor(host: Storage & Pick<Host, 'queue'>, { cwd, resume, retry }: Need): Promise<boolean> {
  if (retry !== undefined) {
    const plan = await new Ledger(host, retry).findPlan();
    return plan !== undefined && (plan.job.repo !== undefined || !host.bucket || plan.host === host.queue);
  }
  if (resume === undefined) return cwd === undefined || (await isFolder(cwd));
  const store = new SessionStore(host, resume);
  if (!host.bucket) return (await store.latest.get()) !== undefined;
  return (await latestConversation(store))?.setup.host === host.queue;
}

async function isFolder(folder: string): Promise<boolean> {
  return (await fs.stat(folder).catch(() => undefined))?.isDirectory() ?? false;
}
