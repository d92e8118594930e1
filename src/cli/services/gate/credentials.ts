import { createHash, createHmac, generateKeyPairSync, sign, X509Certificate } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { unless, UserError } from '../../../core/errors';
import { temporalTarget, type TemporalTarget, type Tls } from '../../../platform/configuration/temporal';
import { OwnerSeal } from '../../../platform/store/codecs';
import { publish } from '../../../platform/store/files';

export const LOOPBACK = '127.0.0.1';
const SERVER_NAME = 'longhaul.localhost';
const TOKEN_CHARS = 32;

/** The files, readable only by their owner, by which the gate and Longhaul's own clients know each other. */
export class GateCredentials {
  readonly sealKeyFile: string;
  private readonly pemFile: string;

  constructor(folder: string) {
    this.pemFile = path.join(folder, 'gate.pem');
    this.sealKeyFile = path.join(folder, 'payloads.key');
  }

  /** Once it is true it stays so, since histories hold what the key has sealed. */
  get isSealing(): boolean {
    return fs.existsSync(this.sealKeyFile);
  }

  /** Tells one certificate from another. Undefined if the file is missing. */
  get fingerprint(): string | undefined {
    const pem = this.read();
    return pem && createHash('sha256').update(pem).digest('hex');
  }

  /** The gate and its clients show the same certificate, and each trusts no other. */
  get pair(): { crt: Buffer; key: Buffer } {
    const pem = this.read();
    if (!pem) throw new UserError(`${this.pemFile} is missing. \`longhaul up\` makes a new one.`);
    const split = pem.indexOf('-----BEGIN CERTIFICATE');
    return { key: pem.subarray(0, split), crt: pem.subarray(split) };
  }

  get tls(): Tls {
    const { pair } = this;
    return { serverNameOverride: SERVER_NAME, serverRootCACertificate: pair.crt, clientCertPair: pair };
  }

  async create(): Promise<void> {
    if (!fs.existsSync(this.pemFile)) await publish(this.pemFile, selfSigned(SERVER_NAME));
  }

  /** The certificate goes, and with it the trust of each client and worker that does not seal. */
  async startSealing(): Promise<void> {
    fs.rmSync(this.pemFile, { force: true });
    await OwnerSeal.createKey(this.sealKeyFile);
  }

  /** What the Web UI's link carries, or what the cookie holds that the link sets. */
  token(use: 'link' | 'cookie'): string {
    return createHmac('sha256', this.pair.key).update(use).digest('hex').slice(0, TOKEN_CHARS);
  }

  /** Whoever takes the port while the gate is away is told nothing and believed in nothing. */
  target(address: string): TemporalTarget {
    const { namespace, connection } = temporalTarget(address, {});
    const own = { sealKeyFile: this.isSealing ? this.sealKeyFile : undefined };
    return { namespace, connection: { ...connection, tls: this.tls }, own };
  }

  private read(): Buffer | undefined {
    return unless(['ENOENT'], () => fs.readFileSync(this.pemFile));
  }
}

// Node can check an X.509 certificate but not make one. This is the least DER that both OpenSSL and rustls accept.
const [INTEGER, BITS, OCTETS, OID, UTF8, UTC_TIME, TIME, SEQUENCE, SET] = [2, 3, 4, 6, 12, 23, 24, 0x30, 0x31];
const [VERSION, EXTENSIONS, DNS_NAME] = [0xa0, 0xa3, 0x82];

const ECDSA_WITH_SHA256 = oid('2a8648ce3d040302');
const COMMON_NAME = oid('550403');
const ALTERNATIVE_NAME = oid('551d11');

/** A new private key and a certificate for `host` that it has signed, which never expires, as one PEM text. */
function selfSigned(host: string): string {
  const { privateKey, publicKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  const algorithm = der(SEQUENCE, ECDSA_WITH_SHA256);
  const name = der(SEQUENCE, der(SET, der(SEQUENCE, COMMON_NAME, der(UTF8, host))));
  const signed = der(
    SEQUENCE,
    der(VERSION, der(INTEGER, Buffer.of(2))),
    der(INTEGER, Buffer.of(1)),
    algorithm,
    name,
    der(SEQUENCE, der(UTC_TIME, '700101000000Z'), der(TIME, '99991231235959Z')),
    name,
    publicKey.export({ type: 'spki', format: 'der' }),
    der(EXTENSIONS, der(SEQUENCE, der(SEQUENCE, ALTERNATIVE_NAME, der(OCTETS, der(SEQUENCE, der(DNS_NAME, host)))))),
  );
  const certificate = der(SEQUENCE, signed, algorithm, der(BITS, Buffer.of(0), sign('sha256', signed, privateKey)));
  return `${privateKey.export({ type: 'pkcs8', format: 'pem' }).toString()}${new X509Certificate(certificate).toString()}`;
}

function oid(hex: string): Buffer {
  return der(OID, Buffer.from(hex, 'hex'));
}

function der(tag: number, ...parts: (Buffer | string)[]): Buffer {
  const content = Buffer.concat(parts.map((part) => Buffer.from(part)));
  const { length } = content;
  const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.of(tag, ...size), content]);
}
