import dns from 'node:dns';
import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { isIP, type LookupFunction } from 'node:net';
import path from 'node:path';
import { Worker } from 'node:worker_threads';
import { decodeBuffer } from 'encoding-sniffer';
import ipaddr, { IPv4, IPv6 } from 'ipaddr.js';
import { messageOf } from '../../core/errors';
import { oneLine, plural } from '../../core/text';
import { proxyTo } from '../proxy/upstream';
import { causeOf, readBody, send } from './http';
import type { Conversion } from './markdown-thread';

const DEFAULT_LIMITS = {
  redirects: 10,
  /** After decompression. */
  bytes: 10 * 1024 * 1024,
  /** For all of it: each redirect, the download and the conversion. */
  timeMs: 60_000,
};

const REDIRECTS = new Set([301, 302, 303, 307, 308]);
const HEADERS = {
  accept: 'text/markdown, text/html;q=0.9, */*;q=0.8',
  'accept-encoding': 'gzip, br',
  'user-agent': 'Longhaul',
};

export interface FetchOptions {
  readonly signal: AbortSignal;
  /** Why `url` may not be visited, if it may not. It is asked about the first URL and about every redirect. */
  readonly mayVisit: (url: URL) => Promise<string | undefined>;
  /** Whether a rule names this very host, which may then have a private address. */
  readonly allowsPrivate: (url: URL) => boolean;
  readonly limits?: Partial<typeof DEFAULT_LIMITS>;
}

interface FetchedPage {
  /** Where the redirects ended. */
  readonly url: string;
  /** An error page is a page too. */
  readonly status: number;
  readonly text: string;
}

export async function fetchPage(address: string, options: FetchOptions): Promise<FetchedPage> {
  const limits = { ...DEFAULT_LIMITS, ...options.limits };
  const deadline = AbortSignal.timeout(limits.timeMs);
  const signal = AbortSignal.any([options.signal, deadline]);
  let url: URL | undefined;
  let redirects = 0;
  try {
    for (let next = address; redirects <= limits.redirects; redirects++) {
      if (!URL.canParse(next, url?.href)) throw new Error(`"${oneLine(next)}" is not a full URL`);
      url = new URL(next, url);
      const response = await visit(url, { ...options, signal });
      const { statusCode: status = 0, headers } = response;
      if (!REDIRECTS.has(status) || headers.location === undefined) {
        return { url: url.href, status, text: await textOf(response, url, limits.bytes, signal) };
      }
      response.destroy();
      // Node reads a header as Latin-1, and servers write this one in UTF-8.
      next = Buffer.from(headers.location, 'latin1').toString();
    }
    throw new Error(`it took more than ${plural(limits.redirects, 'redirect')}`);
  } catch (error) {
    options.signal.throwIfAborted();
    const why = deadline.aborted ? `it took longer than ${limits.timeMs / 1000} s` : causeOf(error);
    const hop = url && redirects > 0 ? `, which redirects to ${oneLine(url.href)}` : '';
    throw new Error(`Could not fetch ${oneLine(address)}${hop}: ${why.replace(/\.$/, '')}.`, { cause: error });
  }
}

async function visit(url: URL, { signal, mayVisit, allowsPrivate }: FetchOptions): Promise<IncomingMessage> {
  if (url.protocol !== 'http:' && url.protocol !== 'https:') throw new Error('only http and https are supported');
  if (url.username || url.password) throw new Error('a URL may not hold a user name or password');
  const whyNot = await mayVisit(url);
  if (whyNot !== undefined) throw new Error(whyNot);
  signal.throwIfAborted();
  if (allowsPrivate(url)) return send(url, { signal, headers: HEADERS });

  // Node looks up only names.
  const literal = url.hostname.replace(/^\[|\]$/g, '');
  if (isIP(literal) && !isPublicAddress(literal)) throw notPublic(url.hostname, literal);
  if (!isIP(literal) && proxyTo(url, process.env)) await assertPublicName(literal);
  return send(url, { signal, headers: HEADERS, lookup: publicLookup });
}

/** Names without a dot, and the endings that are set aside for private networks or commonly used for them. */
const LOCAL_NAME = /^[^.]*\.?$|\.(localhost|localdomain|local|internal|intranet|lan|home|corp|private|svc|arpa)\.?$/;

/** A proxy looks the name up itself. Behind one, public names often do not resolve, so only what is known is judged. */
async function assertPublicName(host: string): Promise<void> {
  if (LOCAL_NAME.test(host)) throw notPublic(host, host);
  const found = await dns.promises.lookup(host, { all: true }).catch(() => []);
  const refused = found.find(({ address }) => !isPublicAddress(address));
  if (refused) throw notPublic(host, refused.address);
}

/** The socket connects to the very addresses that were judged, so a name cannot change its answer in between. */
const publicLookup: LookupFunction = (host, options, done) => {
  dns.lookup(host, options, (error, found, family) => {
    if (error) return done(error, []);
    const addresses = typeof found === 'string' ? [found] : found.map(({ address }) => address);
    const refused = addresses.find((address) => !isPublicAddress(address));
    return refused === undefined ? done(null, found, family) : done(notPublic(host, refused), []);
  });
};

function notPublic(host: string, address: string): Error {
  return new Error(`${address} is not a public address. The rule WebFetch(domain:${host}) would allow it`);
}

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

const HTML = /^(text\/html|application\/xhtml\+xml)$/;
const BINARY = /^(image|audio|video|font)\/(?!.*\+xml$)|^application\/(pdf|zip|gzip|wasm)$/;
const SNIFFED_CHARS = 1024;
const CONVERSION_HEAP_MB = 512;

/** A response as text: markdown for HTML, and any other text as it is. */
async function textOf(response: IncomingMessage, url: URL, maxBytes: number, signal: AbortSignal): Promise<string> {
  const header = response.headers['content-type']?.toLowerCase() ?? '';
  const type = header.replace(/;.*/, '').trim();
  const notText = (): Error => new Error(`it is binary (${oneLine(type) || 'of no stated type'}), not text`);
  if (BINARY.test(type)) {
    response.destroy();
    throw notText();
  }

  const body = await readBody(response, maxBytes);
  const text = decodeBuffer(body, {
    transportLayerEncodingLabel: /;\s*charset="?([^\s";]+)/.exec(header)?.[1],
    defaultEncoding: 'utf-8',
  });

  // Servers give source code all sorts of types, so the content decides for the rest.
  const start = text.slice(0, SNIFFED_CHARS);
  if (start.includes('\0')) throw notText();
  const isHtml = type ? HTML.test(type) : /^\s*<(!doctype html|html)/i.test(start);
  return (isHtml ? await toMarkdown({ html: text, url: url.href, maxChars: maxBytes }, signal) : text).toWellFormed();
}

/** A page can keep the converter busy for minutes. In a thread it delays no heartbeat, and can be ended. */
async function toMarkdown(conversion: Conversion, signal: AbortSignal): Promise<string> {
  const thread = new Worker(path.join(__dirname, 'markdown-thread.js'), {
    workerData: conversion,
    resourceLimits: { maxOldGenerationSizeMb: CONVERSION_HEAP_MB },
  });
  try {
    const [markdown] = (await once(thread, 'message', { signal })) as [string];
    return markdown;
  } catch (cause) {
    throw new Error(`its HTML could not be converted (${messageOf(cause)})`, { cause });
  } finally {
    // An error that nobody hears would end the whole process.
    void thread.on('error', () => undefined).terminate();
  }
}
