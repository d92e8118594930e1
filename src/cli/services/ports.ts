import { once } from 'node:events';
import net from 'node:net';
import { ignoring, succeeds } from '../../core/errors';
import { LOOPBACK } from './gate/credentials';

export interface Ports {
  port: number;
  uiPort: number;
}

export const USUAL_PORTS: Ports = { port: 7233, uiPort: 8233 };
const ANY_PORT = 0;

export interface HeldPorts extends AsyncDisposable {
  ports: Ports;
  descriptors: [grpc: number, ui: number];
}

/** Listens on each preferred port if it is free, and on any free one if not. */
export async function holdPorts(preferred = USUAL_PORTS): Promise<HeldPorts> {
  const grpc = await reserve(preferred.port);
  const ui = await reserve(preferred.uiPort);
  return {
    ports: { port: portOf(grpc), uiPort: portOf(ui) },
    descriptors: [descriptorOf(grpc), descriptorOf(ui)],
    async [Symbol.asyncDispose]() {
      await Promise.all([grpc, ui].map((listener) => listener[Symbol.asyncDispose]()));
    },
  };
}

/** Two ports that were free a moment ago. */
export async function sparePorts(): Promise<Ports> {
  await using held = await holdPorts({ port: ANY_PORT, uiPort: ANY_PORT });
  return held.ports;
}

export function endpointsOf({ port, uiPort }: Ports): { address: string; uiUrl: string } {
  return { address: `${LOOPBACK}:${port}`, uiUrl: `http://${LOOPBACK}:${uiPort}` };
}

async function reserve(port: number): Promise<net.Server> {
  // A waiting worker may connect meanwhile, and an open connection would keep the listener from closing.
  const listener = net.createServer((socket) => socket.destroy());
  const listen = (on: number): Promise<unknown> => once(listener.listen(on, LOOPBACK), 'listening');
  if ((await answers(port)) || !(await listen(port).catch(ignoring('EADDRINUSE')))) await listen(ANY_PORT);
  return listener;
}

// macOS lets a loopback listener shadow another's on all addresses, as Docker's are, so binding alone proves too little.
function answers(port: number): Promise<boolean> {
  const socket = net.connect(port, LOOPBACK);
  return succeeds(once(socket, 'connect')).finally(() => socket.destroy());
}

/** Node has no public way to give a listener to a child that is not Node. */
function descriptorOf(listener: net.Server): number {
  return (listener as net.Server & { _handle: { fd: number } })._handle.fd;
}

function portOf(listener: net.Server): number {
  return (listener.address() as net.AddressInfo).port;
}
