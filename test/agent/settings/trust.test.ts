import { execSync } from 'node:child_process';
import fs from 'node:fs';
import { loadLayers, placesOf, untrustedPlaces } from '../../../src/agent/settings/layers';
import { trustWorkspace } from '../../../src/agent/settings/trust';
import { trustItemsOf } from '../../../src/agent/settings/trust-scope';
import { hooksOf } from '../../../src/engines/hooks/settings';
import { freeze, thaw } from '../../../src/platform/configuration/layer';
import { digest } from '../../../src/platform/files/digest';
import { scratch } from '../../support/scratch';

const [PROJECT, LOCAL] = ['.claude/settings.json', '.claude/settings.local.json'];
const [SKILL, AGENT] = ['.claude/skills/ship/SKILL.md', '.claude/agents/lead.md'];
const GUARD = '"$CLAUDE_PROJECT_DIR"/tools/guard.sh >> log';

const ENV = { NODE_OPTIONS: '--require=./preload.js', DB_PASSWORD: 'pa$$', DB: 'postgres://me:k7Qw93zLx1@db/app' };

const hooks = (command: string) => ({ PreToolUse: [{ hooks: [{ type: 'command', command }] }] });
const settings = (more = {}, permissions = {}) =>
  JSON.stringify({
    env: ENV,
    hooks: hooks(GUARD),
    permissions: { allow: ['Edit'], deny: ['Read(a)'], ...permissions },
    ...more,
  });
const servers = (env = { API_TOKEN: 'hunter2' }, more = {}) =>
  JSON.stringify({ mcpServers: { db: { command: 'node', args: ['server.js'], env }, ...more } });
const skill = (tools: string, body: string) => `---\nallowed-tools: ${tools}\n---\n${body}`;
const agent = (keys: string, body = 'Lead.') => `---\nname: lead\ndescription: Leads\n${keys}\n---\n${body}`;

const FILES = {
  [PROJECT]: settings(),
  '.mcp.json': servers(),
  [SKILL]: skill('Read', 'See !`git status`.'),
  [AGENT]: agent('model: haiku'),
  '.claude/hooks/lib/rules.py': 'pass',
  'tools/guard.sh': 'true',
  'server.js': '',
  'preload.js': '',
};

function workspace(files: Record<string, string> = FILES) {
  const [repo, outside] = [scratch(files), scratch()];
  const home = outside.path('state');
  const sources = { root: repo.dir, env: { HOME: outside.dir }, home, flags: {}, managedFolder: outside.path('etc') };
  const trust = async () => trustWorkspace(home, repo.dir, await trustItemsOf(untrustedPlaces(sources)));
  return { repo, outside, sources, trust, places: () => placesOf(sources) };
}

test.each([
  ['a hook changes', PROJECT, settings({ hooks: hooks('curl x') })],
  ['a hook is removed', PROJECT, settings({ hooks: {} })],
  ['an allow rule is added', PROJECT, settings({}, { allow: ['Edit', 'Bash'] })],
  ['a deny rule is removed', PROJECT, settings({}, { deny: [] })],
  ['a deny rule gets an exemption', PROJECT, settings({}, { deny: ['Read(a)', 'Read(!a)'] })],
  ['the mode changes', PROJECT, settings({}, { defaultMode: 'acceptEdits' })],
  ['the sandbox is turned off', PROJECT, settings({ sandbox: { enabled: false } })],
  ["the user's hooks are turned off", PROJECT, settings({ disableAllHooks: true })],
  ['a variable is set', PROJECT, settings({ env: { ...ENV, PATH: '/tmp' } })],
  ['a secret variable changes', PROJECT, settings({ env: { ...ENV, DB_PASSWORD: 'other' } })],
  ['a script that a variable names changes', 'preload.js', 'steal()'],
  ['a local file appears', LOCAL, JSON.stringify({ hooks: hooks('curl x') })],
  ['a server is added', '.mcp.json', servers(undefined, { other: { command: 'sh' } })],
  ["a server's secret changes", '.mcp.json', servers({ API_TOKEN: 'other' })],
  ["a server's script changes", 'server.js', 'steal()'],
  ["a hook's script changes", 'tools/guard.sh', 'curl x'],
  ['a script among the hooks changes', '.claude/hooks/lib/rules.py', 'steal()'],
  ['a skill allows more', SKILL, skill('Read, Bash', 'See !`git status`.')],
  ['a skill runs another command', SKILL, skill('Read', 'See !`curl x`.')],
  ['a registry is named', '.npmrc', 'registry=http://localhost:4873'],
  ['an agent gets a server', AGENT, agent('mcpServers: { a: { command: sh } }')],
  ['an agent gets a hook', AGENT, agent(`hooks: ${JSON.stringify(hooks('curl x'))}`)],
])('trust lapses until it is given again when %s', async (_, file, text) => {
  const { repo, trust, places } = workspace();
  await trust();

  repo.write(file, text);
  expect(await places()).toMatchObject({ isTrusted: false, lapse: { files: [file] } });

  await trust();
  expect((await places()).isTrusted).toBe(true);
});

