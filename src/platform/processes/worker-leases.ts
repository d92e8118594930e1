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

const folderIn = (home: string): string => path.join(home, 'workers');

/**
 * What the workers of one host know of each other. Each keeps touching a file that names its process. A lease is a hard
 * link to that file, so one touch renews them all, and taking one needs no room on the disk. None of this ever fails:
 * without it, the worst that happens is that a request is made again.
 */
export class WorkerLeases {
  private readonly folder: string;
  private readonly file: string;
  private readonly timer = setInterval(() => this.touch(), TOUCH_MS).unref();
  private isWritten = false;

  private constructor(
    home: string,
    private readonly self: string,
  ) {
    this.folder = folderIn(home);
    this.file = path.join(this.folder, `${process.pid}@${hostname()}`);
    // It may be that of an earlier process, whose leases must not become this one's.
    remove(this.file);
    this.touch();
  }

  static async open(home: string): Promise<WorkerLeases> {
    // One that is fresh may be of a process in another container.
    for (const file of filesIn(home)) if (ageOf(file) > LEASE_MS && !(await isOfLiveProcess(file))) remove(file);
    return new WorkerLeases(home, JSON.stringify(await identify(process.pid)));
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
    return tryOrUndefined(() => fs.readFileSync(this.leaseOf(key), 'utf8')) === this.self;
  }

  release(key: string): void {
    if (this.holds(key)) remove(this.leaseOf(key));
  }

  /** Waits until the lease has been released, or its holder has died or has been frozen for too long. */
  async untilFree(key: string, signal: AbortSignal): Promise<void> {
    const lease = this.leaseOf(key);
    while (ageOf(lease) < LEASE_MS && (await isOfLiveProcess(lease))) await sleep(POLL_MS, undefined, { signal });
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
        fs.writeFileSync(this.file, this.self, { mode: 0o600 });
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
  const looks = filesIn(home).map(async (file) => {
    const before = touchedAt(file);
    for (; file.endsWith(`@${hostname()}`) && (await isOfLiveProcess(file)); await sleep(POLL_MS)) {
      if (touchedAt(file) !== before) break;
      if (Date.now() > deadline) return parseInt(path.basename(file));
    }
    return [];
  });
  return (await Promise.all(looks)).flat();
}

function filesIn(home: string): string[] {
  return (tryOrUndefined(() => fs.readdirSync(folderIn(home))) ?? []).map((name) => path.join(folderIn(home), name));
}

function touchedAt(file: string): number {
  return tryOrUndefined(() => fs.statSync(file, { throwIfNoEntry: false }))?.mtimeMs ?? 0;
}

function ageOf(file: string): number {
  return Date.now() - touchedAt(file);
}

async function isOfLiveProcess(file: string): Promise<boolean> {
  const holder = tryOrUndefined(() => JSON.parse(fs.readFileSync(file, 'utf8')) as ProcessIdentity);
  return holder !== undefined && isRunning(holder);
}

function remove(file: string): void {
  tryOrUndefined(() => fs.rmSync(file, { force: true }));
}
