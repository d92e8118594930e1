import { existsSync } from 'node:fs';
import type { Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { DefaultLogger, type LogEntry, type Logger, type LogLevel } from '@temporalio/worker';
import type { Environment } from '../src/core/environment';
import { codeOf, messageOf, UserError } from '../src/core/errors';
import { safeText } from '../src/features/telemetry/labels';
import { logLine, openLogFile } from '../src/features/telemetry/log';
import { workerSecrets } from '../src/platform/secrets/credentials';
import type { Secrets } from '../src/platform/secrets/redaction';

const LEVELS: readonly LogLevel[] = ['DEBUG', 'INFO', 'WARN', 'ERROR'];

/** Temporal attaches more, such as whole tasks and failures, which may quote a prompt or a command. */
const FIELDS = [
  'workflowId',
  'workflowType',
  'runId',
  'run_id',
  'activityId',
  'activityType',
  'attempt',
  'durationMs',
  'taskQueue',
  'state',
  'target',
];

const REOPEN_MS = 2000;

function levelIn(env: Environment): LogLevel {
  const wanted = env.LONGHAUL_LOG_LEVEL || 'info';
  const level = LEVELS.find((one) => one === wanted.toUpperCase());
  if (!level) throw new UserError(`LONGHAUL_LOG_LEVEL is ${wanted}. It must be debug, info, warn or error.`);
  return level;
}

/** A logger for Temporal and for the worker, which writes JSON lines. */
export function jsonLogger(env: Environment, outputs: readonly { write(line: string): unknown }[]): Logger {
  const secrets = workerSecrets(env);
  return new DefaultLogger(levelIn(env), ({ level, message, timestampNanos, meta = {} }: LogEntry) => {
    const fields = {
      component: meta.sdkComponent as unknown,
      ...Object.fromEntries(FIELDS.map((name) => [name, meta[name] as unknown])),
      error: meta.error === undefined ? undefined : describe(meta.error, secrets),
    };
    const time = new Date(Number(timestampNanos / 1_000_000n));
    const line = logLine(level.toLowerCase(), safeText(message, secrets), fields, time);
    for (const output of outputs) output.write(line);
  });
}

/** A failure that a workflow or an activity chose is about the session's content, and its user is shown the message. */
function describe(error: unknown, secrets: Secrets): object {
  const { name, type, stack } = Object(error) as Partial<Record<'name' | 'type' | 'stack', string>>;
  if (name?.endsWith('Failure')) return { type: type ?? name };
  const frames = stack?.split('\n').filter((line) => /^\s+at /.test(line));
  return { type: name, code: codeOf(error), message: safeText(messageOf(error), secrets), stack: frames?.join('\n') };
}

/** A stream that has failed, as on a full disk, stays closed. This opens another, and drops the lines in between. */
export class LogFile {
  private stream: Writable | undefined;
  private timer: NodeJS.Timeout | undefined;
  private hasFailed = false;

  constructor(
    private readonly home: string,
    private readonly onFirstFailure: (error: unknown) => void,
  ) {}

  async open(): Promise<void> {
    const retry = (error: unknown): undefined => {
      if (!this.hasFailed) this.onFirstFailure(error);
      this.hasFailed = true;
      clearTimeout(this.timer);
      this.timer = setTimeout(() => void this.open(), REOPEN_MS).unref();
    };
    // Opening it would bring back a home that has been deleted.
    if (this.hasFailed && !existsSync(this.home)) return retry(undefined);
    this.stream = (await openLogFile(this.home).catch(retry))?.on('error', retry);
    // The last line may have been torn.
    if (this.hasFailed) this.write('\n');
  }

  write(line: string): void {
    if (this.stream?.writable) this.stream.write(line);
  }

  async close(): Promise<void> {
    if (this.stream?.writable) await finished(this.stream.end()).catch(() => undefined);
    clearTimeout(this.timer);
  }
}
