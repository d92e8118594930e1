import fs from 'node:fs';
import { findInstalls, linksInto, relocatedEnvironment } from '../../../src/platform/checkouts/installs';
import { relocateCommand } from '../../../src/platform/checkouts/relocation';
import { scratch } from '../../support/scratch';
import { makeVenv, project, PYTHON_PROJECT, workspaces } from './projects';

test('installs are found, ignored or not, and build output and new work are not', async () => {
  const user = project({
    '.gitignore': 'dist\nbuild\n*.so\n*.egg-info\n_version.py\n.pnp.*\n.yarn/cache\nvendor\n',
    '.yarn/releases/yarn.cjs': '',
    'php/composer.json': '',
    'c/main.c': '',
    'src/calc/a.py': '',
  });
  const installs = {
    '.pnp.cjs': '',
    '.yarn/cache': '/a.zip',
    conda: '/conda-meta/history',
    env: '/pyvenv.cfg',
    'new/package/node_modules': '/a/index.js',
    node_modules: '/a/node_modules/b/index.js',
    'php/vendor': '/autoload.php',
    'src/calc.egg-info': '/PKG-INFO',
    'src/calc/_fast.cpython-311-darwin.so': '',
    'src/calc/_version.py': '',
  };
  const others = ['dist/node_modules/a', 'new/build/x.abi3.so', 'c/vendor/z.c', 'c/lib.so', 'new/version.py'];
  for (const file of [...Object.entries(installs).map((parts) => parts.join('')), ...others])
    user.write(`repo/${file}`, '');
  user.write('repo/env/.gitignore', '*');
  expect(await findInstalls(user.git)).toEqual(Object.keys(installs));
});

test("a submodule's installs are found", async () => {
  const [user, library] = [project({ a: '' }), project({ b: '' })];
  user.sh(
    user.from,
    `git submodule -q add ${library.from} lib; mkdir -p lib/node_modules/x; touch lib/node_modules/x/y`,
  );
  expect(await findInstalls(user.git)).toEqual(['lib/node_modules']);
});

test('variables lead into the copy, but for files that only the original has', async () => {
  const user = project({ 'tools/x': '', 'app.ini': '' });
  user.write('repo/key.pem', '');
  const [from, to] = [user.from, user.checkOut()];
  const env = {
    PATH: `${from}/node_modules/.bin:${from}-other/bin:/usr/bin`,
    NODE_OPTIONS: `--require ${from}/.pnp.cjs --import file://${from}/tools/x`,
    PYTHONPATH: from,
    SETTINGS: `${from}/app.ini`,
    KEY: `${from}/key.pem`,
    ELSEWHERE: `/mnt${from}`,
    LONGHAUL_HOME: `${from}/.longhaul`,
  };
  expect(await relocatedEnvironment(env, from, to, ['.pnp.cjs'])).toEqual({
    PATH: `${to}/node_modules/.bin:${from}-other/bin:/usr/bin`,
    NODE_OPTIONS: `--require ${to}/.pnp.cjs --import file://${to}/tools/x`,
    PYTHONPATH: to,
    SETTINGS: `${to}/app.ini`,
  });
});

test("a set-up's link to the user's install is found, and replaced by a copy", async () => {
  const user = project(workspaces('*'));
  user.sh(user.from, 'mkdir node_modules; ln -s ../packages/lib node_modules; touch .env');
  const to = user.checkOut();
  user.sh(to, `ln -s ${user.from}/node_modules ${user.from}/.env .; mkdir dist`);
  const found = await linksInto(user.from, to, ['node_modules', '.env', 'dist']);
  expect(found).toEqual(['node_modules']);
  await user.mirrorInto('slot', found);
  expect(fs.realpathSync(`${to}/node_modules/lib`)).toBe(`${to}/packages/lib`);
  expect(await linksInto(user.from, to, found)).toEqual([]);
});

test("a set-up's copy of the user's environment is found, and one that it made itself is not", async () => {
  const user = project(PYTHON_PROJECT);
  user.sh(user.from, makeVenv('.venv'));
  const [copied, made] = [user.checkOut(), user.checkOut('other')];
  user.sh(copied, `cp -a ${user.from}/.venv .`);
  user.sh(made, `${user.from}/.venv/bin/python -m venv --without-pip .venv`);
  expect(await linksInto(user.from, copied, ['.venv'])).toEqual(['.venv']);
  expect(await linksInto(user.from, made, ['.venv'])).toEqual([]);
  await user.mirrorInto();
  expect(await linksInto(user.from, copied, ['.venv'])).toEqual([]);
});

test('a command leads into the copy wherever it named the original, also by way of the home or a link', async () => {
  const { path: at } = scratch({ 'repo/a': '' });
  fs.symlinkSync('repo', at('link'));
  const places = { from: at('repo'), to: '/copy', home: at('') };
  const command = `cd ${at('repo')}; cat ~/repo/a ${at('link/a')} ${at('repo-other')} > ${at('repo/out')}`;

  expect(await relocateCommand(command, places)).toBe(`cd /copy; cat /copy/a /copy/a ${at('repo-other')} > /copy/out`);
  expect(await relocateCommand(command, places, (rest) => rest !== '/out')).toContain(`> ${at('repo/out')}`);
});
