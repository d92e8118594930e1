import { execFile } from 'node:child_process';
import { closeSync, openSync, readdirSync, readFileSync, readSync } from 'node:fs';
import fs from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { ignoring, ignoringCodes } from '../../core/errors';

/** Names one process for good. A pid alone does not, since pids are reused, above all after a reboot. */
export interface ProcessIdentity {
  pid: number;
  startedAt: string;
}

/** Undefined if the process has ended. */
export async function identify(pid: number): Promise<ProcessIdentity | undefined> {
  const startedAt = process.platform === 'linux' ? startFromProc(pid) : await startFromPs(pid);
  return startedAt === undefined ? undefined : { pid, startedAt };
}

export async function isRunning({ pid, startedAt }: ProcessIdentity): Promise<boolean> {
  return (await identify(pid))?.startedAt === startedAt;
}

const statBuffer = Buffer.alloc(4096);

/**
 * The fields of /proc/PID/stat from the state on, which follow a name that may hold anything. Every process is listed
 * after each check, and through the thread pool that would cost more than a quick check does.
 */
function procStat(pid: number): string[] | undefined {
  const stat = ignoringCodes(['ENOENT', 'ESRCH'], () => {
    const descriptor = openSync(`/proc/${pid}/stat`, 'r');
    try {
      return statBuffer.toString('latin1', 0, readSync(descriptor, statBuffer));
    } finally {
      closeSync(descriptor);
    }
  });
  return stat?.slice(stat.lastIndexOf(')') + 2).split(' ');
}

function startFromProc(pid: number): string | undefined {
  const fields = procStat(pid);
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

/** Every command carries this variable. Its children inherit it, even those that leave its group and lose their parent. */
export const TAG_VARIABLE = 'LONGHAUL_COMMAND';

/** How long a process has to clean up, such as git removing its lock file, before it is killed. */
const GRACE_MS = 1000;
/** A process that is not ours to signal, or is stuck in the kernel, is left this long after it was killed. */
const GIVE_UP_MS = 2000;
const SIGNAL_POLL_MS = 25;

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
    const processes = await (process.platform === 'linux' ? listFromProc() : listFromPs());
    const alive = gather(processes, `${TAG_VARIABLE}=${tag}`, known);
    const now = performance.now();
    if (alive.length === 0 || now - (killedAt ?? now) > GIVE_UP_MS) return;
    askedAt ??= now;
    if (now - askedAt > GRACE_MS) killedAt ??= now;
    for (const pid of alive) {
      if (killedAt !== undefined) sendSignal(pid, 'SIGKILL');
      else if (!asked.has(pid)) sendSignal(pid, 'SIGTERM');
      asked.add(pid);
    }
    await sleep(SIGNAL_POLL_MS);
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
  ignoringCodes(['ESRCH', 'EPERM'], () => process.kill(pid, signal));
}

const KERNEL_THREAD = 0x20_00_00;
const TAGS = new RegExp(`${TAG_VARIABLE}=[^\\0]*`, 'g');

/** Those of the last listing. A process gets other variables only with another program, which moves them in its memory. */
let knownTags = new Map<string, string>();

async function listFromProc(): Promise<ListedProcess[]> {
  const processes: ListedProcess[] = [];
  const tags = new Map<string, string>();
  for (const pid of readdirSync('/proc').map(Number).filter(Boolean)) {
    const fields = ignoringCodes(['EACCES', 'EPERM'], () => procStat(pid)) ?? [];
    const { 0: state = 'Z', 1: parent, 2: group, 6: flags, 19: startedAt, 47: variablesAt = '0', 48: end } = fields;
    if (state === 'Z' || Number(flags) & KERNEL_THREAD) continue;
    // With their end, since a program that is being loaded has them at their place, and empty, for a moment.
    const key = `${pid} ${startedAt} ${variablesAt} ${end}`;
    const environment = knownTags.get(key) ?? (await tagsOf(pid));
    if (variablesAt !== '0') tags.set(key, environment);
    processes.push({ pid, parent: Number(parent), group: Number(group), environment });
  }
  knownTags = tags;
  return processes;
}

/** Not synchronous, since a process that is stuck in the kernel can hold up whoever reads its memory. */
async function tagsOf(pid: number): Promise<string> {
  const unreadable = ignoring('ENOENT', 'ESRCH', 'EACCES', 'EPERM');
  const variables = await fs.readFile(`/proc/${pid}/environ`, 'latin1').catch(unreadable);
  return variables?.match(TAGS)?.join('\0') ?? '';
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
