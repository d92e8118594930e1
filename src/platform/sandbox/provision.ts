// Prepares each command's share of the user's configuration. It is read anew when it changes, so a renewed token works.
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { LRUCache } from 'lru-cache';
import type { Environment } from '../../core/environment';
import { tryOrUndefined } from '../../core/errors';
import { digest } from '../files/digest';
import { hashOf } from '../files/regular-file';
import { asKeyStore, asPem, certificatesAt, issue, KEY_STORE_PASSWORD, trustedBy } from '../proxy/certificates';
import { type Egress, JVM_OPTIONS, PLACEHOLDER, type ProxySettings, type TlsIdentity } from '../proxy/egress';
import { proxiesIn } from '../proxy/upstream';
import { CA_VARIABLES, discover, type ToolConfig } from '../registries/discovery';
import type { Findings } from '../registries/findings';
import { withoutNetworkOptions } from '../registries/jvm';
import { withCaFile } from '../registries/npm';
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
  readonly found: Pick<Findings, 'variables' | 'needsJavaToolOptions'>;
  readonly egress: Egress;
  readonly substitutes: Sandbox['substitutes'];
  readonly malformed: readonly string[];
  readonly written: readonly string[];
  /** These name the files that were written. */
  readonly variables: Readonly<Record<string, string>>;
  readonly jvmOptions: readonly string[];
}

interface TrustBundle {
  readonly identity: TlsIdentity | undefined;
  readonly bundle: string;
  /** For Node. Any at all make it load its own as it starts, which takes as long as the rest of its start. */
  readonly extras: string;
  readonly keyStore: Buffer;
}

const provisions = new LRUCache<string, Promise<Provision>>({ max: REMEMBERED });
const trusts = new LRUCache<string, Promise<TrustBundle>>({ max: REMEMBERED });

/**
 * The sandbox of a job with the environment `env`, whose files and variables hold no credential, and what does. A
 * variable stays `withheld` unless commands get something that works in its place.
 */
export async function withToolConfig(
  sandbox: Sandbox,
  env: Environment,
  withheld: readonly string[],
  caller: Caller = { env, passes: () => false },
): Promise<{ sandbox: Sandbox; withheld: readonly string[]; egress?: Egress }> {
  const { toolConfig: config, registries = [] } = sandbox;
  if (!config) return { sandbox, withheld };
  const key = digest([config, registries, caller.env, config.files.map(versionOf)]);
  const recall = (): Promise<Provision> => remembered(provisions, key, () => prepare(config, registries, caller.env));
  // The files go with the sandbox's caches.
  if (!(await recall()).written.every((file) => fs.existsSync(file))) provisions.delete(key);
  const { found, egress, substitutes, malformed, jvmOptions, variables: own } = await recall();

  const isCallers = (name: string): boolean => [undefined, caller.env[name]].includes(env[name]);
  const cleaned = Object.entries(found.variables).filter(([name]) => isCallers(name) && !caller.passes(name));
  // Of these variables, only JAVA_TOOL_OPTIONS takes quotes.
  const needsQuotes = jvmOptions.some((option) => /\s/.test(option));
  const isForAllJava = found.needsJavaToolOptions || needsQuotes || sandbox.allowedDomains.length > 0;
  const jvm = JVM_OPTIONS.flatMap((name) => {
    const [users, isGeneral] = [env[name] ?? caller.env[name], name === 'JAVA_TOOL_OPTIONS'];
    if (isGeneral && !isForAllJava && users === undefined) return [];
    const options = withoutNetworkOptions(users ?? '');
    // The variable may have been withheld only for a proxy's password.
    const isSafe = name in env || !options || secretVariablesIn({ [name]: options }).names.length === 0;
    const added = needsQuotes ? jvmOptions.flatMap((one) => (isGeneral ? `"${one}"` : [])) : jvmOptions;
    return [[name, [isSafe ? options : '', ...added].join(' ').trim()] as const];
  });
  const variables = { ...Object.fromEntries([...cleaned, ...jvm]), ...own };
  return {
    egress,
    sandbox: { ...sandbox, hidden: [...sandbox.hidden, ...malformed], substitutes, variables },
    withheld: withheld.filter((name) => [undefined, '', PLACEHOLDER].includes(variables[name])),
  };
}

