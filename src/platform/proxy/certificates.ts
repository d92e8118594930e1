import { createHash, generateKeyPair, randomBytes, X509Certificate } from 'node:crypto';
import fs from 'node:fs/promises';
import net from 'node:net';
import path from 'node:path';
import { rootCertificates } from 'node:tls';
import { promisify } from 'node:util';
import type Forge from 'node-forge';
import { tryOrUndefined } from '../../core/errors';
import { unbracketed } from './destinations';
import type { Authorities, TlsIdentity } from './egress';

export const KEY_STORE_PASSWORD = 'changeit';

const DAY_MS = 86_400_000;
const VALID_DAYS = 365;
const PEM = /-----BEGIN CERTIFICATE-----([^-]+)-----END CERTIFICATE-----/g;
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

const loadForge = async (): Promise<typeof Forge> => (await import('node-forge')).default;

/** A certificate for `hosts`, from an authority whose key signs only that and is then forgotten. */
export async function issue(hosts: readonly string[]): Promise<{ authority: Buffer; identity: TlsIdentity }> {
  const [{ pki, md }, signer, server] = await Promise.all([loadForge(), keyPair(), keyPair()]);
  const issuer = [{ name: 'commonName', value: `Longhaul sandbox CA ${randomBytes(4).toString('hex')}` }];
  const signed = (publicKey: string, subject: typeof issuer, extensions: object[]): Forge.pki.Certificate => {
    const certificate = pki.createCertificate();
    certificate.publicKey = pki.publicKeyFromPem(publicKey);
    certificate.serialNumber = `01${randomBytes(15).toString('hex')}`;
    certificate.validity.notBefore = new Date(Date.now() - DAY_MS);
    certificate.validity.notAfter = new Date(Date.now() + VALID_DAYS * DAY_MS);
    certificate.setSubject(subject);
    certificate.setIssuer(issuer);
    certificate.setExtensions([...extensions, { name: 'subjectKeyIdentifier' }]);
    certificate.sign(pki.privateKeyFromPem(signer.privateKey), md.sha256.create());
    return certificate;
  };
  const authority = signed(signer.publicKey, issuer, [
    { name: 'basicConstraints', critical: true, cA: true },
    { name: 'keyUsage', critical: true, keyCertSign: true },
  ]);
  const altNames = hosts
    .map(unbracketed)
    .map((host) => (net.isIP(host) ? { type: 7, ip: host } : { type: 2, value: host }));
  const leaf = signed(
    server.publicKey,
    [{ name: 'commonName', value: 'Longhaul sandbox proxy' }],
    [
      { name: 'extKeyUsage', serverAuth: true },
      { name: 'subjectAltName', altNames },
      // Python 3.13 refuses a certificate without it.
      { name: 'authorityKeyIdentifier', keyIdentifier: authority.generateSubjectKeyIdentifier().getBytes() },
    ],
  );
  return {
    authority: new X509Certificate(pki.certificateToPem(authority)).raw,
    identity: { key: server.privateKey, cert: pki.certificateToPem(leaf) },
  };
}

/** Those of Node, of the system and of the user's tools, as DER. */
export async function trustedBy({ caFiles, caTexts }: Authorities): Promise<Buffer[]> {
  const files = [...SYSTEM_BUNDLES.map((file) => ({ file, password: undefined })), ...caFiles];
  const inFiles = await Promise.all(files.map(({ file, password }) => certificatesAt(file, password)));
  const all = [...[...rootCertificates, ...caTexts].flatMap(inPem), ...inFiles.flat()];
  // One malformed certificate would make tools refuse the whole bundle.
  return [...new Map(all.map((der) => [der.toString('base64'), der])).values()].filter(isCertificate);
}

/** In a PEM file, a folder of them, or one of Java's key stores. */
export async function certificatesAt(file: string, password?: string): Promise<Buffer[]> {
  const stats = await fs.stat(file).catch(() => undefined);
  if (stats?.isDirectory()) {
    // OpenSSL finds them by their hashes.
    const names = (await fs.readdir(file).catch(() => [])).filter((name) => /^[\da-f]{8}\.\d+$/.test(name));
    return (await Promise.all(names.map((name) => certificatesAt(path.join(file, name))))).flat();
  }
  const bytes = stats?.isFile() ? await fs.readFile(file).catch(() => undefined) : undefined;
  if (!bytes) return [];
  if (password === undefined) return inPem(bytes.toString('latin1'));
  const plain = inPlainKeyStore(bytes);
  return plain.length > 0 ? plain : inPkcs12(bytes, password);
}

export function asPem(certificates: readonly Buffer[]): string {
  const lines = (der: Buffer): string => der.toString('base64').replace(/.{1,64}/g, '$&\n');
  return certificates.map((der) => `-----BEGIN CERTIFICATE-----\n${lines(der)}-----END CERTIFICATE-----\n`).join('');
}

/** In the format JKS, which every version of Java reads, and which no maintained library writes. */
export function asKeyStore(certificates: readonly Buffer[]): Buffer {
  const int = (value: number, bytes = 4): Buffer => Buffer.from(value.toString(16).padStart(bytes * 2, '0'), 'hex');
  const text = (value: string): Buffer[] => [int(value.length, 2), Buffer.from(value)];
  const [magic, version, trustedEntry, date] = [int(0xfeedfeed), int(2), int(2), int(0, 8)];
  const entries = certificates.flatMap((der, index) =>
    [trustedEntry, text(`ca${index}`), date, text('X.509'), int(der.length), der].flat(),
  );
  const body = Buffer.concat([magic, version, int(certificates.length), ...entries]);
  const salt = Buffer.concat([Buffer.from(KEY_STORE_PASSWORD, 'utf16le').swap16(), Buffer.from('Mighty Aphrodite')]);
  return Buffer.concat([body, createHash('sha1').update(salt).update(body).digest()]);
}

function keyPair(): Promise<{ publicKey: string; privateKey: string }> {
  return promisify(generateKeyPair)('rsa', {
    modulusLength: 2048,
    publicKeyEncoding: { type: 'spki', format: 'pem' },
    privateKeyEncoding: { type: 'pkcs8', format: 'pem' },
  });
}

function inPem(text: string): Buffer[] {
  return [...text.matchAll(PEM)].map(([, base64 = '']) => Buffer.from(base64, 'base64'));
}

/** JKS, and PKCS #12 with no password, hold certificates as they are: a long DER sequence that starts with another. */
function inPlainKeyStore(bytes: Buffer): Buffer[] {
  return [...bytes.toString('latin1').matchAll(/0\x82(?=..0[\x81\x82].{1,2}\xA0)/gs)]
    .map(({ index }) => bytes.subarray(index, index + 4 + bytes.readUInt16BE(index + 2)))
    .filter(isCertificate);
}

async function inPkcs12(bytes: Buffer, password: string): Promise<Buffer[]> {
  const { asn1, pkcs12, pki } = await loadForge();
  const store = tryOrUndefined(() => pkcs12.pkcs12FromAsn1(asn1.fromDer(bytes.toString('binary')), password));
  return (store?.safeContents ?? [])
    .flatMap(({ safeBags }) => safeBags.filter(({ type }) => type === pki.oids.certBag))
    .map((bag) => Buffer.from(asn1.toDer(bag.cert ? pki.certificateToAsn1(bag.cert) : bag.asn1).getBytes(), 'binary'));
}

function isCertificate(der: Buffer): boolean {
  return tryOrUndefined(() => new X509Certificate(der)) !== undefined;
}
