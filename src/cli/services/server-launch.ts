import { execFile } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { closeSync, existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import { promisify } from 'node:util';
import type { Environment } from '../../core/environment';
import { ignoring } from '../../core/errors';
import { openSocketTables } from '../../platform/network/caller';
import { overwrite, syncFolder } from '../../platform/store/files';
import { serverEnvironment } from './environment';
import { LOOPBACK } from './gate/credentials';
import type { GateSettings } from './gate/main';
import { holdPorts, sparePorts, USUAL_PORTS } from './ports';
import { isolating, serverArguments } from './server';
import {
  FIRST_INHERITED,
  GATE_VERSION,
  type Launched,
  type ServerInfo,
  type ServiceRegistry,
  type StartState,
  type WithoutTimeLimit,
} from './service-registry';

const GATE = path.join(__dirname, 'gate/main.js');

/** Starts the server with its gate: in a network namespace, or without `bubblewrap` with its payloads sealed. */
export async function launchServer(
  { server, worker, database, credentials }: ServiceRegistry,
  { temporalCli, bubblewrap }: { temporalCli: string; bubblewrap: string | undefined },
  start: StartState,
  withoutTimeLimit: WithoutTimeLimit,
): Promise<Launched<ServerInfo>> {
  const env = serverEnvironment(process.env);
  // The last server's gate may still hold the ports.
  await server.stop();
  const backup = await backUpBeforeUpgrade(database, temporalCli, env, withoutTimeLimit);
  if (backup) await server.log.note(`The database is backed up in ${backup}, since this server may be newer.`);
  if (!bubblewrap && !credentials.isSealing) {
    await worker.stop();
    await credentials.startSealing();
  }
  await credentials.create();

  const last = await server.latest();
  const first = last?.wanted ?? last?.ports ?? USUAL_PORTS;
  await using held = await holdPorts(first, last?.ports ?? first);
  const { ports, descriptors } = held;
  // Port 0 stands for any.
  const wanted = { port: first.port || ports.port, uiPort: first.uiPort || ports.uiPort };
  const inner = bubblewrap ? { ...ports, uiIp: LOOPBACK } : { ...(await sparePorts()), uiIp: unguessableLoopback() };
  const tables = openSocketTables();
  using _tables = { [Symbol.dispose]: () => tables.forEach((table) => closeSync(table)) };
  const inherited = [...descriptors.grpc, ...descriptors.ui, ...tables];
  const inGate = (own: number[]): number[] => own.map((descriptor) => FIRST_INHERITED + inherited.indexOf(descriptor));
  const settings: GateSettings = {
    folder: path.dirname(database),
    descriptors: { grpc: inGate(descriptors.grpc), ui: inGate(descriptors.ui), socketTables: inGate(tables) },
    server: inner,
  };
  return await server.launch(
    [temporalCli, ...serverArguments({ ...inner, database })],
    env,
    { ...start, ports, wanted, bubblewrap, certificate: credentials.fingerprint, gateVersion: GATE_VERSION },
    {
      wrapper: bubblewrap ? isolating(bubblewrap) : [],
      command: [process.execPath, GATE, JSON.stringify(settings)],
      inherited,
    },
  );
}

/** The server's own Web UI takes any Host, so a page could reach it by DNS rebinding if it knew where to point. */
function unguessableLoopback(): string {
  return process.platform === 'linux' ? [127, ...[0, 0, 0].map(() => randomInt(1, 255))].join('.') : LOOPBACK;
}

/**
 * A server may change its database in ways that an earlier one cannot read. So before one opens it that is newer than
 * any before, the database is copied to the folder that this returns. No server may be running.
 */
export async function backUpBeforeUpgrade(
  database: string,
  temporalCli: string,
  env: Environment,
  withoutTimeLimit: WithoutTimeLimit,
): Promise<string | undefined> {
  // A program that cannot say its version fails again as it starts, and is reported then.
  const { stdout } = await promisify(execFile)(temporalCli, ['--version'], { env }).catch(() => ({ stdout: '' }));
  const [, version = '0'] = /Server (\d+(?:\.\d+)*)/i.exec(stdout) ?? [];
  const record = `${database}.version`;
  const newest = await fs.readFile(record, 'utf8').catch(ignoring('ENOENT'));
  if (newest !== undefined && version.localeCompare(newest, 'en', { numeric: true }) <= 0) return undefined;
  const backup = existsSync(database)
    ? await withoutTimeLimit('Backing up the database for a newer server.', () => copy(database, record))
    : undefined;
  await overwrite(record, version, true);
  return backup;
}

/** The last backup stays until this one is whole and on disk. */
async function copy(database: string, record: string): Promise<string> {
  const backup = path.join(path.dirname(database), 'backup');
  const draft = `${backup}.draft`;
  await fs.rm(draft, { recursive: true, force: true });
  await fs.mkdir(draft, { mode: 0o700 });
  for (const file of [database, `${database}-wal`, record].filter((name) => existsSync(name))) {
    const to = path.join(draft, path.basename(file));
    await fs.copyFile(file, to, fs.constants.COPYFILE_FICLONE);
    await using handle = await fs.open(to);
    await handle.sync();
  }
  await fs.rm(backup, { recursive: true, force: true });
  await fs.rename(draft, backup);
  await syncFolder(backup, backup);
  return backup;
}
