import { hiddenTools, sandboxLimits, withRules } from '../../../src/engines/permissions/policy';
import { splitRules } from '../../../src/engines/permissions/rule-syntax';
import { assertWellFormed } from '../../../src/engines/permissions/rules';
import { permissionFixture, read, write } from './fixture';

const project = {
  allow: ['Bash(make)'],
  deny: ['Read(.env)'],
  additionalDirectories: ['../outside'],
  defaultMode: 'acceptEdits',
};
const calls = () => ['make', read('../outside/b.txt'), write('a.txt'), read('.env')];

test.each(['project', 'local'])('an untrusted %s file only takes rights away, and the user is told', async (scope) => {
  const { verdicts, notices } = await permissionFixture({ [scope]: project });
  expect(await verdicts(calls())).toEqual(['ask', 'ask', 'ask', 'deny']);
  expect(notices).toEqual([
    expect.stringMatching(/mode acceptEdits in .*settings.*longhaul trust/),
    expect.stringMatching(/additionalDirectories in .*--trust/),
    expect.stringMatching(/1 allow rule in .*--trust/),
  ]);
});

test('a trusted project grants what it says', async () => {
  const { verdicts, notices } = await permissionFixture({ project, flags: { trust: true } });
  expect([await verdicts(calls()), notices]).toEqual([['allow', 'allow', 'allow', 'deny'], []]);
});

test.each([
  [{ user: { defaultMode: 'auto' }, flags: { permissionMode: 'manual' } }, 'default'],
  [{ managed: { defaultMode: 'plan' }, flags: { permissionMode: 'auto' } }, 'plan'],
  [{ user: { defaultMode: 'auto' }, project: { defaultMode: 'plan' } }, 'plan'],
  [{ user: { defaultMode: 'plan' }, project: { defaultMode: 'default' } }, 'plan'],
  [{ local: { defaultMode: 'bypassPermissions' }, flags: { trust: true } }, 'default'],
])('%j starts in %s', async (setting, mode) => {
  expect((await permissionFixture(setting)).policy.mode).toBe(mode);
});

test('an untrusted file cannot turn off a switch', async () => {
  const setting = { user: { denyInsteadOfPrompting: true }, project: { denyInsteadOfPrompting: false } };
  expect(await (await permissionFixture(setting)).verdict('make')).toBe('deny');
  expect(await (await permissionFixture({ ...setting, flags: { trust: true } })).verdict('make')).toBe('ask');
});

test('a session cannot start in a disabled bypassPermissions', async () => {
  const starting = permissionFixture({
    user: { disableBypassPermissionsMode: 'disable' },
    flags: { permissionMode: 'bypassPermissions' },
  });
  await expect(starting).rejects.toThrow(/settings.json disables bypassPermissions/);
});

test('managed settings can shut out every other allow rule, but no deny rule', async () => {
  const managed = JSON.stringify({ allowManagedPermissionRulesOnly: true, permissions: { allow: ['Bash(make *)'] } });
  const { verdicts, notices } = await permissionFixture({
    files: { 'managed/managed-settings.json': managed },
    flags: { allowedTools: ['Bash'], disallowedTools: ['Bash(make clean)'] },
  });
  expect(await verdicts(['make', 'npm test', 'make clean'])).toEqual(['allow', 'ask', 'deny']);
  expect(notices).toEqual([expect.stringContaining('permits only managed ones')]);
});

test.each([
  'Bash(rm *',
  'Bash()',
  'bash(rm *)',
  'Bash(rm *), Edit(a)',
  'Bash(command:rm *)',
  'WebFetch(a.com)',
  'WebFetch(domain:https://a.com)',
  '',
])('the malformed rule %j stops the run if it restricts', async (rule) => {
  await expect(permissionFixture({ project: { deny: [rule] } })).rejects.toThrow(/settings.json, line 1,.*malformed/);
  await expect(permissionFixture({ user: { ask: [rule] } })).rejects.toThrow(/malformed/);
});

test('a rule that has no effect is reported', async () => {
  const { notices, policy } = await permissionFixture({
    user: { deny: ['Write(a)', 'Read(!a)'], allow: ['Bash(ls', '*'] },
  });
  expect(policy.rules).toEqual([]);
  expect(notices).toEqual([
    expect.stringMatching(/Write\(a\) in .* is ignored.*write Edit\(a\)/),
    expect.stringMatching(/Read\(!a\) in .* is ignored/),
    expect.stringMatching(/Bash\(ls in .* is malformed/),
    expect.stringMatching(/\* in .* is malformed/),
  ]);
});

test("a malformed allow rule in the run's own input stops its start, but not what has begun with it", async () => {
  const allowedTools = ['Edit,Bash(npm'];

  expect(() => assertWellFormed(allowedTools)).toThrow('Bash(npm in allowedTools is malformed');
  expect((await permissionFixture({ flags: { allowedTools } })).policy.rules).toMatchObject([{ text: 'Edit' }]);
});

test('a bare denied name hides the tool and its family', async () => {
  const { policy } = await permissionFixture({
    user: { deny: ['Read', 'Task', 'mcp__db', 'Bash(rm *)', 'Write(*)'], ask: ['Edit'] },
  });
  const names = ['Agent', 'Bash', 'Edit', 'Grep', 'Read', 'Write', 'mcp__db__a', 'mcp__dbx__a'];
  expect(hiddenTools(policy, names)).toEqual(['Agent', 'Grep', 'Read', 'Write', 'mcp__db__a']);
});

test("a skill's rules join a policy on the same terms as a file's", async () => {
  const { policy, cwd } = await permissionFixture();
  const origin = { scope: 'project', source: 'SKILL.md', base: cwd, isTrusted: false } as const;
  const added = await withRules(policy, { allow: ['Bash'], deny: ['Edit'] }, origin);
  expect(added.policy.rules).toMatchObject([{ behaviour: 'deny', text: 'Edit', source: 'SKILL.md' }]);
  await expect(withRules(policy, { deny: ['Edit('] }, origin)).rejects.toThrow(/SKILL.md is malformed/);
});

test('a sandbox is given the denied paths and the domains', async () => {
  const { policy, path } = await permissionFixture({
    user: {
      allow: ['WebFetch(domain:*.a.com)'],
      deny: ['Read(~/.aws/**)', 'Edit(*.lock)', 'WebFetch(domain:b.a.com)'],
    },
    flags: { addDir: ['~'] },
  });
  expect(sandboxLimits(policy)).toEqual({
    allowRead: [],
    allowWrite: [],
    denyRead: [path('home/.aws')],
    denyWrite: ['home/.aws', 'repo/*.lock', 'repo/**/*.lock', 'home/*.lock', 'home/**/*.lock'].map(path),
    allowedDomains: ['*.a.com'],
    deniedDomains: ['b.a.com'],
  });
});

test('a list of rules splits at commas and spaces outside parentheses', () => {
  const rules = ['Bash(git commit *)', 'Edit', 'Bash(echo $(a, b) c)', String.raw`Bash(echo \( a)`, 'Read'];
  expect(splitRules(` ${rules[0]},${rules[1]}, ${rules.slice(2).join(' ')},`)).toEqual(rules);
});
