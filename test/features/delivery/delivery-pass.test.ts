// A delivery against the stand-in for GitHub, with no workflow and no agent.
import { NEW_PULL } from '../../../src/core/delivery-state';
import { jobSchema } from '../../../src/core/job';
import { Forges } from '../../../src/engines/forges/forges';
import { withMarker } from '../../../src/engines/forges/inert-text';
import { Ledger } from '../../../src/features/batch/state/ledger';
import { Deliveries } from '../../../src/features/delivery/deliveries';
import { DeliveryPasses } from '../../../src/features/delivery/delivery-pass';
import { PullRecords } from '../../../src/features/delivery/delivery-store';
import { assertDeliverable } from '../../../src/features/delivery/destination';
import { answerSighting } from '../../../src/features/delivery/following';
import { pushedMessageFor } from '../../../src/features/delivery/pull-text';
import { PullWatcher } from '../../../src/features/delivery/pull-watcher';
import { previewSplit } from '../../../src/features/delivery/split-preview';
import { Environments } from '../../../src/platform/commands/environment';
import { storageIn } from '../../../src/platform/store/storage';
import { checkout, fakeClock } from '../../engines/forges/checkout';
import { startGitHub } from '../../support/github';
import { afterTest, scratch } from '../../support/scratch';

const jobWith = (deliver: object) => jobSchema.parse({ prompt: 'Work.', items: [], deliver });

async function begin() {
  const local = checkout();
  const github = await startGitHub(local.dir);
  afterTest(() => github.stop());
  const forges = new Forges(github.env, fakeClock());
  const storage = storageIn({ LONGHAUL_HOME: scratch().dir });
  const repository = { layout: { git: local.git } };
  return { local, github, forges, storage, repository, forge: await forges.open(github.url) };
}

test("a merge is noticed while a reply waits for the next hour's writes, and though the base is gone", async () => {
  const { github, forge, storage, repository } = await begin();
  const ledger = new Ledger(storage, 'batch');
  const records = new PullRecords(ledger);
  for (const [index, outbox] of [{ answers: [], reply: { marker: 'reply', body: 'Done.' } }, undefined].entries()) {
    const { number } = github.addPull({ head: `b${index}`, base: 'deleted' });
    await records.write(index, NEW_PULL, { ...NEW_PULL, status: 'open', number, outbox });
  }
  Object.assign(github.pullAt(2), { state: 'closed', mergedAt: '2026-12-01T10:00:00Z' });
  await Promise.all(Array.from({ length: 400 }, () => forge.addLabels(1, ['chore'])));
  const plan = { base: 'deleted', pulls: [{ items: ['a'] }, { items: ['b'] }] };
  const batch = { ledger, repository };
  const passes = new DeliveryPasses({ batch, plan, records, options: {}, openForge: async () => forge });

  const { news, pauseMs } = await passes.next(Number.MAX_SAFE_INTEGER, new AbortController().signal);

  expect(news).toMatchObject({ isOver: false, progress: { counts: { open: 1, merged: 1 } } });
  expect([pauseMs, github.pullAt(1).comments, records.at(0).outbox?.reply.body]).toEqual([2000, [], 'Done.']);
});

test('a pull request whose fix waits is still polled, and once it is merged the fix is no longer wanted', async () => {
  const { github, forge, storage, repository } = await begin();
  const ledger = new Ledger(storage, 'batch');
  const records = new PullRecords(ledger);
  for (const index of [0, 1]) {
    const { number } = github.addPull({ head: `b${index}`, base: 'main' });
    await records.write(index, NEW_PULL, { ...NEW_PULL, status: 'open', number, fix: { id: `fix-${index}` } });
  }
  Object.assign(github.pullAt(2), { state: 'closed', mergedAt: '2026-12-01T10:00:00Z' });
  const plan = { base: 'main', pulls: [{ items: ['a'] }, { items: ['b'] }] };
  const untouched = records.at(0);
  const batch = { ledger, repository };
  const passes = new DeliveryPasses({ batch, plan, records, options: {}, openForge: async () => forge });

  const { news } = await passes.next(Number.MAX_SAFE_INTEGER, new AbortController().signal);

  expect(news).toMatchObject({ fixes: [{ id: 'fix-0' }], progress: { counts: { fixing: 1, merged: 1 } } });
  expect(records.at(0)).toBe(untouched);
});

