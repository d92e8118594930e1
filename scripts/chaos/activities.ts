import type { Client } from '@temporalio/client';

const STARTED = 2;
const CALL_LIMIT_MS = 3000;

/** An activity that, as far as the server knows, a worker is running. */
export interface Held {
  readonly workflowId: string;
  readonly activityId: string;
  readonly pid: number;
}

/** Empty if the server does not answer. */
export function heldActivities(temporal: Client): Promise<Held[]> {
  const asking = temporal.withDeadline(Date.now() + CALL_LIMIT_MS, async () => {
    const ids: string[] = [];
    for await (const { workflowId } of temporal.workflow.list({ query: 'ExecutionStatus = "Running"' }))
      ids.push(workflowId);
    return (await Promise.all(ids.map((id) => pendingIn(temporal, id)))).flat().filter(({ pid }) => pid > 0);
  });
  return asking.catch(() => []);
}

/** Whether another worker has begun the activity, or has finished it. */
export function isTakenOver(temporal: Client, { workflowId, activityId, pid }: Held): Promise<boolean> {
  const isElsewhere = (now: Held): boolean => now.activityId !== activityId || (now.pid > 0 && now.pid !== pid);
  return temporal
    .withDeadline(Date.now() + CALL_LIMIT_MS, () => pendingIn(temporal, workflowId))
    .then(
      (pending) => pending.every(isElsewhere),
      () => false,
    );
}

/** The pid is 0 for one that waits for a worker. */
async function pendingIn(temporal: Client, workflowId: string): Promise<Held[]> {
  const { raw } = await temporal.workflow.getHandle(workflowId).describe();
  return (raw.pendingActivities ?? []).map(({ activityId, state, lastWorkerIdentity }) => ({
    workflowId,
    activityId: activityId ?? '',
    pid: Number(state) === STARTED ? parseInt(lastWorkerIdentity ?? '') : 0,
  }));
}
