import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import type { BatchHandle } from '../../../src/client/run-handle';
import type { BatchStatus } from '../../../src/core/batch-api';
import { succeeds } from '../../../src/core/errors';
import { project } from '../../support/project';
import { bash, text, wait } from '../../support/rig/script';
import { latch } from '../../support/runtime';
import { scratch, until } from '../../support/scratch';
import { itemOf, like, useRuntimeWithGitea } from './batches';

const { gitea, runtime } = useRuntimeWithGitea();

const JOB = { prompt: 'Work on «{{item}}».', branch: 'result', allowedTools: ['Bash'], sandbox: false, lessons: false };
const PATIENCE_MS = 45_000;

const when = (batch: BatchHandle, what: string, holds: (status: BatchStatus) => unknown) =>
  until(
    what,
    () => batch.status().then((status) => Boolean(holds(status)) && status),
    PATIENCE_MS,
  ) as Promise<BatchStatus>;

test('three private repositories each get their pull request through, and a fourth fails alone', async () => {
  const { rig } = runtime;
  const home = await project({ 'web/state': 'old\n' });
  const create = (name: string) => gitea.createRepo(name, home.dir, { isPrivate: true });
  const [red, reviewed, moved] = await Promise.all([create('red'), create('reviewed'), create('moved')]);
  const missing = `${gitea.url}/owner/missing.git`;
  const seen = scratch();
  const hook = { hooks: [{ type: 'command', command: `{ env; cat; echo; } >> ${seen.path('hook')}` }] };
  fs.mkdirSync(`${rig.dir}/.claude`, { recursive: true });
  fs.writeFileSync(`${rig.dir}/.claude/settings.json`, JSON.stringify({ hooks: { Notification: [hook] } }));
  const commands = {
    'Work on': `env >> ${seen.path('command')}; echo new > web/state`,
    'lint wants a header': 'touch web/header',
    'Explain this': 'touch web/why',
    'conflict markers': 'echo new and theirs > web/state',
  };
  rig.model.play(({ body }) => {
    const last = JSON.stringify(body.messages.at(-1));
    const [, command] = Object.entries(commands).findLast(([words]) => last.includes(words)) ?? [];
    return [command && !last.includes('tool_result') ? bash(command) : text('Done.')];
  });
  const job = {
    ...JOB,
    repos: [red.url, missing, reviewed.url, moved.url],
    items: ['web'],
    verify: 'grep -q new {{item}}/state',
    concurrency: 2,
    passEnv: ['*'],
    deliver: { forge: 'gitea', follow: '10m', pollEvery: '1s' },
  };
  seen.write('job.json', JSON.stringify(job));
  const { ended } = rig.longhaul(['batch', seen.path('job.json'), '--batch-id', 'three', '--output-format', 'json']);
  const pullIn = (repo: typeof red) =>
    until('a pull request', async () => (await repo.api<{ head: { sha: string } }[]>('/pulls'))[0], PATIENCE_MS);
  const [{ head }] = await Promise.all([pullIn(red), pullIn(reviewed), pullIn(moved)]);

  await red.api(`/statuses/${head.sha}`, { state: 'failure', context: 'ci', description: 'lint wants a header' });
  await reviewed.api('/pulls/1/reviews', { event: 'REQUEST_CHANGES', body: 'Explain this.' }, { as: 'reviewer' });
  home.sh(`echo theirs > web/state; git commit -qam Moved; git push -q ${moved.urlAs('reviewer')} HEAD:main`);
  for (const repo of [red, reviewed, moved]) {
    await until('a reply', async () => (await repo.api<unknown[]>('/issues/1/comments')).length > 0, PATIENCE_MS);
    await until('the merge', () => succeeds(repo.api('/pulls/1/merge', { Do: 'merge' })), PATIENCE_MS);
  }

  const { code, stdout } = await ended;
  const result = JSON.parse(stdout);
  expect([code, result.counts.merged, result.problem]).toEqual([1, 3, like(/missing.git: .*not found/s)]);
  expect(result.repos.map(({ is_error: isError }) => isError)).toEqual([false, true, false, false]);
  expect(result.items.map(({ repo }) => repo)).toEqual([red.url, reviewed.url, moved.url]);
  expect(result.pull_requests).toMatchObject([red, reviewed, moved].map(({ url }) => ({ repo: url, state: 'merged' })));
  expect(result.total_cost_usd).toBeCloseTo(
    result.repos.reduce((sum, one) => sum + one.cost_usd, 0),
    10,
  );
  const filesIn = async (repo: typeof red) =>
    (await repo.api<{ name: string }[]>('/contents/web')).map(({ name }) => name);
  expect([await filesIn(red), await filesIn(reviewed)]).toEqual([
    ['header', 'state'],
    ['state', 'why'],
  ]);
  expect(atob((await moved.api<{ content: string }>('/contents/web/state')).content)).toBe('new and theirs\n');

  expect(seen.read('hook').match(/batch_end/g)).toHaveLength(1);
  const stored = execFileSync('sh', ['-c', 'find . -type f -exec cat {} +'], { cwd: rig.dir, maxBuffer: 2 ** 30 });
  const shown = rig.model.requests.map((request) => request.shown).join();
  for (const place of [stored, shown, seen.read('hook'), seen.read('command'), stdout]) {
    expect(place.includes(gitea.tokens.owner)).toBe(false);
    expect(place.includes(btoa(`x-access-token:${gitea.tokens.owner}`))).toBe(false);
  }
}, 120_000);

