import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { mirror } from '../../../src/platform/checkouts/mirror';
import { calcSaying, contentsOf, installEditable, project, PYTHON_PROJECT, workspaces } from './projects';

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
  ['path', 'repo', 'next'],
  ['finder', 'repo', 'next'],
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

  user.sh(to, '.venv/bin/pip install -q --no-build-isolation -e .', { PACKAGE: 'extra' });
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
  expect(user.sh(to, '. .venv/bin/activate; command -v pip; calc')).toBe(`${to}/.venv/bin/pip\nchanged`);
});

async function mirrored(prepare = 'true') {
  const user = project({ '.gitignore': 'node_modules\n', 'src/a.js': 'a', 'pkg/package.json': '{}' });
  for (const name of ['a', 'b', 'c'])
    for (const file of ['index.js', 'lib/deep/x.js']) user.write(`repo/node_modules/${name}/${file}`, name);
  user.write('repo/pkg/node_modules/d/index.js', 'd');
  user.sh(user.from, prepare);
  const to = user.checkOut();
  await user.mirrorInto();
  return { ...user, to, modules: path.join(to, 'node_modules') };
}

test.each([
  ['an added file and folder', 'echo x > a/new.js; mkdir -p z/y; touch z/y/x'],
  ['a name that is not ASCII', 'touch "a/$(printf "\\303\\251\\n*")"'],
  ['a change that keeps size and time', 'printf z > a/lib/deep/x.js; touch -r b/index.js a/lib/deep/x.js'],
  ['deletions', 'rm a/lib/deep/x.js; rm -r b'],
  ['two folders that changed places', 'mv a t; mv b a; mv t b'],
  ['a file that became a folder, and the reverse', 'rm a/index.js; mkdir a/index.js; rm -r b/lib; touch b/lib'],
  ['modes', 'chmod 000 a/index.js b/lib; chmod 555 a'],
  ['the removal of it all', 'cd ..; rm -r node_modules'],
  ['a link to the original in place of a file', 'ln -sf "$FROM/src/a.js" a/index.js'],
  ['a hard link to the original', 'ln -f "$FROM/src/a.js" a/index.js'],
  ['a link to the original in place of a folder', 'rm -r a/lib; ln -s "$FROM/src" a/lib'],
  ['a link to the original in place of it all', 'cd ..; rm -r node_modules; ln -s "$FROM/node_modules" .'],
])('a later call undoes %s', async (_, damage) => {
  const { from, modules, sh, mirrorInto } = await mirrored();
  const [original, pristine] = [contentsOf(from), contentsOf(modules)];
  sh(modules, damage, { FROM: from });
  await mirrorInto();
  expect(fs.lstatSync(modules).isDirectory()).toBe(true);
  expect(contentsOf(modules)).toEqual(pristine);
  expect(contentsOf(from)).toEqual(original);
});

test('a later call leaves alone what has not changed, and no file is shared with the original', async () => {
  const { modules, sh, mirrorInto } = await mirrored();
  const untouched = () => fs.statSync(path.join(modules, 'a/lib/deep/x.js'));
  const { ctimeMs, nlink } = untouched();
  sh(modules, 'mkdir new a/new a/lib/deep/new; rm -r b');
  await mirrorInto();
  expect([untouched().ctimeMs, nlink]).toEqual([ctimeMs, 1]);
});

test('the copy follows a change to the original, and its removal', async () => {
  const { from, modules, sh, mirrorInto } = await mirrored();
  sh(from, 'cd node_modules; echo 2 > c/lib/deep/x.js; mv a t; mv b a; rm c/index.js');
  await mirrorInto();
  expect(contentsOf(modules)).toEqual(contentsOf(path.join(from, 'node_modules')));
  sh(from, 'rm -r node_modules');
  await mirrorInto('slot', ['node_modules']);
  expect(fs.existsSync(modules)).toBe(false);
});

test.each([
  ['before it kept any state', 'rm -r state; rm -r tree/node_modules/b/lib'],
  ['while it wrote its state', ': > state/state; rm -r tree/node_modules/b/lib'],
])('a call that was cut short %s is made good', async (_, damage) => {
  const user = await mirrored();
  const pristine = contentsOf(user.modules);
  user.sh(user.path('slot'), damage);
  await user.mirrorInto();
  expect(contentsOf(user.modules)).toEqual(pristine);
});

test.each([3, 30, 60])('a call that is killed at its write number %d is made good', async (write) => {
  const user = await mirrored(
    'for n in $(seq 80); do mkdir -p node_modules/.bin; echo "$PWD/$n" > node_modules/.bin/$n; done',
  );
  const pristine = contentsOf(user.modules);
  user.sh(user.modules, 'rm .bin/*');
  const request = { from: user.from, to: user.to, entries: ['node_modules'], stateFolder: user.path('slot/state') };
  const program = `
    const { writeFile } = fs.promises;
    let writes = 0;
    fs.promises.writeFile = (...args) => (++writes === ${write} ? process.kill(process.pid, 'SIGKILL') : writeFile(...args));
    require(process.argv[1]).mirror(${JSON.stringify(request)});`;
  const child = spawn(process.execPath, [
    '-e',
    program,
    path.join(__dirname, '../../../dist/src/platform/checkouts/mirror'),
  ]);
  expect(await once(child, 'exit')).toEqual([null, 'SIGKILL']);
  await mirror(request);
  expect(contentsOf(user.modules)).toEqual(pristine);
});

test('links lead into the copy if they led into the original, and otherwise where they did', async () => {
  const user = await mirrored(`
    mkdir ../sibling ../global; ln -s "$PWD/src" ../global/linked; cd node_modules
    ln -s "$OLDPWD/src" absolute; ln -s ../../repo/src roundabout; ln -s ../../global/linked linked
    ln -s ../../sibling outside; ln -s loop loop`);
  const targets = ['absolute', 'roundabout', 'linked', 'outside'].map((name) =>
    fs.realpathSync(`${user.modules}/${name}`),
  );
  expect(targets).toEqual([...Array(3).fill(`${user.to}/src`), user.path('sibling')]);
});

test("caches and pipes are left out, and a library's own text is kept", async () => {
  const { from, modules, read } = await mirrored(`
    cd node_modules; mkdir .cache .vite a/bin; touch .cache/x; mkfifo a/pipe; echo "$OLDPWD" > a/bin/cli.js`);
  expect(fs.readdirSync(modules)).toEqual(['a', 'b', 'c']);
  expect(fs.readdirSync(`${modules}/a`)).toEqual(['bin', 'index.js', 'lib']);
  expect(read('slot/tree/node_modules/a/bin/cli.js')).toBe(`${from}\n`);
});

test('an entry is skipped if its parent is missing or a link', async () => {
  const user = await mirrored();
  const original = contentsOf(user.from);
  user.sh(user.to, 'rm -r pkg');
  await user.mirrorInto();
  expect(user.exists('slot/tree/pkg')).toBe(false);
  user.sh(user.to, 'ln -s ../../repo/pkg pkg');
  await user.mirrorInto();
  expect(contentsOf(user.from)).toEqual(original);
});

test.each(['..', '.', '', '/etc', 'a/../../b'])('"%s" is refused as an entry', async (entry) => {
  const { from, to, path: at } = await mirrored();
  await expect(mirror({ from, to, entries: [entry], stateFolder: at('state') })).rejects.toThrow('not a path inside');
});
