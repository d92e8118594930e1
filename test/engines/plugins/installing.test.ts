import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { PluginInstaller } from '../../../src/engines/plugins/installer';
import { marketplaceSourceOf } from '../../../src/engines/plugins/marketplace';
import { PluginStore } from '../../../src/engines/plugins/plugin-store';
import { GarbageCollector } from '../../../src/features/gc/garbage-collector';
import { LONGHAUL, Program } from '../../support/rig/program';
import { KIT, LISTING, pluginMachine, under } from './support';

function commit(cwd: string): string {
  const script =
    'git init -q && git add -A && git -c user.name=t -c user.email=t@example.com commit -qm x && git rev-parse HEAD';
  return execFileSync('sh', ['-c', script], { cwd }).toString().trim();
}

function shop(plugins: object[] = [{ name: 'kit', source: './kit' }], files = {}) {
  const disk = pluginMachine({
    ...under('shop', { [LISTING]: { name: 'shop', plugins } }),
    ...under('shop/kit', KIT),
    ...files,
  });
  const env = { PATH: process.env.PATH, HOME: disk.path('home'), LONGHAUL_HOME: disk.home };
  const notices: string[] = [];
  const installer = new PluginInstaller(new PluginStore(disk.home), env, disk.path('none'), (text) =>
    notices.push(text),
  );
  return {
    ...disk,
    env,
    notices,
    installer,
    add: async (source = 'shop') => installer.addMarketplace(marketplaceSourceOf(source, disk.dir)),
    async install(name: string) {
      const copy = await installer.copy(await installer.find(name));
      await installer.keep(copy);
      return copy;
    },
  };
}

test('installing shows what will run and pins the commit, and an update shows what has changed', async () => {
  const disk = shop();
  const first = commit(disk.path('shop'));
  const plugin = async (...args: string[]) =>
    (await new Program(process.execPath, [LONGHAUL, 'plugin', ...args], { cwd: disk.dir, env: disk.env }).ended).stdout;
  await disk.add(`file://${disk.path('shop')}`);

  expect(await plugin('install', 'kit')).toMatch(
    new RegExp(`1 skill.*1 hook.*PreToolUse.*guard\\.sh.*at commit ${first}`, 's'),
  );
  const [before] = (await disk.load()).places.plugins ?? [];
  disk.write('shop/kit/hooks/guard.sh', 'exit 2\n');
  const second = commit(disk.path('shop'));
  await disk.add(`file://${disk.path('shop')}`);
  expect(JSON.parse(await plugin('list', '--output-format', 'json'))).toEqual([
    { id: 'kit@shop', version: '1.0.0', commit: first, folder: before.root },
  ]);

  expect(await plugin('update', 'kit')).toMatch(new RegExp(`-exit 0\n\\+exit 2.*${second}`, 's'));
  await plugin('uninstall', 'kit');
  expect((await disk.load()).names).toEqual([]);
  expect(fs.readFileSync(`${before.root}/hooks/guard.sh`, 'utf8')).toBe('exit 0\n');
});

test('a plugin with a repository of its own comes at the commit that its entry names', async () => {
  const disk = shop([], under('own/sub', KIT));
  const sha = commit(disk.path('own'));
  disk.write('own/sub/skills/later/SKILL.md', 'Later.');
  commit(disk.path('own'));
  const source = { source: 'git-subdir', url: disk.path('own'), path: 'sub', sha };
  disk.write(`shop/${LISTING}`, JSON.stringify({ name: 'shop', plugins: [{ name: 'kit', source }] }));
  await disk.add();

  expect((await disk.install('kit@shop')).commit).toBe(sha);
  expect((await disk.load()).names).toEqual(['kit:release']);
});

test('nothing is copied from outside the marketplace, and a link to a sibling becomes a copy', async () => {
  const plugins = [
    { name: 'kit', source: './kit' },
    { name: 'up', source: '../private' },
    { name: 'linked', source: './out' },
    { name: 'packed', source: { source: 'npm', package: 'x' } },
    { name: '../name', source: './kit' },
  ];
  const disk = shop(plugins, { 'private/SKILL.md': 'PRIVATE', 'shop/common/SKILL.md': 'Shared.' });
  disk.link('shop/out', 'private');
  disk.link('shop/kit/skills/out', 'private');
  disk.link('shop/kit/skills/common', 'shop/common');
  disk.link('shop/kit/top', 'shop');

  expect((await disk.add()).notices).toEqual([expect.stringContaining('Skipped ../name. Entry 5')]);
  await disk.install('kit');

  expect((await disk.load()).names).toEqual(['kit:common', 'kit:release']);
  expect(disk.notices).toEqual(['kit/skills/out', 'kit/top'].map((link) => expect.stringContaining(`link ${link}:`)));
  for (const name of ['up', 'linked']) await expect(disk.install(name)).rejects.toThrow('leads out of');
  await expect(disk.install('packed')).rejects.toThrow('only from folders and git repositories');
  expect(fs.readdirSync(disk.installer.store.copies)).toHaveLength(1);
});

test('a marketplace cannot take the name of another, and its plugins go with it', async () => {
  const disk = shop(undefined, under('other', { [LISTING]: { name: 'shop', plugins: [] } }));
  await disk.add();
  await disk.install('kit');

  await expect(disk.add('other')).rejects.toThrow('There already is a marketplace shop');
  await expect(disk.add('shop/kit')).rejects.toThrow('is no marketplace');
  expect(await disk.installer.removeMarketplace('shop')).toEqual(['kit@shop']);
  expect([(await disk.load()).names, disk.exists(`shop/${LISTING}`)]).toEqual([[], true]);
});

test.each([
  ['acme/tools', { url: 'https://github.com/acme/tools.git' }],
  ['acme/tools@v2', { url: 'https://github.com/acme/tools.git', ref: 'v2' }],
  ['git@example.com:acme/tools.git#next', { url: 'git@example.com:acme/tools.git', ref: 'next' }],
])('the source %s is a repository', (written, source) => {
  expect(marketplaceSourceOf(written, '/nowhere')).toEqual(source);
});

test('gc removes the copy of a plugin only some time after it was replaced', async () => {
  const disk = shop();
  await disk.add();
  const [old, recent, current] = [await disk.install('kit'), await disk.install('kit'), await disk.install('kit')];
  for (const { folder } of [old, current]) fs.utimesSync(folder, 0, 0);

  const nothingRuns = { running: async () => ({ sessionIds: [], environmentIds: [] }), runningAmong: async () => [] };
  await new GarbageCollector(disk.env, false).sweepSessions(nothingRuns);

  expect([old, recent, current].map(({ folder }) => fs.existsSync(folder))).toEqual([false, true, true]);
});
