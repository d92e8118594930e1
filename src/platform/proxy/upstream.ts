// The user's own proxy, through which ours goes out.
import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import type { Environment } from '../../core/environment';
import { addressOf, type HostPort, isLoopback, matchesGlob, unbracketed } from './destinations';
import type { Egress, ProxySettings } from './egress';
import { basicAuthIn, decoded } from './urls';

export function proxiesIn(env: Environment): ProxySettings {
  const at = (name: string): string | undefined => env[name]?.trim() || env[name.toUpperCase()]?.trim() || undefined;
  const [plain, secure, all] = [at('http_proxy'), at('https_proxy'), at('all_proxy')];
  return { http: plain ?? all, https: secure ?? all, bypass: at('no_proxy') };
}

/** Undefined for a direct connection. This machine's loopback is never asked of a proxy, which would reach its own. */
export function proxyFor(
  destination: HostPort,
  scheme: 'http' | 'https',
  { proxies, toolProxies }: Egress,
  registry = '',
): URL | undefined {
  const tool = toolProxies[registry];
  const text = tool?.[scheme] || proxies[scheme];
  const bypass = [tool?.bypass, proxies.bypass].join().split(/[\s,|]+/);
  if (!text || isLoopback(destination.host) || bypass.some((entry) => bypasses(entry, destination))) return undefined;
  const url = text.includes('://') ? text : `http://${text}`;
  // The message must not quote it, since it may hold a password.
  if (!URL.canParse(url) || !/^(https?|socks(4a?|5h?)?):/i.test(url))
    throw new Error("the user's proxy is not given as an http, https or socks URL");
  return new URL(url);
}

export function isSocks(proxy: URL): boolean {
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
    const [range, family, width] = [
      new net.BlockList(),
      version === 4 ? 'ipv4' : 'ipv6',
      version === 4 ? 32 : 128,
    ] as const;
    range.addSubnet(network, Math.min(Number(bits ?? width), width), family);
    return net.isIP(unbracketed(host)) === version && range.check(unbracketed(host), family);
  }
  const [, name, digits = port] = /^(?:\*?\.)?(.+?)\.?(?::(\d+))?$/.exec(entry.toLowerCase()) ?? [];
  return name !== undefined && Number(digits) === port && [name, `*.${name}`].some((glob) => matchesGlob(host, glob));
}
