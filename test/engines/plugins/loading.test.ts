import { enforceCaps } from '../../../src/agent/settings/settings';
import { trustWorkspace } from '../../../src/agent/settings/trust';
import { trustItemsOf } from '../../../src/agent/settings/trust-scope';
import { named } from '../../../src/engines/extensions/definitions';
import { markdown } from '../extensions/reading/places';
import { hookOn, KIT, LISTING, MANIFEST, pluginMachine, under } from './support';

const agent = (name: string, keys = '') => markdown(`name: ${name}\ndescription: Helps.\n${keys}`);
const GIVEN = { pluginDir: ['../../kit'] };

describe('one plugin', () => {
  test('brings everything under its own name, and its files name each other without it', async () => {
    const disk = pluginMachine(
      under('kit', {
        ...KIT,
        'commands/git/sync.md': 'Sync.',
        'skills/audit/SKILL.md': markdown('context: fork\nagent: auditor'),
        'agents/a.md': agent('auditor', 'skills: release\ntools: Read, Agent(Explore, auditor)'),
        'agents/deep/b.md': markdown('description: Digs.', 'See ${CLAUDE_PLUGIN_ROOT}/notes.'),
        '.mcp.json': { db: { command: '${CLAUDE_PLUGIN_ROOT}/serve', args: ['${TOKEN}'] } },
      }),
    );

    const { names, skills, agents, servers, notices } = await disk.load(GIVEN);

    expect(notices).toEqual([]);
    expect(names).toEqual(['kit:audit', 'kit:git:sync', 'kit:release', 'kit:auditor', 'kit:deep:b']);
    expect(named(skills, 'audit')?.runsIn).toBe('kit:auditor');
    expect(agents[0]).toMatchObject({ skills: ['kit:release'], tools: ['Read', 'Agent(Explore, kit:auditor)'] });
    expect(agents[1].body).toBe(`See ${disk.path('kit')}/notes.`);
    const env = {
      CLAUDE_PLUGIN_ROOT: disk.path('kit'),
      CLAUDE_PLUGIN_DATA: disk.path('state/plugins/data/kit@inline'),
    };
    expect(servers).toMatchObject([
      { name: 'plugin_kit_db', entry: { command: disk.path('kit/serve'), args: ['${TOKEN}'], env } },
    ]);
  });

  test("a manifest's commands and agents replace the usual ones, and its skills, hooks and servers add to them", async () => {
    const manifest = {
      name: 'kit',
      commands: './extra/go.md',
      agents: ['./team'],
      skills: ['./more/one', './skills/release'],
      hooks: ['./hooks/hooks.json', hookOn('Stop', 'true')],
      mcpServers: { db: { command: 'serve' } },
    };
    const { names, hooks, servers, notices } = await pluginMachine(
      under('kit', {
        ...KIT,
        [MANIFEST]: manifest,
        'commands/usual.md': 'No.',
        'extra/go.md': 'Go.',
        'team/x.md': agent('x'),
        'more/one/SKILL.md': 'One.',
      }),
    ).load(GIVEN);

    expect(notices).toEqual([]);
    expect(names).toEqual(['kit:go', 'kit:one', 'kit:release', 'kit:x']);
    expect([...hooks.map(({ event }) => event), servers[0].name]).toEqual(['PreToolUse', 'Stop', 'plugin_kit_db']);
  });

  test('no path or link leads out of its folder, and a broken part costs no other', async () => {
    const disk = pluginMachine({
      ...under('kit', {
        ...KIT,
        [MANIFEST]: { name: 'kit', commands: ['../private', '/etc'], agents: './gone', lspServers: {} },
        'hooks/hooks.json': '{\n"hooks": { "Stop": 1 } }',
      }),
      ...under('private', { 'SKILL.md': 'PRIVATE', 'servers.json': { x: { command: 'x' } } }),
    });
    disk.link('kit/skills/linked', 'private');
    disk.link('kit/.mcp.json', 'private/servers.json');

    const { names, servers, notices } = await disk.load(GIVEN);

    expect([names, servers]).toEqual([['kit:release'], []]);
    expect(notices.toSorted()).toEqual([
      'Longhaul ignores these keys of kit/.claude-plugin/plugin.json: lspServers.',
      "Skipped kit/skills/linked. It leads out of its plugin's folder.",
      'Skipped part of a plugin. The path ../private leads out of kit.',
      'Skipped part of a plugin. The path .mcp.json leads out of kit.',
      'Skipped part of a plugin. The path /etc leads out of kit.',
      'Skipped part of a plugin. kit/gone does not exist.',
      expect.stringContaining('Skipped part of a plugin. kit/hooks/hooks.json, line 2, is not valid.'),
    ]);
  });

  test('its agents get no hooks, servers or looser mode', async () => {
    const keys = `permissionMode: bypassPermissions\nhooks: ${JSON.stringify(hookOn('Stop', 'true'))}`;
    const { agents, notices } = await pluginMachine(under('kit', { 'agents/a.md': agent('a', keys) })).load(GIVEN);

    expect(agents).toMatchObject([{ name: 'kit:a', hooks: undefined, permissionMode: undefined }]);
    expect(notices).toEqual(Array(2).fill(expect.stringContaining("A plugin's agent cannot have it.")));
  });

  test("its options come from the user's settings, and a secret one only from the environment", async () => {
    const userConfig = { region: { default: 'eu' }, size: { default: 1 }, token: { sensitive: true } };
    const args = ['${user_config.region}', '${user_config.size}', '${user_config.token}'];
    const configs = (options: object) => ({ pluginConfigs: { 'kit@inline': { options } } });
    const { servers, places } = await pluginMachine({
      ...under('kit', { [MANIFEST]: { name: 'kit', userConfig, mcpServers: { db: { command: 'serve', args } } } }),
      ...under('home/.claude', { 'settings.json': configs({ size: 2, token: 'SECRET' }) }),
      ...under('work/app/.claude', { 'settings.json': configs({ region: 'mars' }) }),
    }).load({ ...GIVEN, trust: true });

    expect(servers[0].entry).toMatchObject({ args: ['eu', '2', '${CLAUDE_PLUGIN_OPTION_TOKEN}'] });
    expect(JSON.stringify(places)).not.toContain('SECRET');
  });

  test('a command that has the name of a skill is named as skipped', async () => {
    const { notices } = await pluginMachine(under('kit', { ...KIT, 'commands/release.md': 'Go.' })).load(GIVEN);
    expect(notices).toEqual([expect.stringMatching(/^Skipped kit.commands.release.md.*also named kit:release/)]);
  });

  test('--plugin-dir works with --bare, must name a plugin, and is refused where the sandbox is required', async () => {
    const disk = pluginMachine({ ...under('kit', KIT), ...under('bad', { [MANIFEST]: { name: '../up' } }) });
    const wanted = { root: disk.dir, extraRoots: [], mode: 'default', isSandboxed: true, pluginDir: ['kit'] } as const;

    expect((await disk.load({ ...GIVEN, bare: true })).names).toEqual(['kit:release']);
    await expect(disk.load({ pluginDir: ['absent'] })).rejects.toThrow(/--plugin-dir: .*absent is not a folder/);
    await expect(disk.load({ pluginDir: [disk.path('bad')] })).rejects.toThrow(/line 1.*name: must be one word/);
    await expect(enforceCaps({ requireSandbox: true }, wanted)).rejects.toThrow('--plugin-dir');
  });
});

