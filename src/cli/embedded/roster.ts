import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { codeOf, ignoring, unless } from '../../core/errors';
import { type Environment, longhaulHome } from '../../settings/home';
import { FORMAT, refuseNewer } from '../../store/format';
import { identify, isRunning, type ProcessIdentity } from '../../workspace/process-identity';
import { Log } from './log';
import type { Ports } from './ports';
import type { Profile } from './profile';

/** After a process's own grace period. */
const EXIT_LIMIT_MS = 15_000;
const QUIET_WAIT_MS = 3000;
const POLL_MS = 25;

// The program starts only once its pid is on file. A launcher killed before then leaves no process that nobody knows of.
const GATE = 'read -r _ && exec "$@" </dev/null';

export interface Progress {
  ready: boolean;
  /** 1, plus the starts in a row that failed before this one. */
  attempt: number;
}

export type Entry<Facts> = ProcessIdentity & Facts;

export interface Launched<Facts> {
  entry: Entry<Facts>;
  ended: Promise<string>;
}

/** The background processes of one LONGHAUL_HOME. */
export class Roster {
  readonly home: string;
  readonly lock: string;
  readonly database: string;
  readonly keeper: Post<{ profile: Profile }>;
  readonly server: Post<Progress & { ports: Ports }>;
  readonly worker: Post<Progress & { profile: Profile; address: string; graceMs: number }>;

  constructor(env: Environment) {
    this.home = longhaulHome(env);
    const folder = path.join(this.home, 'services');
    this.lock = path.join(folder, 'lock');
    this.database = path.join(folder, 'temporal.db');
    this.keeper = new Post('keeper', folder);
    this.server = new Post('server', folder);
    this.worker = new Post('worker', folder);
  }
}

/** A job that one process holds at a time, with a pid file that says which, and a log. */
export class Post<Facts extends object> {
  readonly log: Log;
  private readonly file: string;

  constructor(
    readonly name: string,
    private readonly folder: string,
  ) {
    this.file = path.join(folder, `${name}.json`);
    this.log = new Log(path.join(folder, `${name}.log`));
  }

  /** The latest holder, alive or not. A file that a power cut tore counts as none, since its process is gone too. */
  async latest(): Promise<Entry<Facts> | undefined> {
    const entry = await fs
      .readFile(this.file, 'utf8')
      .then((text) => JSON.parse(text) as Entry<Facts> & { format?: number })
      .catch((error: unknown) => (codeOf(error) === undefined ? undefined : ignoring('ENOENT')(error)));
    refuseNewer(entry?.format, this.file);
    return entry;
  }

  async running(): Promise<Entry<Facts> | undefined> {
    const entry = await this.latest();
    return entry && (await isRunning(entry)) ? entry : undefined;
  }

  async record(entry: Entry<Facts>): Promise<void> {
    await fs.writeFile(`${this.file}.draft`, JSON.stringify({ ...entry, format: FORMAT }), { mode: 0o600 });
    await fs.rename(`${this.file}.draft`, this.file);
  }

  /** Starts a process that shares no terminal, pipe or process group with this one. */
  async launch(command: string[], env: Environment, facts: Facts): Promise<Launched<Facts>> {
    await this.log.note(`Starting the ${this.name}.`);
    await using log = await fs.open(this.log.file, 'a');
    const child = spawn('/bin/sh', ['-c', GATE, this.name, ...command], {
      cwd: this.folder,
      env,
      detached: true,
      stdio: ['pipe', log.fd, log.fd],
    });
    const ended = new Promise<string>((resolve) => {
      child.once('exit', (code, signal) => resolve(signal ?? `exit code ${code}`));
    });
    await once(child, 'spawn');
    child.stdin?.on('error', ignoring('EPIPE'));
    try {
      const identity = await identify(Number(child.pid));
      if (!identity) throw new Error(`The ${this.name} was killed as it started.`);
      const entry = { ...facts, ...identity };
      await this.record(entry);
      child.stdin?.write('\n');
      return { entry, ended };
    } finally {
      child.stdin?.end();
      child.unref();
    }
  }

  /** Ends the holder, but none of its children, and waits for that. False if none ran. */
  async stop(notify?: (line: string) => void): Promise<boolean> {
    const entry = await this.running();
    if (!entry) return false;
    const words = `Waiting for the ${this.name}, process ${entry.pid}, to finish what it has in flight.`;
    const timer = setTimeout(() => notify?.(words), QUIET_WAIT_MS);
    await end(entry).finally(() => clearTimeout(timer));
    return true;
  }
}

export async function end(target: ProcessIdentity & { graceMs?: number }): Promise<void> {
  if (await isRunning(target)) signal(target.pid, 'SIGTERM');
  const deadline = Date.now() + (target.graceMs ?? 0) + EXIT_LIMIT_MS;
  for (; await isRunning(target); await sleep(POLL_MS)) {
    if (Date.now() > deadline) signal(target.pid, 'SIGKILL');
  }
}

function signal(pid: number, name: NodeJS.Signals): void {
  unless(['ESRCH'], () => process.kill(pid, name));
}
