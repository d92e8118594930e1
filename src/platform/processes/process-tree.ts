import fs from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignoring, unless } from '../../core/errors';
import { procStat, ps } from './process-identity';

/** Every command carries this variable. Its children inherit it, even those that leave its group and lose their parent. */
export const TAG_VARIABLE = 'LONGHAUL_COMMAND';

/** How long a process has to clean up, such as git removing its lock file, before it is killed. */
const GRACE_MS = 1000;
/** A process that is not ours to signal, or is stuck in the kernel, is left this long after it was killed. */
const GIVE_UP_MS = 2000;
const POLL_MS = 25;

interface ListedProcess {
  pid: number;
  parent: number;
  group: number;
  environment: string;
}

/** Ends every process whose tag starts with `tag`, the process `leader`, and all their groups and descendants. */
export async function endProcesses(tag: string, leader?: number): Promise<void> {
  const known = new Set(leader === undefined ? [] : [leader]);
  const asked = new Set<number>();
  // On a busy machine a listing can take seconds, so each wait counts from its own signal.
  let askedAt: number | undefined;
  let killedAt: number | undefined;
  for (;;) {
    const alive = gather(await listProcesses(), `${TAG_VARIABLE}=${tag}`, known);
    const now = performance.now();
    if (alive.length === 0 || now - (killedAt ?? now) > GIVE_UP_MS) return;
    askedAt ??= now;
    if (now - askedAt > GRACE_MS) killedAt ??= now;
    for (const pid of alive) {
      if (killedAt !== undefined) sendSignal(pid, 'SIGKILL');
      else if (!asked.has(pid)) sendSignal(pid, 'SIGTERM');
      asked.add(pid);
    }
    await sleep(POLL_MS);
  }
}

/** Adds to `known` all that belongs with it, and returns those that are alive. */
function gather(processes: ListedProcess[], mark: string, known: Set<number>): number[] {
  for (let before = -1; known.size > before;) {
    before = known.size;
    for (const { pid, parent, group, environment } of processes) {
      if (known.has(parent) || known.has(group) || environment.includes(mark)) known.add(pid);
    }
  }
  return processes.map(({ pid }) => pid).filter((pid) => known.has(pid));
}

/** To a process that may have ended, or with a negative `pid`, to a group. */
export function sendSignal(pid: number, signal: NodeJS.Signals): void {
  unless(['ESRCH', 'EPERM'], () => process.kill(pid, signal));
}

function listProcesses(): Promise<ListedProcess[]> {
  return process.platform === 'linux' ? listFromProc() : listFromPs();
}

async function listFromProc(): Promise<ListedProcess[]> {
  const processes: ListedProcess[] = [];
  for (const pid of (await fs.readdir('/proc')).map(Number).filter(Boolean)) {
    const [fields, environment = ''] = await Promise.all([
      procStat(pid).catch(ignoring('EACCES', 'EPERM')),
      fs.readFile(`/proc/${pid}/environ`, 'latin1').catch(ignoring('ENOENT', 'ESRCH', 'EACCES', 'EPERM')),
    ]);
    const [state = 'Z', parent, group] = fields ?? [];
    if (state !== 'Z') processes.push({ pid, parent: Number(parent), group: Number(group), environment });
  }
  return processes;
}

async function listFromPs(): Promise<ListedProcess[]> {
  const listing = await ps('-A', '-E', '-ww', '-o', 'pid=,ppid=,pgid=,state=,command=');
  return [...listing.matchAll(/^ *(\d+) +(\d+) +(\d+) +[^Z ](.*)$/gm)].map(([, pid, parent, group, rest = '']) => ({
    pid: Number(pid),
    parent: Number(parent),
    group: Number(group),
    environment: rest,
  }));
}
