/**
 * What the proxy needs from the user's configuration. It holds credentials, so it reaches the supervisor only in a job
 * and is never stored.
 */
export interface Egress {
  readonly credentials: readonly Credential[];
  readonly proxies: ProxySettings;
  /** By origin, for the registries of a tool that has proxy settings of its own. */
  readonly toolProxies: Readonly<Record<string, ProxySettings>>;
  /** Origins whose certificates the user's tool does not check. */
  readonly unverified: readonly string[];
  readonly authorities: Authorities;
  readonly identity?: TlsIdentity | undefined;
}

export const DIRECT: Egress = {
  credentials: [],
  proxies: {},
  toolProxies: {},
  unverified: [],
  authorities: { caFiles: [], caTexts: [] },
};

/** Stands in for a token where a tool insists on one. */
export const PLACEHOLDER = 'held-by-the-sandbox';

/** The JVM announces the last on stderr each time it starts, so that one is set only where it is needed. */
export const JVM_OPTIONS = ['MAVEN_OPTS', 'GRADLE_OPTS', 'SBT_OPTS', 'JAVA_TOOL_OPTIONS'];

/** Which paths under a URL hold packages. */
export type RegistryLayout = 'npm' | 'npmTarballs' | 'python' | 'pythonFiles' | 'cargo' | 'crates' | 'maven' | 'go';

export interface Credential {
  /** Ends with a slash. */
  readonly url: string;
  readonly layout: RegistryLayout;
  readonly headers: Readonly<Record<string, string>>;
}

export interface ProxySettings {
  readonly http?: string | undefined;
  readonly https?: string | undefined;
  /** In the syntax of NO_PROXY. */
  readonly bypass?: string | undefined;
}

/** The certificate authorities that the user's tools are told to trust. */
export interface Authorities {
  /** PEM files, folders of them, and Java's key stores, which have a password. */
  readonly caFiles: { readonly file: string; readonly password?: string | undefined }[];
  readonly caTexts: string[];
}

/** The key and the certificate with which the proxy ends TLS, as PEM. */
export interface TlsIdentity {
  readonly key: string;
  readonly cert: string;
}

/** Undefined unless it is an http or https URL of one host. Cargo's and Go's prefixes are dropped. */
export function webUrl(text: string | undefined): URL | undefined {
  const bare = text?.trim().replace(/^(sparse|registry)\+/, '') ?? '';
  const url = /^https?:\/\//i.test(bare) && URL.canParse(bare) ? new URL(bare) : undefined;
  if (!url || url.port === '0' || !/^(\[[\da-f:]+\]|[\w.-]+)$/.test(url.hostname)) return undefined;
  url.hostname = url.hostname.replace(/\.$/, '');
  return url;
}

/** Without its credentials and query, and with a slash at its end. */
export function folderOf(url: URL): string {
  return url.origin + url.pathname.replace(/\/*$/, '/');
}

export function basicAuth(user: string, password: string): Record<string, string> {
  return { authorization: `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}` };
}

export function basicAuthIn({ username, password }: URL): Record<string, string> | undefined {
  return username || password ? basicAuth(decoded(username), decoded(password)) : undefined;
}

/** A stray `%` stands for itself. */
export function decoded(text: string): string {
  return text.replace(/(%[\da-f]{2})+/gi, (run) => Buffer.from(run.replaceAll('%', ''), 'hex').toString());
}

/** Takes the user and the password out of each URL in `text`, even a password with a slash that is not escaped. */
export function withoutLogins(text: string): string {
  return text.replace(/:\/\/(?:[^\s/<]*|[^\s/:<[]*:(?!\d+[/,|])[^\s<]*)@/g, '://');
}