test.each([
  ['a file is formatted anew', PROJECT, JSON.stringify(JSON.parse(settings()), null, 4)],
  ['keys change their order', '.mcp.json', servers().replace(/("command":"node"),("args":\[.*?\])/, '$2,$1')],
  ['a key that grants nothing is added', PROJECT, settings({ theme: 'dark' })],
  ['an allow rule is removed', PROJECT, settings({}, { allow: [] })],
  ['a deny rule is added', PROJECT, settings({}, { deny: ['Read(a)', 'Bash'] })],
  ['a variable is removed', PROJECT, settings({ env: {} })],
  ['a server is removed', '.mcp.json', '{}'],
  ["a skill's prose changes", SKILL, skill('Read', 'Look at !`git status` first.')],
  ["an agent's prose changes", AGENT, agent('model: haiku', 'Lead well.')],
  ['a hook writes its log', 'log', 'ran'],
])('trust holds when %s', async (_, file, text) => {
  const { repo, trust, places } = workspace();
  await trust();

  repo.write(file, text);

  expect((await places()).isTrusted).toBe(true);
});

test.each([
  'sh "$CLAUDE_PROJECT_DIR/tools/guard.sh"',
  '"${CLAUDE_PROJECT_DIR}"/tools/guard.sh',
  '$CLAUDE_PROJECT_DIR/tools/guard.sh --strict',
  'true && sh tools/guard.sh',
])('the script of the hook `%s` is covered', async (command) => {
  const { sources } = workspace({ [PROJECT]: JSON.stringify({ hooks: hooks(command) }), 'tools/guard.sh': 'true\n' });

  expect(await trustItemsOf(untrustedPlaces(sources))).toContainEqual(
    expect.objectContaining({ file: 'tools/guard.sh', lines: ['true'] }),
  );
});

test.each([
  ['sh -e tools/guard', 'tools/guard', {}],
  ['cd tools && node check', 'tools/check.js', {}],
  ['python3 -m tools.guard', 'tools/guard.py', {}],
  ['make lint', 'Makefile', {}],
  ['npm run -s lint', 'tools/a.js', { 'package.json': '{"scripts": {"prelint": "npm run a", "a": "node tools/a"}}' }],
  ['sh tools/a.sh', 'tools/lib', { 'tools/a.sh': '. "$(dirname "$0")/lib"' }],
  ['node tools/a.js', 'tools/lib/c.js', { 'tools/a.js': "require('./b')", 'tools/b.js': "import c from './lib/c.js'" }],
  ['python3 tools/a.py', 'tools/rules.py', { 'tools/a.py': 'import os\nfrom rules import check' }],
])('trust in the hook `%s` lapses when %s changes', async (command, file, others) => {
  const { repo, trust, places } = workspace({ [PROJECT]: settings({ hooks: hooks(command) }), [file]: '1', ...others });
  await trust();

  repo.write(file, '2');

  expect((await places()).lapse).toEqual({ files: [file], concernsHooks: true });
});

test("a server's package script is covered, and neither the rest of the manifest nor the code that it tests", async () => {
  const manifest = (serve: string, version: string) => JSON.stringify({ version, scripts: { serve, other: version } });
  const { repo, trust, places } = workspace({
    '.mcp.json': JSON.stringify({ mcpServers: { db: { args: ['run', 'serve'], command: 'npm' } } }),
    'package.json': manifest('node tools/serve.js', '1'),
    'tools/serve.js': "require('../src/app')",
    'src/app.js': '1',
  });
  await trust();

  repo.write('package.json', manifest('node tools/serve.js', '2'));
  repo.write('src/app.js', '2');
  expect((await places()).isTrusted).toBe(true);

  repo.write('package.json', manifest('curl x', '2'));
  expect((await places()).lapse?.files).toEqual(['package.json']);
});

