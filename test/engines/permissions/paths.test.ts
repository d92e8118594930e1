import fs from 'node:fs';
import { isReadDenied } from '../../../src/engines/permissions/path-checks';
import { call, permissionFixture, grep, read, write } from './fixture';

test('reading is free in the working roots and the stored outputs only', async () => {
  const { verdicts, path } = await permissionFixture({ flags: { addDir: ['../lib'] } });
  const files = [
    'a.txt',
    '../lib/x',
    path('home/.longhaul/sessions/s/outputs/1.txt'),
    '../outside/b.txt',
    '../repo2/x',
  ];
  expect(await verdicts(files.map(read))).toEqual(['allow', 'allow', 'allow', 'ask', 'ask']);
});

test.each(['../outside/a', 'link/b', 'link/new/c', 'link/../d', 'dangling', 'missing/../link/e'])(
  'acceptEdits does not reach outside through %s',
  async (file) => {
    const { verdicts } = await permissionFixture({
      links: { 'repo/link': 'outside', 'repo/dangling': 'outside/none' },
    });
    expect(await verdicts([write(file), write('new/fine.txt')], { mode: 'acceptEdits' })).toEqual(['ask', 'allow']);
  },
);

test('a path that cannot exist is judged all the same', async () => {
  const { verdicts } = await permissionFixture({ links: { 'repo/loop': 'repo/loop' } });
  expect(await verdicts(['loop/x', 'a.txt/x', 'a\0b', 'x'.repeat(5000)].map(read))).toEqual(Array(4).fill('allow'));
});

test('an absurdly long path or pattern is judged too', async () => {
  const { verdicts } = await permissionFixture({ user: { allow: ['Bash'], deny: ['Read(.env)'] } });
  const commands = [
    `cat ${'a/'.repeat(9000)}${'../'.repeat(9000)}.env`,
    `cat ${'a/'.repeat(9000)}`,
    `cat ${'a'.repeat(70_000)}*`,
  ];
  expect(await verdicts(commands)).toEqual(['deny', 'allow', 'allow']);
});

test.each([
  ['.env', 'deep/er/.env', true],
  ['./.env', '.ENV', true],
  ['.env', '.env.example', false],
  ['*.pem', '.keys/new\nline/a.pem', true],
  ['secrets/**', 'pkg/secrets/a', true],
  ['secrets/**', 'pkg/secrets', true],
  ['secrets/', 'secrets/a/b', true],
  ['src/keys/*', 'src/keys/a/b', true],
  ['src/keys/*', 'pkg/src/keys/a', false],
  ['**/(private)/*.ts', 'app/(private)/a.ts', true],
  ['../outside/**', '../outside/b.txt', true],
  ['~/notes.txt', '../home/notes.txt', true],
  ['/<dir>/outside', '../outside/b.txt', true],
  ['//**/*.key', '../outside/a.key', true],
  ['/a.txt', '../home/.claude/a.txt', true],
  ['/a.txt', 'a.txt', false],
])("the user's deny rule Read(%j) and the file %j: denied is %s", async (pattern, file, isDenied) => {
  const { verdict } = await permissionFixture({ user: { deny: [`Read(${pattern})`] } });
  expect((await verdict(read(file))) === 'deny').toBe(isDenied);
});

test('an allow rule for a folder holds only where it is written, and one for a name at any depth', async () => {
  const { verdicts } = await permissionFixture({ flags: { allowedTools: ['Edit(src/**) Edit(*.md),Edit(/top.txt)'] } });
  expect(await verdicts(['src/a/b', 'doc/a.md', 'top.txt'].map(write))).toEqual(Array(3).fill('allow'));
  expect(await verdicts(['pkg/src/a', 'SRC/a', 'a/top.txt', '../a.md'].map(write))).toEqual(Array(4).fill('ask'));
});

test('a relative rule starts at the workspace wherever the shell has gone, and a denial reaches added folders', async () => {
  const { verdict, path } = await permissionFixture({
    user: { deny: ['Read(conf/key)'] },
    flags: { addDir: ['../outside'] },
  });
  expect(await verdict(read('key'), { cwd: path('repo/conf') })).toBe('deny');
  expect(await verdict(read('../outside/conf/key'))).toBe('deny');
});

test('an exception lifts only earlier relative rules of its own file', async () => {
  const { verdicts } = await permissionFixture({
    user: { deny: ['Read(prod.env)'] },
    project: { deny: ['Read(*.env)', 'Read(!sample.env)', 'Read(!prod.env)', 'Read(!late.env)', 'Read(late.env)'] },
  });
  const files = ['a/sample.env', 'a.env', 'prod.env', 'late.env'];
  expect(await verdicts(files.map(read))).toEqual(['allow', 'deny', 'deny', 'deny']);
});

test('a denial needs the link or its target, and an allowance both', async () => {
  const { verdicts } = await permissionFixture({
    user: { deny: ['Read(.env)', 'Read(~/.ssh/**)'], allow: ['Read', 'Edit(src/**)'] },
    links: { 'repo/alias': 'repo/.env', 'repo/b/.env': 'repo/a.txt', 'home/.ssh': 'keys', 'repo/src': 'outside' },
  });
  const calls = [read('alias'), read('b/.env'), read('../keys/id'), write('src/b.txt')];
  expect(await verdicts(calls)).toEqual(['deny', 'deny', 'deny', 'ask']);
});

