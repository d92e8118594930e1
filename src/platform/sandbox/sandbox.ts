import type { ChildProcess } from 'node:child_process';
import type { Environment } from '../../core/environment';
import type { Domains } from '../proxy/destinations';
import type { ToolConfig } from '../registries/discovery';

/** What a session's commands may touch. It is plain JSON, fixed when the session starts. Every path is absolute. */
export interface Sandbox extends Domains {
  readonly kind: 'bubblewrap' | 'seatbelt';
  readonly program: string;
  /** Holds the namespaces that commands share. The `bash` on PATH may be one that a command wrote. */
  readonly bash: string;
  /** Takes each command into the namespaces that it shares. By default, the system's. */
  readonly nsenter?: string;
  /** The commands' /tmp. Those that have the same one also share their loopback, processes and caches. */
  readonly scratch: string;
  readonly caches?: readonly Cache[];
  readonly toolConfig?: ToolConfig;
  /** Each `source` is shown, read-only, in place of the file at `path`. */
  readonly substitutes?: readonly { readonly path: string; readonly source: string }[];
  /** Laid over each command's environment. */
  readonly variables?: Readonly<Record<string, string>>;
  /** The settings file that lets nobody approve a command to run outside. */
  readonly requiredBy?: string;
  /** Without namespaces: the ports on which the host listened when the session began. */
  readonly hostPorts?: readonly number[];
  /** Real paths. Everything else is read-only. */
  readonly writable: readonly string[];
  readonly hidden: readonly string[];
  /** Hidden files that read as empty, since a tool that cannot open its settings may not start at all. */
  readonly blank?: readonly string[];
  /** Exceptions inside what is hidden. */
  readonly readable: readonly string[];
  /** Exceptions inside what is writable, where they exist. */
  readonly readOnly: readonly string[];
  /** The same, and these cannot be created either. */
  readonly reserved: readonly string[];
  /** Files that must not appear, but whose names git lets nothing else occupy. */
  readonly absent: readonly string[];
}

/** A package manager's folder in the user's home. Commands change only a private copy of it. */
export interface Cache {
  readonly name: string;
  /** Left out if there is nothing to start the copy from. */
  readonly path?: string;
}

/** A program to run in a session of its own, with pipes as descriptors 1 to 3. */
export interface SpawnRequest {
  readonly argv: readonly [string, ...string[]];
  readonly cwd: string;
  readonly env: Environment;
  readonly stdin: 'ignore' | 'pipe';
}

/** One command's surroundings. */
export interface SandboxBackend {
  spawn(launch: SpawnRequest): ChildProcess;
  /** Called with the end of the command's output. Returns what the sandbox stopped or undid. */
  inspect(output: string): string[];
  /** Called once it has exited. What was held for it is freed when the last process has ended. */
  release(): Promise<void>;
}
