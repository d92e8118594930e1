// Apart from the other tests: it needs both cores, or their load would be a fault of its own that nothing accounts for.
import path from 'node:path';
import { LONGHAUL, Program } from '../support/rig/program';
import { afterTest, scratch } from '../support/scratch';

function chaos(...args: string[]) {
  const { dir } = scratch();
  const env = { PATH: process.env.PATH, HOME: dir, TEMPORAL_CLI_PATH: process.env.TEMPORAL_CLI_PATH };
  const { child, ended } = new Program(process.execPath, [path.join(LONGHAUL, '../chaos/index.js'), ...args], {
    cwd: dir,
    env,
  });
  afterTest(() => child.kill() && ended);
  return ended;
}

test('the guarantees hold under twenty faults', async () => {
  const { code, stdout, stderr } = await chaos('--seed', '7', '--faults', '20');

  expect(stdout + stderr).toMatch(/Faults: 20 hit.* [1-9]\d* subagents.* [1-9]\d* compactions.*: 0 violations/s);
  expect(code).toBe(0);
});

test('without the journal they do not, and the repeated commands are named', async () => {
  const { code, stdout, stderr } = await chaos('--seed', '7', '--faults', '3', '--without-journal');

  // Timing decides whether the worker was in a command of the model's or in a check.
  expect(stdout + stderr).toMatch(
    /FAILED (Effects|Verify).*- The (command |check:)\S+ of \S+ was repeated: it ran \d times/s,
  );
  expect(code).toBe(1);
});
