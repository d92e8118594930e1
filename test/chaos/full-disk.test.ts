import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { LogFile } from '../../worker/log';
import { afterTest, scratch, until } from '../support/scratch';

const BUILT = path.join(__dirname, '../../dist/src/platform/commands/capped-output.js');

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

(process.platform === 'linux' ? describe : describe.skip)('while files cannot grow', () => {
  test('an output is not closed until its end has found room', () => {
    const folder = scratch();

    execFileSync(process.execPath, ['-e', CLOSE_TWICE, BUILT, folder.path('output')], {
      env: { PATH: process.env.PATH },
    });

    expect(folder.read('output')).toBe('1 test failed');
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
