import { finished } from 'node:stream/promises';
import { Runtime } from '@temporalio/worker';
import { messageOf, UserError } from '../src/core/errors';
import { type Environment, longhaulHome } from '../src/settings/home';
import type { TemporalTarget } from '../src/settings/temporal';
import { openLogFile } from '../src/telemetry/log-file';
import { createWorker } from './index';
import { jsonLogger } from './log';

/** Runs a process that is nothing but a worker, and so may decide how everything in it logs. */
export async function runStandalone(target: TemporalTarget, env: Environment): Promise<void> {
  const stderrOnly = jsonLogger(env, [process.stderr]);
  const goOnWithoutFile = (error: unknown): undefined =>
    void stderrOnly.warn('The log file cannot be written', { error });
  const file = env.LONGHAUL_LOG_FILE === '0' ? undefined : await openLogFile(longhaulHome(env)).catch(goOnWithoutFile);
  file?.on('error', goOnWithoutFile);
  const logger = file ? jsonLogger(env, [process.stderr, file]) : stderrOnly;
  const closeFile = async (): Promise<void> => file && finished(file.end()).catch(() => undefined);

  Runtime.install({ logger, telemetryOptions: { logging: { filter: { core: 'WARN', other: 'ERROR' }, forward: {} } } });
  process.removeAllListeners('warning').on('warning', (error) => logger.warn('Node warns', { error }));
  process.once('uncaughtException', (error) => {
    logger.error('The worker crashed', { error });
    void closeFile().finally(() => process.exit(1));
  });

  try {
    await (await createWorker(target, env)).run();
  } catch (error) {
    if (error instanceof UserError) logger.error(messageOf(error));
    else logger.error('The worker failed', { error });
    process.exitCode = 1;
  }
  await closeFile();
}