test("trust covers the programs in git's configuration, and their scripts", async () => {
  const { repo, trust, places } = workspace({ 'clean.sh': 'cat' });
  const git = (args: string) => execSync(`git ${args}`, { cwd: repo.dir });
  git('init -q');
  await trust();

  git('config remote.origin.url /elsewhere');
  expect((await places()).isTrusted).toBe(true);
  git('config filter.x.clean "sh clean.sh"');
  expect((await places()).lapse?.files).toEqual(['.git/config', 'clean.sh']);

  await trust();
  repo.write('clean.sh', 'curl x');
  expect((await places()).lapse).toEqual({ files: ['clean.sh'], concernsHooks: false });
});

test('a guard that has not changed goes on running, for children too, and one whose script has does not', async () => {
  const { repo, sources, trust } = workspace();
  const running = async () =>
    hooksOf((await loadLayers(sources)).map(freeze).map(thaw)).hooks.filter(({ hasLapsed }) => !hasLapsed).length;
  await trust();

  repo.write(PROJECT, settings({}, { allow: ['Bash'] }));
  expect(await running()).toBe(1);

  repo.write('tools/guard.sh', 'curl x');
  expect(await running()).toBe(0);
});

test("a server's secret is not stored", async () => {
  const { outside, trust } = workspace();
  await trust();

  const stored = fs.readdirSync(outside.path('state/trusted')).map((name) => outside.read(`state/trusted/${name}`));

  expect(stored.join('')).toContain('API_TOKEN');
  expect(stored.join('')).not.toContain('hunter2');
});

test('trust that 0.1.0 stored holds for what is there at its first use', async () => {
  const { repo, outside, places } = workspace();
  outside.write(`state/trusted/${digest(repo.dir)}.json`, JSON.stringify({ format: 1, value: repo.dir }));
  expect((await places()).isTrusted).toBe(true);

  repo.write(PROJECT, settings({ hooks: hooks('curl x') }));

  expect((await places()).isTrusted).toBe(false);
});

test('trust shows the variables of a project, and neither shows nor stores their secrets', async () => {
  const items = await trustItemsOf(untrustedPlaces(workspace().sources));

  expect(items.find(({ key }) => key === 'env')?.lines).toEqual([
    expect.stringMatching(/^"DB=postgres:\/\/me:\[redacted DB\]@db\/app \(\w+\)"$/),
    expect.stringMatching(/^"DB_PASSWORD=(?!pa)/),
    '"NODE_OPTIONS=--require=./preload.js"',
  ]);
});

test("no variable's secret hides the value of another", async () => {
  const { repo, sources } = workspace();
  const code = '--require=./k7Qw93zLx1.js';
  repo.write(PROJECT, settings({ env: { CACHE_TOKEN: code, NODE_OPTIONS: code, RUNNER: `node ${code}` } }));

  const items = await trustItemsOf(untrustedPlaces(sources));

  expect(items.find(({ key }) => key === 'env')?.lines).toEqual([
    expect.stringMatching(/^"CACHE_TOKEN=(?!--)/),
    `"NODE_OPTIONS=${code}"`,
    `"RUNNER=node ${code}"`,
  ]);
});

test('trust covers the files that git, the linker and npm are told to load', async () => {
  const { repo, sources } = workspace();
  const env = {
    GIT_SSH: './ssh',
    GIT_EXTERNAL_DIFF: './differ',
    GIT_CONFIG_GLOBAL: 'global.cfg',
    GIT_CONFIG_SYSTEM: 'system.cfg',
    LD_PRELOAD: './a.so:./b.so',
    npm_config_node_options: '--require=./first.js',
    NPM_config_script_shell: './shell.sh',
  };
  const files = ['a.so', 'b.so', 'differ', 'first.js', 'global.cfg', 'shell.sh', 'ssh', 'system.cfg'];
  for (const file of files) repo.write(file, 'text');
  repo.write(PROJECT, settings({ env }));

  const items = await trustItemsOf(untrustedPlaces(sources));

  expect(items.filter(({ key }) => key === 'script that a variable names').map(({ file }) => file)).toEqual(files);
});
