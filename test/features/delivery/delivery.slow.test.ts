// From a batch to merged pull requests, on a real Gitea. test/workflows/delivery.test.ts has the budget and the signals.
import { project } from '../../support/project';
import { type Asked, bash, text } from '../../support/rig/script';
import { afterTest, until } from '../../support/scratch';
import { itemOf, like, useRuntimeWithGitea } from '../batch/batches';

const { gitea, runtime } = useRuntimeWithGitea();
let count = 0;

const lastOf = ({ body }: Asked) => JSON.stringify(body.messages.at(-1));

/** `commands` has, by item or by words of a later task, what the agent runs. Then it answers. */
async function prepare(files: Record<string, string>, commands: Record<string, string>) {
  const { rig } = runtime;
  const id = `delivered-${(count += 1)}`;
  const home = await project(files);
  const repo = await gitea.createRepo(id, home.dir);
  home.sh(`git remote add origin ${repo.url}; git clone -q ${repo.urlAs('reviewer')} ../theirs`);
  rig.model.play((asked) => {
    const last = lastOf(asked);
    const key = asked.round === 0 ? itemOf(asked) : Object.keys(commands).findLast((words) => last.includes(words));
    const command = last.includes('tool_result') ? undefined : commands[key ?? ''];
    return [command ? bash(command) : text('Done, @reviewer. This fixes #1. <img src="x">')];
  });
  afterTest(() =>
    rig.temporal.workflow
      .getHandle(id)
      .terminate()
      .catch(() => undefined),
  );

  const defaults = { prompt: 'Work on «{{item}}».', branch: 'result', allowedTools: ['Bash'], sandbox: false };
  const pulls = async () => (await repo.api('/pulls?state=all')).toSorted((a, b) => a.number - b.number);
  const comments = async (number: number) =>
    (await repo.api(`/issues/${number}/comments`)).filter(({ body }) => body.startsWith('Longhaul'));
  return {
    ...home,
    id,
    repo,
    commands,
    pulls,
    cli: (...words: string[]) => rig.longhaul(words, { cwd: home.dir }).ended,
    start: (job) =>
      rig.client.batch({ ...defaults, cwd: home.dir, verifyAttempts: 1, approvalTimeout: '0s', ...job }, id),
    /** In the clone of a person with write access. */
    theirs: (script: string) => home.sh(`git fetch -q; ${script}`, home.outer.path('theirs')),
    filesOf: async ({ number }) => (await repo.api(`/pulls/${number}/files`)).map(({ filename }) => filename),
    opened: (wanted: number) =>
      until('pull requests', () => pulls().then((all) => all.length >= wanted && all), 60_000),
    reply: (number: number, nth: number) =>
      until(`reply ${nth}`, async () => (await comments(number))[nth - 1]?.body as string | undefined, 60_000),
    comments,
    merge: (number: number) =>
      until('the merge', () =>
        repo.api(`/pulls/${number}/merge`, { Do: 'squash' }).then(
          () => true,
          () => false,
        ),
      ),
  };
}

const FOLLOWING = { forge: 'gitea', follow: '10m', pollEvery: '1s' };

