import path from 'node:path';
import type { Environment } from '../../core/environment';
import { longhaulHome } from '../../platform/configuration/home';
import { providerOf } from '../../platform/configuration/provider';
import { pick } from '../../platform/configuration/variables';
import { usesAws } from '../../platform/secrets/credentials';

const SYSTEM_PATH = ['/opt/homebrew/bin', '/usr/local/bin', '/usr/bin', '/bin', '/usr/sbin', '/sbin'];

const BASICS = /^(HOME|TMPDIR|LANG|LANGUAGE|LC_\w+)$/;
const PROXIES = /^(https?|all|no)_proxy$/i;
const AUTHORITIES = /^(NODE_EXTRA_CA_CERTS|SSL_CERT_FILE|SSL_CERT_DIR)$/;
const SETTINGS = /^(ANTHROPIC|LONGHAUL|OTEL)_/;
const TELEMETRY = /^(OTEL|LONGHAUL_TELEMETRY)_/;
const ACCESS =
  /^(ANTHROPIC_(API_KEY|AUTH_TOKEN|BASE_URL|CUSTOM_HEADERS|BEDROCK_\w+|VERTEX_\w+|DEFAULT_\w+_MODEL)|LONGHAUL_(STORE|ENCRYPTION_KEY))$/;
const PROVIDER = /^CLAUDE_CODE_(USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|ANTHROPIC_AWS)|SKIP_(BEDROCK|VERTEX)_AUTH)$/;
const AWS = /^AWS_/;
const GOOGLE =
  /^(GOOGLE_(APPLICATION_CREDENTIALS|CLOUD_\w+)|GCLOUD_PROJECT|CLOUD_ML_REGION|CLOUDSDK_CONFIG|GCE_METADATA_\w+|METADATA_SERVER_DETECTION)$/;

/** The worker serves every later caller too, so it gets nothing that is particular to the shell of the first. */
export function workerEnvironment(env: Environment): Environment {
  return {
    ...pick(env, BASICS, PROXIES, AUTHORITIES, SETTINGS, ...cloudsOf(env)),
    PATH: [...new Set([path.dirname(process.execPath), ...SYSTEM_PATH])].join(path.delimiter),
    LONGHAUL_HOME: longhaulHome(env),
    // Its stderr is a file already, which the keeper rotates.
    LONGHAUL_LOG_FILE: '0',
  };
}

/** The variables that say what is exported and where to. */
export function telemetrySettings(env: Environment): string[] {
  return listed(pick(env, TELEMETRY));
}

/** The variables that say where the model and the store are, and with which keys they are reached and read. */
export function accessSettings(env: Environment): string[] {
  return listed(pick(env, ACCESS, ...cloudsOf(env)));
}

export function serverEnvironment(env: Environment): Environment {
  return { ...pick(env, BASICS), PATH: SYSTEM_PATH.join(path.delimiter) };
}

function cloudsOf(env: Environment): RegExp[] {
  return [PROVIDER, ...(usesAws(env) ? [AWS] : []), ...(providerOf(env) === 'vertex' ? [GOOGLE] : [])];
}

/** In a fixed order. */
function listed(env: Environment): string[] {
  return Object.entries(env)
    .flatMap(([name, value]) => (value ? `${name}=${value}` : []))
    .sort();
}
