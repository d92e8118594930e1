import { once } from 'node:events';
import net from 'node:net';
import { ignoring, succeeds } from '../../core/errors';
import { LOOPBACK } from './server';

export interface Ports {
  port: number;
  uiPort: number;
}

const USUAL_PORTS: Ports = { port: 7233, uiPort: 8233 };
const ANY_PORT = 0;

/** Each preferred port if it is free, and any free one if not. */
export async function choosePorts(preferred = USUAL_PORTS): Promise<Ports> {
  await using grpc = await reserve(preferred.port);
  await using ui = await reserve(preferred.uiPort);
  return { port: portOf(grpc), uiPort: portOf(ui) };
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

function portOf(listener: net.Server): number {
  return (listener.address() as net.AddressInfo).port;
}