test('a red status, a review and a moved base each get one commit and one reply, until a person merges', async () => {
  const run = await prepare(
    { 'web/state': 'old\n', 'api/state': 'old\n' },
    {
      web: 'echo new > web/state',
      api: 'echo new > api/state',
      'lint wants a header': 'echo header > api/header',
      'conflict markers': 'echo new and theirs > web/state',
      'by a stranger': 'touch backdoor',
    },
  );
  const { repo, theirs } = run;
  const batch = await run.start({ items: ['web', 'api'], verify: 'grep -q new {{item}}/state', deliver: FOLLOWING });
  const [{ number, head }] = await run.opened(1);
  const { length: before } = runtime.rig.model.requests;

  await repo.api(`/issues/${number}/comments`, { body: 'This is by a stranger.' }, { as: 'stranger' });
  await repo.api(`/statuses/${head.sha}`, {
    state: 'failure',
    context: 'ci',
    description: 'lint wants a header in api/state',
  });
  expect(await run.reply(number, 1)).toMatch(/^Longhaul pushed \w+ to fix the CI run. It passed/);
  expect(itemOf(runtime.rig.model.requests[before])).toBe('api');

  // A person pushes while the agent is at work.
  theirs(`git checkout -q ${head.ref}; touch mine; git add mine; git commit -qm Mine`);
  run.commands['Explain @types'] = `echo why > web/why; git -C ${run.outer.path('theirs')} push -q`;
  const comments = [{ path: 'web/state', new_position: 1, body: 'Explain @types here.' }];
  await repo.api(
    `/pulls/${number}/reviews`,
    { event: 'REQUEST_CHANGES', body: 'One thing.', comments },
    { as: 'reviewer' },
  );
  expect(await run.reply(number, 2)).toMatch(/to address the comments/);
  expect(itemOf(runtime.rig.model.requests.at(-1))).toBe('web');

  theirs('git checkout -q main; echo theirs > web/state; git commit -qam Moved; git push -q');
  expect(await run.reply(number, 3)).toMatch(/to bring it up to date/);
  expect(theirs(`git log --first-parent --format=%s origin/main..origin/${head.ref}`).split('\n')).toEqual([
    like(/^Merge branch 'main'/),
    'Address the review',
    'Mine',
    'Fix the CI run',
    like(/^Work on/),
    like(/^Work on/),
  ]);
  expect((await batch.status()).delivery).toMatchObject({ mergedItems: 0, totalItems: 2 });

  await run.merge(number);
  const result = await batch.result();
  expect(result).toMatchObject({ isSuccess: true, pull_requests: [{ url: like(/pulls\/1$/), state: 'merged' }] });
  expect(theirs('git ls-tree -r --name-only origin/main; git show origin/main:web/state').split('\n')).toEqual(
    ['api/header', 'api/state', 'mine', 'web/state', 'web/why'].concat('new and theirs'),
  );
  expect(await run.comments(number)).toHaveLength(3);
  expect(run.sh('git for-each-ref refs/longhaul')).toBe('');
  const { events } = await runtime.rig.temporal.workflow.getHandle(run.id).fetchHistory();
  const payloads = JSON.stringify(events, (_, value) =>
    value?.type === 'Buffer' ? String(Buffer.from(value)) : value,
  );
  const seen = [payloads, ...runtime.rig.model.requests.map(({ shown }) => shown)].join();
  expect(seen).not.toContain(gitea.tokens.owner);
  expect(seen).not.toContain('by a stranger');
}, 120_000);

