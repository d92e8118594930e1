import { text } from 'node:stream/consumers';
import { SessionStore } from '../../../../src/agent/state/session-store';
import { leftInRound } from '../../../../src/features/batch/campaign/items-left';
import { Playbook } from '../../../../src/features/batch/learning/playbook';
import { reportDataOf } from '../../../../src/features/batch/report/data';
import { batchDiff } from '../../../../src/features/batch/report/diff';
import { reportPage } from '../../../../src/features/batch/report/page';
import { batchKeys } from '../../../../src/features/batch/state/journal-keys';
import { Ledger } from '../../../../src/features/batch/state/ledger';
import { project } from '../../../support/project';
import { scratch } from '../../../support/scratch';

let storage;
beforeEach(() => void (storage = { home: scratch().dir }));

const planned = (item: string, round?: number) => ({ item, fields: { item }, dependsOn: [], round });

/** Each record is the only one of an item. */
async function stored(records, { id = 'batch', job = {}, ending = { costUsd: 0 }, ...plan } = {}) {
  const ledger = new Ledger(storage, id);
  const items = records.map(({ item, round }, n) => planned(item ?? `item-${n}`, round));
  const whole = { prompt: 'Go.', items: [], ...job };
  await ledger.keepPlan({ runId: id, job: whole, items, brief: { root: '/' }, branch: null, ...plan });
  for (const [index, record] of records.entries())
    await ledger.write({ index, seq: 1 }, { reason: 'So.', stage: 0, costUsd: 1, ...record });
  if (ending) await ledger.store.journal.write(batchKeys.ending, ending);
  return ledger;
}

const SOURCES = {
  linkTo: () => undefined,
  stateOf: async () => ({ kind: 'no_server' }),
  pullRequestsOf: async () => undefined,
  fixIdsOf: async () => [],
};
const dataOf = (id = 'batch', sources = {}, room?: number) =>
  reportDataOf(storage, id, { ...SOURCES, ...sources }, room);
const pageOf = async (id?: string, sources?: object) => reportPage(await dataOf(id, sources));

test('an unchanged item needs nobody if the job allows it', async () => {
  const records = [{ standing: 'merged' }, { standing: 'unchanged' }];
  await stored(records, { id: 'strict' });
  await stored(records, { id: 'lenient', job: { allowUnchanged: true } });

  expect(await pageOf('strict')).toMatch(/<h1>Not done: 1 of 2 items succeeded.*What needs you/s);
  expect(await pageOf('lenient')).toContain('<h1>Done: 2 of 2 items succeeded');
  expect(await pageOf('lenient')).not.toContain('What needs you');
});

test("the cost is the whole batch's, while it runs and once it has ended", async () => {
  const records = [{ standing: 'done' }, { standing: 'done', costUsd: 2 }];
  const ledger = await stored(records, { items: [planned('a')], ending: null });
  expect(await pageOf()).toContain('<b>$3.00</b> spent');

  await ledger.store.journal.write(batchKeys.ending, { costUsd: 4 });
  expect(await pageOf()).toContain('<b>$4.00</b> spent');
});

test('cost by model counts sessions that still run, their subagents, lessons and the fixes of pull requests', async () => {
  await stored([{ standing: 'in_session', sessionId: 'item', costUsd: 0 }], { ending: null });
  await stored([{ standing: 'in_session', sessionId: 'fixer' }], { id: 'fix' });
  const log = async (id: string, event: object) => {
    const { events } = new SessionStore(storage, id);
    events.emit({ type: 'request', isAnswered: true, ...event });
    await events.flush();
  };
  await log('item', { model: 'small', costUsd: 1 });
  await log('item', { type: 'subagent', sessionId: 'helper' });
  await log('batch', { type: 'subagent', sessionId: 'helper' });
  await log('helper', { model: 'large', costUsd: 8 });
  await log('batch', { model: 'small', costUsd: 2 });
  await log('fixer', { model: 'small', costUsd: 4 });

  const { spending, costUsd } = await dataOf('batch', { fixIdsOf: async () => ['fix'] });

  expect(spending.byModel).toEqual([
    { model: 'large', requests: 1, costUsd: 8 },
    { model: 'small', requests: 3, costUsd: 7 },
  ]);
  expect(costUsd).toBe(15);
});