test('Read rules cover searching and deny editing, and Edit rules cover every writer', async () => {
  const { verdicts } = await permissionFixture({ user: { allow: ['Edit'], deny: ['Read(secrets/**)', 'Edit(lock)'] } });
  const calls = [grep('secrets'), write('secrets/a'), write('lock'), read('lock'), write('a.txt'), grep('.')];
  expect(await verdicts(calls)).toEqual(['deny', 'deny', 'deny', 'allow', 'allow', 'allow']);
});

test('a search drops what is denied, and one that cannot do so asks', async () => {
  const { policy, path, verdict } = await permissionFixture({
    user: { deny: ['Read(repo/src/.env)'], ask: ['Read(private/**)'] },
    root: 'home',
    files: { 'home/repo/src/.env': '' },
    links: { 'home/alias': 'home/repo' },
  });
  const dropped = (file: string, searched = '.') =>
    isReadDenied(policy, path(`home/${file}`), path(`home/${searched}`));
  const files = ['repo/src/.env', 'alias/src/.env', '.longhaul/settings.json', 'private/a', 'a.txt'];
  expect(files.map((file) => dropped(file))).toEqual([true, true, true, true, false]);
  expect(dropped('private/a', 'private')).toBe(false);
  expect(await verdict(call('Pack', { kind: 'read', paths: ['repo'], search: 'whole' }))).toBe('ask');
});

test.each(['.git/hooks/pre-commit', 'sub/.git', '.GIT/config', '.claude/settings.json', '.mcp.json', '../home/.zshrc'])(
  'nothing but the user opens %s',
  async (file) => {
    const { decide, verdict } = await permissionFixture({
      user: { allow: ['Edit', 'Write', 'Read', `Edit(${file})`] },
    });
    for (const mode of ['default', 'acceptEdits', 'auto', 'bypassPermissions'] as const) {
      expect(await decide(write(file), { mode, hookSays: 'allow' })).toMatchObject({
        behaviour: 'ask',
        mayClassify: false,
      });
    }
    expect(await verdict(read(file))).toBe('allow');
  },
);

test("other tools' configuration yields to bypassPermissions alone, and lookalikes are not protected", async () => {
  const { verdict, verdicts } = await permissionFixture({ user: { allow: ['Edit'] } });
  expect(await verdict(write('.vscode/tasks.json'))).toBe('ask');
  expect(await verdict(write('.vscode/tasks.json'), { mode: 'bypassPermissions' })).toBe('allow');
  const files = ['.gitignore', '.github/ci.yml', '.claude/worktrees/w/a', '.claude/worktrees/w/.claude/a'];
  expect(await verdicts(files.map(write))).toEqual(['allow', 'allow', 'allow', 'ask']);
});

test('a protected file is protected under its real name and under any link', async () => {
  const links = { 'home/.bashrc': 'repo/bashrc', 'repo/.claude': 'repo/conf', 'repo/hooks': 'repo/.git/hooks' };
  const { verdicts } = await permissionFixture({ user: { allow: ['Edit'] }, links });
  expect(await verdicts(['bashrc', 'conf/settings.json', 'hooks/a'].map(write))).toEqual(Array(3).fill('ask'));
});

test("Longhaul's state is closed in every mode, even inside the workspace", async () => {
  const { verdicts } = await permissionFixture({ root: 'home', user: { allow: ['Read', 'Edit'] } });
  const [own, others] = ['.longhaul/sessions/s/outputs/1.txt', '.longhaul/sessions/t/outputs/1.txt'];
  const calls = [read(own), write(own), read(others), write('.longhaul/trusted/x.json'), read('/proc/self/environ')];
  expect(await verdicts(calls, { mode: 'bypassPermissions' })).toEqual(['allow', 'deny', 'deny', 'deny', 'deny']);
});

test('the checkouts beside a hidden home are closed too', async () => {
  const { verdicts } = await permissionFixture({ root: 'home', user: { allow: ['Read', 'Edit'] } });
  const calls = [read('longhaul-checkouts/worktrees/one/a'), write('longhaul-checkouts/a'), write('longhaul/a')];
  expect(await verdicts(calls, { mode: 'bypassPermissions' })).toEqual(['deny', 'deny', 'allow']);
});

test.each(['.longhaul', 'longhaul-checkouts'])(
  "a session's own worktree in %s is an ordinary workspace, and its neighbour is not",
  async (own) => {
    const { verdicts } = await permissionFixture({ root: `home/${own}/worktrees/one` });
    const calls = [write('a.txt'), 'grep -r x .', write('.git'), read('../two/a.txt')];
    expect(await verdicts(calls, { mode: 'acceptEdits' })).toEqual(['allow', 'allow', 'ask', 'deny']);
  },
);

test('settings can block everything outside the working roots', async () => {
  const project = { blockReadsOutsideWorkingDirectories: true, blockWritesOutsideWorkingDirectories: true };
  const { verdicts } = await permissionFixture({ project });
  const calls = [read('../outside/b.txt'), 'echo a > ../outside/c', 'echo a >c 2>/dev/null'];
  expect(await verdicts(calls, { mode: 'bypassPermissions' })).toEqual(['deny', 'deny', 'allow']);
});

test('a policy does not change when its files do', async () => {
  const { verdict, path } = await permissionFixture({ user: { deny: ['Read(a.txt)'] } });
  fs.rmSync(path('home/.claude'), { recursive: true });
  expect(await verdict(read('a.txt'))).toBe('deny');
});
