// What the background processes are started with, and whether those that run suit a later caller.
import { createHmac, randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import fs from 'node:fs/promises';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { ignoring, UserError } from '../../core/errors';
import { hasCredentials, providerOf, reachesClaude, reachesOpenAi } from '../../platform/configuration/provider';
import { longhaulHome, pick } from '../../platform/configuration/variables';
import { usesAws } from '../../platform/secrets/credentials';
import { Cipher, ENCRYPTION_KEY } from '../../platform/store/cipher';

/** The built command line, which runs as the background worker and at login. */
export const COMMAND_LINE = path.join(__dirname, '../../../scripts/longhaul.js');
const BUILD_ID = path.join(COMMAND_LINE, '../../build-id');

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

/** Services that only some work uses. A caller who has no key for one leaves the worker its own. */
const OPTIONAL_ACCESS = {
  OPENAI_API_KEY: /^OPENAI_(API_KEY|BASE_URL|ORG_ID|PROJECT_ID)$/,
  GITHUB_TOKEN: /^GITHUB_(TOKEN|SERVER_URL)$/,
  GITEA_TOKEN: /^GITEA_(TOKEN|SERVER_URL)$/,
};

/** The worker serves every later caller too, so it gets nothing that is particular to the shell of the first. */
export function workerEnvironment(env: Environment): Environment {
  return {
    ...pick(env, BASICS, PROXIES, AUTHORITIES, SETTINGS, ...Object.values(OPTIONAL_ACCESS), ...cloudsOf(env)),
    ...ghSettings(env),
    PATH: [...new Set([path.dirname(process.execPath), ...SYSTEM_PATH])].join(path.delimiter),
    LONGHAUL_HOME: longhaulHome(env),
    // Its stderr is a file already, which the service manager rotates.
    LONGHAUL_LOG_FILE: '0',
  };
}

/** The variables that say where the model and the store are, and with which keys they are reached and read. */
export function accessSettings(env: Environment): string[] {
  return listed(pick(env, ACCESS, ...cloudsOf(env)));
}

/** The variables of each optional service that `env` has a key for, by the name of that key. */
export function optionalAccess(env: Environment): [key: string, settings: string][] {
  const isSet = (key: string): boolean => (key === 'OPENAI_API_KEY' ? reachesOpenAi(env) : Boolean(env[key]));
  const services = Object.entries(OPTIONAL_ACCESS).filter(([key]) => isSet(key));
  return services.map(([key, names]) => [key, JSON.stringify(listed(pick(env, names)))]);
}

/** Where the user's gh and its logins are, for `gh auth token`. */
function ghSettings({ PATH = '', GH_PATH, GH_CONFIG_DIR, XDG_CONFIG_HOME }: Environment): Environment {
  const programs = PATH.split(path.delimiter).map((folder) => path.join(folder, 'gh'));
  const program = GH_PATH || programs.find((file) => path.isAbsolute(file) && existsSync(file));
  const config = GH_CONFIG_DIR || (XDG_CONFIG_HOME && path.join(XDG_CONFIG_HOME, 'gh'));
  return program ? { GH_PATH: program, ...(config && { GH_CONFIG_DIR: config }) } : {};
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

/** The key, endpoint, version, tools and telemetry that a process was started with, in a form that is safe on disk. */
export interface WorkerProfile {
  hasKey: boolean;
  /** It has a key only for openai/ models. */
  lacksClaude?: boolean;
  /** By the name of each optional key that it has, a digest of that service's variables. */
  optional?: Record<string, string>;
  /** Of its encryption keys. The first is the one that encrypts. */
  keyIds?: string[];
  salt: string;
  digest: string;
}

/** What one caller of `up` wants of the worker. */
export class WantedWorker {
  private constructor(
    private readonly env: Environment,
    private readonly keyIds: string[],
    private readonly settings: string,
  ) {}

  static async of(env: Environment): Promise<WantedWorker> {
    const build = await fs.readFile(BUILD_ID, 'utf8').catch(ignoring('ENOENT'));
    const home = longhaulHome(env);
    // The settings' schemas are slow to load, and a command that is given TEMPORAL_ADDRESS never comes here.
    const { toolModulesIn } = await import('../../agent/settings/settings.js');
    const modules = (await toolModulesIn(home)).map(async (name) => [
      name,
      await fs.readFile(path.resolve(home, name), 'utf8').catch(() => ''),
    ]);
    const settings = [
      accessSettings(env),
      COMMAND_LINE,
      build,
      await Promise.all(modules),
      listed(pick(env, TELEMETRY, PROXIES, AUTHORITIES)),
    ];
    return new WantedWorker(env, Cipher.from(env)?.keyIds ?? [], JSON.stringify(settings));
  }

  profile(salt: string = randomUUID()): WorkerProfile {
    const { env } = this;
    const digestOf = (text: string): string => createHmac('sha256', salt).update(text).digest('hex');
    return {
      hasKey: hasCredentials(env),
      lacksClaude: !reachesClaude(env),
      optional: Object.fromEntries(optionalAccess(env).map(([key, settings]) => [key, digestOf(settings)])),
      keyIds: this.keyIds,
      salt,
      digest: digestOf(this.settings),
    };
  }

  accepts(profile: WorkerProfile): boolean {
    const { digest, optional = {} } = this.profile(profile.salt);
    const hasAll = Object.entries(optional).every(([key, one]) => profile.optional?.[key] === one);
    return this.defersTo(profile) || (digest === profile.digest && hasAll);
  }

  /** The optional keys that would be gone if this caller's worker took that one's place. */
  keysLostFrom({ optional = {} }: WorkerProfile): string[] {
    const own = new Map(optionalAccess(this.env));
    return Object.keys(optional).filter((key) => !own.has(key));
  }

  /** Sessions would stall if their worker lost the key to their history, or were sent what it cannot read. */
  assertCanShareWith(profile: WorkerProfile): void {
    const { keyIds: theirs = [] } = profile;
    const [[mine], [its]] = [this.keyIds, theirs];
    if (its && !this.keyIds.includes(its)) {
      throw new UserError(
        `The background worker encrypts with key ${its}, which ${ENCRYPTION_KEY} does not hold here. Add it, or run \`longhaul down\` first.`,
      );
    }
    if (mine && !theirs.includes(mine) && this.defersTo(profile)) {
      throw new UserError(
        `The background worker lacks key ${mine} of ${ENCRYPTION_KEY}. Run \`longhaul up\` with both that and the API key.`,
      );
    }
  }

  /** A key lives only in a process's environment, so replacing that without one would end the sessions under way. */
  defersTo(profile: WorkerProfile): boolean {
    return profile.hasKey && (!hasCredentials(this.env) || (!profile.lacksClaude && !reachesClaude(this.env)));
  }
}
