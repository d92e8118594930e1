import path from 'node:path';
import { LONGHAUL, Program } from '../support/rig/program';
import { scratch } from '../support/scratch';

test('the demo says that its model is scripted, kills the worker, finishes, and links to the Web UI', async () => {
  const { dir } = scratch();
  const env = { PATH: process.env.PATH, HOME: dir, TEMPORAL_CLI_PATH: process.env.TEMPORAL_CLI_PATH };

  const { code, stdout } = await new Program(process.execPath, [path.join(LONGHAUL, '../demo.js')], { cwd: dir, env })
    .ended;

  expect(stdout).toMatch(
    /SCRIPTED.*kill -9.*Runs of the command: 1\..*1 test passed.*http:\/\/127\.0\.0\.1:\d+\/namespaces/s,
  );
  expect(code).toBe(0);
});