test.each(['first', 'second'])(
  'the report of %s covers the retry, and lists nothing as failed that it merged',
  async (id) => {
    const records = [
      { item: 'a', standing: 'merged' },
      { item: 'b', standing: 'failed', reason: 'Too hard.' },
    ];
    const first = await stored(records, { id: 'first', ending: { costUsd: 2, problem: 'finalCheck failed.' } });
    await first.store.journal.write(batchKeys.retriedAs, 'second');
    const earlier = { id: 'first', items: ['a'] };
    await stored([{ item: './b', standing: 'merged' }], { id: 'second', earlier, ending: { costUsd: 1 } });

    const data = await dataOf(id);

    expect(data).toMatchObject({ batchId: 'second', batches: ['first', 'second'], costUsd: 3, warnings: [] });
    expect(data.items[1]).toMatchObject({
      status: 'merged',
      costUsd: 2,
      earlier: [{ status: 'failed', reason: 'Too hard.' }],
    });
    expect(reportPage(data)).toContain('<h1>Done: 2 of 2 items succeeded');
  },
);

test('a retry whose first batch is gone says that it is left out', async () => {
  await stored([{ standing: 'merged' }], { earlier: { id: 'gone', items: ['a', 'b'] } });

  expect((await dataOf()).warnings).toEqual([expect.stringMatching(/2 items succeeded.*cannot be found/)]);
});

describe('a campaign', () => {
  const job = { items: { survey: 'lint' }, models: ['small', 'large'] };
  const rounds = [
    { findings: 5, at: 1000, merged: 0, costUsd: 0 },
    { findings: 3, at: 2000, merged: 1, costUsd: 2 },
  ];
  const records = [
    { item: 'a', round: 1, standing: 'merged', diff: '+first\n' },
    { item: 'b', round: 1, standing: 'failed' },
    { item: 'a', round: 2, standing: 'merged', sessionId: 's', tries: [{ model: 'small', reason: 'Silenced.' }] },
  ];

  test('shows its rounds and lessons while it runs, and each item once, with its tries', async () => {
    await (await stored(records, { job, rounds, ending: null })).noteRemaining('tip', 1);
    await new Playbook(storage, 'batch').seed({ lessons: ['Mind the gap.'] });

    const data = await dataOf();

    expect(data.campaign.overTime.map(([, findings]) => findings)).toEqual([5, 3, 1]);
    expect(data.campaign.rounds).toEqual([
      { label: '1', findings: 5, items: 2, merged: 1, costUsd: 2 },
      { label: '2', findings: 3, items: 1, merged: 1, costUsd: 1 },
    ]);
    expect(data.items).toMatchObject([
      {
        label: 'round 2, large',
        earlier: [
          { label: 'round 1', status: 'merged', diff: '+first\n' },
          { label: 'round 2, small', reason: 'Silenced.' },
        ],
      },
      { item: 'b', status: 'failed' },
    ]);
    expect(reportPage(data)).toMatch(/<h1>State unknown: 1 finding left.*Mind the gap/s);
  });

  test('is judged by its last survey once it has ended', async () => {
    const campaign = {
      rounds,
      remaining: 3,
      left: 'It has had its rounds.',
      leftByItem: [
        ['c', 2],
        ['a', 1],
      ],
    };
    await stored(records, { job, rounds, ending: { costUsd: 3, campaign } });

    const data = await dataOf();

    expect(data.items.map(({ item, status, findings }) => [item, status, findings])).toEqual([
      ['a', 'merged', 1],
      ['b', 'cleared', undefined],
      ['c', 'skipped', 2],
    ]);
    expect(reportPage(data)).toMatch(/<h1>Not done: 3 findings left.*It has had its rounds/s);
  });
});

test("a batch's diff has the work of its rehearsal, and not the commit that the user made in between", async () => {
  const { dir, sh } = await project();
  const commit = (file: string, trailer = '') =>
    sh(`touch ${file}; git add .; git commit -qm ${file} -m '${trailer}'; git rev-parse HEAD`).trim();
  const plan = { branch: 'result', brief: { root: dir } };
  await stored([], { ...plan, id: 'first', rehearsal: { of: 2 }, base: sh('git rev-parse HEAD').trim() });
  commit('users');
  sh('git checkout -qb result');
  const real = await stored([], {
    ...plan,
    earlier: { id: 'first' },
    base: commit('rehearsed', 'Longhaul-Batch: first'),
  });
  commit('rest', 'Longhaul-Batch: batch');

  const patch = await text(batchDiff(real, process.env));

  expect(patch.match(/(?<=^diff --git a\/)\w+/gm)).toEqual(['rehearsed', 'rest']);
});

