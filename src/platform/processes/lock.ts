import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignoringCodes } from '../../core/errors';
import { identify, isRunning } from './process-table';

const POLL_MS = 25;
const QUIET_WAIT_MS = 10_000;

/**
 * Runs `work` while no other live process holds `lock`.
 *
 * The lock is a folder with one file, named after its holder. A rename onto a folder succeeds only while that is empty,
 * and a dead holder is evicted by name, so a slow waiter cannot evict the next one, as it can when locks expire by age.
 */
export async function withLock<T>(lock: string, notify: (line: string) => void, work: () => Promise<T>): Promise<T> {
  const holder = `${process.pid}@${(await identify(process.pid))?.startedAt}`;
  // These calls take microseconds, and ten times that through the thread pool.
  fs.mkdirSync(path.dirname(lock), { recursive: true, mode: 0o700 });
  const claim = fs.mkdtempSync(`${lock}-`);
  try {
    fs.writeFileSync(path.join(claim, holder), '');
    await acquire(lock, claim, notify);
  } catch (error) {
    fs.rmSync(claim, { recursive: true, force: true });
    throw error;
  }
  try {
    return await work();
  } finally {
    fs.rmSync(path.join(lock, holder), { force: true });
    ignoringCodes(['ENOTEMPTY', 'EEXIST', 'ENOENT'], () => fs.rmdirSync(lock));
  }
}

async function acquire(lock: string, claim: string, notify: (line: string) => void): Promise<void> {
  let speakAt = Date.now() + QUIET_WAIT_MS;
  while (!ignoringCodes(['ENOTEMPTY', 'EEXIST'], () => (fs.renameSync(claim, lock), true))) {
    for (const holder of ignoringCodes(['ENOENT'], () => fs.readdirSync(lock)) ?? []) {
      const [pid, startedAt = ''] = holder.split('@');
      if (!(await isRunning({ pid: Number(pid), startedAt }))) {
        fs.rmSync(path.join(lock, holder), { force: true });
      } else if (Date.now() > speakAt) {
        notify(`Waiting for process ${pid}, which holds ${lock}.`);
        speakAt = Infinity;
      }
    }
    await sleep(POLL_MS);
  }
}
