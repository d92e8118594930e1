import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import fs from 'node:fs/promises';
import { promisify } from 'node:util';
import { ignoring } from '../../core/errors';

/** Names one process for good. A pid alone does not, since pids are reused, above all after a reboot. */
export interface ProcessIdentity {
  pid: number;
  startedAt: string;
}

/** Undefined if the process has ended. */
export async function identify(pid: number): Promise<ProcessIdentity | undefined> {
  const startedAt = await (process.platform === 'linux' ? startFromProc(pid) : startFromPs(pid));
  return startedAt === undefined ? undefined : { pid, startedAt };
}

export async function isRunning({ pid, startedAt }: ProcessIdentity): Promise<boolean> {
  return (await identify(pid))?.startedAt === startedAt;
}

/** The fields of /proc/PID/stat from the state on, which follow a name that may hold anything. */
export async function procStat(pid: number): Promise<string[] | undefined> {
  const stat = await fs.readFile(`/proc/${pid}/stat`, 'utf8').catch(ignoring('ENOENT', 'ESRCH'));
  return stat?.slice(stat.lastIndexOf(')') + 2).split(' ');
}

async function startFromProc(pid: number): Promise<string | undefined> {
  const fields = await procStat(pid);
  if (!fields || fields[0] === 'Z') return undefined;
  return `${bootId()}+${fields[19]}`;
}

let boot: string | undefined;

/** On Linux: tells this run of the machine from every other. */
export function bootId(): string {
  return (boot ??= readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim());
}

async function startFromPs(pid: number): Promise<string | undefined> {
  const line = (await ps('-o', 'state=,lstart=', '-p', String(pid))).trim();
  return line === '' || line.startsWith('Z') ? undefined : line.replace(/^\S+\s+/, '');
}

export async function ps(...args: string[]): Promise<string> {
  const options = { env: { LC_ALL: 'C', TZ: 'UTC' }, maxBuffer: Infinity };
  const { stdout } = await promisify(execFile)('/bin/ps', args, options).catch((error: { code?: unknown }) => {
    if (error.code === 1) return { stdout: '' }; // No process matched.
    throw error;
  });
  return stdout;
}
