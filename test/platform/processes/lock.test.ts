import { spawn } from 'node:child_process';
import { once } from 'node:events';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { withLock } from '../../../src/platform/processes/lock';
import { afterTest, scratch } from '../../support/scratch';

const BUILT = path.join(__dirname, '../../../dist/src/platform/processes/lock.js');
const HOLD_FOREVER = `
  const [, built, lock] = process.argv;
  require(built).withLock(lock, () => {}, () => new Promise(() => { console.log('held'); setInterval(() => {}, 1000); }));`;

test('those who wait for a holder that is killed then take the lock one at a time', async () => {
  const lock = scratch().path('lock');
  const holder = spawn(process.execPath, ['-e', HOLD_FOREVER, BUILT, lock], { env: {} });
  afterTest(() => holder.kill());
  await once(holder.stdout, 'data');
  const events: string[] = [];
  const visit = async () => {
    events.push('in');
    await sleep(10);
    events.push('out');
  };

  const waiters = Array.from({ length: 8 }, () => withLock(lock, () => {}, visit));
  await sleep(100);
  expect(events).toEqual([]);
  holder.kill('SIGKILL');
  await Promise.all(waiters);

  expect(events).toEqual(waiters.flatMap(() => ['in', 'out']));
});
