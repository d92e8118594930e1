import { once } from 'node:events';
import fs from 'node:fs';
import { createServer } from 'node:net';
import { copyWorkspace } from '../../../src/platform/checkouts/workspace-copy';
import { afterTest } from '../../support/scratch';
import { contentsOf, project, workspaces } from './projects';

const STATUS = 'git status --short --branch --ignored; git log --oneline --decorate; git diff HEAD';

test("a subfolder's check runs in a copy of the whole repository, on the copy's code", async () => {
  const user = project(workspaces('*'));
  user.sh(
    user.from,
    'npm install --no-audit; mkdir dist; echo built > dist/a.js; echo new > notes; git add notes; git tag v1',
  );
  const status = user.sh(user.from, STATUS);
  const before = contentsOf(user.from);
  const { top, cwd, env } = await copyWorkspace(`${user.from}/packages/app`, user.path('copy'), user.env);
  expect(cwd).toBe(`${top}/packages/app`);
  expect(user.sh(top, STATUS, env)).toBe(status);

  fs.writeFileSync(`${top}/packages/lib/index.js`, 'module.exports = "new";');
  expect(user.sh(cwd, 'npm run --silent test', env)).toBe('new\nnew');
  user.sh(
    top,
    'git commit -qam Second; git tag -d v1; git config a.b c; git gc -q --prune=now; rm -r node_modules/*',
    env,
  );
  expect(contentsOf(user.from)).toEqual(before);
});

test('a later call gives the workspace as it is then', async () => {
  const user = project({ '.gitignore': '.env\nnode_modules\n', a: '1', 'lib/b': '1', c: '1' });
  user.sh(user.from, 'mkdir -p node_modules/x; touch node_modules/x/y; ln -s "$PWD/lib" link');
  const { top } = await copyWorkspace(user.from, user.path('copy'), user.env);
  user.sh(top, 'echo 2 > link/b; touch junk node_modules/junk; git add -A; git commit -qm Junk');
  user.sh(user.from, 'echo 3 > a; git commit -qam Second; rm c; echo secret > .env');
  await copyWorkspace(user.from, user.path('copy'), user.env);
  expect(user.sh(top, STATUS)).toBe(user.sh(user.from, STATUS));
  expect(user.sh(top, 'cat .env link/b; echo; ls node_modules')).toBe('secret\n1\nx');
});

test("Longhaul's home, sockets and huge ignored entries are left out", async () => {
  const user = project({ '.gitignore': 'data\nsmall\n', a: '' });
  for (const file of ['data/0', 'small/a', 'state/home/sessions/a'])
    user.write(`repo/${file}`, Buffer.alloc(2 ** 24, 1));
  for (let at = 1; at <= 64; at += 1) fs.linkSync(`${user.from}/data/0`, `${user.from}/data/${at}`);
  const server = createServer().listen(`${user.from}/small/s`);
  afterTest(() => server.close());
  await once(server, 'listening');
  const env = { ...user.env, LONGHAUL_HOME: `${user.from}/state/home` };
  const listing = async () => {
    const { top } = await copyWorkspace(user.from, `${env.LONGHAUL_HOME}/copy`, env);
    return Object.keys(contentsOf(top)).filter((file) => !file.startsWith('.git'));
  };
  expect(await listing()).toEqual(['a', 'small', 'small/a', 'state']);
  user.sh(user.from, 'rm data/?? data/[1-9]');
  expect(await listing()).toEqual(['a', 'data', 'data/0', 'small', 'small/a', 'state']);
});

test("git in the copy of a linked worktree with a submodule cannot change the user's repository", async () => {
  const [user, library] = [project({ a: '' }), project({ b: '' })];
  user.sh(user.from, `git submodule -q add ${library.from} lib; git commit -qm Library; git worktree add -q ../linked`);
  const root = user.path('linked');
  user.sh(root, `git submodule -q update --init; git remote add main ${user.from}; echo edit > lib/b`);
  const status = user.sh(root, STATUS);
  const before = [user.from, root].map((folder) => contentsOf(folder));
  const { top } = await copyWorkspace(root, user.path('copy'), user.env);
  expect(user.sh(top, STATUS)).toBe(status);
  expect(user.sh(`${top}/lib`, 'git rev-parse --show-toplevel')).toBe(`${top}/lib`);
  user.sh(top, 'git -C lib stash -q; git -C lib commit -q --allow-empty -m Inner; git commit -qam Outer');
  expect(() => user.sh(top, 'git push main HEAD:refs/heads/pushed')).toThrow('no-push-from-a-copy');
  expect([user.from, root].map((folder) => contentsOf(folder))).toEqual(before);
});

test.each([
  ['is in no repository', 'rm -rf .git'],
  ['its repository ignores', 'true'],
])('a folder that %s is copied alone', async (_, prepare) => {
  const user = project({
    '.gitignore': 'play\n',
    'play/a': '',
    'play/node_modules/.cache/x': '',
    'play/node_modules/b': '',
  });
  user.sh(user.from, prepare);
  const { top, cwd, env } = await copyWorkspace(`${user.from}/play`, `${user.from}/copy`, user.env);
  expect(cwd).toBe(top);
  expect(Object.keys(contentsOf(top))).toEqual(['a', 'node_modules', 'node_modules/b']);
  expect(() => user.sh(top, 'git status', env)).toThrow('not a git repository');
});

test('a repository without a commit is copied', async () => {
  const user = project({ a: '' });
  user.sh(user.from, 'rm -rf .git; git init -q');
  const { top } = await copyWorkspace(user.from, user.path('copy'), user.env);
  expect(user.sh(top, 'git status --short')).toBe('?? a');
});
