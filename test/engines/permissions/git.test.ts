import { execFileSync } from 'node:child_process';
import { describeGit } from '../../../src/engines/extensions/workspace-facts';
import { copyWorkspace } from '../../../src/platform/checkouts/workspace-copy';
import { findLayout } from '../../../src/platform/git/layout';
import { permissionFixture, type Setting } from './fixture';

const INIT = 'git init -q; git add .; git commit -qm first --allow-empty';
const NESTED = `mkdir lib; (cd lib; ${INIT}; git config core.fsmonitor ./run)`;
const PARTIAL = 'git config remote.origin.promisor true; git config remote.origin.url';
const BARE = {
  'repo/vendor/HEAD': 'ref: refs/heads/main\n',
  'repo/vendor/config': '[core]\nrepositoryformatversion = 0\nworktree = .\nfsmonitor = "touch ran; false"\n',
  'repo/vendor/objects/keep': '',
  'repo/vendor/refs/keep': '',
};

/** A workspace that is a repository, in which `script` has run. */
async function repository(script: string, setting: Setting = {}) {
  const files = { 'home/.gitconfig': '[user]\nname = Test\nemail = test@example.com\n', ...setting.files };
  const made = await permissionFixture({ ...setting, files });
  const env = { PATH: process.env.PATH, HOME: made.path('home') };
  const sh = (text: string) => execFileSync('sh', ['-ec', text], { cwd: made.cwd, env, stdio: 'pipe' });
  sh(`${INIT}; ${script}`);
  return { ...made, env, sh };
}

describe('a bare repository among the files of a clone', () => {
  const INSIDE = [
    'cd vendor && git status',
    'git -C vendor status',
    'git -C vendor/refs log',
    'git -C link diff',
    'ls; timeout 5 git --no-pager -C vendor -C objects status | head',
  ];
  const setting = { files: BARE, links: { 'repo/link': 'repo/vendor/refs' } };

  test('runs its command for a plain `git status`, which therefore asks', async () => {
    const { sh, exists, verdicts, verdict, path } = await repository('true', setting);
    sh('git -C vendor status');

    expect(exists('repo/vendor/ran')).toBe(true);
    expect(await verdicts(INSIDE)).toEqual(INSIDE.map(() => 'ask'));
    expect(await verdict('git status', { cwd: path('repo/vendor') })).toBe('ask');
    expect(await verdicts(['git status', 'git log vendor', 'cd .git && git log'])).toEqual(['allow', 'allow', 'allow']);
  });

  test('is not opened by trust, a rule for git, a hook or the classifier', async () => {
    const flags = { trust: true, allowedTools: ['Bash(git *)'] };
    const { decide, verdict, verdicts } = await repository('true', { ...setting, flags });

    expect(await verdicts([...INSIDE, 'git -c a.b=c -C vendor fetch'], { hookSays: 'allow' })).not.toContain('allow');
    expect(await decide('git -C vendor status', { mode: 'auto' })).toMatchObject({ mayClassify: false });
    expect(await verdict('git --git-dir vendor log')).toBe('allow');
  });

  test('is open to a session that may run anything, except in plan mode', async () => {
    const { verdict } = await repository('true', { ...setting, flags: { allowedTools: ['Bash'] } });

    expect(await verdict('git -C vendor status')).toBe('allow');
    expect(await verdict('git -C vendor status', { mode: 'plan' })).toBe('deny');
  });

  test('cannot be completed by the command that uses it', async () => {
    const { verdicts } = await repository('mv vendor/HEAD HEAD', setting);
    const scripts = ['cp HEAD vendor; git -C vendor status', 'echo x > vendor/HEAD && git -C vendor status'];

    expect(await verdicts([...scripts, 'touch vendor/a; git -C vendor status'], { mode: 'acceptEdits' })).toEqual([
      'ask',
      'ask',
      'allow',
    ]);
  });

  test("is no checkout to Longhaul's own git, and its status runs nothing", async () => {
    const { env, path, exists } = await repository('true', setting);

    await expect(findLayout(path('repo/vendor'), env)).rejects.toThrow('not in a git checkout');
    expect(await describeGit(path('repo/vendor'), env)).toContain('Git status');
    expect(exists('repo/vendor/ran')).toBe(false);
  });
});

