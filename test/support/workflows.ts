import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { activityInfo } from '@temporalio/activity';
import type { WorkflowHandle } from '@temporalio/client';
import { ApplicationFailure } from '@temporalio/common';
import { TestWorkflowEnvironment } from '@temporalio/testing';
import { DefaultLogger, type InjectedSinks, Runtime, Worker } from '@temporalio/worker';
import type { EventSinks, HeartbeatSinks, SessionEvent } from '../../src/core/events';
import type { Activities } from '../../src/core/ports';
import { sparePort } from './rig/spare-port';

/** Not the shared queue, so that a workflow that starts here looks for no host. */
export const TEST_QUEUE = 'test';

const BUNDLE = path.join(__dirname, '../../dist/workflow-bundle.js');
const SERVER_SETTINGS = [
  'history.transferProcessorMaxPollRPS=1000',
  'history.timerProcessorMaxTimeShift="100ms"',
  'history.queueReaderStuckCriticalAttempts=1000000',
  'system.enableActivityEagerExecution=true',
  'frontend.httpAllowedHosts=["no host"]',
];

/** The library hands the server this process's environment, so it is given a script that drops that. */
const SEALED_CLI = '#!/bin/sh\ndir=${0%/*}\nexec /usr/bin/env -i HOME="$dir" "$dir/temporal" "$@" >/dev/null\n';

/**
 * A Temporal server for this test file, on which the built workflows run with fake activities. Time is not skipped.
 * `settings` are added to the server's dynamic configuration. A test's workflows are terminated after it.
 */
export function useWorkflows(settings: readonly string[] = []) {
  let dir: string;
  let env: TestWorkflowEnvironment;
  // A worker takes a second to start, so it stays for the file, and each test gives it other activities.
  const workers = new Map<string, () => Promise<void>>();
  const fakes = new Map<string, Partial<Activities>>();
  const workflowIds = new Set<string>();
  const events = new Map<string, SessionEvent[]>();

  beforeAll(async () => {
    dir = fs.mkdtempSync(path.join(tmpdir(), 'longhaul-workflows-'));
    env = await startServer(dir, settings);
  });
  afterEach(async () => {
    const handles = [...workflowIds].map((id) => env.client.workflow.getHandle(id));
    await Promise.allSettled(handles.map((handle) => handle.terminate()));
    for (const collection of [fakes, workflowIds, events]) collection.clear();
  });
  afterAll(async () => {
    await Promise.all([...workers.keys()].map(stopWorker));
    await env.teardown();
    fs.rmSync(dir, { recursive: true, force: true });
  });

  function eventsOf(workflowId: string): SessionEvent[] {
    if (!events.has(workflowId)) events.set(workflowId, []);
    return events.get(workflowId)!;
  }

  async function runFake(...args: unknown[]): Promise<unknown> {
    const { activityType, taskQueue, workflowExecution } = activityInfo();
    if (workflowExecution) workflowIds.add(workflowExecution.workflowId);
    const fake: unknown = Reflect.get(fakes.get(taskQueue) ?? {}, activityType);
    if (typeof fake !== 'function') throw ApplicationFailure.nonRetryable(`The test gave no fake ${activityType}.`);
    return Reflect.apply(fake, undefined, args);
  }

  /** Has a worker on `taskQueue` run these activities until the test ends. One that is left out fails for good. */
  async function serve(activities: Partial<Activities>, taskQueue = TEST_QUEUE): Promise<void> {
    fakes.set(taskQueue, activities);
    if (workers.has(taskQueue)) return;
    const sinks: InjectedSinks<EventSinks & HeartbeatSinks> = {
      heartbeats: { hurry: { fn: () => undefined } },
      events: { emit: { fn: ({ workflowId }, event) => void eventsOf(workflowId).push(event) } },
    };
    const worker = await Worker.create({
      connection: env.nativeConnection,
      taskQueue,
      workflowBundle: { codePath: BUNDLE },
      activities: { default: runFake },
      sinks,
      maxHeartbeatThrottleInterval: '50ms',
    });
    const running = worker.run();
    workers.set(taskQueue, () => {
      worker.shutdown();
      return running;
    });
  }

  /** Cancels the worker's activities, and waits for them to end. */
  async function stopWorker(taskQueue: string): Promise<void> {
    const stop = workers.get(taskQueue);
    workers.delete(taskQueue);
    await stop?.();
  }

  return {
    get client() {
      return env.client;
    },
    serve,
    stopWorker,
    /** What the workflow has emitted so far. The list grows. */
    eventsOf,
    start<Result>(type: string, args: unknown[], { taskQueue = TEST_QUEUE, workflowId = `w-${randomUUID()}` } = {}) {
      workflowIds.add(workflowId);
      const started = env.client.workflow.start(type, { taskQueue, workflowId, args });
      return started as Promise<WorkflowHandle<() => Promise<Result>>>;
    },
  };
}

async function startServer(dir: string, settings: readonly string[]): Promise<TestWorkflowEnvironment> {
  const script = path.join(dir, 'sealed-temporal');
  fs.symlinkSync(path.resolve(process.env.TEMPORAL_CLI_PATH!), path.join(dir, 'temporal'));
  fs.writeFileSync(script, SEALED_CLI, { mode: 0o755 });
  // Tests make activities fail on purpose, and each failure would be logged.
  Runtime.install({ logger: new DefaultLogger('ERROR'), telemetryOptions: { logging: { filter: 'ERROR' } } });
  return TestWorkflowEnvironment.createLocal({
    server: {
      executable: { type: 'existing-path', path: script },
      ip: '127.0.0.1',
      port: await sparePort(),
      startupTimeout: '2 minutes',
      log: { format: 'text', level: 'never' },
      extraArgs: [...SERVER_SETTINGS, ...settings].flatMap((setting) => ['--dynamic-config-value', setting]),
    },
  });
}
