// What the commands of one sandbox share on disk. Beside their /tmp lies a folder of Longhaul's, which has:
//
//   init       the first process of their namespaces
//   blank      an empty file
//   dev/       where their /dev is mounted
//   overlays/  the layers over the user's caches
//   caches/    the caches that are no overlays; the only part that commands see
import fs from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignoring } from '../../core/errors';
import { removeLargeTree } from '../files/file-programs';
import { bootId, isRunning, type ProcessIdentity } from '../processes/process-identity';
import { sendSignal } from '../processes/process-tree';
import type { Sandbox } from './sandbox';

const POLL_MS = 2;
/** A process that is stuck in the kernel keeps its namespaces from ending. */
const GIVE_UP_MS = 2000;

type WithScratch = Pick<Sandbox, 'scratch'>;

export const scratchIn = (folder: string): string => path.join(folder, 'scratch');
export const stateOf = ({ scratch }: WithScratch): string => `${scratch}.sandbox`;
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

const initFile = (sandbox: WithScratch): string => path.join(stateOf(sandbox), 'init');

export function recordInit(sandbox: WithScratch, init: InitProcess): Promise<void> {
  return fs.writeFile(initFile(sandbox), JSON.stringify(init));
}

/** Undefined unless it is still running. */
export async function initOf(sandbox: WithScratch): Promise<InitProcess | undefined> {
  // A power cut can leave the file empty.
  const text = await fs.readFile(initFile(sandbox), 'utf8').catch(ignoring('ENOENT', 'ENOTDIR'));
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