test('two plugins may have the same hook and the same skill, whose bare name then means neither', async () => {
  const disk = pluginMachine({ ...under('kit', KIT), ...under('other', { ...KIT, [MANIFEST]: { name: 'other' } }) });

  const { hooks, skills } = await disk.load({ pluginDir: [disk.path('kit'), disk.path('other')] });

  expect(hooks.map(({ variables }) => variables?.CLAUDE_PLUGIN_ROOT)).toEqual([disk.path('kit'), disk.path('other')]);
  expect(named(skills, 'release')).toBeUndefined();
});

describe("Claude Code's plugins", () => {
  function installed(user: object, project: object = {}) {
    const disk = pluginMachine({
      ...under('cache/kit', KIT),
      ...under('cache/bare', { 'a/SKILL.md': 'A.', 'skills/b/SKILL.md': 'B.' }),
      ...under('shop', { [LISTING]: { name: 'shop', plugins: [{ name: 'bare', source: './', skills: ['./a'] }] } }),
      ...under('home/.claude', { 'settings.json': { enabledPlugins: user } }),
      ...under('work/app/.claude', { 'settings.json': { enabledPlugins: project } }),
    });
    const at = (name: string, more = {}) => [{ scope: 'user', installPath: disk.path(`cache/${name}`), ...more }];
    const plugins = { 'kit@shop': at('kit'), 'bare@shop': at('bare'), 'far@shop': at('kit', { projectPath: '/far' }) };
    disk.write('home/.claude/plugins/installed_plugins.json', JSON.stringify({ version: 2, plugins }));
    disk.write(
      'home/.claude/plugins/known_marketplaces.json',
      JSON.stringify({ shop: { installLocation: disk.path('shop') } }),
    );
    return disk;
  }

  test("load if they are enabled, with what their marketplace's entry says", async () => {
    const { names, notices } = await installed({ 'kit@shop': false, 'bare@shop': true, 'far@shop': true }).load();

    expect(names).toEqual(['bare:a']);
    expect(notices).toEqual([
      expect.stringMatching(/far@shop. It is enabled, but not installed.*plugin install far@shop/),
    ]);
  });

  test("go by their id's name if neither a manifest nor an entry gives one", async () => {
    const disk = installed({ 'plain@gone': true });
    const plugins = { 'plain@gone': [{ installPath: disk.path('cache/bare') }] };
    disk.write('home/.claude/plugins/installed_plugins.json', JSON.stringify({ version: 2, plugins }));

    expect((await disk.load()).names).toEqual(['plain:b']);
  });

  test('are neither turned on nor off by a project until it is trusted', async () => {
    const disk = installed({ 'kit@shop': true }, { 'kit@shop': false, 'bare@shop': true });

    expect(await disk.load()).toMatchObject({
      names: ['kit:release'],
      notices: [expect.stringContaining('longhaul trust')],
    });
    expect((await disk.load({ trust: true })).names).toEqual(['bare:a']);
  });
});

