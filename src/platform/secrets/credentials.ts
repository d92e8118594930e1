// Which variables are the worker's credentials, and so must be kept from commands, logs, history and the store.
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { providerOf } from '../configuration/provider';
import { PEM_VARIABLES } from '../configuration/temporal';
import { pick } from '../configuration/variables';
import { type Secrets, secretsIn } from './redaction';

/** For nothing but Longhaul, whoever has them. */
export const LONGHAULS_OWN =
  /^(ANTHROPIC_|TEMPORAL_(API_KEY$|TLS_|GRPC_META_)|OTEL_EXPORTER_OTLP_\w*HEADERS$|AWS_BEARER_TOKEN_BEDROCK$|LONGHAUL_ENCRYPTION_KEY$)/;

const AWS = /^AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|SHARED_CREDENTIALS_FILE|WEB_IDENTITY_|CONTAINER_)/;
const OPENAI = /^OPENAI_API_KEY$/;
const FORGES = /^(GITHUB|GITEA)_TOKEN$/;
const GOOGLE = /^GOOGLE_APPLICATION_CREDENTIALS$/i;

const KEYS =
  /^(ANTHROPIC_(API_KEY|AUTH_TOKEN)|TEMPORAL_(API_KEY|TLS_\w*KEY_DATA)|AWS_BEARER_TOKEN_BEDROCK|LONGHAUL_ENCRYPTION_KEY)$/;
const CLOUD_KEYS =
  /^(AWS_(SECRET_ACCESS_KEY|SESSION_TOKEN|CONTAINER_AUTHORIZATION_TOKEN)|OPENAI_API_KEY|(GITHUB|GITEA)_TOKEN)$/;
const HEADERS = /^(OTEL_EXPORTER_OTLP_\w*HEADERS$|TEMPORAL_GRPC_META_)/;
/** A shorter value is a label or a stand-in, such as `test`, and would be found all over. */
const MIN_SECRET_CHARS = 12;

export function usesAws(env: Environment): boolean {
  return providerOf(env) === 'bedrock' || Boolean(env.LONGHAUL_STORE);
}

/** Those of a cloud or a forge that the worker itself uses. A user's commands may need the user's own, under the same names. */
function cloudCredentials(env: Environment): Environment {
  return pick(env, OPENAI, FORGES, ...(usesAws(env) ? [AWS] : []), ...(providerOf(env) === 'vertex' ? [GOOGLE] : []));
}

/** Drops the variables that only Longhaul uses, and any copy of one of the `worker`'s keys under another name. */
export function withoutOwnKeys(env: Environment, worker: Environment): Environment {
  const listed = worker.LONGHAUL_ENCRYPTION_KEY?.split(',').map((key) => key.trim()) ?? [];
  const keys = new Set([...Object.values(pick(worker, KEYS)), ...listed].filter(Boolean));
  return Object.fromEntries(
    Object.entries(env).filter(([name, value]) => !LONGHAULS_OWN.test(name) && !keys.has(value)),
  );
}

/** Commands get a cloud's credentials from the user who hands them over, and never from the worker that uses them. */
export function withoutClouds(worker: Environment): Environment {
  const named = cloudCredentials(worker);
  const keys = new Set(Object.values(pick(named, CLOUD_KEYS)).filter((key = '') => key.length >= MIN_SECRET_CHARS));
  return Object.fromEntries(Object.entries(worker).filter(([name, value]) => !(name in named) && !keys.has(value)));
}

/** With any copy under another name. */
export function withoutForgeTokens(env: Environment, worker: Environment): Environment {
  const tokens = new Set([env, worker].flatMap((one) => Object.values(pick(one, FORGES))).filter(Boolean));
  return Object.fromEntries(Object.entries(env).filter(([, value]) => !tokens.has(value)));
}

export function credentialFiles(env: Environment): string[] {
  const cloud = Object.entries(cloudCredentials(env)).filter(([name]) => /_(FILE|CREDENTIALS)$/i.test(name));
  const tls = PEM_VARIABLES.key.filter((name) => !name.endsWith('_DATA')).map((name) => env[name]);
  return [...cloud.map(([, file]) => file), ...tls].flatMap((file) => (file ? path.resolve(file) : []));
}

/** For redacting what a server says, which may quote the request that it refuses. */
export function workerSecrets(env: Environment): Secrets {
  const parts = (name: string, values: readonly string[] = []): Secrets =>
    values.flatMap((value) => secretsIn({ [name]: value }, [name]));
  const headers = env.ANTHROPIC_CUSTOM_HEADERS?.split('\n')
    .map((line) => line.replace(/^[^:]*:\s*((Bearer|Basic) )?/i, ''))
    .filter((value) => value.length >= MIN_SECRET_CHARS);
  // A local server takes any word for a key.
  const isStandIn = (name: string): boolean => OPENAI.test(name) && (env[name] ?? '').length < MIN_SECRET_CHARS;
  const names = Object.keys(pick(env, KEYS, CLOUD_KEYS, HEADERS)).filter((name) => !isStandIn(name));
  return [
    ...secretsIn(env, names),
    ...parts('LONGHAUL_ENCRYPTION_KEY', env.LONGHAUL_ENCRYPTION_KEY?.split(',')),
    ...parts('ANTHROPIC_CUSTOM_HEADERS', headers),
  ];
}
