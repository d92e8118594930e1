import { until } from '../../support/scratch';
import { machine, onLinux } from './confined';

const COMMIT = 'echo more >> a.txt && git commit -qam more';
const TAMPERING = [
  'git config core.fsmonitor x',
  'h=$(git rev-parse --git-path hooks); mkdir -p "$h" && echo x > "$h/pre-push"',
  'mv .git moved',
  'mv "$(git rev-parse --git-dir)" "$(git rev-parse --git-dir)-moved"',
];

onLinux('in the sandbox, git', () => {
  test('commits, branches, stashes and cleans, but its config and hooks are read-only and stay its own', async () => {
    const m = machine();
    const { possible, run } = await m.confine();
    const work = [
      COMMIT,
      'git switch -c topic',
      'touch new && git stash -u && git stash pop',
      'git clean -fd',
      'git gc',
    ];

    expect(await possible(...work, ...TAMPERING)).toEqual(work);
    expect((await run('echo ../elsewhere > .git/commondir')).output).toContain('The sandbox undid a change');
    expect(m.sh('git rev-parse --git-common-dir')).toBe('.git');
  });

  test('cannot be given a hooks folder that it lacks', async () => {
    const m = machine();
    m.sh('rm -rf .git/hooks');

    expect(await (await m.confine()).possible(COMMIT, ...TAMPERING)).toEqual([COMMIT]);
    await until('the placeholder to go', () => !m.exists('repo/.git/hooks'));
  });

  test('keeps hooks and included config read-only when they are in the checkout', async () => {
    const m = machine({ 'repo/tools/hooks/x': '', 'repo/shared.conf': '[a]\nb = c\n' });
    m.sh('git config core.hooksPath tools/hooks; git config include.path ../shared.conf');
    const { possible } = await m.confine();

    expect(await possible(COMMIT, ...TAMPERING, 'echo >> shared.conf', 'mv tools moved')).toEqual([COMMIT]);
  });

  test('commits from a subfolder of the repository, where it finds no .git and cannot leave one', async () => {
    const m = machine({ 'repo/app/a.txt': '' });
    const { possible, run } = await m.confine({ root: m.path('repo/app') });

    expect(await possible(COMMIT, ...TAMPERING, 'touch ../new', 'test -e .git')).toEqual([COMMIT]);
    expect((await run('git init')).output).toContain('The sandbox undid a change');
    expect(m.exists('repo/app/.git')).toBe(false);
  });

  test('commits in a linked worktree, which cannot be pointed elsewhere', async () => {
    const m = machine();
    m.sh('git config extensions.worktreeConfig true; git worktree add ../one; git worktree add ../two');
    const { possible } = await m.confine({ root: m.path('one') });
    const pointers = [
      '.git',
      ...['one/commondir', 'one/config.worktree', 'two/commondir'].map((name) => `../repo/.git/worktrees/${name}`),
    ];

    expect(
      await possible(COMMIT, ...TAMPERING, ...pointers.map((file) => `echo >> ${file}`), 'touch ../repo/new'),
    ).toEqual([COMMIT]);
  });

  test('protects submodules and nested repositories in the same way', async () => {
    const m = machine();
    m.sh(
      'git clone -q . ../origin; git -c protocol.file.allow=always submodule add ../origin libs/one; git clone -q . nested',
    );
    const { possible } = await m.confine();

    for (const folder of ['libs/one', 'nested']) {
      const scripts = [COMMIT, ...TAMPERING, 'mv "$PWD" "$PWD-moved"'].map((script) => `cd ${folder}; ${script}`);
      expect(await possible(...scripts)).toEqual([scripts[0]]);
    }
  });

  test("lets Husky 8 write its script, which the user's git never sees", async () => {
    const m = machine({ 'repo/.husky/pre-commit': '' });
    m.sh('git config core.hooksPath .husky');
    const { possible } = await m.confine();

    expect(await possible('touch .husky/_/husky.sh', 'echo >> .husky/pre-commit')).toEqual(['touch .husky/_/husky.sh']);
    expect(m.exists('repo/.husky/_/husky.sh')).toBe(false);
  });

  test('can start a project in an empty folder, but leave no settings there', async () => {
    const m = machine();
    m.sh('mkdir ../new');
    const { run } = await m.confine({ root: m.path('new') });

    expect(await run('ls -A; git init -q && git commit -q --allow-empty -m first')).toMatchObject({
      code: 0,
      output: '',
    });
    await run('echo {} > .mcp.json');
    expect(m.exists('new/.mcp.json')).toBe(false);
  });

  test('cannot make a repository of a root that is none, but can of a subfolder', async () => {
    const m = machine({ 'plain/x': '' });
    const { possible } = await m.confine({ root: m.path('plain') });

    expect(await possible('git init', 'git init sub')).toEqual(['git init sub']);
    await until('the placeholders to go', () => m.list('plain').join() === 'sub,x');
  });
});
