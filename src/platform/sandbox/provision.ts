// Prepares each command's share of the user's configuration. It is read anew when it changes, so a renewed token works.
import { createHash, randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { LRUCache } from 'lru-cache';
import type { Environment } from '../../core/environment';
import { attempt } from '../../core/errors';
import { digest } from '../files/digest';
import { asKeyStore, asPem, certificatesAt, issue, KEY_STORE_PASSWORD, trustedBy } from '../proxy/certificates';
import { type Egress, type TlsIdentity, JVM_OPTIONS, PLACEHOLDER } from '../proxy/egress';
import { proxiesIn } from '../proxy/outbound';
import { CA_VARIABLES, discover, type ToolConfig } from '../registries/discovery';
import type { Findings } from '../registries/findings';
import { withoutNetworkOptions } from '../registries/jvm';
import { secretVariablesIn } from '../secrets/variables';
import type { Sandbox } from './sandbox';

const REMEMBERED = 64;

/** The user on whose behalf commands run. */
export interface Caller {
  /** With the user's secrets. */
  readonly env: Environment;
  /** Whether commands are to get a variable whatever it holds. */
  passes(name: string): boolean;
}

interface Provision {
  readonly egress: Egress;
  readonly substitutes: readonly { path: string; source: string }[];
  readonly malformed: readonly string[];
  /** Those of the user's variables that hold credentials, without them. */
  readonly cleaned: Readonly<Record<string, string>>;
  /** These name the files that were written. */
  readonly variables: Readonly<Record<string, string>>;
  readonly jvmOptions: readonly string[];
  readonly needsJavaToolOptions: boolean;
  readonly written: readonly string[];
}

interface TrustBundle {
  readonly identity: TlsIdentity | undefined;
  readonly bundle: string;
  /** Node adds these to its own each time it starts, so they are kept few. */
  readonly extras: string;
  readonly keyStore: Buffer;
}

const provisions = new LRUCache<string, Promise<Provision>>({ max: REMEMBERED });
const trusts = new LRUCache<string, Promise<TrustBundle>>({ max: REMEMBERED });

/** The sandbox of a job with the environment `env`, whose files and variables hold no credential, and what does. */
export async function withToolConfig(
  sandbox: Sandbox,
  env: Environment,
  caller: Caller = { env, passes: () => false },
): Promise<{ sandbox: Sandbox; egress?: Egress }> {
  const { toolConfig: config, registries = [] } = sandbox;
  if (!config) return { sandbox };
  const key = digest([config, registries, caller.env, config.files.map(versionOf)]);
  const recall = (): Promise<Provision> => remembered(provisions, key, () => prepare(config, registries, caller.env));
  // The files go with the sandbox's caches.
  if (!(await recall()).written.every((file) => fs.existsSync(file))) provisions.delete(key);
  const provision = await recall();

  const optionsIn = (name: string): string => {
    const options = withoutNetworkOptions(env[name] ?? caller.env[name] ?? '');
    // The variable may have been withheld only for a proxy's password.
    return name in env || !options || secretVariablesIn({ [name]: options }).names.length === 0 ? options : '';
  };
  // Of these variables, only JAVA_TOOL_OPTIONS takes quotes.
  const needsQuotes = provision.jvmOptions.some((option) => /\s/.test(option));
  const isForAllJava = provision.needsJavaToolOptions || needsQuotes || sandbox.allowedDomains.length > 0;
  const jvm = JVM_OPTIONS.flatMap((name) => {
    const isGeneral = name === 'JAVA_TOOL_OPTIONS';
    if (isGeneral && !isForAllJava && (env[name] ?? caller.env[name]) === undefined) return [];
    const added = needsQuotes
      ? provision.jvmOptions.flatMap((one) => (isGeneral ? `"${one}"` : []))
      : provision.jvmOptions;
    return [[name, [optionsIn(name), ...added].join(' ').trim()] as const];
  });
  const isCallers = (name: string): boolean => [undefined, caller.env[name]].includes(env[name]);
  const cleaned = Object.entries(provision.cleaned).filter(([name]) => isCallers(name) && !caller.passes(name));
  return {
    egress: provision.egress,
    sandbox: {
      ...sandbox,
      hidden: [...sandbox.hidden, ...provision.malformed],
      substitutes: provision.substitutes,
      variables: { ...Object.fromEntries([...cleaned, ...jvm]), ...provision.variables },
    },
  };
}

/** Those of the withheld variables for which commands get nothing that works in their place. */
export function stillWithheld(withheld: readonly string[] = [], sandbox: Sandbox | undefined): string[] {
  return withheld.filter((name) => [undefined, '', PLACEHOLDER].includes(sandbox?.variables?.[name]));
}

async function prepare(config: ToolConfig, origins: readonly string[], env: Environment): Promise<Provision> {
  const found = discover(config.userHome, env, config.project, config.files);
  const written: string[] = [];
  const keep = (name: string, content: string | Buffer): string => {
    const file = keepIn(config.folder, name, content);
    written.push(file);
    return file;
  };
  const variables: Record<string, string> = {};
  const setInEachSpelling = (name: string, value: string): void => {
    for (const spelling of [name, ...Object.keys(env).filter((other) => other.toLowerCase() === name)])
      variables[spelling] = value;
  };

  const copies = found.copies.filter((copy) => !config.exempt.includes(copy.path));
  const malformed = copies.flatMap((copy) => (copy.text === undefined ? copy.path : []));
  const substitutes = copies.flatMap(({ path: file, text, variable }) => {
    if (text === undefined) return [];
    const source = keep(path.basename(file), text);
    if (variable && process.platform !== 'linux') setInEachSpelling(variable, source);
    return [{ path: file, source }];
  });

  const credentials = found.credentials.filter(({ url }) => origins.includes(new URL(url).origin));
  const secured = credentials.map(({ url }) => new URL(url)).filter(({ protocol }) => protocol === 'https:');
  const hosts = [...new Set(secured.map(({ hostname }) => hostname))].sort();
  const proxies = proxiesIn(env);
  const toolProxies = Object.fromEntries(
    found.registries.flatMap(({ tool, url }) => {
      const own = found.proxies[tool];
      return own && Object.values(own).some(Boolean) ? [[new URL(url).origin, own] as const] : [];
    }),
  );
  const trust = hosts.length > 0 || found.takenOver.length > 0 ? await trustFor(hosts, found) : undefined;
  const jvmOptions: string[] = [];
  if (trust) {
    const caFile = keep('ca.pem', trust.bundle);
    for (const name of CA_VARIABLES) variables[name] = caFile;
    setInEachSpelling('npm_config_cafile', caFile);
    variables.NODE_EXTRA_CA_CERTS = keep('extra-ca.pem', trust.extras);
    const store = `-Djavax.net.ssl.trustStore`;
    jvmOptions.push(
      `${store}=${keep('ca.jks', trust.keyStore)}`,
      `${store}Type=JKS`,
      `${store}Password=${KEY_STORE_PASSWORD}`,
    );
  }
  const { unverified, caFiles, caTexts, needsJavaToolOptions } = found;
  const egress = {
    credentials,
    proxies,
    toolProxies,
    unverified,
    authorities: { caFiles, caTexts },
    identity: trust?.identity,
  };
  return {
    egress,
    substitutes,
    malformed,
    cleaned: found.variables,
    variables,
    jvmOptions,
    needsJavaToolOptions,
    written,
  };
}

/** Making keys takes a moment, so sessions with the same registries share them. */
function trustFor(hosts: readonly string[], found: Findings): Promise<TrustBundle> {
  const { caFiles, caTexts, env } = found;
  return remembered(trusts, digest([hosts, caFiles, caTexts, caFiles.map(({ file }) => versionOf(file))]), async () => {
    const [issued, trusted] = await Promise.all([hosts.length > 0 ? issue(hosts) : undefined, trustedBy(found)]);
    const own = issued ? [issued.authority] : [];
    const named = await Promise.all(
      [env.NODE_EXTRA_CA_CERTS, ...found.takenOver.map(({ file }) => file)].map((file) => certificatesAt(file ?? '')),
    );
    const all = [...own, ...trusted];
    return {
      identity: issued?.identity,
      bundle: asPem(all),
      extras: asPem([...own, ...named.flat()]),
      keyStore: asKeyStore(all),
    };
  });
}

/** A file is named after its content, so a command that is still running keeps the one that it was given. */
function keepIn(folder: string, name: string, content: string | Buffer): string {
  const file = path.join(folder, `${createHash('sha256').update(content).digest('hex').slice(0, 16)}-${name}`);
  if (fs.existsSync(file)) return file;
  const draft = `${file}.${randomUUID()}`;
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  fs.writeFileSync(draft, content, { mode: 0o600 });
  fs.renameSync(draft, file);
  return file;
}

function remembered<T>(cache: LRUCache<string, Promise<T>>, key: string, make: () => Promise<T>): Promise<T> {
  const known = cache.get(key);
  if (known) return known;
  const made = make();
  cache.set(key, made);
  made.catch(() => cache.delete(key));
  return made;
}

function versionOf(file: string): string {
  const stats = attempt(() => fs.statSync(file, { throwIfNoEntry: false }));
  return `${stats?.ino} ${stats?.size} ${stats?.ctimeMs}`;
}
