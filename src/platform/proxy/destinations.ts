import type { LookupAddress } from 'node:dns';
import dns from 'node:dns/promises';
import net from 'node:net';
import { networkInterfaces } from 'node:os';
import { matchesWildcard } from '../shell/wildcard';

const LOOPBACK_NAMES = ['localhost', '127.0.0.1', '[::1]'];
const DEFAULT_PORTS: Record<string, number> = { 'http:': 80, 'https:': 443 };
const SOCKS_PORT = 1080;

const INTERNAL = new net.BlockList();
for (const range of [
  '0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.168.0.0/16',
  '198.18.0.0/15 224.0.0.0/3 ::/96 64:ff9b::/32 2002::/16 fc00::/7 fe80::/9 ff00::/8',
].flatMap((line) => line.split(' '))) {
  const [address = '', bits] = range.split('/');
  INTERNAL.addSubnet(address, Number(bits), familyOf(address));
}

export interface Domains {
  /** Each is a host, which may hold `*`, with or without `:port`. */
  readonly allowedDomains: readonly string[];
  readonly deniedDomains: readonly string[];
  /** The origins of the package registries that commands may read. */
  readonly registries?: readonly string[];
}

export interface HostPort {
  /** In the one spelling that a URL gives it. */
  readonly host: string;
  readonly port: number;
}

interface Domain {
  readonly host: string;
  readonly port: number | undefined;
}

export class ProxyRefusal extends Error {}

export function parseDomain(entry: string): Domain | undefined {
  const [, name, digits] = /^(\[[\da-f:.]+\]|[^\s:/?#@\\]{1,254})(?::(\d+))?$/i.exec(entry) ?? [];
  const port = digits === undefined ? undefined : Number(digits);
  if (name === undefined || port === 0 || !URL.canParse(`http://${entry}`)) return undefined;
  return { host: new URL(`http://${name}`).hostname.replace(/\.$/, ''), port };
}

/**
 * Where a command may connect to reach `destination`. Throws a ProxyRefusal if it may not. A name is looked up only once
 * it is allowed, because a lookup carries data out too.
 */
export async function allowedAddresses(
  destination: HostPort,
  domains: Domains,
  lookUp: (host: string, isExact: boolean) => Promise<LookupAddress[]> = (host) => dns.lookup(host, { all: true }),
): Promise<LookupAddress[]> {
  const { host, port } = destination;
  if (isDenied(destination, domains))
    throw new ProxyRefusal(`${host}:${port} is a denied domain, by sandbox.network.deniedDomains or a WebFetch rule`);
  if (!isNamed(destination, domains))
    throw new ProxyRefusal(`${host}:${port} is not in sandbox.network.allowedDomains`);

  const isExact = isListedExactly(destination, grantsOf(domains));
  const addresses = await lookUp(unbracketed(host), isExact);
  if (isExact || !addresses.some(({ address }) => isInternal(address))) return addresses;
  throw new ProxyRefusal(
    `${host} is a local or private address, which only the exact entry ${host}:${port} in sandbox.network.allowedDomains allows`,
  );
}

export function isDenied(destination: HostPort, { deniedDomains }: Domains): boolean {
  return matching(destination, deniedDomains).length > 0;
}

/** Whether an allowed domain or a registry covers it. Its addresses may still be refused. */
export function isNamed(destination: HostPort, domains: Domains): boolean {
  return matching(destination, grantsOf(domains)).length > 0;
}

export function isListedExactly(destination: HostPort, entries: readonly string[]): boolean {
  return matching(destination, entries).some(({ host, port }) => host === destination.host && port !== undefined);
}

/** The servers on this machine's loopback that are allowed by name and port, one for each port. */
export function loopbackServers(domains: Domains): HostPort[] {
  const servers = grantsOf(domains)
    .flatMap((entry) => parseDomain(entry) ?? [])
    .flatMap(({ host, port }) => (port && LOOPBACK_NAMES.includes(host) ? [{ host, port }] : []))
    .filter((server) => !isDenied(server, domains));
  return [...new Map(servers.map((server) => [server.port, server])).values()];
}

/** The registries at `destination`. Several names of the loopback lead to one port. */
export function registriesAt({ host, port }: HostPort, domains: Domains): URL[] {
  const isSame = (other: string): boolean =>
    other === host || [host, other].every((name) => LOOPBACK_NAMES.includes(name));
  return (domains.registries ?? [])
    .map((origin) => new URL(origin))
    .filter((url) => isSame(url.hostname) && addressOf(url).port === port && !isDenied(addressOf(url), domains));
}

export function addressOf({ hostname, port, protocol }: URL): HostPort {
  return { host: hostname, port: Number(port) || (DEFAULT_PORTS[protocol] ?? SOCKS_PORT) };
}

export function isLoopback(host: string): boolean {
  return LOOPBACK_NAMES.includes(host) || (net.isIPv4(host) && host.startsWith('127.'));
}

export function unbracketed(host: string): string {
  return host.replace(/^\[|\]$/g, '');
}

/** A registry counts as an exact entry, since the user's own may be at a private address. */
function grantsOf({ allowedDomains, registries = [] }: Domains): string[] {
  const addresses = registries.map((origin) => addressOf(new URL(origin)));
  return [...addresses.map(({ host, port }) => `${host}:${port}`), ...allowedDomains];
}

function matching({ host, port }: HostPort, entries: readonly string[]): Domain[] {
  return entries
    .flatMap((entry) => parseDomain(entry) ?? [])
    .filter((domain) => (domain.port ?? port) === port && matchesWildcard(domain.host, host));
}

/** This machine's public addresses count too. A BlockList also sees through IPv4 written as IPv6. */
function isInternal(address: string): boolean {
  const own = new net.BlockList();
  for (const info of Object.values(networkInterfaces()).flat())
    if (info) own.addAddress(info.address, familyOf(info.address));
  return [INTERNAL, own].some((list) => list.check(address, familyOf(address)));
}

function familyOf(address: string): net.IPVersion {
  return net.isIPv6(address) ? 'ipv6' : 'ipv4';
}
