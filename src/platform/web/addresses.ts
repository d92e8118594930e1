import ipaddr, { IPv4, IPv6 } from 'ipaddr.js';

const GLOBAL_IPV6 = IPv6.parseCIDR('2000::/3');
/** On a network without IPv4, every IPv4 host has an address in here that ends in its own. */
const NAT64 = IPv6.parseCIDR('64:ff9b::/96');

/** Whether an IP address is an ordinary one on the internet, as opposed to private, loopback, link-local or reserved. */
export function isPublicAddress(text: string): boolean {
  const address = ipaddr.process(text);
  if (address instanceof IPv4) return address.range() === 'unicast';
  if (address.match(NAT64)) return new IPv4(address.toByteArray().slice(-4)).range() === 'unicast';
  return address.match(GLOBAL_IPV6) && address.range() === 'unicast';
}
