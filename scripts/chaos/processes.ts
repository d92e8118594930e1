import fs from 'node:fs';
import { TAG_VARIABLE } from '../../src/platform/processes/process-table';

/** A process can end at any moment, and then has nothing to say. */
function fileOf(pid: number, name: string): string {
  try {
    return fs.readFileSync(`/proc/${pid}/${name}`, 'latin1');
  } catch {
    return '';
  }
}

/** Empty once the process has ended. */
export const commandLineOf = (pid: number): string => fileOf(pid, 'cmdline').replaceAll('\0', ' ').trim();

export const childrenOf = (pid: number): number[] =>
  fileOf(pid, `task/${pid}/children`).split(' ').filter(Boolean).map(Number);

export const descendantsOf = (pid: number): number[] =>
  childrenOf(pid).flatMap((child) => [child, ...descendantsOf(child)]);

export const isSupervisor = (pid: number): boolean => /longhaul-superv|supervisor\.js/.test(commandLineOf(pid));

export const runsCommand = (supervisor: number): boolean =>
  childrenOf(supervisor).some((pid) => fileOf(pid, 'environ').includes(TAG_VARIABLE));

/** The processes that have `folder` in their environment. */
export function processesNaming(folder: string): number[] {
  const pids = fs.readdirSync('/proc').map(Number).filter(Boolean);
  return pids.filter((pid) => fileOf(pid, 'environ').includes(folder));
}
