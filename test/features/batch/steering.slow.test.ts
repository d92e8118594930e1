import { isRunning } from '../../../src/platform/processes/process-identity';
import { processIn } from '../../support/processes';
import { bash, text } from '../../support/rig/script';
import { awaitFile, latch } from '../../support/runtime';
import { until } from '../../support/scratch';
import { like, outcomes, running, useBatches } from './batches';

const { start, runtime } = useBatches();
const numbered = (count: number) => Array.from({ length: count }, (_, n) => `n${n}`);

test('a failed canary halts the batch, and so does a spike, each until it is resumed', async () => {
  const batch = await start({
    prompt: undefined,
    isolation: 'none',
    items: numbered(32),
    // Failures of one kind would halt it sooner.
    codemod: 'echo {{item}} >> $OUTER/ran; echo "Error: $(echo {{item}} | tr 0-9 g-p)"; false',
    canary: 2,
    concurrency: 4,
  });

  expect(await batch.ended).toMatchObject({
    code: 1,
    paused: "2 of the canary's 2 items failed.",
    items: [{ item: 'n0' }, { item: 'n1' }],
    stderr: like(/At the canary's rate.*Paused.*longhaul resume/s),
  });
  expect(batch.outer.lines('ran').sort()).toEqual(['n0', 'n1']);

  await batch.cli('resume', batch.id);
  await batch.when('the spike', ({ why }) => why === '20 of the last 20 items failed.');
  expect(batch.outer.lines('ran').length).toBeLessThan(32);

  await batch.workflow.signal('resume');
  expect(await batch.workflow.result()).toMatchObject({ isSuccess: false, counts: { failed: 32 } });
  expect(batch.outer.lines('ran').sort()).toEqual(numbered(32).sort());
});

test('a batch pauses at its budget and its deadline, and goes on without paying for anything twice', async () => {
  const reached = latch();
  let isLate = false;
  const agent = running({ two: ['echo once >> two.txt'] });
  const batch = await start({ items: ['one', 'two'], concurrency: 1, maxBudgetUsd: 0.002 }, async (item, asked) => {
    if (item === 'two' && asked.round === 1 && !isLate) {
      reached.open();
      await latch().opened;
    }
    return agent(item, asked);
  });

  expect(await batch.ended).toMatchObject({ code: 1, paused: like(/of a budget of \$0\.002/), items: [] });
  expect(runtime.rig.model.requests).toHaveLength(1);

  await batch.cli('limits', batch.id, '--max-budget-usd', '5');
  await reached.opened;
  await batch.when('the first merge', ({ counts }) => counts.merged === 1);
  await batch.cli('limits', batch.id, '--deadline', '1s');
  expect(await batch.when('the deadline', ({ why }) => why)).toMatchObject({ why: 'The deadline has passed.' });

  isLate = true;
  await batch.cli('limits', batch.id, '--deadline', '1h');
  expect(await batch.workflow.result()).toMatchObject({ isSuccess: true, usage: runtime.rig.model.billed });
  expect(batch.asked('one').map(({ round }) => round)).toEqual([0, 1]);
  expect(batch.asked('two').filter(({ round }) => round === 0)).toHaveLength(1);
  expect(batch.sh('git show result:two.txt')).toBe('once');
});

test('after a 429 no other item asks until the wait is over, and none fails for it', async () => {
  let reopensAt = 0;
  const early: string[] = [];
  const batch = await start(
    { isolation: 'none', items: numbered(3), setup: `[ {{item}} = n0 ] || ${awaitFile('$OUTER/limited')}` },
    (item) => {
      if (Date.now() < reopensAt) early.push(item);
      reopensAt ||= Date.now() + 3000;
      const isLimited = Date.now() < reopensAt;
      return isLimited ? { status: 429, message: 'Slow down.', headers: { 'retry-after': '3' } } : [text('Done.')];
    },
  );
  await until('the 429', () => reopensAt);
  batch.outer.write('limited', '');

  expect(await batch.ended).toMatchObject({ code: 0, counts: { done: 3 } });
  expect(early).toEqual([]);
});

test('items that wait for approval free their slots, outlast the worker, and are approved together', async () => {
  const agent = running({ n2: [] });
  const batch = await start(
    { isolation: 'none', items: numbered(3), concurrency: 1, allowedTools: [], maxBudgetUsd: 10 },
    agent,
    { flags: ['--approval-timeout', '1h'] },
  );
  await batch.when('two questions', ({ pendingApprovals, counts }) => pendingApprovals.length === 2 && counts.done);
  await runtime.rig.replaceWorker();

  expect((await batch.cli('approve', batch.id, '--all')).stdout).toMatch(/^Approved: .*n0.*\nApproved: .*n1.*\n$/);
  expect(await batch.ended).toMatchObject({ code: 0, counts: { done: 3 } });
  expect(batch.sh('cat n0.txt n1.txt')).toBe('n0\nn1');
});

test('a worker that is killed during a command and during a merge repeats neither', async () => {
  const batch = await start(
    {
      items: ['one'],
      verify: `if [ -e theirs ]; then echo check >> $OUTER/ran; ${awaitFile('$OUTER/checked')}; fi`,
    },
    (_, { round }) => [
      round === 0
        ? bash(`echo work | tee -a one.txt ${batch.outer.path('ran')}; ${awaitFile(batch.outer.path('worked'))}`)
        : text('Done.'),
    ],
  );
  for (const [step, gate] of [
    ['work', 'worked'],
    ['check', 'checked'],
  ]) {
    await until(step, () => batch.outer.lines('ran').includes(step), 60_000);
    await runtime.rig.replaceWorker();
    // The merge queue checks only a tree that has not been checked before.
    if (step === 'work')
      batch.sh('git switch -q result; touch theirs; git add .; git commit -qm Theirs; git switch -q main');
    batch.outer.write(gate, '');
  }

  expect(await batch.ended).toMatchObject({ code: 0, counts: { merged: 1 } });
  expect(batch.outer.lines('ran')).toEqual(['work', 'check']);
  expect(batch.asked('one')).toHaveLength(2);
  expect(batch.subjects()).toEqual(['Theirs', 'one']);
});

test('a batch pauses after three items that fail alike, and not again for those once it is resumed', async () => {
  const batch = await start(
    { items: numbered(6), concurrency: 1, verify: 'test -e {{item}}.txt || { echo "Error: no {{item}}.txt"; false; }' },
    () => [text('Done.')],
  );

  expect(await batch.ended).toMatchObject({ code: 1, paused: like(/^3 items in a row failed alike: .*did not pass/) });
  expect(runtime.rig.model.requests).toHaveLength(3);

  await batch.workflow.signal('resume');
  expect(await batch.workflow.result()).toMatchObject({ counts: { failed: 6 } });
});

test('a batch that is cancelled while its commands are tried ends them, and leaves no branch', async () => {
  const batch = await start({ items: ['one'], verify: `echo $$ > $OUTER/pid; ${awaitFile('never')}` });
  const pid = await until('the trial', () => batch.outer.lines('pid')[0], 60_000);
  const trial = await processIn(runtime.rig.home, pid);

  await batch.cli('cancel', batch.id);

  expect(await batch.ended).toMatchObject({ code: 1 });
  expect(await isRunning(trial!)).toBe(false);
  expect([batch.sh('git branch'), batch.worktrees()]).toEqual(['* main', []]);
});

test('a branch that the user has checked out is not moved, and the merge goes on once they have left it', async () => {
  const batch = await start({
    prompt: undefined,
    items: ['one'],
    codemod: 'git -C $OUTER/repo switch result; touch x',
  });

  expect(await batch.ended).toMatchObject({ code: 1, paused: like(/result is checked out/) });
  expect(batch.subjects()).toEqual([]);

  batch.sh('git switch main');
  await batch.workflow.signal('resume');
  expect(await batch.workflow.result()).toMatchObject({ isSuccess: true });
  expect(batch.subjects()).toEqual(['one']);
});

test('a cancelled batch keeps the work of an item in mid-command, and of one that waits to be merged', async () => {
  const paused = latch();
  const agent = running({ busy: [`touch draft; ${awaitFile('never')}`] });
  const batch = await start({ items: ['ready', 'busy', 'unbegun'], concurrency: 2 }, (item, asked) =>
    paused.opened.then(() => agent(item, asked)),
  );
  await batch.when('two items', ({ working }) => working === 2);
  await batch.workflow.signal('pause');
  paused.open();
  await batch.when('a finished item', ({ merging }) => merging === 1);
  await until('the draft', () => batch.sh(`find ${runtime.rig.home}/worktrees -name draft`));

  await batch.cli('cancel', batch.id);
  const result = await batch.ended;

  expect(result).toMatchObject({ code: 1, problem: 'The batch was cancelled.' });
  expect(outcomes(result)).toEqual({
    ready: 'skipped: It was stopped before it was done.',
    busy: 'skipped: It was stopped before it was done.',
    unbegun: 'skipped: The batch did not get to it.',
  });
  expect(batch.keptRefs().map((ref) => batch.sh(`git diff --name-only main ${ref}`))).toEqual(['ready.txt', 'draft']);
  expect(batch.worktrees()).toEqual([]);
});

test('a batch continues as new while items run, and large prompts and answers stay out of its history', async () => {
  const released = latch();
  const bulk = 'word '.repeat(6000);
  const batch = await start(
    {
      isolation: 'none',
      items: numbered(4).map((item) => ({ item, bulk })),
      prompt: 'Work on «{{item}}». {{bulk}}',
      concurrency: 3,
    },
    () => released.opened.then(() => [text(bulk)]),
  );
  await until('three requests', () => runtime.rig.model.requests.length === 3, 60_000);
  const { runId } = await batch.workflow.describe();
  // Temporal asks for a new run once a history is large, which is quicker to bring about than a long one.
  while ((await batch.workflow.describe()).runId === runId) await batch.workflow.signal('resume', 'x'.repeat(400_000));
  released.open();

  const result = await batch.ended;
  expect(result).toMatchObject({ code: 0, counts: { done: 4 }, usage: runtime.rig.model.billed });
  expect(runtime.rig.model.requests).toHaveLength(4);
  const { historySize } = await runtime.rig.temporal.workflow.getHandle(`${batch.id}-item-4`).describe();
  expect(JSON.stringify(await batch.workflow.result()).length + historySize).toBeLessThan(bulk.length);
});
