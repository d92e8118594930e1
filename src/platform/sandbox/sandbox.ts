import type { ChildProcess } from 'node:child_process';
import fs from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Environment } from '../../core/environment';
import { ignoring } from '../../core/errors';
import { removeLargeTree } from '../files/file-programs';
import { bootId, isRunning, type ProcessIdentity, sendSignal } from '../processes/process-table';
import type { Domains } from '../proxy/destinations';
import type { Egress } from '../proxy/egress';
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
  readonly egress?: Egress | undefined;
}

export interface StartingVariables {
  /** As the program gets it. */
  readonly env: Environment;
  /** Those that the sandbox sets or removes. */
  readonly own: readonly string[];
}

export interface StartedProcess extends StartingVariables {
  readonly child: ChildProcess;
  /**
   * Called once it has exited, with the end of its output. Returns what the sandbox stopped or undid. What was held for
   * it is freed when the last process has ended.
   */
  readonly finish: (output: string) => string[];
}

// What the commands of one sandbox share on disk. Beside their /tmp lies a folder of Longhaul's, which has:
//
//   init       the first process of their namespaces
//   blank      an empty file
//   dev/       where their /dev is mounted
//   overlays/  the layers over the user's caches
//   caches/    the caches that are no overlays; the only part that commands see

const POLL_MS = 2;
/** A process that is stuck in the kernel keeps its namespaces from ending. */
const GIVE_UP_MS = 2000;

type WithScratch = Pick<Sandbox, 'scratch'>;

export const scratchIn = (folder: string): string => path.join(folder, 'scratch');
export const stateOf = ({ scratch }: WithScratch): string => `${scratch}.sandbox`;
export const initFileOf = (sandbox: WithScratch): string => path.join(stateOf(sandbox), 'init');
export const devicesOf = (sandbox: WithScratch): string => path.join(stateOf(sandbox), 'dev');
export const blankOf = (sandbox: WithScratch): string => path.join(stateOf(sandbox), 'blank');
export const plainCachesOf = (sandbox: WithScratch): string => path.join(stateOf(sandbox), 'caches');

/** Writes to an overlay are not synced, so one from before a reboot is never used. */
export function overlaysOf(sandbox: WithScratch): string {
  return path.join(stateOf(sandbox), 'overlays', bootId());
}

export interface InitProcess extends ProcessIdentity {
  /** The names of the caches that have an overlay. */
  readonly overlaid: readonly string[];
}

/** Undefined unless it is still running. */
export async function initOf(sandbox: WithScratch): Promise<InitProcess | undefined> {
  // A power cut can leave the file empty.
  const text = await fs.readFile(initFileOf(sandbox), 'utf8').catch(ignoring('ENOENT', 'ENOTDIR'));
  const init = text ? (JSON.parse(text) as InitProcess) : undefined;
  return init && (await isRunning(init)) ? init : undefined;
}

/** Ends all that runs in the sandbox that has its scratch in `folder`, if one has, and drops its caches. Its /tmp stays. */
export async function discardSandboxIn(folder: string): Promise<void> {
  const sandbox = { scratch: scratchIn(folder) };
  const init = await initOf(sandbox);
  // The kernel takes every process of a namespace along with its first.
  if (init) sendSignal(init.pid, 'SIGKILL');
  for (let waited = 0; init && waited < GIVE_UP_MS && (await isRunning(init)); waited += POLL_MS) await sleep(POLL_MS);
  await removeLargeTree(stateOf(sandbox));
}
