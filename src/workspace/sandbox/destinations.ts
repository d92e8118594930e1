import type { LookupAddress } from 'node:dns';
import dns from 'node:dns/promises';
import net from 'node:net';
import { networkInterfaces } from 'node:os';
import type { Domains } from './sandbox';

const LOOPBACK_NAMES = ['localhost', '127.0.0.1', '[::1]'];

const INTERNAL = new net.BlockList();
for (const range of [
  '0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.168.0.0/16',
  '198.18.0.0/15 224.0.0.0/3 ::/96 64:ff9b::/32 2002::/16 fc00::/7 fe80::/9 ff00::/8',
].flatMap((line) => line.split(' '))) {
  const [address = '', bits] = range.split('/');
  INTERNAL.addSubnet(address, Number(bits), familyOf(address));
}

export interface Destination {
  /** In the one spelling that a URL gives it. */
  readonly host: string;
  readonly port: number;
}

interface Domain {
  readonly host: string;
  readonly port: number | undefined;
}

export type Verdict = { readonly addresses: LookupAddress[] } | { readonly refusal: string };

export function parseDomain(entry: string): Domain | undefined {
  const [, name, digits] = /^(\[[\da-f:.]+\]|[^\s:/?#@\\]{1,254})(?::(\d+))?$/i.exec(entry) ?? [];
  const port = digits === undefined ? undefined : Number(digits);
  if (name === undefined || port === 0 || !URL.canParse(`http://${entry}`)) return undefined;
  return { host: new URL(`http://${name}`).hostname.replace(/\.$/, ''), port };
}

/**
 * Whether a command may connect, and to which addresses. A name is looked up only once it is allowed, because a lookup
 * carries data out too.
 */
export async function judge(
  destination: Destination,
  { allowedDomains, deniedDomains }: Domains,
  lookUp = (host: string): Promise<LookupAddress[]> => dns.lookup(host, { all: true }),
): Promise<Verdict> {
  const { host, port } = destination;
  if (matching(destination, deniedDomains).length > 0)
    return { refusal: `${host}:${port} is a denied domain, by sandbox.network.deniedDomains or a WebFetch rule` };
  const grants = matching(destination, allowedDomains);
  if (grants.length === 0) return { refusal: `${host}:${port} is not in sandbox.network.allowedDomains` };

  const addresses = await lookUp(host.replace(/^\[|\]$/g, ''));
  const isExact = grants.some((grant) => grant.host === host && grant.port === port);
  if (isExact || !addresses.some(({ address }) => isInternal(address))) return { addresses };
  return {
    refusal: `${host} is a local or private address, which only the exact entry ${host}:${port} in sandbox.network.allowedDomains allows`,
  };
}

/** The servers on this machine's loopback that are allowed by name and port, one for each port. */
export function loopbackServers({ allowedDomains, deniedDomains }: Domains): Destination[] {
  const servers = allowedDomains
    .flatMap((entry) => parseDomain(entry) ?? [])
    .flatMap(({ host, port }) => (port && LOOPBACK_NAMES.includes(host) ? [{ host, port }] : []))
    .filter((server) => matching(server, deniedDomains).length === 0);
  return [...new Map(servers.map((server) => [server.port, server])).values()];
}

function matching({ host, port }: Destination, entries: readonly string[]): Domain[] {
  return entries
    .flatMap((entry) => parseDomain(entry) ?? [])
    .filter((domain) => (domain.port ?? port) === port)
    .filter((domain) => new RegExp(`^${domain.host.replace(/[^\w*]/g, '\\$&').replace(/\*+/g, '.*')}$`).test(host));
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
