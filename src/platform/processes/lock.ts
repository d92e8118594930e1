import fs from 'node:fs/promises';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignoring } from '../../core/errors';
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
  await fs.mkdir(path.dirname(lock), { recursive: true, mode: 0o700 });
  const claim = await fs.mkdtemp(`${lock}-`);
  try {
    await fs.writeFile(path.join(claim, holder), '');
    await acquire(lock, claim, notify);
  } catch (error) {
    await fs.rm(claim, { recursive: true, force: true });
    throw error;
  }
  try {
    return await work();
  } finally {
    await fs.rm(path.join(lock, holder), { force: true });
    await fs.rmdir(lock).catch(ignoring('ENOTEMPTY', 'EEXIST', 'ENOENT'));
  }
}

async function acquire(lock: string, claim: string, notify: (line: string) => void): Promise<void> {
  let speakAt = Date.now() + QUIET_WAIT_MS;
  while (!(await fs.rename(claim, lock).then(() => true, ignoring('ENOTEMPTY', 'EEXIST')))) {
    for (const holder of (await fs.readdir(lock).catch(ignoring('ENOENT'))) ?? []) {
      const [pid, startedAt = ''] = holder.split('@');
      if (!(await isRunning({ pid: Number(pid), startedAt }))) {
        await fs.rm(path.join(lock, holder), { force: true });
      } else if (Date.now() > speakAt) {
        notify(`Waiting for process ${pid}, which holds ${lock}.`);
        speakAt = Infinity;
      }
    }
    await sleep(POLL_MS);
  }
}
