// The program that holds the public ports and lets only the owner through: `node main.js SETTINGS SERVER_PID`.
// It runs in the server's network namespace, on listeners that were opened outside it, and ends when the server does.
import net from 'node:net';
import tls from 'node:tls';
import { type PeerUser, peerUserFrom } from '../../../platform/network/caller';
import { OwnerSeal } from '../../../platform/store/codecs';
import { GateCredentials, LOOPBACK } from './credentials';
import { webUiGate } from './web-ui';

const WATCH_MS = 200;
const TLS_HANDSHAKE = 0x16;
/** How HTTP/2 without TLS begins. No browser speaks that, so no page can, though its connections are the owner's. */
const PREFACE = Buffer.from('PRI * HTTP/2.0');
const GREETING_LIMIT_MS = 15_000;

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

interface GrpcGateOptions {
  readonly pair: { readonly crt: Buffer; readonly key: Buffer };
  readonly peerUser: PeerUser;
  /** The server's. */
  readonly port: number;
  /** Takes the connections of programs that cannot seal their own payloads. */
  readonly sealing: net.Server | undefined;
}

/** Passes on a connection that shows the owner's certificate, or plain gRPC from a process of the owner's. */
export function grpcGate({ pair, peerUser, port, sealing }: GrpcGateOptions): net.Server {
  const mutual = { cert: pair.crt, key: pair.key, ca: pair.crt, requestCert: true, rejectUnauthorized: true };
  const secure = tls.createServer({ ...mutual, ALPNProtocols: ['h2'], handshakeTimeout: GREETING_LIMIT_MS });
  secure.on('secureConnection', (client) => relay(client, port)).on('tlsClientError', (_, client) => client.destroy());

  async function admit(client: net.Socket): Promise<void> {
    const greeting = await peek(client, PREFACE.length);
    if (greeting?.[0] === TLS_HANDSHAKE) secure.emit('connection', client);
    else if (!greeting?.equals(PREFACE) || (await peerUser(client)) !== process.getuid?.()) client.destroy();
    else if (client.destroyed) return;
    else if (sealing) sealing.emit('connection', client);
    else relay(client, port);
  }

  return net.createServer({ noDelay: true }, (client) => void admit(client.on('error', () => undefined)));
}

/** The first bytes, which stay to be read again. Undefined if they do not come. */
function peek(socket: net.Socket, count: number): Promise<Buffer | undefined> {
  return new Promise((resolve) => {
    const timer = setTimeout(() => socket.destroy(), GREETING_LIMIT_MS);
    const settle = (bytes?: Buffer): void => {
      clearTimeout(timer);
      socket.off('readable', look);
      resolve(bytes);
    };
    const look = (): void => {
      const bytes = socket.read(count) as Buffer | null;
      if (!bytes) return;
      if (bytes.length < count) return settle();
      socket.unshift(bytes);
      settle(bytes);
    };
    socket.on('readable', look).once('close', () => settle());
  });
}

function relay(client: net.Socket, port: number): void {
  const server = net.connect({ host: LOOPBACK, port, noDelay: true });
  client.on('error', () => undefined).once('close', () => server.destroySoon());
  server.on('error', () => undefined).once('close', () => client.destroySoon());
  client.pipe(server).pipe(client);
}

if (require.main === module) {
  const [settings = '', serverPid] = process.argv.slice(2);
  void main(JSON.parse(settings) as GateSettings, Number(serverPid));
}
