import { hash } from 'node:crypto';
import fs from 'node:fs';
import { hostname } from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { tryOrUndefined, codeOf } from '../../core/errors';
import { identify, isRunning, type ProcessIdentity } from './process-table';

const TOUCH_MS = 1000;
/** A worker that is frozen for longer loses its leases, since it may never wake. */
const LEASE_MS = 90_000;
const POLL_MS = 100;
/** For the server to hear of a cancellation, and for a few heartbeats to fetch it. */
const CANCELLING_MS = 5000;

const WORKER_FILE = /^(\d+)@([^@]+)@/;

const folderIn = (home: string): string => path.join(home, 'workers');

/**
 * What the workers of one host know of each other. Each keeps touching an empty file that is named after its process. A
 * lease is a hard link to that file, so one touch renews them all, and neither needs room on the disk. None of this ever
 * fails: without it, the worst that happens is that a request is made again.
 */
export class WorkerLeases {
  private readonly folder: string;
  private readonly file: string;
  private readonly timer = setInterval(() => this.touch(), TOUCH_MS).unref();
  private isWritten = false;

  private constructor(home: string, startedAt: string | undefined) {
    this.folder = folderIn(home);
    this.file = path.join(this.folder, `${process.pid}@${startedAt}@${hostname()}`);
    this.touch();
  }

  static async open(home: string): Promise<WorkerLeases> {
    // One that is fresh may be of a process in another container.
    for (const file of filesIn(folderIn(home)))
      if (ageOf(file) > LEASE_MS && !(await isAlive(ownerOf(file)))) remove(file);
    return new WorkerLeases(home, (await identify(process.pid))?.startedAt);
  }

  /** False if another worker has it. */
  take(key: string): boolean {
    try {
      fs.linkSync(this.file, this.leaseOf(key));
      return true;
    } catch (error) {
      return codeOf(error) !== 'EEXIST' || this.holds(key);
    }
  }

  holds(key: string): boolean {
    return isSameFile(this.leaseOf(key), this.file);
  }

  release(key: string): void {
    if (this.holds(key)) remove(this.leaseOf(key));
  }

  /** Waits until the lease has been released, or its holder has died or has been frozen for too long. */
  async untilFree(key: string, signal: AbortSignal): Promise<void> {
    const lease = this.leaseOf(key);
    const holder = ownerOf(lease);
    while (ageOf(lease) < LEASE_MS && (await isAlive(holder))) await sleep(POLL_MS, undefined, { signal });
    remove(lease);
  }

  /** Lets every worker of the host know, for a few seconds, that a workflow is cancelling an activity. */
  announceCancellation(runId: string): void {
    const flag = this.flagOf(runId);
    tryOrUndefined(() => fs.linkSync(this.file, flag));
    setTimeout(remove, CANCELLING_MS, flag).unref();
  }

  isCancelling(runId: string): boolean {
    return fs.existsSync(this.flagOf(runId));
  }

  [Symbol.dispose](): void {
    clearInterval(this.timer);
    remove(this.file);
  }

  private touch(): void {
    try {
      if (!this.isWritten) {
        // Not recursive, which would bring back a home that has been deleted.
        if (!fs.existsSync(this.folder)) fs.mkdirSync(this.folder, { mode: 0o700 });
        fs.writeFileSync(this.file, '', { mode: 0o600 });
      }
      fs.utimesSync(this.file, new Date(), new Date());
      this.isWritten = true;
    } catch {
      this.isWritten = false;
    }
  }

  private leaseOf(key: string): string {
    return path.join(this.folder, `lease-${hash('sha256', key)}`);
  }

  private flagOf(runId: string): string {
    return path.join(this.folder, `cancelling-${hash('sha256', runId)}`);
  }
}

/** The pids of the workers that live, and yet leave their files untouched throughout `waitMs`. */
export async function frozenWorkers(home: string, waitMs: number): Promise<number[]> {
  const deadline = Date.now() + waitMs;
  const looks = filesIn(folderIn(home)).map(async (file) => {
    const before = touchedAt(file);
    for (; file.endsWith(`@${hostname()}`) && (await isAlive(ownerOf(file))); await sleep(POLL_MS)) {
      if (touchedAt(file) !== before) break;
      if (Date.now() > deadline) return parseInt(path.basename(file));
    }
    return [];
  });
  return (await Promise.all(looks)).flat();
}

function filesIn(folder: string): string[] {
  return (tryOrUndefined(() => fs.readdirSync(folder)) ?? []).map((name) => path.join(folder, name));
}

function statOf(file: string): fs.Stats | undefined {
  return tryOrUndefined(() => fs.statSync(file, { throwIfNoEntry: false }));
}

function touchedAt(file: string): number {
  return statOf(file)?.mtimeMs ?? 0;
}

function ageOf(file: string): number {
  return Date.now() - touchedAt(file);
}

function isSameFile(one: string, other: string): boolean {
  const inode = statOf(one)?.ino;
  return inode !== undefined && inode === statOf(other)?.ino;
}

/** The worker that has this file, under this name or another. */
function ownerOf(file: string): ProcessIdentity | undefined {
  for (const other of filesIn(path.dirname(file))) {
    const [, pid, startedAt] = WORKER_FILE.exec(path.basename(other)) ?? [];
    if (startedAt && isSameFile(file, other)) return { pid: Number(pid), startedAt };
  }
  return undefined;
}

async function isAlive(owner: ProcessIdentity | undefined): Promise<boolean> {
  return owner !== undefined && isRunning(owner);
}

function remove(file: string): void {
  tryOrUndefined(() => fs.rmSync(file, { force: true }));
}
