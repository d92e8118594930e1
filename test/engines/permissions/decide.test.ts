import { MODES } from '../../../src/core/session-api';
import { meetsCondition } from '../../../src/engines/permissions/decide';
import { isHostNamed } from '../../../src/engines/permissions/rules';
import { bash, call, permissionFixture, fetchOf, read, unknown, write } from './fixture';

test.each([
  ['default', 'allow allow ask ask ask ask'],
  ['acceptEdits', 'allow allow allow ask ask ask'],
  ['plan', 'allow allow deny deny deny ask'],
  ['dontAsk', 'allow allow deny deny deny deny'],
  ['auto', 'allow allow ask ask ask ask'],
  ['bypassPermissions', 'allow allow allow allow allow allow'],
] as const)('%s answers a note, a read, an edit, a command, an unknown tool and a plan: %s', async (mode, expected) => {
  const calls = [call('TodoWrite', { kind: 'harmless' }), read('a.txt'), write('a.txt'), 'make', unknown('Deploy')];
  const plan = call('ExitPlanMode', { kind: 'unknown', isReadOnly: true });
  expect((await (await permissionFixture()).verdicts([...calls, plan], { mode })).join(' ')).toBe(expected);
});

test('deny beats ask beats allow, whatever the file, and a decision names its rule and file', async () => {
  const { decide, path } = await permissionFixture({
    managed: { allow: ['Bash(git *)'] },
    project: { ask: ['Bash(git push *)'] },
    user: { deny: ['Bash(* --force *)'] },
  });
  expect(await Promise.all(['git add .', 'git push', 'git push --force'].map((one) => decide(one)))).toMatchObject([
    { behaviour: 'allow', rule: 'Bash(git *)', source: path('managed/managed-settings.json') },
    { behaviour: 'ask', rule: 'Bash(git push *)', source: path('repo/.claude/settings.json') },
    { behaviour: 'deny', rule: 'Bash(* --force *)', source: path('home/.claude/settings.json') },
  ]);
});

test("a hook's allow answers an open question, but lifts no rule and not plan mode", async () => {
  const { verdict, verdicts } = await permissionFixture({ user: { deny: ['Bash(touch *)'], ask: ['Bash(rm *)'] } });
  const commands = ['mkdir a', 'rm a', 'touch a', '$x a'];
  expect(await verdicts(commands, { hookSays: 'allow' })).toEqual(['allow', 'ask', 'deny', 'ask']);
  expect(await verdict('mkdir a', { hookSays: 'allow', mode: 'plan' })).toBe('deny');
  expect(await verdicts(['ls', 'touch a'], { hookSays: 'ask', mode: 'bypassPermissions' })).toEqual(['ask', 'deny']);
});

test('plan mode denies what a rule allows', async () => {
  const { verdicts } = await permissionFixture({ user: { allow: ['Bash', 'Edit'] } });
  expect(await verdicts(['make', write('a.txt'), 'git log'], { mode: 'plan' })).toEqual(['deny', 'deny', 'allow']);
});

test('the classifier gets only what no rule decided, and only in auto', async () => {
  const { decide } = await permissionFixture({ user: { deny: ['Read(.env)'], ask: ['Bash(rm *)'] } });
  const auto = { mode: 'auto' } as const;
  expect(await decide('make', auto)).toMatchObject({ behaviour: 'ask', mayClassify: true });
  expect(await (await permissionFixture()).decide('$x', auto)).toMatchObject({ behaviour: 'ask', mayClassify: true });
  const closed = await Promise.all([
    decide('make'),
    decide('make', { ...auto, hookSays: 'ask' }),
    decide('rm a', auto),
    decide('touch .git/x', auto),
    permissionFixture({ user: { deny: ['Read(.env)'] } }).then((other) => other.decide('$x', auto)),
  ]);
  expect(closed).toMatchObject(Array.from(closed, () => ({ behaviour: 'ask', mayClassify: false })));
});

test('denyInsteadOfPrompting turns a question into a denial that says why', async () => {
  const decision = await (await permissionFixture({ user: { denyInsteadOfPrompting: true } })).decide('make');
  expect(decision).toMatchObject({ behaviour: 'deny', why: expect.stringContaining('sets denyInsteadOfPrompting') });
});