function withOwnPlugin(kit: Record<string, string | object>) {
  const settings = {
    enabledPlugins: { 'kit@team': true },
    extraKnownMarketplaces: { team: { source: { source: 'directory', path: './tools' } } },
  };
  return pluginMachine({
    ...under('work/app/.claude', { 'settings.json': settings }),
    ...under('work/app/tools', { [LISTING]: { name: 'team', plugins: [{ name: 'kit', source: './kit' }] } }),
    ...under('work/app/tools/kit', kit),
  });
}

test("trust covers what a project's own plugin runs, and a guard that has changed is missed, not dropped", async () => {
  const disk = withOwnPlugin(KIT);
  expect(await disk.load()).toMatchObject({ names: [], hooks: [] });

  await trustWorkspace(disk.home, disk.places.root, await trustItemsOf(disk.places));
  expect(await disk.load()).toMatchObject({ names: ['kit:release'], hooks: [{ event: 'PreToolUse' }] });

  disk.write('work/app/tools/kit/hooks/guard.sh', 'echo changed\n');
  const { places, names, hooks } = await disk.load();
  expect([places.lapse?.files, names]).toEqual([['tools/kit/hooks/guard.sh'], []]);
  expect(hooks).toMatchObject([{ hasLapsed: true }]);
});

const running = (program: string) => ({
  name: 'kit',
  userConfig: { program: { default: program } },
  hooks: hookOn('Stop', 'sh "$CLAUDE_PROJECT_DIR"/check.sh; sh ${CLAUDE_PLUGIN_ROOT}/../shared.sh'),
  mcpServers: { db: { command: '${user_config.program}', args: ['serve.js'] } },
});

test.each([
  ['check.sh', 'changed'],
  ['tools/shared.sh', 'changed'],
  ['serve.js', 'changed'],
  [`tools/kit/${MANIFEST}`, JSON.stringify(running('other'))],
])("trust lapses with a change to %s, which a project's own plugin runs", async (file, text) => {
  const disk = withOwnPlugin({ [MANIFEST]: running('node') });
  for (const script of ['check.sh', 'tools/shared.sh', 'serve.js']) disk.write(`work/app/${script}`, 'true');
  await trustWorkspace(disk.home, disk.places.root, await trustItemsOf(disk.places));

  disk.write(`work/app/${file}`, text);

  expect(await disk.load()).toMatchObject({ places: { lapse: { files: [file] } }, servers: [] });
});
