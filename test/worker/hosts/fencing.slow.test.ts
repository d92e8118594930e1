// What a host that was lost may still try, at the moments that a test of whole workers cannot aim for.
import { sessionKeys } from '../../../src/agent/state/journal-keys';
import { SessionStore } from '../../../src/agent/state/session-store';
import { NEW_ITEM } from '../../../src/core/item-record';
import { jobSchema } from '../../../src/core/job';
import { runItemStep, takeOverItem } from '../../../src/features/batch/item/steps';
import { mergeItems } from '../../../src/features/batch/merging/merge-queue';
import { checkOutClone } from '../../../src/features/batch/state/clones';
import { Ledger } from '../../../src/features/batch/state/ledger';
import { Remote } from '../../../src/platform/checkouts/remote';
import { Repository } from '../../../src/platform/checkouts/repository';
import { Environments } from '../../../src/platform/commands/environment';
import { project } from '../../support/project';
import { scratch } from '../../support/scratch';
import { gitServer } from './git-server';

const { signal } = new AbortController();
const ITEM = { batchId: 'batch', index: 0 };

async function twoHosts() {
  const { sh, outer, env, head } = await project();
  const url = outer.path('remote.git');
  sh(`git clone -q --bare . ${url}`);
  const store = { home: scratch().dir };
  const plan = {
    runId: 'run',
    branch: 'result',
    base: head,
    job: { repo: url, items: [], prompt: 'Change {{item}}.' },
    items: [{ item: 'one', fields: { item: 'one' } }],
    brief: { heritage: { layers: [] } },
  };
  const [lost, next] = await Promise.all(
    ['lost', 'next'].map(async (queue) => {
      const surroundings = { home: outer.path(queue), env };
      const remote = await Remote.open(url, plan.runId, surroundings);
      const repository = await Repository.at(remote.folder, surroundings, 'batch');
      return { host: { ...store, queue }, ledger: new Ledger(store, 'batch'), plan, remote, repository };
    }),
  );
  await lost.remote.moveBranch('result', '', head, 0);
  const checkout = lost.repository.checkout('item');
  await checkout.reset(head);
  sh('echo changed > a.txt', checkout.cwd);
  const { work, ref } = await lost.remote.publish('batch-item-1', (await checkout.capture()).work);
  return { lost, next, head, work, ref, sh, url, outer, git: (script: string) => sh(`git ${script}`, url) };
}

test('the remote refuses a lead that has been replaced, even if that happens in the middle of its push', async () => {
  const { lost, next, head, work, git, sh, url } = await twoHosts();
  const lease = git("for-each-ref --format='%(refname) %(objectname)' refs/longhaul/lead-*").split(' ');
  await next.remote.lead(1, head);

  await expect(lost.remote.moveBranch('result', head, work.commit, 0)).rejects.toThrow('Another host has taken over');

  const taken = git(`rev-parse ${lease[0]}`);
  git(`update-ref ${lease.join(' ')}`);
  const hook = `#!/bin/sh\\nunset GIT_QUARANTINE_PATH\\ngit update-ref ${lease[0]} ${taken}\\n`;
  sh(`mkdir -p hooks; printf '${hook}' > hooks/pre-receive; chmod +x hooks/pre-receive`, url);
  await expect(lost.remote.moveBranch('result', head, work.commit, 0)).rejects.toThrow('Another host has taken over');
  expect(git('rev-parse result')).toBe(head);
});

test('what a lead pushed just before it was lost counts as merged, once', async () => {
  const { lost, next, work, ref, git } = await twoHosts();
  const record = { ...NEW_ITEM, standing: 'ready', work, ref };
  const group = { batchId: 'batch', number: 0, items: [{ index: 0, seq: 1 }] };
  const elsewhere = { home: scratch().dir };
  const forgotten = { ...lost, host: elsewhere, ledger: new Ledger(elsewhere, 'batch') };
  for (const { ledger } of [forgotten, next]) await ledger.write({ index: 0, seq: 1 }, record);
  await mergeItems(forgotten, { ...group, term: 0 }, signal);

  expect(await mergeItems(next, { ...group, term: 1 }, signal)).toEqual([{ index: 0, seq: 2, standing: 'merged' }]);
  expect(git('log --format=%s main..result')).toBe('Change one');
});

