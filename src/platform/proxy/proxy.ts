import http from 'node:http';
import https from 'node:https';
import type net from 'node:net';
import { pipeline } from 'node:stream';
import type { Environment } from '../../core/environment';
import { messageOf } from '../../core/errors';
import {
  addressOf,
  type Domains,
  type HostPort,
  isDenied,
  isListedExactly,
  parseDomain,
  ProxyRefusal,
  registriesAt,
} from './destinations';
import { DIRECT, type Egress, JVM_OPTIONS } from './egress';
import { Outbound, type OutboundRequest, type ProxyResponse } from './outbound';
import { isRead, RegistryReader } from './registry-reader';

/** One sandbox must not use up the descriptors of the supervisor that all commands share. */
const MAX_CONNECTIONS = 256;
const PROXY_HEADERS = ['proxy-authorization', 'proxy-connection', 'connection', 'keep-alive'];
const LOOPBACK = 'localhost,127.0.0.1,::1,0.0.0.0';
/** Yarn ignores the usual variables, and for npm and Cargo a proxy in a project's or git's configuration comes first. */
const TOOL_PROXIES = [
  'npm_config_proxy',
  'npm_config_https_proxy',
  'YARN_HTTP_PROXY',
  'YARN_HTTPS_PROXY',
  'CARGO_HTTP_PROXY',
];

/** One sandbox's only way out. It runs in the supervisor, so nothing that a command sends may make it throw. */
export class NetworkProxy {
  private readonly listeners: net.Server[] = [];
  private readonly outbound = new Outbound();
  private readonly reader: RegistryReader;
  private port: number | undefined;

  constructor(
    private readonly domains: Domains,
    /** Hears of each refusal, in a sentence that names the destination and the setting that decides. */
    private readonly onRefusal: (refusal: string) => void,
  ) {
    this.reader = new RegistryReader(this.outbound, domains);
  }

  /** Takes the user's credentials, proxies and certificates as the latest command brings them. */
  use(egress: Egress = DIRECT): void {
    this.outbound.egress = egress;
  }

  /** `env`, with what makes programs use this proxy once it serves. It adds to the options for Java that are there. */
  withVariables(env: Environment): Environment {
    const { port, domains } = this;
    if (port === undefined) return env;
    const url = `http://127.0.0.1:${port}`;
    const own: Record<string, string | undefined> = { ...env, npm_config_noproxy: LOOPBACK, NODE_USE_ENV_PROXY: '1' };
    // A client that sends plain HTTP to a proxy goes past the mocks of a project's tests, so it is told only if need be.
    const hasPlain = domains.allowedDomains.length > 0 || domains.registries?.some((one) => one.startsWith('http:'));
    const plain = hasPlain ? url : undefined;
    const usual = { HTTPS_PROXY: url, HTTP_PROXY: plain, ALL_PROXY: plain, NO_PROXY: LOOPBACK };
    for (const [name, value] of Object.entries(usual)) own[name] = own[name.toLowerCase()] = value;
    for (const name of TOOL_PROXIES) own[name] = url;
    const properties = [
      ...['http', 'https'].map((scheme) => `-D${scheme}.proxyHost=127.0.0.1 -D${scheme}.proxyPort=${port}`),
      // Maven 3.9 and 4 ignore those unless they are told.
      ...['connector.http', 'transport.apache'].map((part) => `-Daether.${part}.useSystemProperties=true`),
    ];
    for (const name of JVM_OPTIONS) if (name in env) own[name] = [env[name], ...properties].join(' ').trim();
    return own;
  }

  /** Speaks HTTP to whoever connects: CONNECT, or a request for an absolute URL. */
  serve(listener: net.Server): void {
    const server = http.createServer(
      this.relaying(({ url = '' }) => {
        if (!url.startsWith('http://')) throw new ProxyRefusal('this proxy takes CONNECT and http:// URLs');
        const target = new URL(url);
        target.hostname = destinationOf(`${target.hostname}:${target.port || 80}`).host;
        return target;
      }),
    );
    server.on('connect', ({ url = '' }: http.IncomingMessage, client: net.Socket, head: Buffer) => {
      const tunnel = async (): Promise<void> => {
        const start = await this.prepare(destinationOf(url));
        client.write('HTTP/1.1 200 Connection established\r\n\r\n');
        if (head.length > 0) client.unshift(head);
        start(client);
      };
      tunnel().catch((error: unknown) => {
        const { status, body } = this.failure(error);
        client.resume().end(`HTTP/1.1 ${status} ${http.STATUS_CODES[status]}\r\nConnection: close\r\n\r\n${body}`);
      });
    });
    this.port = (listener.address() as net.AddressInfo).port;
    this.accept(listener, (client) => server.emit('connection', client));
  }