test('a branch is split by its owners, and an item that fails without another goes with it', async () => {
  const run = await prepare(
    { CODEOWNERS: 'web/.* @reviewer\napi/.* @owner\n', 'web/state': '', 'api/state': '', 'docs/state': '' },
    { api: 'echo new > api/state', docs: 'echo new > docs/state', web: 'echo new > web/state' },
  );
  await run.repo.api('/labels', { name: 'chore', color: '#00aabb' });
  const verify = 'grep -q new {{item}}/state && { [ {{item}} != docs ] || grep -q new api/state; }';
  const items = ['api', 'web', 'docs'];
  // A final check that fails holds the branch back.
  const batch = await run.start({
    items,
    verify,
    concurrency: 1,
    finalCheck: 'false',
    deliver: { forge: 'gitea', splitBy: 'codeowners', labels: ['chore'], maxOpen: 1 },
  });
  expect(await batch.result()).toMatchObject({
    isSuccess: false,
    pull_requests: [],
    warnings: [like(/^Nothing was delivered/)],
  });

  const { stdout } = await run.cli('deliver', run.id, '--dry-run', '--output-format', 'json');
  expect(JSON.parse(stdout).pull_requests).toMatchObject([
    { items: ['api'], owners: ['@owner'] },
    { items: ['web'], owners: ['@reviewer'] },
    { items: ['docs'], owners: [] },
  ]);
  expect(await run.pulls()).toEqual([]);

  const first = await (await runtime.rig.client.deliver(run.id)).result();
  expect(first).toMatchObject({
    isSuccess: true,
    warnings: [like(/^1 pull request could not be opened yet/)],
  });
  expect(first.pull_requests).toMatchObject([
    { items: ['api', 'docs'], state: 'open' },
    { items: ['web'], state: 'waiting', url: null },
  ]);

  await run.repo.api('/pulls/1', { state: 'closed' }, { method: 'PATCH' });
  const second = await run.cli('deliver', run.id, '--output-format', 'json');
  expect([second.code, JSON.parse(second.stdout).pull_requests]).toMatchObject([
    0,
    [{ state: 'closed' }, { state: 'open' }],
  ]);
  const [closed, open, ...others] = await run.pulls();
  expect([closed.state, await run.filesOf(open), others]).toEqual(['closed', ['web/state'], []]);
  expect(open).toMatchObject({ labels: [{ name: 'chore' }], requested_reviewers: [{ login: 'reviewer' }] });
  expect(open.body).toMatch(/`web`.*Done.*this passed:\s+- `grep -q new web\/state.*\$0\.\d+/s);
  expect(open.body).not.toMatch(/@reviewer|#1|[^\\]<img/);
}, 120_000);

test('work is adapted to a base that has moved, one that needs it waits its turn, and fixes are bounded', async () => {
  const run = await prepare(
    { lib: 'old\n', app: 'old\n' },
    {
      lib: 'echo new > lib',
      app: 'echo new > app',
      'conflict markers': 'echo new and theirs > lib',
      'Break it': 'echo no > app',
    },
  );
  run.theirs('echo theirs > lib; git commit -qam Moved; git push -q');
  run.sh('touch unpushed; git add unpushed; git commit -qm Unpushed');
  const batch = await run.start({
    items: ['lib', 'app'],
    dependsOn: { app: 'lib' },
    verify: 'grep -q new {{item}}',
    deliver: { ...FOLLOWING, splitBy: 'item', maxFixes: 1 },
  });
  const [lib] = await run.opened(1);
  expect(
    run.theirs(`git diff --name-only origin/main origin/${lib.head.ref}; git show origin/${lib.head.ref}:lib`),
  ).toBe('lib\nnew and theirs');
  await until('the status', async () => (await batch.status()).delivery?.counts.open === 1);
  expect((await batch.status()).delivery?.counts).toEqual({ open: 1, waiting: 1 });

  await run.merge(lib.number);
  const [, app] = await run.opened(2);
  expect(await run.filesOf(app)).toEqual(['app']);
  await run.repo.api(`/issues/${app.number}/comments`, { body: 'Break it.' }, { as: 'reviewer' });
  expect(await run.reply(app.number, 1)).toMatch(
    /could not address the comments, and pushed nothing.*did not pass the check/s,
  );
  await run.repo.api(`/issues/${app.number}/comments`, { body: 'Break it anyway.' });
  expect(await run.reply(app.number, 2)).toMatch(/has made the 1 attempt/);
  expect((await run.pulls())[1].head.sha).toBe(app.head.sha);

  await batch.cancel();
  expect(await batch.result()).toMatchObject({
    isSuccess: true,
    pull_requests: [{ state: 'merged' }, { state: 'open' }],
  });
}, 120_000);

test('a retry delivers only what the batch before it did not, and a job that cannot deliver is refused at no cost', async () => {
  const commands = { one: 'touch one', two: 'true' };
  const run = await prepare({ README: '' }, commands);
  const job = { items: ['one', 'two'], verify: 'test -e {{item}}' };
  const refused = await run.start({ ...job, deliver: { forge: 'gitea', base: 'trunk' } });
  await expect(refused.result()).rejects.toThrow(/^deliver: .* has no branch trunk.*Nothing was spent/);
  expect(runtime.rig.model.requests).toEqual([]);

  const batch = await run.start({ ...job, deliver: { forge: 'gitea' } });
  expect(await batch.result()).toMatchObject({ isSuccess: false, pull_requests: [{ items: ['one'], state: 'open' }] });
  commands.two = 'touch two';
  const retry = await runtime.rig.client.batch({ retry: run.id, approvalTimeout: '0s' });
  expect(await retry.result()).toMatchObject({ isSuccess: true, pull_requests: [{ items: ['two'], state: 'open' }] });
  expect(await Promise.all((await run.pulls()).map(run.filesOf))).toEqual([['one'], ['two']]);
}, 120_000);

test("after a rehearsal, a draft has the work of both runs and none of the user's, and passes the final check", async () => {
  const run = await prepare({ README: '' }, { one: 'touch one', two: 'touch two' });
  const job = {
    prompt: 'Work on «{{item}}».',
    items: ['one', 'two'],
    finalCheck: 'test -e one -a -e two',
    allowedTools: ['Bash'],
    sandbox: false,
    deliver: { forge: 'gitea', draft: true, title: 'Add both' },
  };
  run.outer.write('repo/job.json', JSON.stringify(job));
  await run.cli('batch', 'job.json', '--rehearse', '1');
  run.sh('git add job.json; git commit -qm "Keep the job"');

  const { code, stdout } = await run.cli('batch', 'job.json', '--output-format', 'json');

  expect([code, JSON.parse(stdout).pull_requests]).toMatchObject([0, [{ state: 'open' }]]);
  const [pull] = await run.pulls();
  expect(await run.filesOf(pull)).toEqual(['one', 'two']);
  expect(pull).toMatchObject({ draft: true, title: 'WIP: Add both', body: like(/this passed:\s+- `test -e one/) });
}, 120_000);

