import fs from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type InjectedSinks, NativeConnection, Runtime, type Worker, type WorkerOptions } from '@temporalio/worker';
import { provideFor } from '../activities/attempt';
import { createActivities } from '../activities/index';
import type { WorkerHost } from '../src/agent/session/host';
import { toolModulesIn } from '../src/agent/settings/settings';
import { SessionStore } from '../src/agent/state/session-store';
import type { Tool } from '../src/agent/tools/define-tool';
import { builtInTools, ToolModules } from '../src/agent/tools/tool-registry';
import type { Environment } from '../src/core/environment';
import { messageOf, UserError } from '../src/core/errors';
import type { EventSinks, HeartbeatSinks } from '../src/core/events';
import { SHARED_TASK_QUEUE } from '../src/core/session-api';
import { McpPool } from '../src/engines/mcp/pool';
import { ModelRouter } from '../src/engines/model/model-router';
import { destinationsIn } from '../src/features/telemetry/destinations';
import { SupervisorLink } from '../src/platform/commands/commands';
import { Environments } from '../src/platform/commands/environment';
import { MAX_WAITING, Slots } from '../src/platform/commands/slots';
import { ADVICE_FOR_OWN_SERVER, adviceFor, type TemporalTarget } from '../src/platform/configuration/temporal';
import { heartbeatTimeoutFor, workerSettings } from '../src/platform/configuration/worker';
import { KeepAwake, SLEEP_INHIBITOR } from '../src/platform/processes/keep-awake';
import { useLauncher } from '../src/platform/processes/program';
import { WorkerLeases } from '../src/platform/processes/worker-leases';
import { findProgram } from '../src/platform/programs/install';
import { codecsFor } from '../src/platform/store/codecs';
import { ensureHostQueue, identityOf } from '../src/platform/store/host-queue';
import { storageIn } from '../src/platform/store/storage';
import { WorkerLifecycle } from './lifecycle';
import { UntimedWorker } from './workflow-sandbox';

/** However many wait for a slot, this many activities are left for the rest, such as reading and stopping. */
const SPARE_ACTIVITIES = 200;

const FIRST_PAUSE_MS = 200;
const LONGEST_PAUSE_MS = 2000;
const PAUSE_GROWTH = 1.1;
/** A server that is starting answers a moment before it has its namespaces. */
const NAMESPACE_WAIT_MS = 5000;
const ANSWER_LIMIT_MS = 10_000;

export const WORKER_TUNING: Partial<WorkerOptions> = {
  // After a crash, a session's next task waits this long for the dead worker. The default is 10 s.
  stickyQueueScheduleToStartTimeout: '1s',
  maxHeartbeatThrottleInterval: '250ms',
};

export interface LonghaulWorker {
  /** Serves the shared queue and this host's own, until SIGINT, SIGTERM or `shutdown`, and then drains. */
  run(): Promise<void>;
  shutdown(): void;
}

export async function createWorker(
  target: TemporalTarget,
  env: Environment,
  customTools: readonly Tool[] = [],
  kind: Pick<typeof Worker, 'create'> = UntimedWorker,
): Promise<LonghaulWorker & { readonly lifecycle: WorkerLifecycle }> {
  const { modelSlots, commandSlots, graceMs, keepsAwake } = workerSettings(env);
  const slots = { model: new Slots(modelSlots), command: new Slots(commandSlots) };
  const code = await workflowCodeFor(target, env);
  const storage = storageIn(env);
  const { home, bucket } = storage;
  await bucket?.assertWritesOnce();
  const [hostQueue, tools, modules] = await Promise.all([ensureHostQueue(home), builtInTools(), toolModulesIn(home)]);
  const mcp = new McpPool(home);
  const toolModules = await ToolModules.load(home, modules, [...tools, ...customTools]);
  const connection = await connect(target);
  useLauncher(path.join(__dirname, '../src/platform/processes/launcher.js'));
  const supervisor = new SupervisorLink(path.join(__dirname, '../src/platform/commands/supervisor.js'), slots.command);
  const [leases, awake] = await Promise.all([WorkerLeases.open(home), keepAwake(env, keepsAwake)]);
  const sinks: InjectedSinks<EventSinks & HeartbeatSinks> = {
    heartbeats: { hurry: { fn: ({ runId }) => leases.announceCancellation(runId) } },
    events: { emit: { fn: ({ workflowId }, event) => new SessionStore(storage, workflowId).events.emit(event) } },
  };
  const host = {
    ...storage,
    queue: hostQueue,
    supervisor,
    model: new ModelRouter(env, slots.model),
    toolRegistry: toolModules.toolRegistry,
    toolModules,
    mcp,
    environments: new Environments(home, env),
  };
  await host.model.warmUp();
  const options = {
    ...WORKER_TUNING,
    ...code,
    maxConcurrentActivityTaskExecutions: modelSlots + commandSlots + 2 * MAX_WAITING + SPARE_ACTIVITIES,
    shutdownGraceTime: graceMs,
    connection,
    sinks,
    interceptors: { activity: [provideFor({ leases, awake })] },
    identity: identityOf(hostQueue),
    namespace: target.namespace,
    activities: createActivities(host, env),
  };
  const workers = await Promise.all(
    [hostQueue, SHARED_TASK_QUEUE].map((taskQueue) => kind.create({ ...options, taskQueue })),
  );
  const telemetry = await startTelemetry(host, env);
  const lifecycle = new WorkerLifecycle(workers, connection, slots, graceMs);
  return {
    lifecycle,
    async run() {
      await using _telemetry = telemetry;
      await using _connection = { [Symbol.asyncDispose]: () => connection.close() };
      await using _mcp = mcp;
      using _supervisor = supervisor;
      using _leases = leases;
      using _awake = awake;
      supervisor.warmUp();
      await lifecycle.serve();
    },
    shutdown: lifecycle.drain,
  };
}

