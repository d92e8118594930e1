import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type InjectedSinks, NativeConnection, Runtime, Worker, type WorkerOptions } from '@temporalio/worker';
import { createActivities } from '../activities';
import { messageOf } from '../src/core/errors';
import type { EventSinks } from '../src/core/events';
import { SHARED_TASK_QUEUE } from '../src/core/session-api';
import { McpPool } from '../src/mcp/pool';
import { ModelApi } from '../src/model/anthropic';
import { type Environment, longhaulHome } from '../src/settings/home';
import { toolModulesIn } from '../src/settings/settings';
import type { TemporalTarget } from '../src/settings/temporal';
import { ensureHostQueue } from '../src/store/host';
import { SessionStore } from '../src/store/session-store';
import { startTelemetry } from '../src/telemetry/start';
import type { Tool } from '../src/tools/define-tool';
import { ToolModules } from '../src/tools/tool-modules';
import { builtInTools } from '../src/tools/toolbox';
import { Environments } from '../src/workspace/environment';
import { SupervisorLink } from '../src/workspace/supervisor-link';

const RECONNECT_MS = 200;

const TUNING: Partial<WorkerOptions> & { isolateExecutionTimeout: string } = {
  // The SDK has this option, but does not publish it. Its 5 s of wall time take a stalled process for a workflow that
  // loops, and Node then aborts as it cuts the workflow short (nodejs/node#38503).
  isolateExecutionTimeout: '24 days',
  // After a crash, a session's next task waits this long for the dead worker. The default is 10 s.
  stickyQueueScheduleToStartTimeout: '1s',
  maxHeartbeatThrottleInterval: '250ms',
  // Activities mostly wait, for the model or for a command.
  maxConcurrentActivityTaskExecutions: 1000,
};

export interface LonghaulWorker {
  /** Serves the shared queue and this host's own, until SIGINT, SIGTERM or `shutdown`. */
  run(): Promise<void>;
  shutdown(): void;
}

export async function createWorker(
  target: TemporalTarget,
  env: Environment,
  customTools: readonly Tool[] = [],
): Promise<LonghaulWorker> {
  const home = longhaulHome(env);
  const [hostQueue, tools, modules] = await Promise.all([ensureHostQueue(home), builtInTools(), toolModulesIn(home)]);
  const mcp = new McpPool(home);
  const toolModules = await ToolModules.load(home, modules, [...tools, ...customTools]);
  const connection = await connect(target);
  const supervisor = new SupervisorLink(path.join(__dirname, '../src/workspace/supervisor.js'));
  const sinks: InjectedSinks<EventSinks> = {
    events: { emit: { fn: ({ workflowId }, event) => new SessionStore(home, workflowId).events.emit(event) } },
  };
  const host = {
    home,
    supervisor,
    model: new ModelApi(env),
    toolbox: toolModules.toolbox,
    toolModules,
    mcp,
    environments: new Environments(home, env),
  };
  const options = {
    ...TUNING,
    connection,
    sinks,
    namespace: target.namespace,
    workflowBundle: { codePath: path.join(__dirname, '../workflow-bundle.js') },
    activities: createActivities(host),
  };
  const workers = await Promise.all(
    [hostQueue, SHARED_TASK_QUEUE].map((taskQueue) => Worker.create({ ...options, taskQueue })),
  );
  const telemetry = await startTelemetry(host, env, (message) => Runtime.instance().logger.warn(message));
  return {
    async run() {
      await using _telemetry = telemetry;
      await using _connection = { [Symbol.asyncDispose]: () => connection.close() };
      await using _mcp = mcp;
      using _supervisor = supervisor;
      await Promise.all(workers.map((worker) => worker.run()));
    },
    shutdown: () => workers.forEach((worker) => worker.shutdown()),
  };
}

/** A worker may well start before its server does. */
async function connect({ connection }: TemporalTarget): Promise<NativeConnection> {
  for (let failures = 0; ; failures += 1) {
    try {
      return await NativeConnection.connect(connection);
    } catch (error) {
      if (failures === 0)
        Runtime.instance().logger.warn(`Waiting for Temporal at ${connection.address}: ${messageOf(error)}`);
      await sleep(RECONNECT_MS);
    }
  }
}
