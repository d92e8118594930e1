import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { setFlagsFromString } from 'node:v8';
import { Runtime } from '@temporalio/worker';
import type { Environment } from '../src/core/environment';
import { messageOf, UserError } from '../src/core/errors';
import type { TemporalTarget } from '../src/platform/configuration/temporal';
import { longhaulHome } from '../src/platform/configuration/variables';
import { workerSettings } from '../src/platform/configuration/worker';
import { serveHealth } from './health';
import { createWorker } from './index';
import type { WorkerLifecycle } from './lifecycle';
import { jsonLogger, LogFile } from './log';
import { InlineWorker } from './workflow-sandbox';

const METRIC_NAMING = { useSecondsForDurations: true, unitSuffix: true, countersTotalSuffix: true };

/** Runs a process that is nothing but a worker, and so may tune V8 and decide how everything in it logs. */
export async function runStandalone(target: TemporalTarget, env: Environment): Promise<void> {
  tuneV8();
  const { healthAddress } = workerSettings(env);
  // It may be a file on a full disk, or a pipe that nobody reads any more. Later lines are tried all the same.
  process.stderr.on('error', () => undefined);
  const stderrOnly = jsonLogger(env, [process.stderr]);
  const complain = (error: unknown): void => void stderrOnly.warn('The log file cannot be written', { error });
  const file = env.LONGHAUL_LOG_FILE === '0' ? undefined : new LogFile(longhaulHome(env), complain);
  await file?.open();
  const logger = file ? jsonLogger(env, [process.stderr, file]) : stderrOnly;
  const closeFile = async (): Promise<void> => file?.close();

  const isPrivate = !env.TEMPORAL_ADDRESS;
  const exporter = healthAddress && !isPrivate ? await freeLoopbackAddress() : undefined;
  Runtime.install({
    logger,
    // Until the worker serves, a signal simply ends the process.
    shutdownSignals: [],
    telemetryOptions: {
      logging: { filter: { core: 'WARN', other: 'ERROR' }, forward: {} },
      metrics: exporter ? { prometheus: { bindAddress: exporter, ...METRIC_NAMING } } : undefined,
    },
  });
  process.removeAllListeners('warning').on('warning', (error) => void logger.warn('Node warns', { error }));
  process.once('uncaughtException', (error) => {
    logger.error('The worker crashed', { error });
    void closeFile().finally(() => process.exit(1));
  });

  try {
    let lifecycle: WorkerLifecycle | undefined;
    using _endpoint = healthAddress && (await serveHealth(healthAddress, { exporter, isPrivate }, () => lifecycle));
    const worker = await createWorker(target, env, [], InlineWorker);
    ({ lifecycle } = worker);
    lifecycle.onOverdue = () => {
      logger.warn('The drain is overdue, so the worker ends now. What it left is retried by the next.');
      void closeFile().finally(() => process.exit());
    };
    await worker.run();
  } catch (error) {
    if (error instanceof UserError) logger.error(messageOf(error));
    else logger.error('The worker failed', { error });
    // Whatever had been set up by then would keep the process alive, and doing nothing.
    await closeFile();
    process.exit(1);
  }
  await closeFile();
}

/** Temporal's exporter does not tell which port it has taken, so it is given one. */
async function freeLoopbackAddress(): Promise<string> {
  await using listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  return `127.0.0.1:${(listener.address() as AddressInfo).port}`;
}

function tuneV8(): void {
  // On a large machine, V8 lets a heap grow to four times what is live. Every spawn pays for that, page by page.
  setFlagsFromString('--heap-growing-percent=40');
  // Optimising the shell's parser takes a core for a second, and 30 MB. Commands are too short to repay that.
  setFlagsFromString('--liftoff-only');
}
