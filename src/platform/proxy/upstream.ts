// The user's own proxy, through which both Longhaul's requests and the sandbox's proxy go out.
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import tls from 'node:tls';
import type { Environment } from '../../core/environment';
import { codeOf, messageOf, UserError } from '../../core/errors';
import { matchesWildcard } from '../shell/wildcard';
import { addressOf, type HostPort, isLoopback, unbracketed } from './destinations';
import { basicAuthIn, decoded, type Egress, type ProxySettings } from './egress';

const CONNECT_LIMIT_MS = 30_000;
/** Routers forget a connection that is silent for minutes, as one may be while the model thinks. */
const KEEP_ALIVE_MS = 60_000;

export function proxiesIn(env: Environment): ProxySettings {
  const at = (name: string): string | undefined => env[name]?.trim() || env[name.toUpperCase()]?.trim() || undefined;
  const [plain, secure, all] = [at('http_proxy'), at('https_proxy'), at('all_proxy')];
  return { http: plain ?? all, https: secure ?? all, bypass: at('no_proxy') };
}

/** Undefined for a direct connection. This machine's loopback is never asked of a proxy, which would reach its own. */
export function proxyFor(
  destination: HostPort,
  scheme: 'http' | 'https',
  { proxies, toolProxies }: Pick<Egress, 'proxies' | 'toolProxies'>,
  registry = '',
): URL | undefined {
  const tool = toolProxies[registry];
  const text = tool?.[scheme] || proxies[scheme];
  const bypass = [tool?.bypass, proxies.bypass].join().split(/[\s,|]+/);
  if (!text || isLoopback(destination.host) || bypass.some((entry) => bypasses(entry, destination))) return undefined;
  const url = text.includes('://') ? text : `http://${text}`;
  // The message must not quote it, since it may hold a password.
  if (!URL.canParse(url) || !/^(https?|socks(4a?|5h?)?):/i.test(url))
    throw new UserError("the user's proxy is not given as an http, https or socks URL. Check HTTPS_PROXY and its like");
  return new URL(url);
}

/** The one rule for the requests that Longhaul makes itself. */
export function proxyTo(url: URL, env: Environment): URL | undefined {
  const scheme = url.protocol === 'https:' ? 'https' : 'http';
  return proxyFor(addressOf(url), scheme, { proxies: proxiesIn(env), toolProxies: {} });
}

/** Whether the proxy is handed the request itself, and not asked for a tunnel. Many allow one to port 443 only. */
export function relays(proxy: URL, url: URL): boolean {
  return url.protocol === 'http:' && !isSocks(proxy);
}

/** A connection on which to send the requests for `url`. For https, the caller starts TLS on it. */
export async function connectThrough(proxy: URL, url: URL): Promise<net.Socket> {
  const target = { host: unbracketed(proxy.hostname), port: addressOf(proxy).port };
  const servername = net.isIP(target.host) ? '' : target.host;
  const isSecure = proxy.protocol === 'https:';
  const socket = isSecure ? tls.connect({ ...target, servername }) : net.connect({ ...target, autoSelectFamily: true });
  socket
    .on('error', () => undefined)
    .setNoDelay()
    .setKeepAlive(true, KEEP_ALIVE_MS);
  const giveUp = (): void => void socket.destroy(new Error(`the user's proxy at ${proxy.host} did not answer`));
  const timer = setTimeout(giveUp, CONNECT_LIMIT_MS);
  try {
    await once(socket, isSecure ? 'secureConnect' : 'connect').catch((cause: unknown) => {
      throw new Error(`the user's proxy at ${proxy.host} could not be reached (${codeOf(cause) ?? messageOf(cause)})`);
    });
    if (!relays(proxy, url)) await tunnelThrough(socket, proxy, addressOf(url));
    return socket;
  } catch (error) {
    socket.destroy();
    throw error;
  } finally {
    clearTimeout(timer);
  }
}

function isSocks(proxy: URL): boolean {
  return proxy.protocol.startsWith('socks');
}

export function proxyHeaders(proxy: URL): Record<string, string> {
  const { authorization } = basicAuthIn(proxy) ?? {};
  return authorization ? { 'proxy-authorization': authorization } : {};
}

/** Has the proxy at the other end of `socket` join it to `destination`. The proxy looks the name up. */
export async function tunnelThrough(socket: net.Socket, proxy: URL, { host, port }: HostPort): Promise<void> {
  if (isSocks(proxy)) {
    const { SocksClient } = await import('socks');
    const login = { userId: decoded(proxy.username), password: decoded(proxy.password) };
    await SocksClient.createConnection({
      command: 'connect',
      existing_socket: socket,
      proxy: { ...addressOf(proxy), ...login, type: proxy.protocol.startsWith('socks4') ? 4 : 5 },
      destination: { host: unbracketed(host), port },
    });
    return;
  }
  const authority = `${host}:${port}`;
  const headers = { host: authority, connection: 'keep-alive', ...proxyHeaders(proxy) };
  const request = http.request({ method: 'CONNECT', path: authority, headers, createConnection: () => socket });
  request.on('error', () => undefined).end();
  const [{ statusCode }, , head] = (await once(request, 'connect')) as [http.IncomingMessage, net.Socket, Buffer];
  if (statusCode !== 200) throw new Error(`the user's proxy at ${proxy.host} answered ${statusCode} for ${authority}`);
  if (head.length > 0) socket.unshift(head);
}

/** An entry is a host, which covers its subdomains and may hold `*` or a port, or a range of addresses. */
function bypasses(entry: string, { host, port }: HostPort): boolean {
  const [, network = '', bits] = /^([\da-f:.]+)(?:\/(\d+))?$/i.exec(unbracketed(entry)) ?? [];
  const version = net.isIP(network);
  if (version !== 0) {
    const [family, width] = version === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
    const range = new net.BlockList();
    range.addSubnet(network, Math.min(Number(bits ?? width), width), family);
    return net.isIP(unbracketed(host)) === version && range.check(unbracketed(host), family);
  }
  const [, name, digits = port] = /^(?:\*?\.)?(.+?)\.?(?::(\d+))?$/.exec(entry.toLowerCase()) ?? [];
  return name !== undefined && Number(digits) === port && [name, `*.${name}`].some((one) => matchesWildcard(one, host));
}
