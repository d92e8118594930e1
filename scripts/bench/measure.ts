// What processes and folders use. Linux only.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import { unless } from '../../src/core/errors';

const MS_A_CLOCK_TICK = 10;

export const seconds = (ms: number): string => `${(ms / 1000).toFixed(1)} s`;

/** The CPU time that a process has used, and its resident memory. */
export function usageOf(pid: number | undefined): { cpuMs: number; megabytes: number } {
  const kilobytes = /VmRSS:\s*(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1];
  return { cpuMs: timesOf(Number(pid)).ownMs, megabytes: Number(kilobytes) / 1024 };
}

/** The CPU time of a process and its descendants, both those that run and those that were waited for. */
export function familyCpuMs(pid: number | undefined): number {
  const pids = fs.readdirSync('/proc').map(Number).filter(Number.isInteger);
  const all = pids.flatMap((one) => unless(['ENOENT', 'ESRCH'], () => timesOf(one)) ?? []);
  const family = all.filter((one) => one.pid === pid);
  for (const member of family) family.push(...all.filter(({ parent }) => parent === member.pid));
  return family.reduce((sum, { ownMs, reapedMs }) => sum + ownMs + reapedMs, 0);
}

/** On a machine that does nothing else, this bounds what `familyCpuMs` misses: orphans, which init waits for. */
export function machineCpuMs(): number {
  const [user, nice, system] = fs.readFileSync('/proc/stat', 'utf8').split(/\s+/, 4).slice(1);
  return msOf(user, nice, system);
}

/** Hard links count once. `du` fails if a file goes as it looks, but still gives the total. */
export function diskMegabytes(folder: string): Promise<number> {
  return new Promise((resolve) => execFile('du', ['-sk', folder], (_, output) => resolve(parseInt(output) / 1024)));
}

function timesOf(pid: number): { pid: number; parent: number; ownMs: number; reapedMs: number } {
  const stat = fs.readFileSync(`/proc/${pid}/stat`, 'utf8');
  const fields = stat.slice(stat.lastIndexOf(')')).split(' ');
  return {
    pid,
    parent: Number(fields[2]),
    ownMs: msOf(...fields.slice(12, 14)),
    reapedMs: msOf(...fields.slice(14, 16)),
  };
}

function msOf(...ticks: (string | undefined)[]): number {
  return ticks.reduce((sum, count) => sum + Number(count), 0) * MS_A_CLOCK_TICK;
}
