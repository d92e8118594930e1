import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { type Duplex, pipeline } from 'node:stream';
import { messageOf } from '../../core/errors';
import { type Destination, judge, parseDomain } from './destinations';
import type { Domains } from './sandbox';

/** One command must not use up the descriptors of the supervisor that all commands share. */
const MAX_CONNECTIONS = 256;
const PROXY_HEADERS = ['proxy-authorization', 'proxy-connection', 'connection', 'keep-alive'];

class Refusal extends Error {}

export function proxyVariables(port: number): Record<string, string> {
  const url = `http://127.0.0.1:${port}`;
  const upper = { HTTP_PROXY: url, HTTPS_PROXY: url, ALL_PROXY: url, NO_PROXY: 'localhost,127.0.0.1,::1' };
  const lower = Object.entries(upper).map(([name, value]) => [name.toLowerCase(), value] as const);
  return { ...upper, ...Object.fromEntries(lower), NODE_USE_ENV_PROXY: '1' };
}

/** One sandbox's only way out. It runs in the supervisor, so nothing that a command sends may make it throw. */
export class NetworkProxy {
  /** Hears of each refusal, in a sentence that names the destination and the setting that decides. */
  onRefusal: (refusal: string) => void = () => undefined;
  private readonly listeners: net.Server[] = [];
  private readonly sockets = new Set<net.Socket>();

  constructor(private readonly domains: Domains) {}

  /** Speaks HTTP to whoever connects: CONNECT, or a request for an absolute URL. */
  serve(listener: net.Server): void {
    const server = http.createServer((request, response) => {
      this.relay(request, response).catch((error: unknown) => {
        if (response.headersSent) return void response.destroy();
        const { status, body } = failure(error);
        response.writeHead(status, http.STATUS_CODES[status]).end(body);
      });
    });
    server.on('connect', (request: http.IncomingMessage, client: Duplex, head: Buffer) => {
      this.tunnel(request.url ?? '', client, head).catch((error: unknown) => {
        const { status, body } = failure(error);
        client.resume().end(`HTTP/1.1 ${status} ${http.STATUS_CODES[status]}\r\nConnection: close\r\n\r\n${body}`);
      });
    });
    this.accept(listener, (client) => server.emit('connection', client));
  }

  /** Joins whoever connects to one destination, whatever they speak. */
  forward(listener: net.Server, destination: Destination): void {
    this.accept(listener, (client) => {
      this.connect(destination).then(
        (upstream) => splice(client, upstream),
        () => client.destroy(),
      );
    });
  }

  close(): void {
    for (const listener of this.listeners.splice(0)) listener.close();
    for (const socket of this.sockets) socket.destroy();
  }

  private accept(listener: net.Server, onClient: (client: net.Socket) => void): void {
    listener.maxConnections = MAX_CONNECTIONS;
    listener.on('error', () => undefined).on('connection', (client) => onClient(this.track(client)));
    this.listeners.push(listener);
  }

  private async tunnel(authority: string, client: Duplex, head: Buffer): Promise<void> {
    const upstream = await this.connect(destinationOf(authority));
    client.write('HTTP/1.1 200 Connection established\r\n\r\n');
    upstream.write(head);
    splice(client, upstream);
  }

  private async relay(request: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
    if (!request.url?.startsWith('http://')) throw new Refusal('this proxy takes CONNECT and http:// URLs');
    const url = new URL(request.url);
    const upstream = await this.connect(destinationOf(`${url.hostname}:${url.port || 80}`));
    // Another Host header would reach another site at the same address.
    const headers = { ...endToEnd(request.headers), host: url.host };
    const options = { method: request.method, path: url.pathname + url.search, headers };
    try {
      const outgoing = http.request({ ...options, createConnection: () => upstream }).on('error', () => undefined);
      response.on('close', () => upstream.destroy());
      const [answer] = (await once(request.pipe(outgoing), 'response')) as [http.IncomingMessage];
      pipeline(answer, response.writeHead(answer.statusCode ?? 502, endToEnd(answer.headers)), () => undefined);
    } catch (error) {
      upstream.destroy();
      throw error;
    }
  }

  private async connect(destination: Destination): Promise<net.Socket> {
    const verdict = await judge(destination, this.domains);
    if ('refusal' in verdict) {
      this.onRefusal(`The sandbox refused a connection: ${verdict.refusal}.`);
      throw new Refusal(verdict.refusal);
    }
    if (this.listeners.length === 0) throw new Error('the sandbox has ended');
    // A second lookup might give other addresses than those that were judged.
    const lookup: net.LookupFunction = (_host, _options, found) => process.nextTick(found, null, verdict.addresses);
    const socket = this.track(net.connect({ host: 'judged', port: destination.port, lookup, autoSelectFamily: true }));
    await once(socket, 'connect');
    return socket;
  }

  private track(socket: net.Socket): net.Socket {
    socket.allowHalfOpen = true;
    this.sockets.add(socket);
    return socket.on('error', () => undefined).on('close', () => this.sockets.delete(socket));
  }
}

function destinationOf(authority: string): Destination {
  const { host, port } = parseDomain(authority) ?? {};
  if (!host || !port || host.includes('*')) throw new Refusal('that is not a host and a port');
  return { host, port };
}

function splice(one: Duplex, other: Duplex): void {
  pipeline(one, other, () => undefined);
  pipeline(other, one, () => undefined);
}

function endToEnd(headers: http.IncomingHttpHeaders): http.IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !PROXY_HEADERS.includes(name)));
}

function failure(error: unknown): { status: number; body: string } {
  if (error instanceof Refusal) return { status: 403, body: `The sandbox refused this: ${error.message}.\n` };
  return { status: 502, body: `The sandbox's proxy could not get through: ${messageOf(error)}\n` };
}
