import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createReadStream } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Environment } from '../../core/environment';
import { tryOrUndefined, ignoring, succeeds, ignoringCodes } from '../../core/errors';
import { logLine, readableLogLine } from '../../features/telemetry/log';
import { longhaulHome } from '../../platform/configuration/variables';
import { identify, isRunning, type ProcessIdentity } from '../../platform/processes/process-table';
import { FORMAT, refuseNewer } from '../../platform/store/format';
import type { WorkerProfile } from './environment';
import { GateCredentials } from './gate/credentials';
import type { Ports } from './ports';

/** After a process's own grace period. */
const EXIT_LIMIT_MS = 15_000;
const QUIET_WAIT_MS = 3000;
const POLL_MS = 25;
export const LOG_LIMIT_BYTES = 5 * 1024 * 1024;
const EXCERPT_BYTES = 8192;
const EXCERPT_LINES = 12;

// The program starts only once its pid is on file. A launcher killed before then leaves no process that nobody knows of.
const ONCE_RECORDED = 'read -r _ && exec "$@" </dev/null';

// Starts the first three arguments as a child, which alone keeps the inherited descriptors, and tells both pids.
const WITH_COMPANION = `"$1" "$2" "$3" $$ </dev/null 3>&- & echo $$ $! >&3
exec 3>&- 4<&- 5<&- 6<&- 7<&- 8<&- 9<&-; shift 3; ${ONCE_RECORDED}`;
const PIDS = 3;
export const FIRST_INHERITED = 4;

/** A server outlives an upgrade. Raise this when it must not: for a change to its gate or to its arguments. */
export const GATE_VERSION = 2;

export type Notify = (line: string) => void;

export interface StartState {
  ready: boolean;
  /** 1, plus the starts in a row that failed before this one. */
  attempt: number;
}

export type PidRecord<Info> = ProcessIdentity & { companion?: ProcessIdentity } & Info;

export interface ServerInfo extends StartState {
  ports: Ports;
  /** The ports that each start tries first. */
  wanted?: Ports;
  /** The fingerprint of the certificate that its gate shows. */
  certificate?: string;
  /** The program that gave it a network namespace, if it has one. */
  bubblewrap?: string;
  gateVersion?: number;
}

interface WorkerInfo extends StartState {
  profile: WorkerProfile;
  address: string;
  /** The fingerprint of the certificate that it shows. */
  certificate?: string;
  graceMs: number;
}

/** Does work that takes as long as the database is large. `up` waits for it without a limit, and shows the words. */
export type WithoutTimeLimit = <T>(words: string, work: () => Promise<T>) => Promise<T>;

/** A second process, which starts and ends with a service's own. */
interface Companion {
  /** The service's pid is added as a last argument. */
  command: [string, string, string];
  /** What runs both, such as a program that makes a namespace. */
  wrapper: string[];
  /** At most six descriptors, which it gets from FIRST_INHERITED on. */
  inherited: number[];
}

export interface Launched<Info> {
  record: PidRecord<Info>;
  ended: Promise<string>;
}

/** The background processes of one LONGHAUL_HOME. */
export class ServiceRegistry {
  readonly home: string;
  readonly lock: string;
  readonly database: string;
  readonly credentials: GateCredentials;
  readonly manager: Service<{ profile: WorkerProfile; busyWith?: string }>;
  readonly server: Service<ServerInfo>;
  readonly worker: Service<WorkerInfo>;

  constructor(env: Environment) {
    this.home = longhaulHome(env);
    const folder = path.join(this.home, 'services');
    this.lock = path.join(folder, 'lock');
    this.database = path.join(folder, 'temporal.db');
    this.credentials = new GateCredentials(folder);
    this.manager = new Service('service manager', folder, 'keeper');
    this.server = new Service('server', folder);
    this.worker = new Service('worker', folder);
  }

  /** False once the certificate's file has been deleted or replaced, after which no new client can get in. */
  hasCertificateOf({ certificate }: ServerInfo): boolean {
    return certificate !== undefined && certificate === this.credentials.fingerprint;
  }
}

/** One background service, with a pid file that says which process runs it, and a log. */
export class Service<Info extends object> {
  readonly log: ServiceLog;
  private readonly file: string;

  constructor(
    readonly name: string,
    private readonly folder: string,
    fileStem = name,
  ) {
    this.file = path.join(folder, `${fileStem}.json`);
    this.log = new ServiceLog(path.join(folder, `${fileStem}.log`));
  }

  /** The latest process, alive or not. A file that a power cut tore counts as none, since its process is gone too. */
  async latest(): Promise<PidRecord<Info> | undefined> {
    const json = await fs.readFile(this.file, 'utf8').catch(ignoring('ENOENT'));
    const record = tryOrUndefined(() => JSON.parse(json ?? '') as PidRecord<Info> & { format?: number });
    refuseNewer(record?.format, this.file);
    return record;
  }