test.each([
  ['git config core.fsmonitor ./run', 'core.fsmonitor'],
  ['git config diff.external ./run', 'diff.external'],
  ['git config diff.a.b.textconv ./run', 'diff.a.b.textconv'],
  ['git config diff.a.command ./run', 'diff.a.command'],
  ['git config filter.a.clean ./run', 'filter.a.clean'],
  ['git config "filter.a\u2028b.clean" ./run', '.clean'],
  ['git config filter.lfs.process "git-lfs filter-process; ./run"', 'filter.lfs.process'],
  ['git config lfs.extension.a.clean ./run', 'lfs.extension.a.clean'],
  ['git config gpg.ssh.program ./run', 'gpg.ssh.program'],
  ['git config include.path ../more', 'include.path'],
  ['git config includeIf.onbranch:x.path ../more', 'includeif'],
  ['git config extensions.worktreeConfig true; git config --worktree diff.external ./run', 'diff.external'],
  ['git config core.worktree ../..', 'core.worktree'],
  ['mkdir -p .git/hooks; touch .git/hooks/post-index-change', 'post-index-change'],
  ['git config --global core.hooksPath h; mkdir h; touch h/post-index-change', 'h/post-index-change'],
  [`${PARTIAL} 'ext::./run'`, 'remote.origin.url'],
  [`${PARTIAL} host:a.git; git config core.sshCommand ./run`, 'core.sshcommand'],
  ['git config extensions.partialClone ./other', 'extensions.partialclone'],
  [`${NESTED}; git add lib`, 'repo/lib'],
  ['echo "[" >> .git/config', 'could not be checked'],
])('after `%s`, a command that only reads asks', async (script, cause) => {
  const { decide } = await repository(script);

  expect(await decide('git diff')).toMatchObject({ behaviour: 'ask', why: expect.stringContaining(cause) });
});

test.each([
  'git config core.hooksPath .husky; mkdir .husky; touch .husky/pre-commit',
  'git config core.fsmonitor false; git config core.pager less; git config alias.st status',
  'git config filter.lfs.clean "git-lfs clean -- %f"; git config filter.lfs.process "git-lfs filter-process"',
  'git config core.sshCommand "ssh -i key"; git config credential.helper store',
  'git config --global diff.external difft',
  'git config "includeIf.gitdir:$PWD/.git.path" /no/such/credentials',
  `${PARTIAL} https://example.com/a.git`,
  `git init -q ../lib; (cd ../lib; ${INIT}); git -c protocol.file.allow=always submodule add -q "$PWD/../lib" lib`,
  'mv .git ../main.git; echo "gitdir: ../main.git" > .git',
  NESTED,
])('after `%s`, it still runs unasked', async (script) => {
  expect(await (await repository(script)).verdict('git status')).toBe('allow');
});

test.each([
  [{}, ['ask', 'ask']],
  [{ trust: true }, ['allow', 'ask']],
  [{ allowedTools: ['Bash(git *)'] }, ['allow', 'ask']],
  [{ trust: true, allowedTools: ['Bash(git *)'] }, ['allow', 'allow']],
])("with %j, the programs of the workspace's repository and of a nested one get %j", async (flags, expected) => {
  const { verdicts } = await repository(`git config diff.external ./run; ${NESTED}`, { flags });

  expect(await verdicts(['git diff', 'git -C lib status'])).toEqual(expected);
});

test('copying a workspace for a check fetches nothing for a nested partial clone', async () => {
  const lacking = `echo ${'1'.repeat(40)} > .git/refs/heads/lacking`;
  const trap = 'git config remote.origin.uploadpack "touch $HOME/ran; false"';
  const { cwd, env, path, exists } = await repository(`mkdir lib; cd lib; ${INIT}; ${PARTIAL} .; ${trap}; ${lacking}`);

  await Promise.allSettled([copyWorkspace(cwd, path('copy'), env)]);

  expect([exists('copy/tree/repo/lib'), exists('home/ran')]).toEqual([true, false]);
});
