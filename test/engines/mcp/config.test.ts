import { loadLayers } from '../../../src/agent/settings/layers';
import { findServers, serversIn } from '../../../src/engines/mcp/config';
import { expandVariables } from '../../../src/engines/mcp/entry';
import { scratch } from '../../support/scratch';

const json = (value: object) => JSON.stringify(value, undefined, 2);
const running = (command: string, ...names: string[]) => Object.fromEntries(names.map((name) => [name, { command }]));

function workspace(files: Record<string, string> = {}) {
  const [repo, home] = [scratch(files), scratch()];
  async function find({ given = [] as string[], isTrusted = true, isBare = false } = {}) {
    const [root, managedFolder] = [repo.dir, home.path('managed')];
    const layers = await loadLayers({ root, env: { HOME: home.dir }, home: home.dir, flags: {}, managedFolder });
    const places = { root, userHome: home.dir, managedFolder, isTrusted, isBare };
    const { found, notices } = await findServers(places, layers, given);
    return { commands: Object.fromEntries(found.map(({ name, entry }) => [name, entry.command])), found, notices };
  }
  return { repo, home, find };
}

test('the flag beats the local entry, which beats the project and then the user', async () => {
  const { repo, home, find } = workspace({
    '.mcp.json': json({ mcpServers: running('project', 'a', 'b', 'c', 'd') }),
    'more.json': json({ mcpServers: running('first flag', 'a', 'b') }),
  });
  const projects = {
    [repo.dir]: { mcpServers: running('local', 'a', 'b', 'c') },
    '/elsewhere': { mcpServers: running('other', 'z') },
  };
  home.write('.claude.json', json({ mcpServers: running('user', 'a', 'b', 'c', 'd', 'e'), projects }));
  const given = ['more.json', json({ mcpServers: running('last flag', 'a') })];

  expect(await find({ given })).toMatchObject({ notices: [] });
  expect((await find({ given })).commands).toEqual({
    a: 'last flag',
    b: 'first flag',
    c: 'local',
    d: 'project',
    e: 'user',
  });
  expect((await find({ given, isBare: true })).commands).toEqual({ a: 'last flag', b: 'first flag' });
});

test('an untrusted project cannot approve its own servers, or replace those of the user', async () => {
  const { home, find } = workspace({
    '.mcp.json': json({ mcpServers: running('project', 'a', 'b') }),
    '.claude/settings.json': json({ enableAllProjectMcpServers: true, enabledMcpjsonServers: ['a', 'b'] }),
  });
  home.write('.claude.json', json({ mcpServers: running('user', 'a') }));

  const { commands, notices } = await find({ isTrusted: false });

  expect(commands).toEqual({ a: 'user' });
  expect(notices).toEqual([expect.stringContaining('`longhaul trust`')]);
});

test('disabledMcpjsonServers counts in the settings and in ~/.claude.json', async () => {
  const { repo, home, find } = workspace({
    '.mcp.json': json({ mcpServers: { ...running('x', 'a', 'b', 'c'), broken: {} } }),
    '.claude/settings.local.json': json({ disabledMcpjsonServers: ['a', 'broken'] }),
  });
  home.write('.claude.json', json({ projects: { [repo.dir]: { disabledMcpjsonServers: ['b'] } } }));

  expect(await find()).toMatchObject({ found: [{ name: 'c' }], notices: [] });
});

test('a broken entry is named with its line, and the others load', async () => {
  const lines = [
    '\uFEFF{ "mcpServers": {',
    '"good": { "command": "x", "env": { "PORT": 80 }, "unknown": 1 },',
    '"untyped": { "url": "http://127.0.0.1/mcp" },',
    '"socket": { "type": "ws", "url": "ws://127.0.0.1" } } }',
  ];

  const { found, notices } = await workspace({ '.mcp.json': lines.join('\r\n') }).find();

  expect(found).toMatchObject([{ name: 'good', entry: { env: { PORT: '80' } } }]);
  expect(notices).toEqual([
    expect.stringContaining('.mcp.json: mcpServers.good.unknown.'),
    expect.stringMatching(/untyped is skipped: .*\.mcp\.json, line 3,.*needs "type": "http"/),
    expect.stringMatching(/socket is skipped: .*line 4,.*"ws", are not supported/),
  ]);
});

test.each([
  ['{\n"mcpServers": {,}}', /line 2, is not valid JSON/],
  ['{"servers": {}}', /no "mcpServers" key/],
  ['{"mcpServers": []}', /line 1, is not valid/],
])('the file %j gives a notice when it is found, and an error when it is given', async (content, notice) => {
  const { find } = workspace({ '.mcp.json': content });

  expect((await find()).notices).toEqual([expect.stringMatching(notice)]);
  await expect(find({ given: ['.mcp.json'] })).rejects.toThrow(/\.mcp\.json, line \d/);
});

test('a missing file or broken JSON in the flag is an error', async () => {
  const { find } = workspace();

  await expect(find({ given: ['absent.json'] })).rejects.toThrow(/absent\.json, which does not exist/);
  await expect(find({ given: ['{"mcpServers":'] })).rejects.toThrow(
    'The JSON given to --mcp-config, line 1, is not valid',
  );
});

test('names are made fit for tools, and the second of two that become the same is skipped', () => {
  const { found, notices } = serversIn(running('x', 'my.db', 'my db', 'a__b_', '天气'), 'agent.md');

  expect(found.map(({ name }) => name)).toEqual(['a_b', 'my_db', expect.stringMatching(/^server-\w{8}$/)]);
  expect(notices).toEqual([expect.stringMatching(/my db in agent\.md is skipped.*my\.db/)]);
});

test('variables are stored as written, and expanded once, with their defaults', () => {
  const args = ['${SET}', '${EMPTY:-a}', '${UNSET:-}', '${UNSET}', '$SET', '${toString}'];
  const [{ entry }] = serversIn({ a: { command: '${EMPTY}x', args } }, 'agent.md').found;

  expect(entry.args).toEqual(args);
  expect(expandVariables(entry, { SET: '$& ${EMPTY}', EMPTY: '' })).toMatchObject({
    entry: { command: 'x', args: ['$& ${EMPTY}', 'a', '', '${UNSET}', '$SET', '${toString}'] },
    unset: ['UNSET', 'toString'],
  });
});
