// Who is calling a port on loopback: a web page of another origin, and which user of this machine.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import type { IncomingHttpHeaders } from 'node:http';
import type { Socket } from 'node:net';
import { endianness } from 'node:os';
import { promisify } from 'node:util';
import ipaddr from 'ipaddr.js';
import { ignoringCodes } from '../../core/errors';

/** With any port, since `ssh -L` may use another. */
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d+)?$/;

/** False for a page whose own name has been pointed at this machine (DNS rebinding). */
export function namesLoopback({ host = '' }: IncomingHttpHeaders): boolean {
  return LOOPBACK_HOST.test(host);
}

/** Whether a browser sent the request for a page of another origin. Another port of the same host is one. */
export function isFromForeignPage(headers: IncomingHttpHeaders): boolean {
  const { host, origin, 'sec-fetch-site': site = 'none' } = headers;
  return (origin !== undefined && origin !== `http://${host}`) || (site !== 'none' && site !== 'same-origin');
}

const TABLES = ['/proc/net/tcp', '/proc/net/tcp6'];
const CHUNK_BYTES = 65_536;
/** The kernel can skip a row while other sockets come and go. */
const LOOKS = 3;
const LSOF_LIMIT_MS = 10_000;

const read = promisify(fs.read);

/** The uid, or undefined if the peer is on another machine, has gone, or cannot be told. */
export type PeerUser = (socket: Ends) => Promise<number | undefined>;

type Ends = Pick<Socket, 'localAddress' | 'localPort' | 'remoteAddress' | 'remotePort'>;

/** Descriptors of Linux's tables of sockets. They show this network namespace, also to a process in another. */
export function openSocketTables(): number[] {
  return TABLES.flatMap((table) => ignoringCodes(['ENOENT'], () => fs.openSync(table, 'r')) ?? []);
}

/** Without tables, as on macOS, it asks `lsof`. */
export function peerUserFrom(tables: readonly number[]): PeerUser {
  const find = tables.length > 0 ? fromTables(tables) : fromLsof;
  return (socket) => find(socket).catch(() => undefined);
}

function fromTables(tables: readonly number[]): PeerUser {
  // One reading at a time, shared by all who came during the last, so that a flood of connections costs little.
  let current: Promise<unknown> = Promise.resolve();
  let next: Promise<string[]> | undefined;
  const freshRows = (): Promise<string[]> =>
    (next ??= current.then(() => {
      next = undefined;
      const reading = Promise.all(tables.map(contentOf));
      current = reading.catch(() => undefined);
      return reading;
    }));

  return async ({ localAddress = '', localPort = 0, remoteAddress = '', remotePort = 0 }) => {
    const [theirs, ours] = [spellingsOf(remoteAddress, remotePort), spellingsOf(localAddress, localPort)];
    const ends = theirs.map((end, at) => `${end} ${ours[at]}`).join('|');
    // A socket that its process has closed has inode 0, and may be listed as root's.
    const row = new RegExp(`: (?:${ends})(?: +\\S+){4} +(\\d+) +\\S+ +[1-9]`);
    for (let look = 0; look < LOOKS; look += 1) {
      const [, uid] = row.exec((await freshRows()).join('')) ?? [];
      if (uid !== undefined) return Number(uid);
    }
    return undefined;
  };
}

async function contentOf(descriptor: number): Promise<string> {
  const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
  for (let content = ''; ;) {
    const { bytesRead } = await read(descriptor, buffer, 0, CHUNK_BYTES, content.length);
    if (bytesRead === 0) return content;
    content += buffer.toString('latin1', 0, bytesRead);
  }
}

/** As the tables write it. A socket of either family can reach an IPv4 address. */
function spellingsOf(address: string, port: number): string[] {
  const parsed = ipaddr.process(address);
  return (parsed instanceof ipaddr.IPv4 ? [parsed, parsed.toIPv4MappedAddress()] : [parsed]).map((form) => {
    const bytes = Buffer.from(form.toByteArray());
    if (endianness() === 'LE') bytes.swap32();
    return `${bytes.toString('hex')}:${port.toString(16).padStart(4, '0')}`.toUpperCase();
  });
}

/** It is asked only about this user's processes, which are all that it may see. */
const fromLsof: PeerUser = async ({ localAddress = '', localPort, remoteAddress = '', remotePort }) => {
  const uid = process.getuid?.();
  const [theirs, ours] = [`${inLsof(remoteAddress)}:${remotePort}`, `${inLsof(localAddress)}:${localPort}`];
  const args = ['-nPw', '-Fn', '-a', '-u', String(uid), `-iTCP:${remotePort}`];
  const options = { env: { PATH: '/usr/sbin:/usr/bin' }, timeout: LSOF_LIMIT_MS };
  const { stdout } = await promisify(execFile)('lsof', args, options);
  return stdout.split('\n').includes(`n${theirs}->${ours}`) ? uid : undefined;
};

function inLsof(address: string): string {
  const parsed = ipaddr.process(address);
  return parsed instanceof ipaddr.IPv4 ? parsed.toString() : `[${parsed.toString()}]`;
}
