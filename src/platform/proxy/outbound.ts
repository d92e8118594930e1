import type { LookupAddress } from 'node:dns';
import dns from 'node:dns/promises';
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import type { Readable } from 'node:stream';
import tls from 'node:tls';
import { asPem, trustedBy } from './certificates';
import { addressOf, allowedAddresses, type Domains, type HostPort, unbracketed } from './destinations';
import { DIRECT, type Egress } from './egress';
import { proxyFor, proxyHeaders, relays, tunnelThrough } from './upstream';

/** Less than the five seconds for which many servers keep a connection. */
const IDLE_MS = 4000;

export interface OutboundRequest {
  readonly method: string;
  readonly url: URL;
  readonly headers: http.OutgoingHttpHeaders;
  readonly body?: Readable | undefined;
  readonly signal?: AbortSignal | undefined;
}

export interface ProxyResponse {
  readonly status: number;
  readonly headers: http.OutgoingHttpHeaders;
  readonly body: Readable;
}

export interface Route {
  /** By which the destination is judged. */
  readonly domains: Domains;
  /** The origin of the registry for which it is asked, whose tool may have a proxy of its own. */
  readonly registry?: string | undefined;
  /** A kept connection is not judged again, so all that may use one must have the same `domains`. */
  readonly keepsAlive?: true;
}

interface Dialled extends http.RequestOptions {
  readonly dial: () => Promise<net.Socket>;
}

/** The connections that a sandbox's proxy makes: judged, and then direct or through the user's own proxy. */
export class Outbound {
  egress: Egress = DIRECT;
  private readonly sockets = new Set<net.Socket>();
  private readonly pools = { http: pool(), https: pool() };
  private trust: { key: string; context: Promise<tls.SecureContext> } | undefined;
  private isClosed = false;

  /** A stream of bytes to `destination`. */
  async connect(destination: HostPort, domains: Domains, registry: Route['registry']): Promise<net.Socket> {
    return this.open(destination, domains, proxyFor(destination, 'https', this.egress, registry), true);
  }

  async send(request: OutboundRequest, route: Route): Promise<ProxyResponse> {
    const { method, url, body, signal } = request;
    const [destination, scheme] = [addressOf(url), url.protocol === 'https:' ? 'https' : 'http'] as const;
    const proxy = proxyFor(destination, scheme, this.egress, route.registry);
    const isRelayed = proxy !== undefined && relays(proxy, url);
    const dial = async (): Promise<net.Socket> => {
      const socket = await this.open(destination, route.domains, proxy, !isRelayed);
      return scheme === 'https' ? this.secure(socket, url) : socket;
    };
    const options: Dialled = {
      ...destination,
      method,
      path: (isRelayed ? url.origin : '') + url.pathname + url.search,
      // Another Host header would reach another site at the same address.
      headers: { ...request.headers, ...(isRelayed && proxyHeaders(proxy)), host: url.host },
      agent: route.keepsAlive ? this.pools[scheme] : pool(false),
      signal,
      dial,
    };
    const outgoing = http.request(options).on('error', () => undefined);
    try {
      const [answer] = (await once(body?.pipe(outgoing) ?? outgoing.end(), 'response')) as [http.IncomingMessage];
      const { statusCode: status = 502, headers } = answer;
      if (isRelayed && status === 407)
        throw new Error(`the user's proxy at ${proxy.host} answered 407 for ${url.host}`);
      return { status, headers, body: answer.on('error', () => undefined) };
    } catch (error) {
      outgoing.destroy();
      // The server closed a kept connection just as it was used.
      if (outgoing.reusedSocket && !body && !signal?.aborted) return this.send(request, route);
      throw error;
    }
  }

  /** Has `close` end it, and keeps its errors from ending the supervisor. */
  track<T extends net.Socket>(socket: T): T {
    this.sockets.add(socket);
    return socket.on('error', () => undefined).on('close', () => this.sockets.delete(socket));
  }

  close(): void {
    this.isClosed = true;
    for (const socket of this.sockets) socket.destroy();
  }

  private async open(
    destination: HostPort,
    domains: Domains,
    proxy: URL | undefined,
    tunnels: boolean,
  ): Promise<net.Socket> {
    const addresses = await allowedAddresses(destination, domains, proxy && lookUpIfPossible);
    if (this.isClosed) throw new Error('the sandbox has ended');
    // A second lookup might give other addresses than those that were judged.
    const lookup: net.LookupFunction = (_host, _options, found) => process.nextTick(found, null, addresses);
    const target = proxy
      ? { host: unbracketed(proxy.hostname), port: addressOf(proxy).port }
      : { host: 'judged', port: destination.port, lookup };
    const plain = this.track(net.connect({ ...target, autoSelectFamily: true, noDelay: true }));
    try {
      await once(plain, 'connect');
      const socket = proxy?.protocol === 'https:' ? await this.secure(plain, proxy) : plain;
      if (proxy && tunnels) await tunnelThrough(socket, proxy, destination);
      return socket;
    } catch (error) {
      plain.destroy();
      throw error;
    }
  }

  private async secure(socket: net.Socket, { hostname, origin }: URL): Promise<tls.TLSSocket> {
    const { authorities, unverified } = this.egress;
    const key = JSON.stringify(authorities);
    if (this.trust?.key !== key)
      this.trust = { key, context: trustedBy(authorities).then((all) => tls.createSecureContext({ ca: asPem(all) })) };
    const host = unbracketed(hostname);
    const secureContext = await this.trust.context;
    if (socket.destroyed) throw new Error(`${host} closed the connection`);
    const options = { host, servername: net.isIP(host) ? '' : host, rejectUnauthorized: !unverified.includes(origin) };
    const secured = this.track(tls.connect({ ...options, socket, secureContext }));
    await once(secured, 'secureConnect');
    return secured;
  }
}

function pool(keepAlive = true): http.Agent {
  return Object.assign(new http.Agent(keepAlive ? { keepAlive, timeout: IDLE_MS } : {}), {
    createConnection({ dial }: Dialled, made: (error: unknown, socket?: net.Socket) => void): void {
      dial().then((socket) => made(null, socket), made);
    },
  });
}

/** Behind a proxy, names often do not resolve. One that does must not be private, unless that is allowed anyway. */
async function lookUpIfPossible(host: string, isExact: boolean): Promise<LookupAddress[]> {
  return isExact ? [] : dns.lookup(host, { all: true }).catch(() => []);
}