test('a campaign that has paused names what its round has left, in each repository', async () => {
  const round = (from: number) => ({ from, at: 1, pageItems: 10 });
  const records = [{ standing: 'failed' }, { standing: 'merged' }, { standing: 'failed' }, { standing: 'held' }];
  const items = [planned('old', 1), ...['fixed', 'hard', 'begun', 'later'].map((item) => planned(item, 2))];
  const part = await stored(records, { id: 'all-one', items, rounds: [round(0), round(1)], ending: null });
  await part.keepFindings(
    round(1),
    [1, 2, 1, 3].map((length) => Array.from({ length }, () => ({}))),
  );
  const all = await stored([], { id: 'all', parts: [{ repo: 'one', batchId: 'all-one' }], ending: null });

  expect((await leftInRound(all)).split('\n')).toEqual([
    'one: Round 2 has 3 items left.',
    '  later (3): No agent has had these yet.',
    '  hard (2): So.',
    '  begun (1): Its work is not finished.',
  ]);
  expect(await leftInRound(await stored([{ standing: 'failed' }], { ending: null }))).toBeUndefined();
});

test('one page has the items and pull requests of all repositories', async () => {
  const parts = ['one', 'two', 'three'].map((repo) => ({ repo, batchId: `all-${repo}` }));
  await stored([], { id: 'all', parts, ending: null });
  await stored([{ item: 'a', standing: 'merged' }], { id: 'all-one', ending: null });
  await stored([{ item: 'a', standing: 'failed', costUsd: 2 }], { id: 'all-two', ending: null });
  const pull = { url: 'https://forge.test/1', title: 'Renew a', items: ['a'] };
  const pullRequestsOf = async ({ batchId }) => [{ ...pull, state: batchId === 'all-one' ? 'merged' : 'failing' }];

  await stored([{ standing: 'ready', costUsd: 4 }], { id: 'fix' });
  const fixIdsOf = async ({ batchId }) => (batchId === 'all-two' ? ['fix'] : []);

  const data = await dataOf('all', { pullRequestsOf, fixIdsOf });

  expect(data.items.map(({ repo, status }) => `${repo} ${status}`)).toEqual(['one merged', 'two failed']);
  expect(data.repos.map(({ costUsd }) => costUsd)).toEqual([1, 6, 0]);
  expect(data.costUsd).toBe(7);
  expect(reportPage(data)).toMatch(
    /2 pull requests \(1 merged, 1 failing\), 1 of 2 items merged.*href="https:\/\/forge.test\/1"/s,
  );
});

test("a command is shown with the item's name in place of its variable", async () => {
  const reason = '`test -f "${LONGHAUL_ITEM}"/x` exited with code 1.';
  await stored([{ item: 'pkg', standing: 'failed', reason }], { job: { verify: 'test -f {{item}}/x' } });

  expect((await dataOf()).items).toMatchObject([
    { reason: '`test -f pkg/x` exited with code 1.', check: 'test -f pkg/x' },
  ]);
});

describe('a diff that is cut names the files that it lacks', () => {
  const patch = (...files: string[]) =>
    files.map((file) => `diff --git a/${file} b/${file}\n${'+line\n'.repeat(100)}`).join('');

  test.each([
    ['when it was stored', { diff: `${patch('x/c', 'b')}+li…`, files: ['x/c', 'b', 'c'] }, 10_000],
    ["in a job's subfolder", { diff: `${patch('top/a', 'top/b')}+li…`, files: ['a', 'b', 'c'] }, 10_000],
    ['for the page', { diff: patch('a', 'b', 'c') }, 1000],
  ])('%s', async (_, record, room) => {
    await stored([{ standing: 'merged', ...record }]);

    expect(reportPage(await dataOf('batch', {}, room))).toMatch(
      /The diff is cut short.*>b\nc<\/pre>.*longhaul diff batch/s,
    );
  });
});

test('details share a fixed room, in which many successes take nothing from a failure', async () => {
  const details = { diff: '+line\n'.repeat(500), answer: 'word '.repeat(500), log: `${'.'.repeat(3000)}The cause.` };
  await stored(Array.from({ length: 21 }, (_, n) => ({ standing: n === 0 ? 'failed' : 'merged', ...details })));

  const [failed, ...merged] = (await dataOf('batch', {}, 10_000)).items;

  expect(failed).toMatchObject(details);
  expect(merged.flatMap(({ diff, answer, log }) => [diff, answer, log]).join('')).toHaveLength(10_000);
  expect(merged[0]).toMatchObject({
    diff: expect.stringMatching(/^\+line.*…$/s),
    log: expect.stringMatching(/cause\.$/),
  });
});
