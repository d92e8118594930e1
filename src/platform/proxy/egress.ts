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
  readonly caFiles: readonly { readonly file: string; readonly password?: string | undefined }[];
  readonly caTexts: readonly string[];
}

/** The key and the certificate with which the proxy ends TLS, as PEM. */
export interface TlsIdentity {
  readonly key: string;
  readonly cert: string;
}
