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
/** `localhost`, where Temporal's CLI looks by default, may mean this address first. */
const LOOPBACK_V6 = '::1';
const NO_IPV6 = ['EADDRNOTAVAIL', 'EAFNOSUPPORT'];

interface HeldPorts extends AsyncDisposable {
  ports: Ports;
  /** One for each loopback address. */
  descriptors: { grpc: number[]; ui: number[] };
}

/** Listens on the first of the choices for each port that is free, and on any free one if none is. */
export async function holdPorts(...choices: Ports[]): Promise<HeldPorts> {
  const grpc = await reserve(choices.map(({ port }) => port));
  const ui = await reserve(choices.map(({ uiPort }) => uiPort));
  return {
    ports: { port: portOf(grpc[0]), uiPort: portOf(ui[0]) },
    descriptors: { grpc: grpc.map(descriptorOf), ui: ui.map(descriptorOf) },
    async [Symbol.asyncDispose]() {
      await Promise.all([...grpc, ...ui].map((listener) => listener[Symbol.asyncDispose]()));
    },
  };
}

/** Two ports that were free a moment ago. */
export async function sparePorts(): Promise<Ports> {
  await using held = await holdPorts();
  return held.ports;
}

export function endpointsOf({ port, uiPort }: Ports): { address: string; uiUrl: string } {
  return { address: `${LOOPBACK}:${port}`, uiUrl: `http://${LOOPBACK}:${uiPort}` };
}

/** Whether `address`, as TEMPORAL_ADDRESS gives it, is this port on loopback. */
export function isLoopbackPort(address: string, port: number): boolean {
  const match = /^(?:localhost|127\.0\.0\.1|\[::1\])(?::(\d+))?$/i.exec(address);
  return match !== null && Number(match[1] ?? USUAL_PORTS.port) === port;
}

type Listeners = [net.Server, ...net.Server[]];

async function reserve([port = ANY_PORT, ...others]: number[]): Promise<Listeners> {
  const isBusy = port !== ANY_PORT && ((await answers(port, LOOPBACK)) || (await answers(port, LOOPBACK_V6)));
  const listeners = isBusy ? undefined : await listenOnBoth(port).catch(ignoring('EADDRINUSE'));
  return listeners ?? reserve(others);
}

async function listenOnBoth(port: number): Promise<Listeners> {
  const first = await listen(port, LOOPBACK);
  try {
    const second = await listen(portOf(first), LOOPBACK_V6).catch(ignoring(...NO_IPV6));
    return second ? [first, second] : [first];
  } catch (error) {
    await first[Symbol.asyncDispose]();
    throw error;
  }
}

async function listen(port: number, host: string): Promise<net.Server> {
  // A waiting worker may connect meanwhile, and an open connection would keep the listener from closing.
  const listener = net.createServer((socket) => socket.destroy());
  await once(listener.listen(port, host), 'listening');
  return listener;
}

// macOS lets a loopback listener shadow another's on all addresses, as Docker's are, so binding alone proves too little.
function answers(port: number, host: string): Promise<boolean> {
  const socket = net.connect(port, host);
  return succeeds(once(socket, 'connect')).finally(() => socket.destroy());
}

/** Node has no public way to give a listener to a child that is not Node. */
function descriptorOf(listener: net.Server): number {
  return (listener as net.Server & { _handle: { fd: number } })._handle.fd;
}

function portOf(listener: net.Server): number {
  return (listener.address() as net.AddressInfo).port;
}
