import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { promisify } from 'node:util';
import type { Environment } from '../../core/environment';
import { messageOf, succeeds } from '../../core/errors';
import { longhaulHome } from '../../platform/configuration/variables';
import { contains } from '../../platform/files/paths';
import { linkInCache, obtainBubblewrap } from '../../platform/programs/bubblewrap';
import { LOOPBACK } from './gate/credentials';

const PRAGMAS = ['journal_mode=WAL', 'synchronous=FULL'];

const TUNING = [
  // A stock server polls its transfer queue 20 times a second and rounds timers up to a second, which makes a turn slow.
  'history.transferProcessorMaxPollRPS=1000',
  'history.timerProcessorMaxTimeShift="100ms"',
  'system.enableActivityEagerExecution=true',
  // The timer queue then reads each second ten times. It would take that for being stuck, and put timers off under load.
  'history.queueReaderStuckCriticalAttempts=1000000',
  // On SQLite, each of those reads scans the timers that have fired, until they are deleted at this interval.
  'history.timerProcessorUpdateAckInterval="5s"',
];

/** Nothing uses the HTTP API, which a page could call. No request can have this Host. */
const NO_HTTP_API = 'frontend.httpAllowedHosts=["no host"]';

interface ServerOptions {
  port: number;
  uiIp?: string;
  uiPort?: number;
  database: string;
}

/** The arguments with which the Temporal CLI runs Longhaul's server. It has no Web UI without `uiPort`. */
export function serverArguments(options: ServerOptions): string[] {
  const { port, uiIp = LOOPBACK, uiPort, database } = options;
  return [
    ['server', 'start-dev'],
    ['--ip', LOOPBACK, '--port', String(port)],
    uiPort === undefined ? ['--headless'] : ['--ui-ip', uiIp, '--ui-port', String(uiPort)],
    ['--db-filename', database],
    ['--namespace', markerNamespace(database)],
    ...PRAGMAS.map((pragma) => ['--sqlite-pragma', pragma]),
    ...[...TUNING, NO_HTTP_API].map((setting) => ['--dynamic-config-value', setting]),
  ].flat();
}

/** An empty namespace that tells the server of this database from another that won the race for its port. */
export function markerNamespace(database: string): string {
  return `longhaul-${createHash('sha256').update(database).digest('hex').slice(0, 12)}`;
}

const TRIAL_LIMIT_MS = 20_000;

type Isolation = { bubblewrap: string } | { bubblewrap?: undefined; whyNot: string };

/** What goes before a command to run it in a network namespace of its own, with the files that it would have had. */
export function isolating(bubblewrap: string): string[] {
  return [bubblewrap, '--unshare-net', '--dev-bind', '/', '/', '--'];
}

/** `proven` made the last server's namespace. A trial can fail by chance, as on a busy machine, so it gets a second. */
export async function findIsolation(
  env: Environment,
  notify: (line: string) => void,
  proven?: string,
): Promise<Isolation> {
  if (process.platform !== 'linux') return { whyNot: 'only Linux has them' };
  // Commands may write in the repository in which Longhaul is run, and `npm start` puts a folder of it on PATH.
  const writable = [process.cwd()].filter((folder) => !contains(folder, longhaulHome(env)));
  try {
    const bubblewrap = await obtainBubblewrap(env, writable, notify);
    await tryOut(bubblewrap);
    await linkInCache(bubblewrap, env);
    return { bubblewrap };
  } catch (error) {
    if (proven && (await succeeds(tryOut(proven)))) return { bubblewrap: proven };
    return { whyNot: messageOf(error).trim().split('\n').at(-1) ?? '' };
  }
}

async function tryOut(bubblewrap: string): Promise<void> {
  const [, ...args] = isolating(bubblewrap);
  await promisify(execFile)(bubblewrap, [...args, '/bin/sh', '-c', ':'], { env: {}, timeout: TRIAL_LIMIT_MS });
}
