import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { howToInstall, linkInCache, obtainBubblewrap } from '../../../src/platform/programs/bubblewrap';
import { scratch } from '../../support/scratch';

const CACHED = 'state/cache/bubblewrap/bin/bwrap';

/** Installs a program that, like the real one, runs only with the library beside it. */
const PACKAGE_MANAGER = `
  echo "$*" >> "$HOME/installs"
  while [ "$1" != --prefix ]; do shift; done
  /bin/mkdir -p "$2/bin" "$2/lib" && /bin/cp "$HOME/release/bwrap" "$2/bin" && echo 'echo released' > "$2/lib/cap"`;

function machine(programs: Record<string, string>) {
  const folder = scratch();
  for (const [name, script] of Object.entries({ 'release/bwrap': '. "${0%/*}/../lib/cap"', ...programs })) {
    folder.write(name, `#!/bin/sh\n${script}\n`);
    fs.chmodSync(folder.path(name), 0o755);
  }
  const PATH = `${folder.path('project/bin')}:${folder.path('bin')}`;
  const env = { HOME: folder.dir, LONGHAUL_HOME: folder.path('state'), PATH };
  return { folder, env, obtain: () => obtainBubblewrap(env, [folder.path('project')]) };
}

test('the one on PATH comes before the cache, unless a command could have written it', async () => {
  const { folder, obtain } = machine({ 'project/bin/bwrap': '', 'bin/bwrap': '', [CACHED]: '' });
  expect(await obtain()).toBe(folder.path('bin/bwrap'));

  fs.rmSync(folder.path('bin/bwrap'));
  fs.symlinkSync(folder.path('project/bin/bwrap'), folder.path('bin/bwrap'));
  expect(await obtain()).toBe(folder.path(CACHED));
});

test("a caller with another PATH finds the user's by its link, unless a command of its own could write it", async () => {
  const { folder, env, obtain } = machine({ 'tools/bwrap': '', 'bin/micromamba': PACKAGE_MANAGER });
  await linkInCache(folder.path('tools/bwrap'), env);
  expect(await obtain()).toBe(folder.path('tools/bwrap'));

  expect(await obtainBubblewrap(env, [folder.path('tools')])).toBe(folder.path(CACHED));
  expect(execFileSync(folder.path(CACHED), { encoding: 'utf8' })).toBe('released\n');
});

test('callers at once install it once, with its libraries, by no tool that a command could have written', async () => {
  const { folder, obtain } = machine({ 'bin/micromamba': PACKAGE_MANAGER, 'project/bin/micromamba': 'exit 1' });

  expect(await Promise.all([obtain(), obtain()])).toEqual([folder.path(CACHED), folder.path(CACHED)]);

  expect(folder.lines('installs')).toHaveLength(1);
  expect(execFileSync(folder.path(CACHED), { encoding: 'utf8' })).toBe('released\n');
});

test('when every source fails, the error says why each did and how to install it', async () => {
  const { obtain } = machine({ 'bin/micromamba': 'echo the channel is offline >&2; exit 1' });

  await expect(obtain()).rejects.toMatchObject({
    name: 'UserError',
    message: expect.stringMatching(/the channel is offline.*no `conda` on PATH.*no `apt-get` on PATH.*Install /s),
  });
});

test.each([
  ['ID=linuxmint\nID_LIKE="ubuntu debian"', 'apt install'],
  ['ID="rocky"\nID_LIKE="rhel centos fedora"', 'dnf install'],
  ['NAME="not debian"\nID=arch', 'pacman -S'],
  ['ID="opensuse-leap"', 'zypper install'],
  ['', "your system's"],
])('the cure for %j is %s', (osRelease, cure) => {
  expect(howToInstall(osRelease)).toContain(cure);
});