test('the one id bounds, steers, cancels and retries the work in all repositories', async () => {
  const { rig } = runtime;
  const home = await project({ 'a.txt': '' });
  const repos = ['one', 'two', 'late'].map((name) => home.outer.path(`${name}.git`));
  home.sh(`git clone -q --bare . ${repos[0]}; git clone -q --bare . ${repos[1]}`);
  const gate = latch();
  rig.model.play((asked) =>
    asked.round === 0 ? [wait(() => gate.opened), bash(`touch ${itemOf(asked)}`)] : [text('Done.')],
  );
  const batch = await rig.client.batch({ ...JOB, repos, items: ['a', 'b'], concurrency: 3, maxBudgetUsd: 0.0001 });
  expect(await when(batch, 'the budget', ({ why }) => why)).toMatchObject({ why: like(/of a budget of \$0.0001/) });

  await batch.signal('pause', undefined);
  await batch.signal('setLimits', { maxBudgetUsd: 5 });
  await batch.send('Mind the gap.');
  expect(await batch.status()).toMatchObject({ why: 'It was paused.', total: 0 });
  await batch.signal('resume', undefined);
  await until('three requests', () => rig.model.requests.length >= 3, PATIENCE_MS);
  expect(await when(batch, 'all slots', ({ working, total }) => working >= 3 && total === 4)).toMatchObject({
    working: 3,
  });
  expect(rig.model.requests.map(({ body }) => JSON.stringify(body).includes('Mind the gap.'))).toEqual([
    true,
    true,
    true,
  ]);

  await batch.cancel();
  expect(await batch.result()).toMatchObject({
    isSuccess: false,
    problem: like(/^The batch was cancelled.*late.git.*does not exist/s),
  });

  gate.open();
  home.sh(`git clone -q --bare . ${repos[2]}`);
  const retry = await rig.client.batch({ retry: batch.id, maxBudgetUsd: 5 });
  expect(await retry.result()).toMatchObject({ isSuccess: true, counts: { merged: 6 } });
  for (const repo of repos) expect(home.sh(`git -C ${repo} ls-tree --name-only result`)).toBe('a\na.txt\nb');
  expect(JSON.stringify(rig.model.requests.at(-1)?.body)).toContain('Mind the gap.');
  const page = fs.readFileSync((await rig.longhaul(['report', batch.id]).ended).stdout.trim(), 'utf8');
  expect(['one', 'two', 'late'].filter((name) => !page.includes(`${name}.git`))).toEqual([]);
  await expect((await rig.client.batch({ retry: retry.id })).result()).rejects.toThrow('nothing to retry');
}, 120_000);
