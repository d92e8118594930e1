import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import type { Environment } from '../../core/environment';
import { messageOf, UserError } from '../../core/errors';
import { headerIn, pick, switchIn } from './variables';

export interface Tls {
  readonly serverNameOverride?: string;
  readonly serverRootCACertificate?: Buffer;
  readonly clientCertPair?: { readonly crt: Buffer; readonly key: Buffer };
}

export interface TemporalTarget {
  readonly namespace: string;
  readonly connection: {
    readonly address: string;
    readonly apiKey?: string;
    readonly tls: Tls | false;
    readonly metadata: Readonly<Record<string, string>>;
  };
  /** Only for Longhaul's own server. It has a key to seal payloads with if other users can reach it. */
  readonly own?: { readonly sealKeyFile: string | undefined };
}

/** The variable that names each file, and the one that holds its text. */
export const PEM_VARIABLES = {
  authority: ['TEMPORAL_TLS_SERVER_CA_CERT_PATH', 'TEMPORAL_TLS_SERVER_CA_CERT_DATA'],
  certificate: ['TEMPORAL_TLS_CLIENT_CERT_PATH', 'TEMPORAL_TLS_CLIENT_CERT_DATA'],
  key: ['TEMPORAL_TLS_CLIENT_KEY_PATH', 'TEMPORAL_TLS_CLIENT_KEY_DATA'],
} as const;
const HEADER_PREFIX = 'TEMPORAL_GRPC_META_';

interface Pem {
  /** Where it came from, for errors. */
  readonly source: string;
  readonly bytes: Buffer;
}

/** Where Temporal is, by the variables that its own CLI reads. An API key or any TLS setting turns TLS on. */
export function temporalTarget(address: string, env: Environment): TemporalTarget {
  if (!/^([\w.-]+|\[[\da-f:.]+\])(:\d{1,5})?$/i.test(address))
    throw new UserError('TEMPORAL_ADDRESS must be a host and a port, such as temporal.example.com:7233.');
  refuseUnknownNames(env);
  const apiKey = headerIn(env, 'TEMPORAL_API_KEY');
  const isOn = switchIn(env, 'TEMPORAL_TLS');
  const tls = isOn === false ? {} : tlsIn(env);
  const isImplied = apiKey !== undefined || Object.values(tls).some(Boolean);
  return {
    namespace: env.TEMPORAL_NAMESPACE || 'default',
    connection: { address, apiKey, tls: (isOn ?? isImplied) && tls, metadata: headersIn(env) },
  };
}

/** For a failed connection to the address that Longhaul's own server last had. */
export const ADVICE_FOR_OWN_SERVER =
  "Run `longhaul up` to start Longhaul's server. If TEMPORAL_ADDRESS names a server of your own on that port, set TEMPORAL_TLS=false.";

/** What to mend, if the cause of a failed connection is one that waiting will not cure. */
export function adviceFor(cause: string): string | undefined {
  if (/alert.*(certificate|unknown ?ca)|CertificateRequired/i.test(cause))
    return 'The server wants a client certificate that it trusts. Check TEMPORAL_TLS_CLIENT_CERT_PATH.';
  if (/altnames|not ?valid ?for ?name/i.test(cause))
    return "The server's certificate is for another name. Give that in TEMPORAL_TLS_SERVER_NAME.";
  if (/certificate/i.test(cause))
    return "The server's certificate is not trusted. Give its authority in TEMPORAL_TLS_SERVER_CA_CERT_PATH.";
  if (/wrong version number|corrupt message|InvalidContentType/i.test(cause))
    return 'The server does not speak TLS. Set TEMPORAL_TLS=false.';
  if (/unauthenticated|permission.?denied|valid authentication credentials|does not have permission/i.test(cause))
    return 'Check TEMPORAL_API_KEY or the client certificate, and TEMPORAL_NAMESPACE.';
  return /namespace .* not found/i.test(cause) ? 'Check TEMPORAL_NAMESPACE.' : undefined;
}