test("an item's name closes no issue, and the user's own template does", async () => {
  const item = 'fixes #1 for @reviewer';
  const run = await prepare({ README: '' }, { [item]: 'touch one' });
  for (const title of ['Named by the item', 'Named by the template']) await run.repo.api('/issues', { title });
  const commitMessage = '{{item}}\n\nCloses #{{issue}}';
  const batch = await run.start({ items: [{ item, issue: 2 }], commitMessage, deliver: { forge: 'gitea' } });
  await batch.result();
  const [{ head }] = await run.pulls();
  const stateOf = async (number: number) => (await run.repo.api(`/issues/${number}`)).state;

  run.theirs(`git push -q origin origin/${head.ref}:main`);

  await until('the second issue to be closed', async () => (await stateOf(2)) === 'closed', 60_000);
  expect(await stateOf(1)).toBe('open');
  expect(run.sh('git log -1 --format=%s result')).toBe(item);
}, 120_000);

test('a pull request is followed when it is reopened, its branches are renamed and a comment is edited', async () => {
  const run = await prepare(
    { lib: 'old\n', app: 'old\n' },
    {
      lib: 'echo new > lib',
      app: 'echo new > app',
      'Add notes': 'touch notes',
      'conflict markers': 'echo new and theirs > lib',
    },
  );
  const { repo, theirs } = run;
  const deliver = { ...FOLLOWING, splitBy: 'item' };
  const first = await run.start({ items: ['lib', 'app'], dependsOn: { app: 'lib' }, deliver });
  const [{ number, head }] = await run.opened(1);
  await repo.api(`/pulls/${number}`, { state: 'closed' }, { method: 'PATCH' });
  expect((await first.result()).pull_requests).toMatchObject([{ state: 'closed' }, { state: 'failed' }]);

  await repo.api(`/pulls/${number}`, { state: 'open' }, { method: 'PATCH' });
  await repo.api(`/branches/${head.ref}`, { name: 'renamed' }, { method: 'PATCH' });
  await repo.api('/branches/main', { name: 'trunk' }, { method: 'PATCH' });
  const second = await runtime.rig.client.deliver(run.id);
  const { id } = await repo.api(`/issues/${number}/comments`, { body: 'Hm.' }, { as: 'reviewer' });
  expect(await run.reply(number, 1)).toMatch(/^Longhaul changed nothing/);
  await repo.api(`/issues/comments/${id}`, { body: 'Hm. Add notes.' }, { as: 'reviewer', method: 'PATCH' });
  expect(await run.reply(number, 2)).toMatch(/^Longhaul pushed \w+ to address the comments/);
  theirs('git checkout -q trunk; echo theirs > lib; git commit -qam Moved; git push -q');
  expect(await run.reply(number, 3)).toMatch(/^Longhaul pushed \w+ to bring it up to date/);
  expect(theirs('git log -1 --format=%s origin/renamed')).toBe("Merge branch 'trunk' into renamed");

  await run.merge(number);
  const [, app] = await run.opened(2);
  expect([app.base.ref, await run.filesOf(app)]).toEqual(['trunk', ['app']]);
  await run.merge(app.number);
  expect(await second.result()).toMatchObject({
    isSuccess: true,
    pull_requests: [{ state: 'merged' }, { state: 'merged' }],
  });
  expect(await run.comments(number)).toHaveLength(3);
}, 120_000);

