import fs from 'node:fs';
import { rightsOf } from '../../../src/agent/session/rights';
import { loadLayers } from '../../../src/agent/settings/layers';
import { defaultSettings, loadSettings } from '../../../src/agent/settings/settings';
import { scan } from '../../../src/engines/extensions/catalog';
import { findServers } from '../../../src/engines/mcp/config';
import { Environments } from '../../../src/platform/commands/environment';
import { machine, markdown } from '../../engines/extensions/reading/places';
import { madeUp } from '../../platform/secrets/samples';

const [USER, PROJECT, LOCAL] = [
  'home/.claude/settings.json',
  ...['json', 'local.json'].map((end) => `work/app/.claude/settings.${end}`),
];
const MANAGED = 'managed/managed-settings.json';
const json = (files: Record<string, object>) =>
  Object.fromEntries(Object.entries(files).map(([name, value]) => [name, JSON.stringify(value)]));

async function started(files: Record<string, object>, { trust = true, isHandedOver = true } = {}) {
  const disk = machine(json(files));
  const { root, userHome, managedFolder } = disk.places;
  const [home, env] = [disk.path('state'), { HOME: userHome, PATH: process.env.PATH, SHELLS: 'own', KEPT: 'own' }];
  const environments = new Environments(home, env);
  const layers = await loadLayers({ root, env, home, flags: { trust }, managedFolder });
  const notices: string[] = [];
  const environmentId = isHandedOver ? await environments.handOver() : undefined;
  const rights = await rightsOf(
    { host: { home, environments }, store: { folder: disk.path('state/s') } },
    {
      root,
      layers,
      options: { sandbox: false },
      settings: defaultSettings(),
      outputFolders: [],
      environmentId,
      runId: 'run',
    },
    (text) => notices.push(text.replaceAll(`${disk.dir}/`, '')),
  );
  const ofCommands = await environments.forCommands(rights.environmentId, {}, rights.passEnv);
  return { ...disk, environments, rights, notices, ofCommands };
}

describe('env', () => {
  const LAYERED = {
    [MANAGED]: { env: { A: 'managed' } },
    [LOCAL]: { env: { A: 'local', B: 'local' } },
    [PROJECT]: { env: { B: 'project', C: 8080, NODE_OPTIONS: '--require ./x.js' } },
    [USER]: { env: { C: 'user', D: '$HOME é', SHELLS: '' } },
  };

  test.each([true, false])(
    'the highest file wins, over an environment that was handed over (%s)',
    async (isHandedOver) => {
      const { ofCommands, notices, path } = await started(LAYERED, { isHandedOver });

      expect(ofCommands).toMatchObject({ A: 'managed', B: 'local', C: '8080', D: '$HOME é', SHELLS: '', KEPT: 'own' });
      expect(notices).toEqual([]);
      expect(fs.readdirSync(path('state/environments'))).toHaveLength(1);
    },
  );

  test("a project's waits for trust", async () => {
    const { ofCommands, notices } = await started(LAYERED, { trust: false });

    expect([ofCommands.B, ofCommands.C, ofCommands.NODE_OPTIONS]).toEqual([undefined, 'user', undefined]);
    expect(notices).toEqual([LOCAL, PROJECT].map((file) => expect.stringMatching(`^env in ${file} .*longhaul trust`)));
  });

  test('a secret in it is passed and masked, and is no part of what a session stores', async () => {
    const APP_TOKEN = madeUp('token');
    const { ofCommands, rights, environments } = await started({ [USER]: { env: { APP_TOKEN } } });

    expect(ofCommands.APP_TOKEN).toBe(APP_TOKEN);
    expect(await environments.secrets({ ...rights, roots: [] })).toContainEqual({
      form: APP_TOKEN,
      mask: '[redacted APP_TOKEN]',
    });
    expect(JSON.stringify(rights)).not.toContain(APP_TOKEN);
  });

  test('what it cannot set is named, without its value', async () => {
    const env = {
      HOME: '/x',
      BASH_ENV: 'x',
      ANTHROPIC_AUTH_TOKEN: 'x',
      PATH: '$PATH:bin',
      CLAUDE_CODE_USE_VERTEX: '1',
    };
    const { ofCommands, notices, places } = await started({ [USER]: { env } });

    expect(ofCommands).toMatchObject({ HOME: places.userHome, PATH: process.env.PATH, CLAUDE_CODE_USE_VERTEX: '1' });
    expect(notices).toEqual([
      `Longhaul ignores these keys of ${USER}: env.HOME, env.BASH_ENV, env.ANTHROPIC_AUTH_TOKEN, ` +
        'env.PATH (a value is not expanded, so write it out), env.CLAUDE_CODE_USE_VERTEX (only programs get it).',
    ]);
  });

  test.each([[{ A: 1.5 }], [{ A: null }], [{ A: ['x'] }], [{ 'A=B': 'x' }], [{ '*': 'x' }], [['A=1']]])(
    '%j stops the run, with its file and line',
    async (env) => {
      await expect(started({ [USER]: { env } })).rejects.toThrow(/settings\.json, line 1, is not valid\. env/);
    },
  );
});

