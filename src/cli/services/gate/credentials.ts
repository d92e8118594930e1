import { createHash, createHmac } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { unless, UserError } from '../../../core/errors';
import { type TemporalTarget, temporalTarget, type Tls } from '../../../platform/configuration/temporal';
import { publish } from '../../../platform/store/files';
import { OwnerSeal } from '../../../platform/store/owner-seal';
import { selfSigned } from './certificate';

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

export const LOOPBACK = '127.0.0.1';
