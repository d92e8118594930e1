import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Clock } from '../../../src/engines/forges/pacer';
import { Git } from '../../../src/platform/git/git';
import { afterTest, scratch } from '../../support/scratch';

/** A repository with one commit, and a home of its own. */
export function checkout(files: Record<string, string | Buffer> = { 'a.txt': 'one\n' }) {
  const [folder, home] = [scratch(files), scratch({ '.gitconfig': '[user]\nname = Test\nemail = test@example.com\n' })];
  const env = { PATH: process.env.PATH, HOME: home.dir };
  const sh = (script: string) =>
    execFileSync('sh', ['-ec', script], { cwd: folder.dir, env, encoding: 'utf8', stdio: 'pipe' }).trim();
  const base = sh('git init -qb main; git add .; git commit -qm first; git rev-parse HEAD');
  const commit = (parent: string, text: string) =>
    sh(`git checkout -q ${parent}; echo ${text} >> a.txt; git commit -qam ${text}; git rev-parse HEAD`);
  return { ...folder, home, env, sh, base, commit, git: Git.asUser(env, folder.dir) };
}

/** It never waits, and moves on by itself only when it is slept on. */
export function fakeClock(): Clock & { at: number } {
  const clock = { at: Date.now(), now: () => clock.at, sleep: async (ms: number) => (clock.at += ms) };
  return clock;
}

/** Some other server, which notes the headers that it is sent. */
export async function otherHost(answer: (path: string) => [number, string, http.OutgoingHttpHeaders?]) {
  const seen: http.IncomingHttpHeaders[] = [];
  const server = http.createServer((request, response) => {
    seen.push(request.headers);
    const [status, text, headers] = answer(request.url ?? '');
    response.writeHead(status, { ...headers, connection: 'close' }).end(text);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => once(server.close(), 'close'));
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, seen };
}