async function prepare(config: ToolConfig, origins: readonly string[], env: Environment): Promise<Provision> {
  const found = discover(config.userHome, env, config.project, config.files);
  const written: string[] = [];
  // A file is named after its content, so a command that is still running keeps the one that it was given.
  const keep = (name: string, content: string | Buffer): string => {
    const file = path.join(config.folder, `${hashOf(content).slice(0, 16)}-${name}`);
    written.push(file);
    if (fs.existsSync(file)) return file;
    const draft = `${file}.${randomUUID()}`;
    fs.mkdirSync(config.folder, { recursive: true, mode: 0o700 });
    fs.writeFileSync(draft, content, { mode: 0o600 });
    fs.renameSync(draft, file);
    return file;
  };
  const variables: Record<string, string> = {};
  const setInEachSpelling = (name: string, value: string): void => {
    for (const spelling of [name, ...Object.keys(env).filter((other) => other.toLowerCase() === name)])
      variables[spelling] = value;
  };

  const credentials = found.credentials.filter(({ url }) => origins.includes(new URL(url).origin));
  const secured = credentials.map(({ url }) => new URL(url)).filter(({ protocol }) => protocol === 'https:');
  const hosts = [...new Set(secured.map(({ hostname }) => hostname))].sort();
  const trust = hosts.length > 0 || found.takenOver.length > 0 ? await trustFor(hosts, found) : undefined;
  const jvmOptions: string[] = [];
  const caFile = trust && keep('ca.pem', trust.bundle);
  if (caFile) {
    for (const name of CA_VARIABLES) variables[name] = caFile;
    setInEachSpelling('npm_config_cafile', caFile);
    if (trust.extras || env.NODE_EXTRA_CA_CERTS) variables.NODE_EXTRA_CA_CERTS = keep('extra-ca.pem', trust.extras);
    const [store, file] = ['-Djavax.net.ssl.trustStore', keep('ca.jks', trust.keyStore)];
    jvmOptions.push(`${store}=${file}`, `${store}Type=JKS`, `${store}Password=${KEY_STORE_PASSWORD}`);
  }

  const copies = found.copies.filter((copy) => !config.exempt.includes(copy.path));
  const malformed = copies.flatMap((copy) => (copy.text === undefined ? copy.path : []));
  const substitutes = copies.flatMap(({ path: file, text, variable }) => {
    if (text === undefined) return [];
    const source = keep(path.basename(file), withCaFile(text, caFile));
    if (variable && process.platform !== 'linux') setInEachSpelling(variable, source);
    return [{ path: file, source }];
  });

  const toolProxies: Record<string, ProxySettings> = {};
  for (const { tool, url } of found.registries) {
    const own = found.proxies[tool];
    if (own && Object.values(own).some(Boolean)) toolProxies[new URL(url).origin] = own;
  }
  const { unverified, authorities } = found;
  const egress = {
    credentials,
    proxies: proxiesIn(env),
    toolProxies,
    unverified,
    authorities,
    identity: trust?.identity,
  };
  return { found, egress, substitutes, malformed, written, variables, jvmOptions };
}

/** Making keys takes a moment, so sessions with the same registries share them. */
function trustFor(hosts: readonly string[], { authorities, nodeCaFiles, env }: Findings): Promise<TrustBundle> {
  const files = [env.NODE_EXTRA_CA_CERTS ?? '', ...nodeCaFiles];
  const key = digest([hosts, files, authorities, authorities.caFiles.map(({ file }) => versionOf(file))]);
  return remembered(trusts, key, async () => {
    const [issued, trusted] = await Promise.all([hosts.length > 0 ? issue(hosts) : undefined, trustedBy(authorities)]);
    const own = issued ? [issued.authority] : [];
    const named = (await Promise.all(files.map((file) => certificatesAt(file)))).flat();
    const all = [...own, ...trusted];
    return {
      identity: issued?.identity,
      bundle: asPem(all),
      // Even those that this Node has built in, since the one in the sandbox may be another version.
      extras: asPem([...own, ...named]),
      keyStore: asKeyStore(all),
    };
  });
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
  const stats = tryOrUndefined(() => fs.statSync(file, { throwIfNoEntry: false }));
  return `${stats?.ino} ${stats?.size} ${stats?.ctimeMs}`;
}
