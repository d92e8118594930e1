import { randomInt } from 'node:crypto';
import { closeSync } from 'node:fs';
import path from 'node:path';
import { openSocketTables } from '../../platform/network/peer-user';
import { backUpBeforeUpgrade } from './backup';
import { serverEnvironment } from './environment';
import { LOOPBACK } from './gate/credentials';
import type { GateSettings } from './gate/main';
import { isolating } from './isolation';
import { holdPorts, sparePorts, USUAL_PORTS } from './ports';
import { serverArguments } from './server';
import {
  FIRST_INHERITED,
  GATE_VERSION,
  type Launched,
  type Patiently,
  type Progress,
  type ServiceRegistry,
  type ServerFacts,
} from './service-registry';

const GATE = path.join(__dirname, 'gate/main.js');

/** Starts the server with its gate: in a network namespace, or without `bubblewrap` with its payloads sealed. */
export async function launchServer(
  { server, worker, database, credentials }: ServiceRegistry,
  { temporalCli, bubblewrap }: { temporalCli: string; bubblewrap: string | undefined },
  progress: Progress,
  patiently: Patiently,
): Promise<Launched<ServerFacts>> {
  const env = serverEnvironment(process.env);
  // The last server's gate may still hold the ports.
  await server.stop();
  const backup = await backUpBeforeUpgrade(database, temporalCli, env, patiently);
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
  const inGate = (descriptor: number): number => FIRST_INHERITED + inherited.indexOf(descriptor);
  const settings: GateSettings = {
    folder: path.dirname(database),
    descriptors: {
      grpc: descriptors.grpc.map(inGate),
      ui: descriptors.ui.map(inGate),
      socketTables: tables.map(inGate),
    },
    server: inner,
  };
  return await server.launch(
    [temporalCli, ...serverArguments({ ...inner, database })],
    env,
    { ...progress, ports, wanted, bubblewrap, certificate: credentials.fingerprint, gateVersion: GATE_VERSION },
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
