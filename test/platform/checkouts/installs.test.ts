import fs from 'node:fs';
import { findInstalls, linksInto, relocatedEnvironment } from '../../../src/platform/checkouts/installs';
import { Repository } from '../../../src/platform/checkouts/repository';
import { calcSaying, contentsOf, installEditable, project, PYTHON_PROJECT, workspaces } from './projects';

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
  expect(await findInstalls(user.git, user.from)).toEqual(Object.keys(installs));
});

test("a submodule's installs are found", async () => {
  const [user, library] = [project({ a: '' }), project({ b: '' })];
  user.sh(
    user.from,
    `git submodule -q add ${library.from} lib; mkdir -p lib/node_modules/x; touch lib/node_modules/x/y`,
  );
  expect(await findInstalls(user.git, user.from)).toEqual(['lib/node_modules']);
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

test("an activated environment is the copy's, and is never the user's while the copy has none", async () => {
  const user = project(PYTHON_PROJECT);
  user.sh(user.from, installEditable('.venv'));
  const before = contentsOf(user.from);
  const env = { ...user.env, VIRTUAL_ENV: `${user.from}/.venv`, PATH: `${user.from}/.venv/bin:${user.env.PATH}` };
  const to = user.checkOut();
  user.write('slot/tree/src/calc/__init__.py', calcSaying('changed'));

  const bare = await relocatedEnvironment(env, user.from, to, []);
  expect(() => user.sh(to, 'calc', bare)).toThrow('not found');
  expect(() => user.sh(to, 'python3 -m pip install --dry-run -e .', bare)).toThrow('activated virtualenv');

  await user.mirrorInto();
  const added = await relocatedEnvironment(env, user.from, to, ['.venv']);
  user.sh(to, 'pip install -q --no-build-isolation -e .', { ...added, PACKAGE: 'extra' });
  expect(user.sh(to, 'extra', added)).toBe('changed');
  expect(contentsOf(user.from)).toEqual(before);
});

test.each(['path', 'finder'])('the copy wins over an editable install by %s outside the checkout', async (STYLE) => {
  const user = project({ ...PYTHON_PROJECT, 'src/sitecustomize.py': '' });
  user.sh(user.from, installEditable(user.path('env')), { STYLE });
  const env = { ...user.env, PATH: `${user.path('env/bin')}:${user.env.PATH}` };
  const to = user.checkOut();
  user.write('slot/tree/src/calc/__init__.py', calcSaying('changed'));
  user.write('repo/src/sitecustomize.py', `open("${user.path('ran')}", "w")`);
  const added = await relocatedEnvironment(env, user.from, to, []);
  expect(user.exists('ran')).toBe(false);
  expect(user.sh(to, 'calc', { ...env, ...added })).toBe('changed');
});

test('so it does if the command names that environment by its path', async () => {
  const user = project(PYTHON_PROJECT);
  user.sh(user.from, installEditable(user.path('env')));
  const to = user.checkOut();
  user.write('slot/tree/src/calc/__init__.py', calcSaying('changed'));
  const command = `. ${user.path('env')}/bin/activate; calc`;

  const added = await relocatedEnvironment(user.env, user.from, to, [], command);

  expect(user.sh(to, command, added)).toBe('changed');
});

test("an item gets a copy of an activated environment outside the checkout, and cannot change the user's", async () => {
  const user = project(PYTHON_PROJECT);
  const venv = user.path('env');
  user.sh(user.from, installEditable(venv));
  const env = { ...user.env, VIRTUAL_ENV: venv, PATH: `${venv}/bin:${user.env.PATH}` };
  const before = contentsOf(venv);
  const repository = await Repository.at(user.from, { home: user.path('longhaul'), env }, 'batch');
  const inCheckout = async (name: string, script: string) => {
    const checkout = repository.checkout(name);
    await checkout.reset('HEAD');
    fs.writeFileSync(`${checkout.cwd}/src/calc/__init__.py`, calcSaying(name));
    const printed = user.sh(checkout.cwd, script, { ...env, ...(await checkout.variables(env)), PYTHONPATH: '' });
    await checkout.release();
    return printed;
  };

  expect(await inCheckout('first', 'calc; pip uninstall -qy calc')).toBe('first');
  expect(await inCheckout('second', 'calc')).toBe('second');
  expect(contentsOf(venv)).toEqual(before);
});

test("a set-up's link to the user's install is found, and replaced by a copy", async () => {
  const user = project(workspaces('*'));
  user.sh(user.from, 'npm install --no-audit; touch .env');
  const to = user.checkOut();
  user.sh(to, `ln -s ${user.from}/node_modules ${user.from}/.env .; mkdir dist`);
  const found = await linksInto(user.from, to, ['node_modules', '.env', 'dist/']);
  expect(found).toEqual(['node_modules']);
  await user.mirrorInto('slot', found);
  expect(fs.realpathSync(`${to}/node_modules/lib`)).toBe(`${to}/packages/lib`);
  expect(await linksInto(user.from, to, found)).toEqual([]);
});

test("a set-up's copy of the user's environment is found, and one that it made itself is not", async () => {
  const user = project(PYTHON_PROJECT);
  user.sh(user.from, installEditable('.venv'));
  const [copied, made] = [user.checkOut(), user.checkOut('other')];
  user.sh(copied, `cp -a ${user.from}/.venv .`);
  user.sh(made, `${user.from}/.venv/bin/python -m venv --without-pip .venv`);
  expect(await linksInto(user.from, copied, ['.venv/'])).toEqual(['.venv']);
  expect(await linksInto(user.from, made, ['.venv/'])).toEqual([]);
  await user.mirrorInto();
  expect(await linksInto(user.from, copied, ['.venv/'])).toEqual([]);
});
