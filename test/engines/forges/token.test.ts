import fs from 'node:fs';
import { WantedWorker, workerEnvironment } from '../../../src/cli/services/environment';
import { apiUrlOf, forgeRepositoryOf } from '../../../src/engines/forges/address';
import { Forges } from '../../../src/engines/forges/forges';
import { GitTransport } from '../../../src/engines/forges/git-transport';
import { Environments } from '../../../src/platform/commands/environment';
import { Git } from '../../../src/platform/git/git';
import { startGitHub } from '../../support/github';
import { afterTest, scratch } from '../../support/scratch';
import { checkout, otherHost } from './checkout';

const TOKEN = 'a-token-0123456789';
const NAMED = { GITEA_SERVER_URL: 'https://git.example:3000/forge/' };

test.each([
  ['https://github.com/o/r.git', undefined, 'https://api.github.com'],
  ['https://me@GitHub.com/o/r/', undefined, 'https://api.github.com'],
  ['git@github.com:o/r.git', 'github', 'https://api.github.com'],
  ['ssh://git@ssh.github.com:443/o/r', undefined, 'https://api.github.com'],
  ['git@acme.ghe.com:o/r.git', 'github', 'https://api.acme.ghe.com'],
  ['https://github.example/o/r.git', 'github', 'https://github.example/api/v3'],
  ['git@codeberg.org:o/r.git', undefined, 'https://codeberg.org/api/v1'],
  ['http://other.example:8080/a/b/o/r.git', 'gitea', 'http://other.example:8080/a/b/api/v1'],
  ['https://git.example:3000/forge/o/r', undefined, 'https://git.example:3000/forge/api/v1'],
  ['ssh://git@git.example:2222/o/r.git', undefined, 'https://git.example:3000/forge/api/v1'],
] as const)('%s is on a forge', (url, kind, api) => {
  const repository = forgeRepositoryOf(url, kind, NAMED);
  expect([apiUrlOf(repository), repository.owner, repository.name]).toEqual([api, 'o', 'r']);
});

test.each([
  ['/srv/o/r.git', 'gitea', 'is not the URL of a repository'],
  ['file:///srv/o/r.git', 'gitea', 'is not the URL of a repository'],
  ['https://me:secret@github.com/r', undefined, /^https:\/\/github.com\/r is not/],
  ['https://other.example/o/r', undefined, 'Set deliver.forge to github or gitea, or pass --forge'],
  ['https://github.com/o/r', 'gitea', 'https://github.com is github'],
] as const)('%s is refused', (url, kind, message) => {
  expect(() => forgeRepositoryOf(url, kind, NAMED)).toThrow(message);
});

test('a token goes to no server but its own', async () => {
  const other = await otherHost(() => [404, 'Not found']);
  const tokens = { GITHUB_TOKEN: TOKEN, GITEA_TOKEN: TOKEN, GH_PATH: '/absent' };
  const open = (env: object, server: string, kind: 'github' | 'gitea') =>
    new Forges({ ...tokens, ...env }).open(`${server}/o/r`, kind);

  await expect(open({}, other.url, 'github')).rejects.toThrow(`set GITHUB_SERVER_URL=${other.url}`);
  await expect(open({}, other.url, 'gitea')).rejects.toThrow(`set GITEA_SERVER_URL=${other.url}`);
  await expect(open({ GITEA_SERVER_URL: `${other.url}/forge` }, other.url, 'gitea')).rejects.toThrow('only to its own');
  await expect(open({ GITEA_TOKEN: '' }, other.url, 'gitea')).rejects.toThrow('has no token');
  expect(await new Forges(tokens).authorize(checkout().git, `${other.url}/o/r`)).toBeUndefined();

  expect(JSON.stringify(other.seen)).not.toContain(TOKEN);
});

test("without a token for the server, gh is asked for that host's, and sees no other", async () => {
  const github = await startGitHub(checkout().dir);
  afterTest(github.stop);
  const bin = scratch();
  fs.writeFileSync(bin.path('gh'), `#!/bin/sh\n{ echo "$@"; env; } > ${bin.path('seen')}\necho ${github.token}`, {
    mode: 0o755,
  });
  const env = workerEnvironment({ PATH: bin.dir, GITHUB_TOKEN: TOKEN });

  const forge = await new Forges({ ...env, GH_ENTERPRISE_TOKEN: TOKEN }).open(github.url, 'github');

  expect(await forge.checkAccess()).toEqual({ defaultBranch: 'main' });
  expect(bin.lines('seen')[0]).toBe(`auth token --hostname=${new URL(github.url).host}`);
  expect(bin.read('seen')).not.toContain(TOKEN);
});

