import path from 'node:path';
import { type Environment, longhaulHome } from '../../settings/home';

const SYSTEM_PATH = ['/opt/homebrew/bin', '/usr/local/bin', '/usr/bin', '/bin', '/usr/sbin', '/sbin'];

const BASICS = /^(HOME|TMPDIR|LANG|LANGUAGE|LC_\w+)$/;
const PROXIES = /^(https?|all|no)_proxy$/i;
const AUTHORITIES = /^(NODE_EXTRA_CA_CERTS|SSL_CERT_FILE|SSL_CERT_DIR)$/;
const SETTINGS = /^(ANTHROPIC|LONGHAUL|OTEL)_/;
const TELEMETRY = /^(OTEL|LONGHAUL_TELEMETRY)_/;

/** The worker serves every later caller too, so it gets nothing that is particular to the shell of the first. */
export function workerEnvironment(env: Environment): Environment {
  return {
    ...pick(env, BASICS, PROXIES, AUTHORITIES, SETTINGS),
    PATH: [...new Set([path.dirname(process.execPath), ...SYSTEM_PATH])].join(path.delimiter),
    LONGHAUL_HOME: longhaulHome(env),
    // Its stderr is a file already, which the keeper rotates.
    LONGHAUL_LOG_FILE: '0',
  };
}

/** The variables that say what is exported and where to, in a fixed order. */
export function telemetrySettings(env: Environment): string[] {
  return Object.entries(pick(env, TELEMETRY))
    .flatMap(([name, value]) => (value ? `${name}=${value}` : []))
    .sort();
}

export function serverEnvironment(env: Environment): Environment {
  return { ...pick(env, BASICS), PATH: SYSTEM_PATH.join(path.delimiter) };
}

function pick(env: Environment, ...names: RegExp[]): Environment {
  return Object.fromEntries(Object.entries(env).filter(([name]) => names.some((pattern) => pattern.test(name))));
}
