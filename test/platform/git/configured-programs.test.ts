import { programForCheckouts } from '../../../src/platform/git/configured-programs';
import { project } from '../../support/project';

const LFS = 'git config --global filter.lfs.process "git-lfs filter-process"';
const SUBMODULE = 'git clone -q . ../sub; git -c protocol.file.allow=always submodule -q add ~/sub sub';

async function programAfter(script: string) {
  const { sh, at } = await project();
  sh(script);
  return programForCheckouts((await at()).layout);
}

test.each([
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
])('a checkout may run what the repository has in %s', async (key, script) => {
  expect(await programAfter(script)).toContain(`the setting ${key} of`);
});

test.each([
  'git config --global filter.x.clean tool; git config --global merge.x.driver tool',
  'git config --global gpg.program tool; git config commit.gpgSign true',
  'git config filter.lfs.process "git-lfs filter-process"; git config remote.origin.url /srv/app',
  'git config gpg.program tool; git config core.sshCommand tool; git config credential.helper tool',
  'git config diff.x.textconv tool; git config core.fsmonitor tool; git config core.hooksPath hooks',
  SUBMODULE,
])('a checkout runs no program of the repository after `%s`', async (script) => {
  expect(await programAfter(script)).toBeUndefined();
});