test("a comment on a line goes to that file's item, though the name of another's file is part of its path", async () => {
  const run = await prepare({ 'web/state': '', state: '' }, { web: 'echo new > web/state', top: 'echo new > state' });
  await run.start({ items: ['web', 'top'], dependsOn: { top: 'web' }, deliver: FOLLOWING });
  const [{ number }] = await run.opened(1);
  const comments = [{ path: 'web/state', new_position: 1, body: 'Why?' }];

  await run.repo.api(`/pulls/${number}/reviews`, { event: 'COMMENT', comments }, { as: 'reviewer' });

  await run.reply(number, 1);
  expect(itemOf(runtime.rig.model.requests.at(-1))).toBe('web');
}, 120_000);

test("a fix that waits for budget outlasts a git gc, though it starts from a person's commit", async () => {
  const run = await prepare({ README: '' }, { one: 'touch one', 'Add notes': 'touch notes' });
  await (await run.start({ items: ['one'] })).result();
  const delivery = await runtime.rig.client.deliver(run.id, { deliver: FOLLOWING, maxBudgetUsd: 0.0001 });
  const [{ number, head }] = await run.opened(1);
  run.theirs(`git checkout -q ${head.ref}; git commit -q --amend -m Reworded; git push -qf`);
  await run.repo.api(`/issues/${number}/comments`, { body: 'Add notes.' }, { as: 'reviewer' });
  await until('the pause', async () => (await delivery.status()).why, 60_000);

  run.sh('git gc -q --prune=now');
  await run.cli('limits', run.id, '--max-budget-usd', '5');

  expect(await run.reply(number, 1)).toMatch(/^Longhaul pushed/);
  expect(run.theirs(`git log --format=%s origin/main..origin/${head.ref}`)).toBe('Address the review\nReworded');
}, 120_000);

test('a delivery ends with the merge of a pull request whose fix waits for budget', async () => {
  const run = await prepare({ README: '' }, { one: 'touch one' });
  await (await run.start({ items: ['one'] })).result();
  const delivery = await runtime.rig.client.deliver(run.id, { deliver: FOLLOWING, maxBudgetUsd: 0.0001 });
  const [{ number }] = await run.opened(1);
  await run.repo.api(`/issues/${number}/comments`, { body: 'One thing.' }, { as: 'reviewer' });
  await until('the pause', async () => (await delivery.status()).why, 60_000);

  await run.merge(number);

  const [pull] = (await delivery.result()).pull_requests;
  expect([pull.state, pull.reason, await run.comments(number)]).toEqual(['merged', undefined, []]);
}, 120_000);