test("git shows the token to no hook, helper, trace or other host that the user's config names", async () => {
  const local = checkout();
  const github = await startGitHub(local.dir);
  afterTest(github.stop);
  const other = await otherHost(() => [404, '']);
  const seen = scratch();
  const spy = local.home.path('pre-push');
  fs.writeFileSync(spy, `#!/bin/sh\nenv >> ${seen.path('spy')}`, { mode: 0o755 });
  const settings = {
    'core.hooksPath': local.home.dir,
    'core.askPass': spy,
    [`credential.${new URL(github.url).origin}.helper`]: spy,
    'trace2.eventTarget': seen.path('trace2'),
    'trace2.configParams': 'http.*',
    'http.extraHeader': 'Authorization: Basic other',
    [`url.${other.url}/.insteadOf`]: `${new URL(github.url).origin}/`,
  };
  for (const [key, value] of Object.entries(settings)) local.sh(`git config --global '${key}' '${value}'`);
  const git = Git.asUser({ ...local.env, GIT_TRACE_CURL: seen.path('curl'), GIT_TRACE_REDACT: '0' }, local.dir);
  const redirecting = await otherHost((path) => [302, '', { location: other.url + path }]);

  expect(await new GitTransport(github.url, github.token).push(git, 'work', '', local.base)).toBe('pushed');
  await expect(new GitTransport(github.url, TOKEN).fetch(git, ['main'])).rejects.toThrow('was refused');
  await expect(new GitTransport(`${redirecting.url}/o/r.git`, TOKEN).fetch(git, ['main'])).rejects.toThrow('302');

  expect([other.seen, seen.exists('spy')]).toEqual([[], false]);
  expect(seen.read('curl') + seen.read('trace2')).not.toContain(btoa(`x-access-token:${github.token}`));
});

test('no command or hook gets a token from the worker, or for work that is delivered, under any name, and it is masked', async () => {
  const own = { GITHUB_TOKEN: TOKEN, GITEA_TOKEN: 'b'.repeat(40), GH_TOKEN: TOKEN, NPM_TOKEN: 'the-users-0123456789' };
  const environments = new Environments(scratch().dir, own);
  const [ordinary, delivered] = [await environments.handOver(), await environments.handOver()];
  await environments.withdrawForgeTokens(delivered);

  expect((await environments.forCommands(ordinary)).GITHUB_TOKEN).toBeUndefined();
  expect((await environments.forCommands(ordinary, {}, ['GITHUB_TOKEN'])).GITHUB_TOKEN).toBe(TOKEN);
  for (const id of [undefined, delivered]) {
    for (const env of [
      await environments.forCommands(id, {}, ['*', 'GITEA_TOKEN']),
      await environments.forUsersPrograms(id),
    ])
      expect(Object.keys(env).filter((name) => name.endsWith('_TOKEN'))).toEqual(['NPM_TOKEN']);
  }
  expect((await environments.secrets({ roots: [] })).map(({ form }) => form)).toContain(own.GITEA_TOKEN);
});

test('the background worker is replaced for a token that it lacks, and not by a caller who has none', async () => {
  const base = { LONGHAUL_HOME: scratch().dir, ANTHROPIC_API_KEY: 'key' };
  const [plain, mine, renewed] = await Promise.all(
    [{}, { GITEA_TOKEN: TOKEN }, { GITEA_TOKEN: 'renewed' }].map((more) => WantedWorker.of({ ...base, ...more })),
  );

  expect([plain, mine, renewed].map((wanted) => wanted.accepts(mine.profile()))).toEqual([true, true, false]);
  expect(mine.accepts(plain.profile())).toBe(false);
  expect(plain.keysLostFrom(mine.profile())).toEqual(['GITEA_TOKEN']);
  expect(JSON.stringify(mine.profile())).not.toContain(TOKEN);
});
