import { Context } from '@temporalio/activity';
import type { Dismissals } from '../src/core/host-ports';
import { SHARED_TASK_QUEUE } from '../src/core/session-api';
import { queueIn } from '../src/platform/store/host';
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