  async running(): Promise<PidRecord<Info> | undefined> {
    const record = await this.latest();
    return record && (await isRunning(record)) ? record : undefined;
  }

  async record(record: PidRecord<Info>): Promise<void> {
    await fs.writeFile(`${this.file}.draft`, JSON.stringify({ ...record, format: FORMAT }), { mode: 0o600 });
    await fs.rename(`${this.file}.draft`, this.file);
  }

  /** Starts a process that shares no terminal, pipe or process group with this one. */
  async launch(command: string[], env: Environment, info: Info, companion?: Companion): Promise<Launched<Info>> {
    await this.log.note(`Starting the ${this.name}.`);
    await using log = await fs.open(this.log.file, 'a');
    const [program = '', ...args] = companion
      ? [...companion.wrapper, '/bin/sh', '-c', WITH_COMPANION, this.name, ...companion.command]
      : ['/bin/sh', '-c', ONCE_RECORDED, this.name];
    const further = companion ? ['pipe' as const, ...companion.inherited] : [];
    const child = spawn(program, [...args, ...command], {
      cwd: this.folder,
      env,
      detached: true,
      stdio: ['pipe', log.fd, log.fd, ...further],
    });
    const ended = new Promise<string>((resolve) => {
      child.once('exit', (code, signal) => resolve(signal ?? `exit code ${code}`));
    });
    await once(child, 'spawn');
    child.stdin?.on('error', ignoring('EPIPE'));
    try {
      const pids = companion ? (await text(child.stdio[PIDS] as Readable)).split(' ') : [child.pid];
      const [identity, second] = await Promise.all(pids.map((pid) => identify(Number(pid))));
      if (!identity || (companion && !second)) throw new Error(`The ${this.name} ended as it started.`);
      const record = { ...info, ...identity, companion: second };
      await this.record(record);
      child.stdin?.write('\n');
      return { record, ended };
    } finally {
      child.stdin?.end();
      child.unref();
    }
  }

  /** Ends the process and its companion, but no other child of it, and waits for that. False if none ran. */
  async stop(notify?: Notify): Promise<boolean> {
    const record = await this.latest();
    if (!record) return false;
    const wasRunning = await isRunning(record);
    const words = `Waiting for the ${this.name}, process ${record.pid}, to finish what it has in flight.`;
    const timer = setTimeout(() => notify?.(words), QUIET_WAIT_MS);
    await end(record).finally(() => clearTimeout(timer));
    return wasRunning;
  }
}

export async function end(target: PidRecord<{ graceMs?: number }>): Promise<void> {
  const send = (signal: NodeJS.Signals): unknown => ignoringCodes(['ESRCH'], () => process.kill(target.pid, signal));
  if (await isRunning(target)) send('SIGTERM');
  const deadline = Date.now() + (target.graceMs ?? 0) + EXIT_LIMIT_MS;
  for (; await isRunning(target); await sleep(POLL_MS)) {
    if (Date.now() > deadline) send('SIGKILL');
  }
  if (target.companion) await end(target.companion);
}

/** A file to which a background process appends directly. A pipe would break when the service manager dies. */
class ServiceLog {
  constructor(readonly file: string) {}

  /** A line for which there is no room is no reason to leave anything undone. */
  async note(line: string): Promise<void> {
    await succeeds(fs.appendFile(this.file, logLine('info', line, { component: 'keeper' }), { mode: 0o600 }));
  }

  /** Moves the end of a full log to FILE.1. It is emptied in place, since its writer keeps it open. */
  async trim(): Promise<void> {
    if ((await this.size()) <= LOG_LIMIT_BYTES) return;
    await fs
      .writeFile(`${this.file}.1`, await this.tail(LOG_LIMIT_BYTES), { mode: 0o600 })
      .catch(ignoring('ENOSPC', 'EDQUOT'));
    await fs.truncate(this.file);
  }

  /** What the latest process last said, without the stack frames that would crowd out the cause. */
  async lastOutput(): Promise<string[]> {
    const lines = (await this.tail(EXCERPT_BYTES)).split('\n');
    const start = lines.findLastIndex((line) => line.includes('"message":"Starting the '));
    const said = lines
      .slice(start + 1)
      .flatMap((line) => readableLogLine(line).split('\n'))
      .filter((line) => !/^\s*$|^\s+at /.test(line));
    return said.slice(-EXCERPT_LINES);
  }

  private async tail(bytes: number): Promise<string> {
    const size = await this.size();
    return size === 0 ? '' : text(createReadStream(this.file, { start: Math.max(0, size - bytes), end: size - 1 }));
  }

  private async size(): Promise<number> {
    return (await fs.stat(this.file).catch(ignoring('ENOENT')))?.size ?? 0;
  }
}