test('one that a person reopens is followed again, and what needs it waits again', async () => {
  const { github, forge, storage, repository } = await begin();
  const ledger = new Ledger(storage, 'batch');
  const records = new PullRecords(ledger);
  const pull = Object.assign(github.addPull({ head: 'lib', base: 'deleted' }), { state: 'closed' });
  await records.write(0, NEW_PULL, { ...NEW_PULL, status: 'open', number: pull.number });
  const plan = { base: 'main', pulls: [{ items: ['lib'] }, { items: ['app'], after: [0] }] };
  const batch = { ledger, repository };
  const passes = new DeliveryPasses({
    batch,
    plan,
    records,
    options: { pollEvery: '0s' },
    openForge: async () => forge,
  });
  const counts = async () => (await passes.next(0, new AbortController().signal)).news.progress.counts;

  expect(await counts()).toEqual({ closed: 1, failed: 1 });
  pull.state = 'open';
  expect(await counts()).toEqual({ open: 1, waiting: 1 });
});

test('a finished fix is not sent to a closed pull request, and is sent once that has been reopened', async () => {
  const { local, github, forge, storage } = await begin();
  const ledger = new Ledger(storage, 'batch');
  const records = new PullRecords(ledger);
  const pull = Object.assign(github.addPull({ head: 'work', base: 'deleted' }), { state: 'closed' });
  await forge.push(local.git, 'work', '', local.base);
  const push = { from: local.base, to: local.commit(local.base, 'fix'), cause: 'review' };
  const outbox = { answers: ['comment'], push, reply: { marker: 'reply', body: 'Done.' } };
  await records.write(0, NEW_PULL, { ...NEW_PULL, status: 'open', number: pull.number, outbox });
  const plan = { base: 'deleted', pulls: [{ branch: 'work', items: ['a'] }] };
  const batch = { ledger, repository: { layout: { git: local.git }, contains: async (tip, commit) => tip === commit } };
  const options = { pollEvery: '0s' };
  const passes = new DeliveryPasses({ batch, plan, records, options, openForge: async () => forge });
  const afterPass = async () => {
    const { isOver, progress } = (await passes.next(0, new AbortController().signal)).news;
    return [isOver, progress.counts, (await forge.fetch(local.git, ['work'])).get('work'), pull.comments.length];
  };

  expect(await afterPass()).toEqual([true, { closed: 1 }, push.from, 0]);
  pull.state = 'open';
  expect(await afterPass()).toEqual([true, { open: 1 }, push.to, 1]);
  expect(records.at(0).answered).toEqual(['comment']);
});

test('a merge of the base is not pushed once a person has pointed the pull request at another', async () => {
  const { local, github, forge, storage, repository } = await begin();
  const ledger = new Ledger(storage, 'batch');
  const records = new PullRecords(ledger);
  const { number } = github.addPull({ head: 'work', base: 'release' });
  await forge.push(local.git, 'work', '', local.base);
  const push = { from: local.base, to: local.commit(local.base, 'merge'), cause: 'conflict' };
  const outbox = { answers: [], push, reply: { marker: 'reply', body: 'Done.' } };
  await records.write(0, NEW_PULL, { ...NEW_PULL, status: 'open', number, outbox });
  const plan = { base: 'main', pulls: [{ branch: 'work', items: ['a'] }] };
  const batch = { ledger, repository };
  const passes = new DeliveryPasses({ batch, plan, records, options: {}, openForge: async () => forge });

  await passes.next(0, new AbortController().signal);

  expect((await forge.fetch(local.git, ['work'])).get('work')).toBe(local.base);
  expect([records.at(0).outbox, github.pullAt(1).comments]).toEqual([undefined, []]);
});

test('after the first failure of a CI run, the others wait for its end, though not for ever', async () => {
  const { local, github, forge } = await begin();
  github.addPull({ head: 'main', base: 'main' });
  await forge.fetch(local.git, ['main']);
  const states = { lint: 'failure', unit: 'failure', e2e: 'pending' };
  github.statuses[local.base] = Object.entries(states).map(([context, state]) => ({ context, state }));
  const watcher = new PullWatcher(1000);
  // With no fix left, the answer is a reply that says so.
  async function isAnswered(minute: number, answered: string[]) {
    const record = { ...NEW_PULL, answered };
    const pull = { record, delivery: { options: { maxFixes: 0 } }, update: (next) => (pull.record = next) };
    await answerSighting(pull, (await watcher.poll(forge, [1], minute * 60_000))[0], local.base);
    return pull.record.outbox !== undefined;
  }
  const lint = [`ci:${local.base}:lint`];

  expect([await isAnswered(0, []), await isAnswered(1, lint), await isAnswered(61, lint)]).toEqual([true, false, true]);
});