test('once an item has been taken over, the next step of its old host is refused', async () => {
  const { lost, next, work } = await twoHosts();
  await lost.ledger.write({ index: 0, seq: 1 }, { ...NEW_ITEM, standing: 'in_session', sessionId: 'session' });
  const takeOver = () => takeOverItem(next, { ...ITEM, seq: 0, by: 'workflow', orphans: [] });

  expect([await takeOver(), await takeOver()]).toMatchObject([{ seq: 2 }, { seq: 2 }]);

  await expect(runItemStep(lost, { ...ITEM, seq: 1, isCancelled: false }, signal)).rejects.toThrow(
    'moved to another host',
  );
  expect(await next.ledger.latestOf(0)).toMatchObject({ seq: 2, record: { work, moves: ['checkpoint'] } });
});

test('an item that its host had finished, but not reported, is not done again', async () => {
  const { lost, next, work } = await twoHosts();
  await lost.ledger.write({ index: 0, seq: 1 }, { ...NEW_ITEM, standing: 'in_session', sessionId: 'session' });
  await lost.ledger.store.records('../session/attempts').create('call.1.ended', { spend: { costUsd: 2, usage: {} } });
  await lost.ledger.write({ index: 0, seq: 2 }, { ...NEW_ITEM, standing: 'ready', work });

  const taken = await takeOverItem(next, { ...ITEM, seq: 0, by: 'workflow', orphans: [] });

  expect(taken).toMatchObject({ seq: 2, standing: 'ready', spend: { costUsd: 2 } });
});

test('an item that a limit has stopped can go on elsewhere with all its files', async () => {
  const { lost, next, head, sh, git } = await twoHosts();
  const checkout = lost.repository.checkout('batch-item-1');
  await checkout.reset(head);
  sh('touch latest', checkout.cwd);
  await lost.ledger.write(
    { index: 0, seq: 1 },
    { ...NEW_ITEM, standing: 'in_session', sessionId: 'session', base: head },
  );
  await new SessionStore(lost.host, 'session').journal.write(sessionKeys.conclusion, {
    reason: 'max_budget',
    text: '',
  });

  expect(await runItemStep(lost, { ...ITEM, seq: 1, isCancelled: false }, signal)).toMatchObject({ standing: 'held' });
  await takeOverItem(next, { ...ITEM, seq: 2, by: 'workflow', orphans: [] });

  expect(git(`diff --name-only main ${(await next.ledger.latestOf(0)).record.work.commit}`)).toBe('latest');
});

test('a host joins over the older protocol after the branch has moved, but not if it may only read', async () => {
  const { sh, outer, env } = await project();
  sh('git config --global protocol.version 0');
  const server = await gitServer(outer.dir);
  const host = { home: outer.path('host'), environments: new Environments(outer.path('host'), env) };
  const join = (planned?: string) =>
    checkOutClone(host, `${server.url}/repo`, { runId: 'run', batchId: 'batch' }, { planned });
  await join();
  const planned = sh('git commit -qm Planned --allow-empty; git rev-parse HEAD; git commit -qm Later --allow-empty');

  expect(await join(planned)).toMatchObject({ base: planned });
  server.takesPushes = false;
  await expect(join(planned)).rejects.toThrow(/^git push failed: .*access denied/);
});

test('a remote that lets no ref be deleted keeps them, and stops nothing', async () => {
  const { lost, ref, git, sh, url } = await twoHosts();
  sh(`mkdir -p hooks; printf '#!/bin/sh\\nexit 1' > hooks/pre-receive; chmod +x hooks/pre-receive`, url);

  await lost.remote.drop(['batch-item-1']);

  expect(git('show-ref')).toContain(ref);
});

test.each([
  ['git@example.com:team/app.git', true],
  ['https://example.com/app.git', true],
  ['/srv/git/app.git', true],
  ['https://user:token@example.com/app.git', false],
  ['https://ghp_dummy@example.com/app.git', false],
  ['https://team@example.com/app.git', true],
  ['--upload-pack=touch x', false],
  ['ext::sh -c true', false],
  ['../app', false],
])('repo: %s is taken: %s', (repo, isTaken) => {
  expect(jobSchema.safeParse({ prompt: 'Work.', items: ['one'], repo }).success).toBe(isTaken);
});
