// The program that holds the public ports and lets only the owner through: `node main.js SETTINGS SERVER_PID`.
// It runs in the server's network namespace, on listeners that were opened outside it, and ends when the server does.
import { peerUserFrom } from '../../../platform/network/peer-user';
import { OwnerSeal } from '../../../platform/store/owner-seal';
import { GateCredentials } from './credentials';
import { grpcGate } from './grpc';
import { webUiGate } from './web-ui';

const WATCH_MS = 200;

export interface GateSettings {
  readonly folder: string;
  /** The descriptors that it inherits. */
  readonly descriptors: { readonly grpc: number[]; readonly ui: number[]; readonly socketTables: number[] };
  /** Where the server listens. */
  readonly server: { readonly port: number; readonly uiIp: string; readonly uiPort: number };
}

async function main({ folder, descriptors, server }: GateSettings, serverPid: number): Promise<void> {
  setInterval(() => process.ppid === serverPid || process.exit(), WATCH_MS);
  const credentials = new GateCredentials(folder);
  const peerUser = peerUserFrom(descriptors.socketTables);
  const seal = credentials.isSealing ? new OwnerSeal(credentials.sealKeyFile) : undefined;
  // Temporal's protocol is slow to load and takes much memory.
  const sealing = seal && (await import('./sealing-proxy.js')).sealingProxy(server.port, seal);
  const { pair } = credentials;
  for (const fd of descriptors.grpc) grpcGate({ pair, peerUser, port: server.port, sealing }).listen({ fd });
  const tokens = { link: credentials.token('link'), cookie: credentials.token('cookie') };
  for (const fd of descriptors.ui)
    webUiGate({ tokens, peerUser, host: server.uiIp, port: server.uiPort, seal }).listen({ fd });
}

const [settings = '', serverPid] = process.argv.slice(2);
void main(JSON.parse(settings) as GateSettings, Number(serverPid));
