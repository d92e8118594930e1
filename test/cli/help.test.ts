import { createProgram } from '../../src/cli/program';
import { LONGHAUL, Program } from '../support/rig/program';
import { scratch } from '../support/scratch';

test('--help names every command, without loading the parser or minding broken settings', async () => {
  const { dir } = scratch({ 'settings.json': '{', '.claude/settings.json': '{' });
  const env = { HOME: dir, LONGHAUL_HOME: dir, NODE_DEBUG: 'module' };

  const { code, stdout, stderr } = await new Program(process.execPath, [LONGHAUL, '--help'], { cwd: dir, env }).ended;

  expect(code).toBe(0);
  for (const command of createProgram().commands) expect(stdout).toContain(`\n  ${command.name()} `);
  expect(stderr).toContain('longhaul.js');
  expect(stderr).not.toContain('commander');
});
