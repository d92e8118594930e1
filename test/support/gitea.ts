// A real Gitea on loopback. It uses nothing of Jest's, so that scripts can start one too.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs/promises';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { until } from './rig/program';
import { sparePort } from './rig/spare-port';

const run = promisify(execFile);
/** Gitea refuses to run as root. */
const NOBODY = { uid: 65_534, gid: 65_534 };
const PASSWORD = 'not-a-secret-1';

/** `owner` owns each repository, `reviewer` may write to it, and `stranger` may only read it. */
export type GiteaUser = 'owner' | 'reviewer' | 'stranger';
export type Gitea = Awaited<ReturnType<typeof startGitea>>;

const settings = (root: string, port: number): string => `
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${port}
ROOT_URL = http://127.0.0.1:${port}/
DISABLE_SSH = true
OFFLINE_MODE = true
LFS_START_SERVER = true
[database]
DB_TYPE = sqlite3
PATH = ${root}/gitea.db
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Error
`;

/** Start one for a whole file, with a repository for each test, and `stop` it. */
export async function startGitea() {
  const root = await fs.realpath(await fs.mkdtemp(path.join(tmpdir(), 'longhaul-gitea-')));
  const port = await sparePort();
  const url = `http://127.0.0.1:${port}`;
  const config = path.join(root, 'app.ini');
  await fs.writeFile(config, settings(root, port));
  const isRoot = process.getuid?.() === 0;
  if (isRoot) await Promise.all([root, config].map((file) => fs.chown(file, NOBODY.uid, NOBODY.gid)));
  const env = { PATH: process.env.PATH, HOME: root, USER: isRoot ? 'nobody' : process.env.USER };
  const options = { cwd: root, env, ...(isRoot && NOBODY) };
  const flags = ['--work-path', root, '--config', config];

  await run('gitea', [...flags, 'migrate'], options);
  const account = ['--username=admin0', '--email=admin0@example.com', `--password=${PASSWORD}`];
  await run('gitea', [...flags, 'admin', 'user', 'create', '--admin', ...account], options);
  const server = spawn('gitea', [...flags, 'web'], { ...options, stdio: 'ignore' });
  const exited = once(server, 'exit');
  const kill = () => server.kill('SIGKILL');
  process.once('exit', kill);
  await until('Gitea', () =>
    fetch(`${url}/api/healthz`).then(
      ({ ok }) => ok,
      () => false,
    ),
  );

  async function request<T>(authorization: string, method: string, route: string, body?: object): Promise<T> {
    const headers = { authorization, 'content-type': 'application/json' };
    const response = await fetch(`${url}/api/v1${route}`, {
      method,
      headers,
      ...(body && { body: JSON.stringify(body) }),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${route}: ${response.status} ${text}`);
    return JSON.parse(text || 'null') as T;
  }
  const login = (user: string): string => `Basic ${btoa(`${user}:${PASSWORD}`)}`;
  async function newToken(user: string, scopes = ['all']): Promise<string> {
    const name = scopes.join();
    return (await request<{ sha1: string }>(login(user), 'POST', `/users/${user}/tokens`, { name, scopes })).sha1;
  }
  async function newUser(username: GiteaUser): Promise<string> {
    const user = { username, email: `${username}@example.com`, password: PASSWORD, must_change_password: false };
    await request(login('admin0'), 'POST', '/admin/users', user);
    return newToken(username);
  }
  const tokens = {
    owner: await newUser('owner'),
    reviewer: await newUser('reviewer'),
    stranger: await newUser('stranger'),
  };

  /** A GET, or a POST if there is a body. */
  const api = <T = unknown>(route: string, body?: object, how: { as?: GiteaUser; method?: string } = {}) =>
    request<T>(`token ${tokens[how.as ?? 'owner']}`, how.method ?? (body ? 'POST' : 'GET'), route, body);

  /** Makes `owner/NAME`, with the `HEAD` of the checkout `from` as its `main`. */
  async function createRepo(name: string, from: string, { isPrivate = false } = {}) {
    const route = `/repos/owner/${name}`;
    await api('/user/repos', { name, default_branch: 'main', private: isPrivate });
    await api(`${route}/collaborators/reviewer`, { permission: 'write' }, { method: 'PUT' });
    const urlAs = (user: GiteaUser) => `http://${user}:${tokens[user]}@127.0.0.1:${port}/owner/${name}.git`;
    await run('git', ['-C', from, 'push', '--quiet', urlAs('owner'), 'HEAD:refs/heads/main']);
    await until('the push to register', async () => !(await api<{ empty: boolean }>(route)).empty);
    return {
      url: `${url}/owner/${name}.git`,
      /** With credentials, for a push by a person. */
      urlAs,
      api: <T = unknown>(rest: string, body?: object, how?: Parameters<typeof api>[2]) =>
        api<T>(route + rest, body, how),
    };
  }

  async function stop(): Promise<void> {
    process.off('exit', kill);
    kill();
    await exited;
    await fs.rm(root, { recursive: true, force: true, maxRetries: 5 });
  }
  return { url, tokens, newToken, api, createRepo, stop };
}
