import { findAgents } from '../../../../src/engines/extensions/agents';
import { machine, markdown } from './places';

const AGENTS = 'work/app/.claude/agents';
const agent = (name: string, more = '') => markdown(`name: ${name}\ndescription: Helps.\n${more}`);
const one = (keys: string, isTrusted = true) =>
  findAgents(machine({ [`${AGENTS}/one.md`]: agent('one', keys) }, { isTrusted }).places);

test('an agent is read with all its keys', async () => {
  const keys = [
    'tools: Read, Task(a, b), mcp__*',
    'disallowedTools: Bash(rm *)',
    'model: sonnet',
    'effort: low',
    'permissionMode: manual',
    'maxTurns: 5',
    'maxToolCalls: "9"',
    'skills: a, b',
    'background: true',
    'isolation: worktree',
    'initialPrompt: Start: now',
    'cache: 1h',
    'color: red',
    'hooks: {Stop: []}',
    'mcpServers:\n  - shared\n  - own: {command: serve}',
  ];
  expect(await one(keys.join('\n'))).toEqual({
    notices: [expect.stringContaining('agent files: color (in ')],
    found: [
      {
        name: 'one',
        description: 'Helps.',
        body: 'Body.',
        file: expect.stringMatching(/one\.md$/),
        scope: 'project',
        isTrusted: true,
        tools: ['Read', 'Agent(a, b)', 'mcp__*'],
        disallowedTools: ['Bash(rm *)'],
        model: expect.stringMatching(/^claude-sonnet/),
        effort: 'low',
        permissionMode: 'default',
        maxTurns: 5,
        maxToolCalls: 9,
        skills: ['a', 'b'],
        isBackground: true,
        isIsolated: true,
        initialPrompt: 'Start: now',
        cacheMs: 3_600_000,
        hooks: { Stop: [] },
        mcpServers: { own: { command: 'serve' } },
      },
    ],
  });
});

test.each([
  ['', undefined],
  ['tools: *', undefined],
  ['tools: [*]', undefined],
  ['tools: []', []],
  ['tools: ""', []],
  ['tools: [Task, Agent(a, b)]', ['Agent', 'Agent(a, b)']],
  ['tools:\n- Read\n- Grep', ['Read', 'Grep']],
  ['tools: "Read", "Grep"', ['Read', 'Grep']],
  ['tools: Read，Grep', ['Read', 'Grep']],
])('the frontmatter %j gives the tools %j', async (keys, tools) => {
  const { found, notices } = await one(`model: inherit\n${keys}`);
  expect(found.map((each) => [each.tools, each.model])).toEqual([[tools, undefined]]);
  expect(notices).toEqual([]);
});

test('managed beats project beats user, in nested folders too', async () => {
  const { places } = machine({
    'managed/.claude/agents/x.md': agent('a'),
    [`${AGENTS}/a.md`]: agent('a'),
    [`${AGENTS}/team/b.md`]: agent('b'),
    'home/.claude/agents/b.md': agent('b'),
    'home/.claude/agents/c.md': agent('c'),
  });
  const { found } = await findAgents(places);
  expect(found.map(({ name, scope }) => `${name} ${scope}`)).toEqual(['a managed', 'b project', 'c user']);
});

test('a name and a description are required, except of a README', async () => {
  const { places } = machine({ [`${AGENTS}/README.md`]: 'About.', [`${AGENTS}/a.md`]: markdown('name: a') });
  expect(await findAgents(places)).toEqual({
    found: [],
    notices: [expect.stringMatching(/a\.md.*description: is missing/)],
  });
});

test('no agent can take the name of the fork', async () => {
  const { places } = machine({ [`${AGENTS}/fork.md`]: agent('fork') });
  expect(await findAgents(places)).toEqual({ found: [], notices: [expect.stringMatching(/Skipped .*fork\.md/)] });
});

test.each(['disallowedTools: Bash(rm', 'maxTurns: many', 'maxToolCalls: 0', 'permissionMode: careful', 'cache: 60'])(
  'an agent with %s is skipped, since to ignore a limit would lift it',
  async (keys) => {
    expect(await one(keys)).toEqual({ found: [], notices: [expect.stringContaining(`${keys.split(':')[0]}: `)] });
  },
);

test('an untrusted agent starts no program and loosens no mode', async () => {
  const { found, notices } = await one('permissionMode: acceptEdits\nhooks: {Stop: []}\nmcpServers: {a: {}}', false);
  expect(found).toMatchObject([
    { isTrusted: false, permissionMode: undefined, hooks: undefined, mcpServers: undefined },
  ]);
  expect(notices).toEqual(
    ['permissionMode', 'hooks', 'mcpServers'].map((key) => expect.stringMatching(`${key}.*longhaul trust`)),
  );
  expect(await one('permissionMode: plan\nmcpServers: [shared]', false)).toMatchObject({
    found: [{ permissionMode: 'plan' }],
    notices: [],
  });
});

test('a memory of its own and a malformed tool are pointed out', async () => {
  expect(await one('memory: user\ntools: Read, Bash(ls')).toMatchObject({
    found: [{ tools: ['Read'] }],
    notices: [expect.stringContaining('Bash(ls'), expect.stringContaining('agent files: memory (in ')],
  });
});
