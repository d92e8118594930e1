import { createHash } from 'node:crypto';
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