/** Exports the events of this worker's sessions, until it is disposed of. Without an exporter it loads nothing. */
async function startTelemetry(host: WorkerHost, env: Environment): Promise<AsyncDisposable | undefined> {
  const destinations = destinationsIn(env, warn);
  if (!Object.values(destinations).some(Boolean)) return undefined;
  return (await import('../src/features/telemetry/subscriber.js')).subscribe(host, env, destinations, warn);
}

function warn(message: string): void {
  Runtime.instance().logger.warn(message);
}

async function keepAwake(env: Environment, isWanted: boolean): Promise<KeepAwake> {
  const { name } = SLEEP_INHIBITOR;
  // Commands may write in the repository in which the worker is run, and `npm start` puts a folder of it on PATH.
  const writable = [process.cwd()].filter((folder) => folder !== '/');
  let hasSaid = false;
  return new KeepAwake(isWanted ? await findProgram(name, env, writable) : undefined, env, () => {
    if (!hasSaid) Runtime.instance().logger.info(`${name} does not work here, so nothing keeps the machine awake.`);
    hasSaid = true;
  });
}

async function workflowCodeFor(target: TemporalTarget, env: Environment): Promise<Partial<WorkerOptions>> {
  const heartbeatTimeoutMs = heartbeatTimeoutFor(target, env);
  const payloadCodecs = codecsFor(target, env);
  const encrypts = payloadCodecs.some((codec) => codec.encrypts);
  const failureConverterPath = encrypts ? path.join(__dirname, '../workflows/failure-converter.js') : undefined;
  const codePath = path.join(__dirname, encrypts ? '../workflow-bundle-encrypting.js' : '../workflow-bundle.js');
  // The SDK wants its own first line, and a line more would put the source map out.
  const definition = `\nglobalThis.slowHeartbeatTimeoutMs = ${heartbeatTimeoutMs};`;
  const workflowBundle = heartbeatTimeoutMs
    ? { code: (await fs.readFile(codePath, 'utf8')).replace('\n', definition) }
    : { codePath };
  return { dataConverter: { payloadCodecs, failureConverterPath }, workflowBundle };
}

/** A worker may well start before its server does. One that the server refuses gives up. */
async function connect(target: TemporalTarget): Promise<NativeConnection> {
  const { address } = target.connection;
  let [said, saidAt] = ['', 0];
  for (let pauseMs = FIRST_PAUSE_MS; ; pauseMs = Math.min(pauseMs * PAUSE_GROWTH, LONGEST_PAUSE_MS)) {
    try {
      return await connectOnce(target);
    } catch (error) {
      const cause = messageOf(error);
      const cure = adviceFor(cause);
      if (cause !== said) saidAt = performance.now();
      const mayPass = /namespace .* not found/i.test(cause) && performance.now() - saidAt < NAMESPACE_WAIT_MS;
      const advice = target.own && !/namespace/i.test(cause) ? ADVICE_FOR_OWN_SERVER : cure;
      if (cure && !mayPass) throw new UserError(`Temporal at ${address} cannot be used. ${advice} The cause: ${cause}`);
      if (cause !== said) warn(`Waiting for Temporal at ${address}: ${cause} ${advice ?? ''}`.trim());
      said = cause;
      await sleep(pauseMs);
    }
  }
}

async function connectOnce({ connection: options, namespace }: TemporalTarget): Promise<NativeConnection> {
  const connection = await NativeConnection.connect(options);
  try {
    await connection.withDeadline(Date.now() + ANSWER_LIMIT_MS, () =>
      connection.workflowService.describeNamespace({ namespace }),
    );
    return connection;
  } catch (error) {
    await connection.close();
    throw error;
  }
}
