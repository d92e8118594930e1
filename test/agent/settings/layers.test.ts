import fs from 'node:fs';
import { z } from 'zod';
import { type Flags, loadLayers, placesOf } from '../../../src/agent/settings/layers';
import { distrustWorkspace, trustWorkspace } from '../../../src/agent/settings/trust';
import { UserError } from '../../../src/core/errors';
import { scratch } from '../../support/scratch';

const PROJECT = 'repo/.claude/settings.json';
const EVERY_FILE = [
  'managed/managed-settings.d/20-b.json',
  'managed/managed-settings.d/10-a.json',
  'managed/managed-settings.json',
  'repo/.claude/settings.local.json',
  PROJECT,
  'home/.claude/settings.json',
];

function machine(files: Parameters<typeof scratch>[0] = Object.fromEntries(EVERY_FILE.map((file) => [file, '{}']))) {
  const disk = scratch(files);
  const home = disk.path('state');
  const load = (flags: Flags = {}, root = 'repo') =>
    loadLayers({
      root: disk.path(root),
      env: { HOME: disk.path('home') },
      home,
      flags,
      managedFolder: disk.path('managed'),
    });
  const untrusted = async (flags?: Flags) =>
    (await load(flags)).filter((one) => !one.isTrusted).map((one) => one.scope);
  return { ...disk, home, load, untrusted };
}

test('layers come highest first, each with the folder where its paths start', async () => {
  const { load, path } = machine();
  const layers = await load();
  expect(layers.map(({ scope }) => scope).join(' ')).toBe('managed managed managed flags local project user');
  expect(layers.filter(({ scope }) => scope !== 'flags').map(({ source }) => source)).toEqual(EVERY_FILE.map(path));
  expect(layers.slice(2).map(({ base }) => base)).toEqual(
    ['managed', 'repo', 'repo', 'repo', 'home/.claude'].map(path),
  );
});

test('bare skips every file but the managed ones, broken or not', async () => {
  const { load, path } = machine();
  fs.writeFileSync(path(PROJECT), '{');
  expect((await load({ bare: true })).map(({ scope }) => scope).join(' ')).toBe('managed managed managed flags');
});

test("in the home folder, the user's file is read once, as the user's", async () => {
  expect((await machine().load({}, 'home')).slice(3)).toMatchObject([
    { scope: 'flags' },
    { scope: 'user', isTrusted: true },
  ]);
});

test.each(['', ' \r\n', '\uFEFF', '\uFEFF{\r\n "novel": 1,\r\n "permissions": { "newer": [] }\r\n}\r\n'])(
  'the file %j is fine',
  async (text) => {
    expect(await machine({ [PROJECT]: text }).load()).toHaveLength(2);
  },
);

test('a file in UTF-16, as Windows PowerShell saves it, is read', async () => {
  expect(await machine({ [PROJECT]: Buffer.from('\uFEFF{}', 'utf16le') }).load()).toHaveLength(2);
});

test.each([
  ['{\r\n"permissions": {\r\n"deny": ["Bash"] ', /line 3, is not valid JSON in UTF-8: close brace expected/],
  ['{\n"a": 1,\n}', /line 3, is not valid JSON/],
  ['{\n// note\n}', /line 2, is not valid JSON/],
  [Buffer.from('{}', 'utf16le'), /line 1, is not valid JSON in UTF-8/],
  ['\n[]', /line 2, is not valid/],
  ['{ "permissions": {\n"deny": "Bash" } }', /line 2, is not valid. permissions.deny/],
  ['{ "permissions": { "deny": [\n"Edit",\n"Bash(rm"\n] } }', /line 3, .*Bash\(rm is malformed/],
  ['{ "permissions": {\n\n"defaultMode": "yolo" } }', /line 3, .*defaultMode/],
])('the file %j stops the run, naming the file and the line', async (text, expected) => {
  const { load, path } = machine({ [PROJECT]: text });
  await expect(load()).rejects.toThrow(UserError);
  await expect(load()).rejects.toThrow(path(PROJECT));
  await expect(load()).rejects.toThrow(expected);
});

test('a layer names the line for any schema, and for a missing key the line of what lacks it', async () => {
  const [, layer] = await machine({ [PROJECT]: '{ "hooks": [\n{ "type": "a" },\n{}\n] }' }).load();
  const schema = z.object({ hooks: z.array(z.object({ type: z.string() })) });
  expect(() => layer?.read(schema)).toThrow(/line 3, is not valid. hooks.1.type/);
});

test('a settings file that is not a regular file is refused, and a .claude that is no folder is passed over', async () => {
  await expect(machine({ [`${PROJECT}/x`]: '' }).load()).rejects.toThrow(/settings.json cannot be read/);
  expect(await machine({ 'repo/.claude': '' }).load()).toHaveLength(1);
});

test('a malformed flag stops the run', async () => {
  await expect(machine().load({ disallowedTools: ['Bash(rm'] })).rejects.toThrow(/flag.*Bash\(rm is malformed/);
});

test('trust lasts until it is withdrawn, and the flag for one session', async () => {
  const { untrusted, home, path } = machine();
  expect([await untrusted({ trust: true }), await untrusted()]).toEqual([[], ['local', 'project']]);
  for (const _ of ['once', 'again']) await trustWorkspace(home, path('repo'), []);
  expect(await untrusted()).toEqual([]);
  for (const _ of ['once', 'again']) await distrustWorkspace(home, path('repo'));
  expect(await untrusted()).toEqual(['local', 'project']);
});

test('trust follows a link to the folder, and does not reach into it', async () => {
  const { home, path } = machine();
  fs.symlinkSync(path('repo'), path('link'));
  await trustWorkspace(home, path('link'), []);
  const isTrusted = async (root: string) => (await placesOf({ root: path(root), env: {}, home, flags: {} })).isTrusted;
  expect([await isTrusted('repo'), await isTrusted('repo/clone')]).toEqual([true, false]);
});
