import fs from 'node:fs';
import path from 'node:path';
import type { Environment } from '../../core/environment';
import { tryOrUndefined } from '../../core/errors';
import {
  type Authorities,
  basicAuthIn,
  type Credential,
  folderOf,
  type ProxySettings,
  type RegistryLayout,
  webUrl,
  withoutLogins,
} from '../proxy/egress';
import { type ConfigFormat, configFileText, NETRC } from './config-formats';

/** A file with none of these, even in a comment, is safe to show and works as it is. */
const SENSITIVE = /token|pass|auth|secret|key|proxy|header|cafile|:\/\/\S*@/i;

export type PackageTool = 'npm' | 'python' | 'cargo' | 'maven' | 'go';

export interface NamedRegistry {
  readonly tool: PackageTool;
  /** Without credentials. */
  readonly url: string;
}

/** What the files at a workspace's root say about registries. */
export interface ProjectRegistries {
  readonly isTrusted: boolean;
  /** None unless it is trusted. */
  readonly registries: readonly NamedRegistry[];
  /** The variables from which its `.npmrc` takes credentials. */
  readonly tokenVariables: readonly { readonly key: string; readonly name: string }[];
}

interface CleanedCopy {
  readonly path: string;
  /** Undefined if the file is malformed, and can only be hidden. */
  readonly text: string | undefined;
  /** Names the file to its tool, where no mount can put the copy in its place. */
  readonly variable?: string | undefined;
}

/** What the readers of each tool's configuration find. */
export class Findings {
  /** Every file that was read. */
  readonly files: string[] = [];
  readonly copies: CleanedCopy[] = [];
  readonly registries: NamedRegistry[] = [];
  readonly credentials: Credential[] = [];
  readonly proxies: Partial<Record<PackageTool, ProxySettings>> = {};
  readonly unverified: string[] = [];
  readonly authorities: Authorities = { caFiles: [], caTexts: [] };
  /** Those of its files that commands are no longer told of, because they would shut out the proxy's certificate. */
  readonly takenOver: string[] = [];
  /** Those among them whose tool then goes by Node's own authorities. */
  readonly nodeCaFiles: string[] = [];
  /** What commands get in place of the user's own values. */
  readonly variables: Record<string, string> = {};
  /** Without it, a Java program would ignore the proxy. */
  needsJavaToolOptions = false;

  /** With `only`, no other file is read. */
  constructor(
    readonly userHome: string,
    readonly env: Environment,
    private readonly only?: readonly string[],
  ) {}

  inHome(name: string): string {
    return path.join(this.userHome, name);
  }

  inConfig(name: string): string {
    return path.join(this.absolute(this.env.XDG_CONFIG_HOME) ?? this.inHome('.config'), name);
  }

  /** Undefined for a relative path, which would lead into the workspace. */
  absolute(file: string | undefined): string | undefined {
    const expanded = file?.startsWith('~/') ? this.inHome(file.slice(2)) : file;
    return expanded && path.isAbsolute(expanded) ? path.normalize(expanded) : undefined;
  }

  /** The folder above the `bin` that really holds a program on PATH. */
  installationOf(program: string): string | undefined {
    const folders = (this.env.PATH ?? '').split(path.delimiter).filter((folder) => path.isAbsolute(folder));
    const file = folders.map((folder) => path.join(folder, program)).find((one) => fs.existsSync(one));
    return file && path.dirname(path.dirname(fs.realpathSync.native(file)));
  }

  /** Reads one of the user's files, and makes a copy of it for commands if it needs one. */
  read<T>(
    file: string | undefined,
    format: ConfigFormat<T>,
    more: { isHidden?: true; variable?: string } = {},
  ): T | undefined {
    const text = file === undefined || this.only?.includes(file) === false ? undefined : configFileText(file);
    if (file === undefined || text === undefined) return undefined;
    const content = tryOrUndefined(() => format.parse(text));
    if (this.files.includes(file)) return content;
    this.files.push(file);
    if (more.isHidden || SENSITIVE.test(text)) {
      const cleaned =
        content === undefined ? undefined : tryOrUndefined(() => withoutLogins(format.clean(content, text)));
      this.copies.push({ path: file, text: cleaned, variable: more.variable });
    }
    return content;
  }

  /** Looks up the login for a URL. The `default` entry, which would go to any host, is not used. */
  readNetrc(): (url: URL | undefined) => Credential['headers'] | undefined {
    const [named, usual] = [this.absolute(this.env.NETRC), this.inHome('.netrc')].map((file) =>
      this.read(file, NETRC, { isHidden: true, variable: 'NETRC' }),
    );
    const logins = named ?? usual;
    return (url) => url && (logins?.get(url.host) ?? logins?.get(url.hostname));
  }

  /** Opens a registry. A login in its URL comes before `headers`. */
  registry(tool: PackageTool, text: string | undefined, headers?: Credential['headers']): URL | undefined {
    const url = webUrl(text);
    if (!url) return undefined;
    this.registries.push({ tool, url: folderOf(url) });
    const login = basicAuthIn(url) ?? headers;
    if (login) this.credential(folderOf(url), tool, login);
    // Indexes keep their files beside `simple/`.
    if (login && tool === 'python') this.credential(new URL('..', folderOf(url)).href, 'pythonFiles', login);
    return url;
  }

  credential(url: string, layout: RegistryLayout, headers: Credential['headers']): void {
    const trimmed = Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value.trim()] as const);
    this.credentials.push({ url, layout, headers: Object.fromEntries(trimmed) });
  }

  /** The first to be given for a tool wins. */
  proxy(tool: PackageTool, { http, https, bypass }: ProxySettings): void {
    const known = this.proxies[tool];
    this.proxies[tool] = { http: known?.http || http, https: known?.https || https, bypass: known?.bypass || bypass };
  }

  trust(name: string | undefined, password?: string): void {
    const file = this.absolute(name);
    if (file) this.authorities.caFiles.push({ file, password });
  }

  takeOverTrust(name: string | undefined, password?: string): void {
    const file = this.absolute(name);
    if (file) this.takenOver.push(file);
    this.trust(file, password);
  }

  /** Commands get `value` in place of this variable, if the user has it. */
  replace(name: string, value: string): void {
    if (this.env[name] !== undefined && this.env[name] !== value) this.variables[name] = value;
  }

  /** Commands get the variables with these names without the logins in their URLs. */
  hideLogins(names: RegExp): void {
    for (const [name, value] of Object.entries(this.env))
      if (value && names.test(name) && !(name in this.variables)) this.replace(name, withoutLogins(value));
  }
}