/** To ignore a variable would connect without TLS, or without its certificate. One that repeats a known one is harmless. */
function refuseUnknownNames(env: Environment): void {
  const pems: string[] = Object.values(PEM_VARIABLES).flat();
  const known = [...pems, 'TEMPORAL_TLS_SERVER_NAME', 'TEMPORAL_TLS_DISABLE_HOST_VERIFICATION'];
  for (const [name, value] of Object.entries(pick(env, /^TEMPORAL_TLS_/))) {
    if (value && !known.includes(name) && !pems.some((other) => env[other] === value))
      throw new UserError(`${name} is not read. Unset it, or rename it to one of ${pems.join(', ')}.`);
  }
}

function tlsIn(env: Environment): Tls {
  if (switchIn(env, 'TEMPORAL_TLS_DISABLE_HOST_VERIFICATION')) {
    throw new UserError(
      "TEMPORAL_TLS_DISABLE_HOST_VERIFICATION is not supported. Unset it, and give the name on the server's certificate in TEMPORAL_TLS_SERVER_NAME.",
    );
  }
  const authority = pemIn(env, PEM_VARIABLES.authority);
  if (authority) certificateOf(authority);
  return {
    serverNameOverride: env.TEMPORAL_TLS_SERVER_NAME || undefined,
    serverRootCACertificate: authority?.bytes,
    clientCertPair: pairOf(pemIn(env, PEM_VARIABLES.certificate), pemIn(env, PEM_VARIABLES.key)),
  };
}

/** A server that refuses a certificate often just hangs up, so whatever can be known here is said here. */
function pairOf(crt: Pem | undefined, key: Pem | undefined): Tls['clientCertPair'] {
  if (!crt && !key) return undefined;
  if (!crt || !key) {
    const [missing] = crt ? PEM_VARIABLES.key : PEM_VARIABLES.certificate;
    throw new UserError(`${(crt ?? key)?.source} is of no use without ${missing}. Set both, or neither.`);
  }
  const certificate = certificateOf(crt);
  if (!certificate.checkPrivateKey(parsed(key, 'a private key in PEM form, without a passphrase', createPrivateKey)))
    throw new UserError(`${key.source} is not the key of ${crt.source}.`);
  if (Date.parse(certificate.validTo) < Date.now())
    throw new UserError(`${crt.source} expired on ${certificate.validTo}.`);
  return { crt: crt.bytes, key: key.bytes };
}

function certificateOf(pem: Pem): X509Certificate {
  return parsed(pem, 'a certificate in PEM form', (text) => new X509Certificate(text));
}

function parsed<T>({ source, bytes }: Pem, what: string, parse: (text: string) => T): T {
  try {
    return parse(bytes.toString());
  } catch {
    throw new UserError(`${source} is not ${what}.`);
  }
}

function pemIn(env: Environment, [fileName, textName]: readonly [string, string]): Pem | undefined {
  const [file, text] = [env[fileName], env[textName]];
  if (file && text) throw new UserError(`Both ${fileName} and ${textName} are set. Keep one.`);
  if (text) return { source: textName, bytes: Buffer.from(text) };
  if (!file) return undefined;
  // The errors below quote the path.
  if (file.includes('-----BEGIN'))
    throw new UserError(`${fileName} takes a path. The text itself goes in ${textName}.`);
  try {
    return { source: `${fileName} (${file})`, bytes: readFileSync(file) };
  } catch (error) {
    throw new UserError(`${fileName} cannot be read: ${messageOf(error)}`);
  }
}

function headersIn(env: Environment): Record<string, string> {
  const headers = Object.keys(env)
    .filter((name) => name.startsWith(HEADER_PREFIX))
    .map((name) => [name.slice(HEADER_PREFIX.length).toLowerCase().replaceAll('_', '-'), headerIn(env, name)]);
  return Object.fromEntries(headers.filter(([name, value]) => name && value)) as Record<string, string>;
}
