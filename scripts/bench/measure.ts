// What the benchmarks share: running work to its end, and reading what it took. Linux only.
import { execFile } from 'node:child_process';
import fs from 'node:fs';
import type { BatchHandle } from '../../src/client/run-handle';
import { ignoringCodes } from '../../src/core/errors';
import { jobSchema } from '../../src/core/job';
import type { SessionResult } from '../../src/core/session-api';
import type { SessionInput } from '../../src/core/session-input';
import type { Rig } from '../../test/support/rig/rig';
import type { Script } from '../../test/support/rig/script';

const MS_A_CLOCK_TICK = 10;

/** Answers by `script`, keeping no requests and checking no rules. */
export function play({ model }: Rig, script: Script): void {
  model.play(script, { isLean: true });
}

/** Runs a session that may use Bash, and throws unless it completes. */
export async function runSession(
  { client }: Rig,
  input: Partial<SessionInput> & { cwd: string },
): Promise<SessionResult> {
  const ended = await (await client.start({ prompt: 'Go on.', allowedTools: ['Bash'], ...input })).result();
  if (ended.reason !== 'completed')
    throw new Error(`The session ended in ${ended.reason} at turn ${ended.turns}: ${ended.result}`);
  return ended;
}

/** Runs a batch, and throws unless every item succeeds. */
export async function runBatch({ client }: Rig, cwd: string, job: object): Promise<BatchHandle> {
  const batch = await client.batch({ ...jobSchema.parse(job), cwd });
  const { isSuccess, counts } = await batch.result();
  if (!isSuccess) throw new Error(`Not every item succeeded: ${JSON.stringify(counts)}`);
  return batch;
}

/** The median time between two requests of a session that is answered by `script`. */
export async function medianTurnMs(rig: Rig, input: Parameters<typeof runSession>[1], script: Script): Promise<number> {
  const askedAt: number[] = [];
  play(rig, (asked) => {
    askedAt.push(performance.now());
    return script(asked);
  });
  await runSession(rig, input);
  return medianGap(askedAt);
}

export function medianOf(times: readonly number[]): number {
  return Math.round(times.toSorted((a, b) => a - b)[times.length >> 1] ?? 0);
}

/** The median time from one moment to the next. */
export function medianGap(moments: readonly number[]): number {
  return medianOf(moments.slice(1).map((at, index) => at - (moments[index] ?? at)));
}

export const seconds = (ms: number): string => `${(ms / 1000).toFixed(1)} s`;

/** The CPU time that a process has used, and its resident memory. */
export function usageOf(pid: number | undefined): { cpuMs: number; megabytes: number } {
  const kilobytes = /VmRSS:\s*(\d+)/.exec(fs.readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1];
  return { cpuMs: timesOf(Number(pid)).ownMs, megabytes: Number(kilobytes) / 1024 };
}

/** The CPU time of a process and its descendants, both those that run and those that were waited for. */
export function familyCpuMs(pid: number | undefined): number {
  const pids = fs.readdirSync('/proc').map(Number).filter(Number.isInteger);
  const all = pids.flatMap((one) => ignoringCodes(['ENOENT', 'ESRCH'], () => timesOf(one)) ?? []);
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
