import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { WorkerLeases } from '../../src/platform/processes/worker-leases';
import { LogFile } from '../../worker/log';
import { afterTest, scratch, until } from '../support/scratch';

const built = (file: string) => path.join(__dirname, '../../dist/src/platform', file);

// In a process of its own, since the limit holds for every file that it writes.
const CLOSE_TWICE = `
  const [, built, file] = process.argv;
  const limit = (bytes) => child_process.execSync('prlimit --pid ' + process.pid + ' --fsize=' + bytes + ':');
  const output = new (require(built).CappedOutput)(file, 1000);
  limit(2);
  output.write(Buffer.from('1 test failed'));
  limit(5);
  assert.throws(() => output.close(), /EFBIG/);
  limit('unlimited');
  output.close();`;

const HOLD_LEASE = `
  const [, built, home] = process.argv;
  require(built).WorkerLeases.open(home).then((leases) => console.log(leases.take('request')));
  process.stdin.resume();`;

(process.platform === 'linux' ? describe : describe.skip)('while files cannot grow', () => {
  test('an output is not closed until its end has found room', () => {
    const folder = scratch();

    execFileSync(process.execPath, ['-e', CLOSE_TWICE, built('commands/capped-output.js'), folder.path('output')], {
      env: { PATH: process.env.PATH },
    });

    expect(folder.read('output')).toBe('1 test failed');
  });

  test('a worker that starts still gets a lease, which others wait for until it has died', async () => {
    const home = scratch();
    const program = [process.execPath, '-e', HOLD_LEASE, built('processes/worker-leases.js'), home.dir];
    const holder = spawn('prlimit', ['--fsize=0', ...program], { env: { PATH: process.env.PATH } });
    afterTest(() => holder.kill('SIGKILL'));
    await once(holder.stdout, 'data');
    const leases = await WorkerLeases.open(home.dir);
    afterTest(() => leases[Symbol.dispose]());

    await expect(leases.untilFree('request', AbortSignal.abort())).rejects.toThrow('aborted');
    expect(leases.take('request')).toBe(false);

    holder.kill('SIGKILL');
    await once(holder, 'exit');
    await leases.untilFree('request', AbortSignal.abort());
    expect(leases.take('request')).toBe(true);
  });

  test("a worker's log file goes on once it can be written again, and complains once", async () => {
    const home = scratch();
    const name = `logs/worker-${process.pid}.jsonl`;
    fs.mkdirSync(home.path(name), { recursive: true });
    const failures: unknown[] = [];
    const log = new LogFile(home.dir, (error) => failures.push(error));
    afterTest(() => log.close());
    await log.open();
    log.write('lost\n');
    await until('the failure', () => failures.length > 0);

    fs.rmdirSync(home.path(name));
    await until('the file', () => home.exists(name));
    log.write('kept\n');
    await log.close();

    expect([home.lines(name), failures.length]).toEqual([['kept'], 1]);
  });
});
