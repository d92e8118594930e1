import { execFileSync } from 'node:child_process';
import { Repository } from '../../src/platform/checkouts/repository';
import type { CommitRange } from '../../src/platform/git/commits';
import { scratch } from './scratch';

const AS_SOMEONE = {
  GIT_AUTHOR_NAME: 'Someone',
  GIT_AUTHOR_EMAIL: 'someone@example.com',
  GIT_COMMITTER_NAME: 'Someone',
  GIT_COMMITTER_EMAIL: 'someone@example.com',
};

/** A repository with one commit of `files` on main, in a folder `repo` beside the homes of its user and of Longhaul. */
export async function project(files: Record<string, string> = { 'a.txt': 'a\n' }, init = '') {
  const outer = scratch(Object.fromEntries(Object.entries(files).map(([name, text]) => [`repo/${name}`, text])));
  const dir = outer.path('repo');
  const env = { PATH: process.env.PATH, HOME: outer.dir, GIT_CONFIG_NOSYSTEM: '1' };
  const sh = (script: string, cwd = dir) =>
    execFileSync('sh', ['-ec', script], {
      cwd,
      env: { ...env, ...AS_SOMEONE },
      encoding: 'utf8',
      stdio: 'pipe',
    }).trimEnd();
  const at = (cwd = dir) => Repository.at(cwd, { home: outer.path('longhaul'), env }, 'test');
  const head = sh(`git init -q -b main ${init}; git add -Af; git commit -qm First; git rev-parse HEAD`);
  const repository = await at();

  /** A checkout of the last commit, under the user's config as it is now. */
  async function opened(name = 'item') {
    const checkout = (await at()).checkout(name);
    await checkout.reset('HEAD');
    return checkout;
  }

  async function workOf(script: string): Promise<CommitRange> {
    const checkout = await opened(script);
    sh(script, checkout.cwd);
    return (await checkout.capture()).work;
  }

  const changed = async (work: CommitRange) => (await repository.changes(work)).map(({ path }) => path);

  return { outer, dir, env, sh, at, head, repository, opened, workOf, changed };
}
