import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { mirror } from '../../../src/platform/checkouts/mirror';
import { scratch } from '../../support/scratch';
import { contentsOf } from './projects';

/** Two installs in `repo`, and their copies in `slot/tree`. */
async function mirrored(prepare?: string) {
  const folder = scratch({ 'repo/src/a.js': 'a', 'repo/pkg/node_modules/d/index.js': 'd' });
  for (const name of ['a', 'b', 'c'])
    for (const file of ['index.js', 'lib/deep/x.js']) folder.write(`repo/node_modules/${name}/${file}`, name);
  for (const file of ['src/a.js', 'pkg/package.json']) folder.write(`slot/tree/${file}`, '');
  const [from, to] = [folder.path('repo'), folder.path('slot/tree')];
  const sh = (cwd: string, script: string) =>
    execFileSync('sh', ['-ec', script], { cwd, env: { PATH: process.env.PATH, FROM: from } });
  const request = { from, to, entries: ['node_modules', 'pkg/node_modules'], stateFolder: folder.path('slot/state') };
  if (prepare) sh(from, prepare);
  await mirror(request);
  return { ...folder, from, to, sh, request, modules: path.join(to, 'node_modules'), again: () => mirror(request) };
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
  const { from, modules, sh, again } = await mirrored();
  const [original, pristine] = [contentsOf(from), contentsOf(modules)];
  sh(modules, damage);
  await again();
  expect(fs.lstatSync(modules).isDirectory()).toBe(true);
  expect(contentsOf(modules)).toEqual(pristine);
  expect(contentsOf(from)).toEqual(original);
});

test('a later call leaves alone what has not changed, and no file is shared with the original', async () => {
  const { modules, sh, again } = await mirrored();
  const untouched = () => fs.statSync(path.join(modules, 'a/lib/deep/x.js'));
  const { ctimeMs, nlink } = untouched();
  sh(modules, 'mkdir new a/new a/lib/deep/new; rm -r b');
  await again();
  expect([untouched().ctimeMs, nlink]).toEqual([ctimeMs, 1]);
});

test('the copy follows a change to the original, and its removal', async () => {
  const { from, modules, sh, again } = await mirrored();
  sh(from, 'cd node_modules; echo 2 > c/lib/deep/x.js; mv a t; mv b a; rm c/index.js');
  await again();
  expect(contentsOf(modules)).toEqual(contentsOf(path.join(from, 'node_modules')));
  sh(from, 'rm -r node_modules');
  await again();
  expect(fs.existsSync(modules)).toBe(false);
});

test.each([
  ['before it kept any state', 'rm -r state; rm -r tree/node_modules/b/lib'],
  ['while it wrote its state', ': > state/state; rm -r tree/node_modules/b/lib'],
])('a call that was cut short %s is made good', async (_, damage) => {
  const user = await mirrored();
  const pristine = contentsOf(user.modules);
  user.sh(user.path('slot'), damage);
  await user.again();
  expect(contentsOf(user.modules)).toEqual(pristine);
});

test.each([3, 30, 60])('a call that is killed at its write number %d is made good', async (write) => {
  const user = await mirrored(
    'mkdir node_modules/.bin; for n in $(seq 80); do echo "$PWD/$n" > node_modules/.bin/$n; done',
  );
  const pristine = contentsOf(user.modules);
  user.sh(user.modules, 'rm .bin/*');
  const program = `
    const { writeFile } = fs.promises;
    let writes = 0;
    fs.promises.writeFile = (...args) => (++writes === ${write} ? process.kill(process.pid, 'SIGKILL') : writeFile(...args));
    require(process.argv[1]).mirror(${JSON.stringify(user.request)});`;
  const child = spawn(process.execPath, [
    '-e',
    program,
    path.join(__dirname, '../../../dist/src/platform/checkouts/mirror'),
  ]);
  expect(await once(child, 'exit')).toEqual([null, 'SIGKILL']);
  await user.again();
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
  await user.again();
  expect(user.exists('slot/tree/pkg')).toBe(false);
  user.sh(user.to, 'ln -s ../../repo/pkg pkg');
  await user.again();
  expect(contentsOf(user.from)).toEqual(original);
});

test('an entry that is not inside the original is refused', async () => {
  const { request } = await mirrored();
  for (const entry of ['..', '.', '', '/etc', 'a/../../b'])
    await expect(mirror({ ...request, entries: [entry] })).rejects.toThrow('not a path inside');
});
