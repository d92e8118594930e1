// The activities that ask Temporal itself: about hosts, other workflows and search attributes.
import { Context } from '@temporalio/activity';
import { sessionKeys } from '../src/agent/state/journal-keys';
import { SessionStore } from '../src/agent/state/session-store';
import { succeeds } from '../src/core/errors';
import type { ChildRef, WorkflowRef } from '../src/core/family';
import type { Dismissals } from '../src/core/ports';
import { SHARED_TASK_QUEUE } from '../src/core/session-api';
import type { Spend } from '../src/core/spend';
import { type Listing, SEARCH_ATTRIBUTES } from '../src/core/visibility';
import { familyOf, storedSpendOf } from '../src/features/batch/state/stored-spend';
import { queueIn } from '../src/platform/store/host-queue';
import type { Storage } from '../src/platform/store/storage';
import { attempt, notYet } from './attempt';

const WORKFLOW_TASKS = 1;
const PROBE_CACHE_MS = 30_000;
/** A query names them all. Asking the operator service instead would take rights that a worker may not have. */
const PROBE = ['WorkflowId', ...Object.values(SEARCH_ATTRIBUTES)].map((name) => `${name} = "-"`).join(' AND ');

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

export function endedAmong(workflows: readonly WorkflowRef[]): Promise<string[]> {
  return attempt(async () => {
    const ended: string[] = [];
    for (const workflow of workflows) if (await hasEnded(workflow)) ended.push(workflow.workflowId);
    if (ended.length > 0) return ended;
    throw notYet('Still running.');
  });
}

/** Those in the background would otherwise go on spending, uncounted, until they noticed that their parent is gone. */
export function abandonChild(storage: Storage, child: ChildRef): Promise<Spend> {
  return attempt(async () => {
    const family = await familyOf(storage, child);
    for (const id of family) {
      if (await new SessionStore(storage, id).journal.read(sessionKeys.conclusion)) continue;
      await Context.current().client.workflow.getHandle(id).cancel().catch(unlessNotFound);
    }
    return storedSpendOf(storage, family);
  });
}

async function hasEnded({ workflowId, firstRunId }: WorkflowRef): Promise<boolean> {
  const described = await Context.current().client.workflow.getHandle(workflowId).describe().catch(unlessNotFound);
  if (!described) return true;
  const { status, raw } = described;
  const isRunning = status.name === 'RUNNING' || status.name === 'CONTINUED_AS_NEW';
  return !isRunning || (raw.workflowExecutionInfo?.firstRunId || firstRunId) !== firstRunId;
}

function unlessNotFound(error: unknown): undefined {
  if (error instanceof Error && error.name === 'WorkflowNotFoundError') return undefined;
  throw error;
}

/** Adds whether the namespace has the search attributes. Setting one that it lacks would stall the workflow. */
export function searchAttributeProbe(): <Facts extends { listing: Listing }>(facts: Facts) => Promise<Facts> {
  let known: { at: number; isIndexed: Promise<boolean> } | undefined;
  return async (facts) => {
    if (!known || Date.now() - known.at > PROBE_CACHE_MS)
      known = { at: Date.now(), isIndexed: succeeds(Context.current().client.workflow.count(PROBE)) };
    return { ...facts, listing: { ...facts.listing, isIndexed: await known.isIndexed } };
  };
}
