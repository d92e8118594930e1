import { LONGHAUL, Program } from '../support/rig/program';
import { scratch } from '../support/scratch';

test('the catalog lists a skill, and names the variables that it lacks', async () => {
  const skill =
    '---\nargument-hint: VERSION\ndescription: Ships it.\nmetadata: {acme: {requires: {env: [SHIP_USER, SHIP_TOKEN]}}}\n---\nShip it.';
  const { dir } = scratch({ '.claude/skills/ship/SKILL.md': skill });
  const env = { HOME: dir, SHIP_USER: 'me' };

  const { code, stdout, stderr } = await new Program(process.execPath, [LONGHAUL, 'catalog'], { cwd: dir, env }).ended;

  expect(code).toBe(0);
  expect(stdout).toMatch(/^skill {3}ship VERSION +\S+SKILL\.md$/m);
  expect(stderr).toContain('The skill ship needs SHIP_TOKEN, which this environment lacks.');
});
