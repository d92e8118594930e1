import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { DefaultLogger, NativeConnection, Runtime } from '@temporalio/worker';
import { attempt } from '../../activities/attempt';
import type { Rig } from '../../test/support/rig/rig';
import { WORKER_TUNING } from '../../worker';
import { InlineWorker } from '../../worker/workflow-sandbox';
import type * as workflows from './bare-workflows';

Runtime.install({ logger: new DefaultLogger('ERROR') });

/**
 * Runs a workflow that does no work, with Longhaul's timeouts and heartbeats, in the same kind of worker. What that
 * takes is Temporal's floor. Returns its time, and when each activity began.
 */
export async function runBare<Name extends 'loop' | 'fanOut' | 'batch'>(
  rig: Rig,
  name: Name,
  ...args: Parameters<(typeof workflows)[Name]>
): Promise<{ ms: number; beganAt: number[] }> {
  const beganAt: number[] = [];
  const activities: workflows.BareActivities = {
    async pause(ms) {
      beganAt.push(performance.now());
      if (ms > 0) await attempt(() => sleep(ms));
    },
  };
  const taskQueue = randomUUID();
  const connection = await NativeConnection.connect({ address: rig.address });
  await using _connection = { [Symbol.asyncDispose]: () => connection.close() };
  const workflowsPath = require.resolve('./bare-workflows');
  const worker = await InlineWorker.create({ ...WORKER_TUNING, connection, taskQueue, activities, workflowsPath });
  return await worker.runUntil(async () => {
    const startedAt = performance.now();
    await rig.temporal.workflow.execute(String(name), { taskQueue, workflowId: taskQueue, args });
    return { ms: performance.now() - startedAt, beganAt };
  });
}
