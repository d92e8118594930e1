import fs from 'node:fs';
import path from 'node:path';
import { ps } from '../../src/platform/processes/process-table';
import { LONGHAUL, Program } from '../support/rig/program';
import { afterTest, scratch, until } from '../support/scratch';

test('the demo says that its model is scripted, kills the worker, reaches zero, and leaves a report', async () => {
  const { dir } = scratch();
  const env = { PATH: process.env.PATH, HOME: dir, TEMPORAL_CLI_PATH: process.env.TEMPORAL_CLI_PATH };

  const { code, stdout } = await new Program(process.execPath, [path.join(LONGHAUL, '../demo.js')], { cwd: dir, env })
    .ended;

  expect(stdout).toMatch(
    /SCRIPTED.*kill -9.*0 findings left.*Runs of that command: 1\..*No findings.*http:\/\/127\.0\.0\.1:\d+\/namespaces/s,
  );
  const [, report] = /^The report: (\/.*)$/m.exec(stdout)!;
  afterTest(() => fs.rmSync(path.dirname(report), { recursive: true }));
  expect(fs.readFileSync(report, 'utf8')).toMatch(
    /<h1>Done: no findings left.*Findings over time, from 5 to 0.*haiku.*disables the rule.*round 1, sonnet.*eslint-disable-line.*round 2, haiku/s,
  );
  expect(code).toBe(0);
});

test('leaving `longhaul tutorial` in the middle of a command ends all its processes', async () => {
  const { dir } = scratch();
  const env = { PATH: process.env.PATH, HOME: dir, TMPDIR: dir, TEMPORAL_CLI_PATH: process.env.TEMPORAL_CLI_PATH };
  const stdin = `longhaul run 'stock.js:1:1: [no-var]' --allowedTools Bash --detach </dev/null || exit
until [ -s ../build/runs ]; do sleep 0.1; done; cat ../build/runs`;

  const { stdout } = await new Program(process.execPath, [LONGHAUL, 'tutorial'], { cwd: dir, env, stdin }).ended;

  expect(stdout).toContain('The build started');
  await until('its processes to end', async () => !(await ps('-A', '-ww', '-o', 'command=')).includes(dir));
});