  /** Joins whoever connects to one destination, whatever they speak. */
  forward(listener: net.Server, destination: HostPort): void {
    this.accept(listener, (client) => {
      this.prepare(destination)
        .then((start) => start(client))
        .catch((error: unknown) => {
          this.failure(error);
          client.destroy();
        });
    });
  }

  close(): void {
    for (const listener of this.listeners.splice(0)) listener.close();
    this.outbound.close();
  }

  private accept(listener: net.Server, onClient: (client: net.Socket) => void): void {
    listener.maxConnections = MAX_CONNECTIONS;
    listener.on('error', () => undefined);
    listener.on('connection', (client) => onClient(this.outbound.track(halfOpen(client.setNoDelay()))));
    this.listeners.push(listener);
  }

  /** Throws unless a client may connect to `destination`. Returns what then takes the client over. */
  private async prepare(destination: HostPort): Promise<(client: net.Socket) => void> {
    const { credentials, identity } = this.outbound.egress;
    const registries = isDenied(destination, this.domains) ? [] : registriesAt(destination, this.domains);
    const [first] = registries;
    const hasCredential = registries.some(({ href }) => credentials.some(({ url }) => url.startsWith(href)));
    const isPlain = first?.protocol === 'http:';
    // Looking at plain HTTP costs nothing, and keeps a server that was named as a registry from being written to.
    if (first && (hasCredential || (isPlain && !isListedExactly(destination, this.domains.allowedDomains)))) {
      const relay = this.relaying(({ url = '', headers }) => {
        if (!url.startsWith('/')) throw new Error('a registry takes requests for paths');
        return new URL((registries.find(({ host }) => host === headers.host) ?? first).origin + url);
      });
      const server = isPlain ? http.createServer(relay) : https.createServer({ ...identity }, relay);
      return (client) => server.emit('connection', client);
    }
    const upstream = halfOpen(await this.outbound.connect(destination, this.domains, first?.origin));
    return (client) => {
      pipeline(client, upstream, () => undefined);
      pipeline(upstream, client, () => undefined);
    };
  }

  private relaying(targetOf: (request: http.IncomingMessage) => URL): http.RequestListener {
    return (incoming, response) => {
      const left = new AbortController();
      response.on('close', () => response.writableFinished || left.abort());
      const relay = async (): Promise<void> => {
        const [method, url, headers] = [incoming.method ?? 'GET', targetOf(incoming), endToEnd(incoming.headers)];
        const answer = await this.answer({ method, url, headers, body: incoming, signal: left.signal });
        pipeline(answer.body, response.writeHead(answer.status, endToEnd(answer.headers)), () => undefined);
      };
      relay().catch((error: unknown) => {
        left.abort();
        incoming.unpipe().resume();
        if (response.headersSent) return void response.destroy();
        const { status, body } = this.failure(error);
        response.writeHead(status, http.STATUS_CODES[status]).end(body);
      });
    };
  }

  private async answer(request: OutboundRequest): Promise<ProxyResponse> {
    const { method, url } = request;
    const registry = this.domains.registries?.find((origin) => origin === url.origin);
    if (registry && isRead(method, url)) return this.reader.read(request);
    const route = { domains: { ...this.domains, registries: [] }, registry };
    return this.outbound.send(request, route).catch((error: unknown) => {
      if (!registry || !(error instanceof ProxyRefusal) || isDenied(addressOf(url), this.domains)) throw error;
      const { host, port } = addressOf(url);
      throw new ProxyRefusal(
        `the registry ${host}:${port} is open only for reading, and a ${method} needs ${host}:${port} in sandbox.network.allowedDomains`,
      );
    });
  }

  private failure(error: unknown): { status: number; body: string } {
    if (!(error instanceof ProxyRefusal))
      return { status: 502, body: `The sandbox's proxy could not get through: ${messageOf(error)}\n` };
    this.onRefusal(`The sandbox refused a connection: ${error.message}.`);
    return { status: 403, body: `The sandbox refused this: ${error.message}.\n` };
  }
}

function destinationOf(authority: string): HostPort {
  const { host, port } = parseDomain(authority) ?? {};
  if (!host || !port || host.includes('*')) throw new ProxyRefusal('that is not a host and a port');
  return { host, port };
}

function halfOpen(socket: net.Socket): net.Socket {
  return Object.assign(socket, { allowHalfOpen: true });
}

function endToEnd(headers: http.OutgoingHttpHeaders): http.OutgoingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => !PROXY_HEADERS.includes(name)));
}