test('a settings file gets one line for all its keys without effect, at any depth', async () => {
  const command = { type: 'command', command: 'true', statusMessage: 'Busy' };
  const { notices } = await started({
    [PROJECT]: { $schema: 'https://example.com/schema', permissions: { allow: ['Edit'] }, claudeMdExcludes: ['x'] },
    [USER]: {
      statusLine: { type: 'command' },
      allowManagedHooksOnly: true,
      permissions: { denny: ['Bash'] },
      sandbox: { excludedCommands: ['docker'], network: { httpProxyPort: 1 } },
      hooks: { TeammateIdle: [], Stop: [{ match: 'x', hooks: [command, command, { type: 'prompt', prompt: 'x' }] }] },
    },
  });

  expect(notices).toEqual([
    `Longhaul ignores these keys of ${USER}: statusLine, allowManagedHooksOnly, permissions.denny, ` +
      'sandbox.network.httpProxyPort, sandbox.excludedCommands, hooks.Stop of type prompt, hooks.Stop.match, ' +
      'hooks.Stop.hooks.statusMessage, hooks.TeammateIdle.',
  ]);
});

test('so does each source of MCP servers', async () => {
  const remote = { type: 'http', url: 'https://example.com', env: {}, oauth: { clientId: 'a', scopes: 'b' } };
  const { places, dir } = machine(
    json({
      'work/app/.mcp.json': { inputs: [], mcpServers: { a: { command: 'a', cwd: 'x', env: { ANY: '1' } }, remote } },
      'home/.claude.json': { numStartups: 3, mcpServers: { b: { command: 'b', disabled: true } } },
    }),
  );

  const { notices } = await findServers(places, [], ['{"mcpServers":{"c":{"command":"c","autoApprove":[]}}}']);

  expect(notices.map((text) => text.replace(`${dir}/`, '').replace('Longhaul ignores these keys of ', ''))).toEqual([
    '--mcp-config: mcpServers.c.autoApprove.',
    'work/app/.mcp.json: inputs, mcpServers.a.cwd, mcpServers.remote.env, mcpServers.remote.oauth.scopes.',
    'home/.claude.json: mcpServers.b.disabled.',
  ]);
});

test('all skills share one line, and all agents another', async () => {
  const skill = (name: string, keys = '') => [
    `home/.claude/skills/${name}/SKILL.md`,
    markdown(`license: MIT\n${keys}`),
  ];
  const hooks = 'hooks: { Stop: [{ hooks: [{ type: command, command: x, once: true }] }] }';
  const { places, dir } = machine(
    Object.fromEntries([
      skill('a', 'model: haiku'),
      skill('b', 'metadata: { acme: { requires: { env: [A], bins: [jq], config: [x] } } }'),
      skill('c', 'context: fork\nmodel: haiku\neffort: 9000'),
      ['home/.claude/agents/x.md', markdown(`name: x\ndescription: y\ncolor: red\n${hooks}`)],
    ]),
  );

  const { notices } = await scan(places);

  expect(notices.map((text) => text.replaceAll(`${dir}/home/.claude/`, '').replaceAll('/SKILL.md', ''))).toEqual([
    'Longhaul ignores these keys of skills and commands: effort (in skills/c), license (in skills/a, skills/b and 1 more), ' +
      'metadata.acme.requires.config (in skills/b), model without "context: fork" (in skills/a).',
    'Longhaul ignores these keys of agent files: color (in agents/x.md), hooks.Stop.hooks.once (in agents/x.md).',
  ]);
});

test('a setting in the wrong one of the two files is told where it belongs', async () => {
  const { notices } = await started({ [USER]: { maxBudgetUsd: 5, mcpServers: {} } });
  const { dir } = machine(json({ 'settings.json': { model: 'opus', permissions: {}, hooks: {} } }));

  expect(notices).toEqual([
    expect.stringMatching(/maxBudgetUsd \(it belongs in \S*state\/settings.json\), mcpServers \(.*\.mcp\.json\)/),
  ]);
  await expect(loadSettings(dir)).rejects.toThrow('Move permissions, hooks to ~/.claude/settings.json');
});