test('an edit is seen though the pull request shows no change', async () => {
  const { github, forge } = await begin();
  const pull = github.addPull({ head: 'work', base: 'main' });
  const comment = github.add(1, 'comments', 'reviewer', { body: 'One thing.' });
  pull.updatedAt = '2020-01-01T00:00:00Z';
  const watcher = new PullWatcher(1000);
  await watcher.poll(forge, [1], 0);

  comment.body = 'Two things.';

  expect(await watcher.poll(forge, [1], 1000)).toMatchObject([{ feedback: [{ body: 'Two things.' }] }]);
});

test.each([
  [{ commitMessage: 'Fix {{item}}\n\nCloses #{{issue}}, @lead' }, 0, 'Fix #·1 @·ada\n\nCloses #7, @lead'],
  [{ commitMessage: 'Fix\n\nCo-authored-by: {{author}}' }, 0, 'Fix\n\nCo-authored-by: A <a@example.com>'],
  [{ prompt: 'Fix #2 in {{item}}.' }, 0, 'Fix #·2 in #·1 @·ada'],
  [{ commitMessage: 'A model says: closes #{{issue}}' }, 1, 'A model says: closes #·7'],
])('for %j at depth %i, the message that is pushed is %j', (job, depth, expected) => {
  const items = [{ fields: { item: '#1 @ada', issue: '7', author: 'A <a@example.com>' } }];
  const message = pushedMessageFor({ runId: 'run', job, items, brief: { heritage: { lineage: { depth } } } }, 'b', 0);

  expect(message.replaceAll('\u2060', '·').split(/\n+Longhaul-Batch/)[0]).toBe(expected);
});

test("neither an app nor Longhaul's reply under another name is listened to, whatever its rights", async () => {
  const { github, forge } = await begin();
  github.addPull({ head: 'work', base: 'main' });
  github.add(1, 'comments', 'reviewer', { body: withMarker('Longhaul changed nothing.', 'reply') });
  github.add(1, 'comments', 'coverage[bot]', { body: 'Coverage fell.' });
  github.add(1, 'comments', 'reviewer', { body: 'One thing.' });
  github.intercept = (route) => (route.endsWith('/permission') ? [200, { permission: 'write' }] : undefined);

  const [seen] = await new PullWatcher(1000).poll(forge, [1], Date.now());

  expect(seen.feedback.map(({ body }) => body)).toEqual(['One thing.']);
});

test('a token that may not read CI is refused for a job that would follow it', async () => {
  const { local, github, forges, repository } = await begin();
  local.sh(`git remote add origin ${github.url}`);
  github.intercept = (route) => (route.endsWith('/check-runs') ? [403, { message: 'Not accessible' }] : undefined);

  await assertDeliverable(forges, jobWith({}), repository);
  await expect(assertDeliverable(forges, jobWith({ follow: '1d' }), repository)).rejects.toThrow(
    /check-runs was refused with 403.*Nothing was spent/,
  );
});

test('the environment of `longhaul deliver` loses the token before anything can use it', async () => {
  const { github, forges, storage } = await begin();
  const environments = new Environments(storage.home, github.env);
  const environmentId = await environments.handOver();
  const opening = new Deliveries({ ...storage, environments }, forges).open({ batchId: 'none', environmentId });

  await expect(opening).rejects.toThrow('none');
  expect((await environments.forUsersPrograms(environmentId)).GITHUB_TOKEN).toBeUndefined();
});

test('the split is guessed from the paths that the items name', async () => {
  const { git, env } = checkout({
    CODEOWNERS: '/web/ @front\n/api/ @back\n',
    'web/a/x': '',
    'web/b': '',
    'api/c/x': '',
  });
  const splitOf = (deliver: object, names = ['web/a/', 'api/c', 'web/b']) => {
    const items = names.map((item) => ({ item, fields: {}, dependsOn: [] }));
    return previewSplit(jobWith({ forge: 'github', ...deliver }), { items }, { layout: { git, prefix: '' } }, env);
  };
  const byOwner = [
    { items: ['web/a/', 'web/b'], owners: ['@front'], after: [] },
    { items: ['api/c'], owners: ['@back'], after: [] },
  ];

  expect(await splitOf({ splitBy: 'codeowners' })).toEqual(byOwner);
  expect(await splitOf({ splitBy: 'folder' })).toEqual(byOwner);
  expect(await splitOf({ maxFiles: 2 })).toMatchObject([{ items: ['web/a/', 'api/c'] }, { items: ['web/b'] }]);
  expect(await splitOf({ splitBy: 'item' }, ['one', 'two'])).toHaveLength(2);
  expect(await splitOf({ splitBy: 'folder' }, ['one', 'web/b'])).toBeUndefined();
});
