// Copies of what npm, pnpm and pip have really installed.
import fs from 'node:fs';
import { relocatedEnvironment } from '../../../src/platform/checkouts/installs';
import { Repository } from '../../../src/platform/checkouts/repository';
import { calcSaying, contentsOf, installEditable, PIP_INSTALL, project, PYTHON_PROJECT, workspaces } from './projects';

test.each([
  ['npm', '*', 'npm install --no-audit'],
  ['pnpm', 'workspace:*', 'pnpm install'],
])(
  'the packages of %s workspaces import each other from the copy, also once it is moved',
  async (tool, version, install) => {
    const user = project(workspaces(version));
    user.sh(user.from, `${install}; git add -A; git commit -qm Lock`);
    const before = contentsOf(user.from);
    user.checkOut();
    await user.mirrorInto();
    const check = `cd tree/packages/app; ${tool} run --silent test`;

    user.write('slot/tree/packages/lib/index.js', 'module.exports = "new";');
    expect(user.sh(user.path('slot'), check)).toBe('new\nnew');

    fs.renameSync(user.path('slot'), user.path('leased'));
    await user.mirrorInto('leased');
    expect(user.sh(user.path('leased'), check)).toBe('new\nnew');
    const stale = user.sh(
      user.dir,
      `grep -rlF -e "${user.from}" -e "$PWD/slot" leased/tree --exclude-dir=.git || true`,
    );
    expect(stale).toBe('');
    expect(contentsOf(user.from)).toEqual(before);
  },
);

test.each([
  ['path', 'my repo', 'next'],
  ['finder', 'repo', 'a slot'],
])('an editable install by %s in "%s" runs the copy, also once it is moved to "%s"', async (STYLE, name, slot) => {
  const user = project(PYTHON_PROJECT, name);
  user.sh(user.from, installEditable('.venv'), { STYLE });
  const before = contentsOf(user.from);
  const first = user.checkOut();
  await user.mirrorInto();
  user.write('slot/tree/src/calc/__init__.py', calcSaying('changed'));
  expect(user.sh(first, '.venv/bin/calc')).toBe('changed');

  fs.renameSync(user.path('slot'), user.path(slot));
  await user.mirrorInto(slot);
  const to = user.path(`${slot}/tree`);
  expect(user.sh(to, '.venv/bin/calc')).toBe('changed');
  expect(user.sh(to, 'cat .venv/lib/*/site-packages/calc-*/direct_url.json')).toContain(`file://${encodeURI(to)}"`);

  user.sh(to, `.venv/bin/python ${PIP_INSTALL}`, { PACKAGE: 'extra' });
  expect(user.sh(to, '.venv/bin/extra')).toBe('changed');
  await user.mirrorInto(slot);
  expect(user.exists(`${slot}/tree/.venv/bin/extra`)).toBe(false);
  expect(contentsOf(user.from)).toEqual(before);
});

test('an environment that is a link to elsewhere is copied, and activates as the copy', async () => {
  const user = project(PYTHON_PROJECT);
  user.sh(user.from, `${installEditable(user.path('envs/calc'))}; ln -s ../envs/calc .venv`);
  const to = user.checkOut();
  await user.mirrorInto();
  user.write('slot/tree/src/calc/__init__.py', calcSaying('changed'));
  expect(user.sh(to, '. .venv/bin/activate; command -v calc; calc')).toBe(`${to}/.venv/bin/calc\nchanged`);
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
  user.sh(to, `python ${PIP_INSTALL}`, { ...added, PACKAGE: 'extra' });
  expect(user.sh(to, 'extra', added)).toBe('changed');
  expect(contentsOf(user.from)).toEqual(before);
});

/** A project that is installed in an environment outside its checkout. */
function installedOutside(STYLE: string) {
  const user = project({ ...PYTHON_PROJECT, 'src/sitecustomize.py': '' });
  const venv = user.path('env');
  user.sh(user.from, installEditable(venv), { STYLE });
  return { ...user, venv, onPath: { ...user.env, PATH: `${venv}/bin:${user.env.PATH}` } };
}

test.each(['path', 'finder'])(
  'the copy wins over an editable install by %s outside the checkout, on the PATH or named by the command',
  async (style) => {
    const user = installedOutside(style);
    const to = user.checkOut();
    user.write('slot/tree/src/calc/__init__.py', calcSaying('changed'));
    user.write('repo/src/sitecustomize.py', `open("${user.path('ran')}", "w")`);
    const command = `. ${user.venv}/bin/activate; calc`;

    const forPath = await relocatedEnvironment(user.onPath, user.from, to, []);
    const forCommand = await relocatedEnvironment(user.env, user.from, to, [], command);

    expect(user.exists('ran')).toBe(false);
    expect(user.sh(to, 'calc', { ...user.onPath, ...forPath })).toBe('changed');
    expect(user.sh(to, command, forCommand)).toBe('changed');
  },
);

test("an item gets a copy of an activated environment outside the checkout, and cannot change the user's", async () => {
  const user = installedOutside('path');
  const env = { ...user.onPath, VIRTUAL_ENV: user.venv };
  const before = contentsOf(user.venv);
  const repository = await Repository.at(user.from, { home: user.path('longhaul'), env }, 'batch');
  const inCheckout = async (name: string, script: string) => {
    const checkout = repository.checkout(name);
    await checkout.reset('HEAD');
    fs.writeFileSync(`${checkout.cwd}/src/calc/__init__.py`, calcSaying(name));
    const printed = user.sh(checkout.cwd, script, { ...env, ...(await checkout.variables(env)), PYTHONPATH: '' });
    await checkout.release();
    return printed;
  };

  expect(await inCheckout('first', 'calc; python -m pip uninstall -qy calc; test ! -e $VIRTUAL_ENV/bin/calc')).toBe(
    'first',
  );
  expect(await inCheckout('second', 'calc')).toBe('second');
  expect(contentsOf(user.venv)).toEqual(before);
});