test('where bypassPermissions is disabled, a later switch to it gains nothing', async () => {
  const { verdict } = await permissionFixture({ managed: { disableBypassPermissionsMode: 'disable' } });
  expect(await verdict('make', { mode: 'bypassPermissions' })).toBe('ask');
});

test.each([
  ['https://EXAMPLE.com.:8443/a', 'allow'],
  ['https://a.b.docs.dev', 'allow'],
  ['https://wiki.org', 'allow'],
  ['https://xn--bcher-kva.de', 'allow'],
  ['https://docs.dev', 'ask'],
  ['https://www.example.com', 'ask'],
  ['https://wiki.evil.net', 'ask'],
  ['https://example.com@evil.net', 'ask'],
  ['https://BAD.docs.dev./', 'deny'],
  ['example.com', 'deny'],
])('fetching %s gets %s', async (url, expected) => {
  const allow = ['Example.com', '*.docs.dev', 'wiki.*', 'bücher.de'].map((host) => `WebFetch(domain:${host})`);
  const { verdict } = await permissionFixture({ user: { allow, deny: ['WebFetch(domain:bad.docs.dev)'] } });
  expect(await verdict(fetchOf(url))).toBe(expected);
});

test('a host is named only by a rule without a wildcard', async () => {
  const { policy } = await permissionFixture({
    user: { allow: ['WebFetch', 'WebFetch(domain:*)', 'WebFetch(domain:[::1])'] },
  });
  expect(['[::1]', 'localhost'].map((host) => isHostNamed(policy, host))).toEqual([true, false]);
});

test('MCP rules name a server, a tool, a pattern or a parameter', async () => {
  const allow = ['mcp__db', 'mcp__gh__get_*', 'mcp__fs__read', 'mcp__*'];
  const { verdicts } = await permissionFixture({
    user: { allow, deny: ['mcp__db__drop', 'mcp__db__query(stage:prod*)'] },
  });
  const tools = ['db__query', 'gh__get_issue', 'fs__read', 'dbx__query', 'fs__read_all', 'db__drop'];
  const calls = [...tools.map((tool) => unknown(`mcp__${tool}`)), unknown('mcp__db__query', { stage: 'production' })];
  expect((await verdicts(calls)).join(' ')).toBe('allow allow allow ask ask deny deny');
});

test('agents and skills run unless a rule names them', async () => {
  const { verdicts } = await permissionFixture({
    user: { deny: ['Task(Explore)', 'Agent(model:opus)', 'Skill(ops:ship)'], ask: ['Skill(db drop *)'] },
  });
  const agent = (name: string, input = {}) => call('Agent', { kind: 'named', name }, input);
  const skill = (name: string, args?: string) => call('Skill', { kind: 'named', name, args });
  const agents = [agent('Plan'), agent('Explore'), agent('Plan', { model: 'opus' })];
  expect(await verdicts(agents)).toEqual(['allow', 'deny', 'deny']);
  const skills = [skill('Explore'), skill('ops:ship', 'now'), skill('db', 'drop a'), skill('db', 'list')];
  expect(await verdicts(skills)).toEqual(['allow', 'deny', 'ask', 'allow']);
});

test.each(MODES)('a bare deny rule holds in %s', async (mode) => {
  const { verdicts } = await permissionFixture({
    flags: { allowedTools: ['Bash,Write'], disallowedTools: ['Edit TodoWrite'] },
  });
  const calls = [write('a'), 'echo a > b', call('TodoWrite', { kind: 'harmless' })];
  expect(await verdicts(calls, { mode })).toEqual(['deny', 'deny', 'deny']);
});

test("a hook's condition is met by what the rule would ask about", async () => {
  const { policy, cwd } = await permissionFixture();
  const met = await Promise.all([
    meetsCondition('Bash(git *)', bash('ls && git push'), policy, cwd),
    meetsCondition('Bash(git *)', bash('$x push'), policy, cwd),
    meetsCondition('Edit(*.ts)', write('src/a.ts'), policy, cwd),
    meetsCondition('Write(*.ts)', write('src/a.ts'), policy, cwd),
    meetsCondition('Bash(git *)', bash('echo git'), policy, cwd),
    meetsCondition('Read(*.ts)', write('src/a.ts'), policy, cwd),
  ]);
  expect(met).toEqual([true, true, true, true, false, false]);
});
