import { programForCheckouts } from '../../../src/platform/git/configured-programs';
import { findLayout } from '../../../src/platform/git/layout';
import { project } from '../../support/project';
import { startGitFromLauncher } from './launcher';

const LFS = 'git config --global filter.lfs.process "git-lfs filter-process"';
const SUBMODULE = 'git clone -q . ../sub; git -c protocol.file.allow=always submodule -q add ~/sub sub';

startGitFromLauncher();

/** Runs each script on the repository as it first was, and gives what a checkout would then run. */
async function programsAfter(scripts: string[]) {
  const { sh, dir, env } = await project();
  sh('cp .git/config ~/first-config');
  const found: (string | undefined)[] = [];
  for (const script of scripts) {
    sh(`cp ~/first-config .git/config; : > ~/.gitconfig; ${script}`);
    found.push(await programForCheckouts(await findLayout(dir, env)));
  }
  return found;
}

test('a checkout may run a program that the repository names', async () => {
  const cases = [
    ['filter.x.smudge', 'git config filter.x.smudge tool'],
    ['filter.lfs.process', 'git config filter.lfs.process tool'],
    ['merge.x.driver', 'git config merge.x.driver tool'],
    ['gpg.program', 'git config gpg.program tool; git config --global commit.gpgSign true'],
    ['gpg.ssh.defaultkeycommand', 'git config gpg.ssh.defaultKeyCommand tool; git config commit.gpgSign yes'],
    ['hook.x.command', 'git config hook.x.command tool'],
    ['include.path', 'git config include.path ../a.cfg'],
    ['lfs.customtransfer.x.path', 'git config lfs.customtransfer.x.path tool'],
    ['credential.helper', `${LFS}; git config credential.helper tool`],
    [
      'core.sshcommand',
      'git config remote.a.url a:b; git config remote.a.promisor true; git config core.sshCommand tool',
    ],
    ['filter.x.clean', `${SUBMODULE}; git -C sub config filter.x.clean tool`],
  ];

  expect(await programsAfter(cases.map(([, script]) => script))).toEqual(
    cases.map(([key]) => expect.stringContaining(`the setting ${key} of`)),
  );
});

test("the user's own programs do not count, nor those that a checkout never runs", async () => {
  const scripts = [
    'git config --global filter.x.clean tool; git config --global merge.x.driver tool',
    'git config --global gpg.program tool; git config commit.gpgSign true',
    'git config filter.lfs.process "git-lfs filter-process"; git config remote.origin.url /srv/app',
    'git config gpg.program tool; git config core.sshCommand tool; git config credential.helper tool',
    'git config diff.x.textconv tool; git config core.fsmonitor tool; git config core.hooksPath hooks',
    SUBMODULE,
  ];

  expect(await programsAfter(scripts)).toEqual(scripts.map(() => undefined));
});
