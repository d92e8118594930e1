// Limits, approvals, crashes and cancelling, with real items. test/workflows/batch.test.ts has the variations.
import { isRunning } from '../../../src/platform/processes/process-table';
import { processIn } from '../../support/processes';
import { bash, text } from '../../support/rig/script';
import { awaitFile, latch } from '../../support/runtime';
import { afterTest, until } from '../../support/scratch';
import { costing, PRICED, spending } from '../../support/spending';
import { like, outcomes, running, useBatches } from './batches';

const { start, submit, runtime } = useBatches();
const numbered = (count: number) => Array.from({ length: count }, (_, n) => `n${n}`);

function withRoundPrices() {
  runtime.rig.configure(PRICED);
  afterTest(() => runtime.rig.configure({}));
}

test('a failed canary halts the batch, and so do three items that fail alike, each until it is resumed', async () => {
  const items = ['canary', ...numbered(5)];
  const codemod = 'echo {{item}} >> $OUTER/ran; [ {{item}} = canary ] && exit 2; echo "Error: no {{item}}.txt"; false';
  const batch = await start({ prompt: undefined, isolation: 'none', items, codemod, canary: 1, concurrency: 1 });

  expect(await batch.ended).toMatchObject({
    code: 1,
    paused: "1 of the canary's 1 item failed.",
    items: [{ item: 'canary' }],
    stderr: like(/At the canary's rate.*Paused.*longhaul resume/s),
  });
  expect(batch.outer.lines('ran')).toEqual(['canary']);

  await batch.cli('resume', batch.id);
  expect((await batch.when('the next pause', ({ why }) => why)).why).toMatch(
    /^3 items in a row failed alike: .*exited/,
  );
  expect(batch.outer.lines('ran')).toEqual(items.slice(0, 4));

  await batch.workflow.signal('resume');
  expect(await batch.workflow.result()).toMatchObject({ isSuccess: false, counts: { failed: 6 } });
  expect(batch.outer.lines('ran')).toEqual(items);
});

test('a batch pauses at its budget and its deadline, and goes on without paying for anything twice', async () => {
  const reached = latch();
  let isLate = false;
  const agent = running({ one: ['echo once >> one.txt'] });
  const batch = await start({ items: ['one'], maxBudgetUsd: 0.002 }, async (item, asked) => {
    if (asked.round === 1 && !isLate) {
      reached.open();
      await latch().opened;
    }
    return agent(item, asked);
  });

  expect(await batch.ended).toMatchObject({ code: 1, paused: like(/of a budget of \$0\.002/), items: [] });
  expect(runtime.rig.model.requests).toHaveLength(1);

  await batch.workflow.signal('setLimits', { maxBudgetUsd: 5 });
  await reached.opened;
  await batch.cli('limits', batch.id, '--deadline', '1s');
  expect(await batch.when('the deadline', ({ why }) => why)).toMatchObject({ why: 'The deadline has passed.' });

  isLate = true;
  await batch.cli('limits', batch.id, '--deadline', '1h', '--max-budget-usd', 'none');
  expect(await batch.workflow.result()).toMatchObject({ isSuccess: true, usage: runtime.rig.model.billed });
  expect(batch.asked('one').map(({ round }) => round)).toEqual([0, 1, 1]);
  expect(batch.sh('git show result:one.txt')).toBe('once');
});

test.each([
  [2, 50],
  [12, 60],
])('by default, a batch of %d items pauses at $%d', async (count, cap) => {
  withRoundPrices();
  const job = { isolation: 'none', items: numbered(count), concurrency: 1 };
  const batch = await submit(job, (_, asked) => spending(35)(asked));

  expect((await batch.when('the pause', ({ why }) => why)).why).toContain(`of a budget of $${cap}.`);
  expect(runtime.rig.model.requests).toHaveLength(2);
});

test('the cost includes an item and a session that are terminated', async () => {
  withRoundPrices();
  const batch = await submit({ isolation: 'none', items: ['one', 'two'] }, async (_, { round }) => {
    if (round > 0) await latch().opened;
    return costing(2, round);
  });
  await until('the second requests', () => runtime.rig.model.requests.length === 4, 60_000);

  for (const name of ['item-1', 'item-2-session-1'])
    await runtime.rig.temporal.workflow.getHandle(`${batch.id}-${name}`).terminate();

  const { usage, costUsd } = await batch.ended;
  expect(usage).toEqual(runtime.rig.model.billed);
  expect(costUsd).toBeGreaterThan(4);
});

test('a stage on a model with no known price runs, and the result says that its cost is an estimate', async () => {
  const stages = [{ prompt: 'Go.', model: 'mystery' }];
  const batch = await start({ isolation: 'none', items: ['one'], prompt: undefined, stages }, () => [text('Done.')]);

  const ended = await batch.ended;
  expect(ended).toMatchObject({
    code: 0,
    cost_is_estimate: true,
    warnings: expect.arrayContaining([like(/estimate/)]),
  });
  expect(ended.total_cost_usd).toBeGreaterThan(0);
});

test('after a 429 no other item asks until the wait is over, and none fails for it', async () => {
  let reopensAt = 0;
  const early: string[] = [];
  const batch = await submit(
    { isolation: 'none', items: numbered(2), setup: `[ {{item}} = n0 ] || ${awaitFile('$OUTER/limited')}` },
    (item) => {
      if (Date.now() < reopensAt) early.push(item);
      reopensAt ||= Date.now() + 3000;
      const isLimited = Date.now() < reopensAt;
      return isLimited ? { status: 429, message: 'Slow down.', headers: { 'retry-after': '3' } } : [text('Done.')];
    },
  );
  await until('the 429', () => reopensAt);
  batch.outer.write('limited', '');

  expect(await batch.ended).toMatchObject({ isSuccess: true, counts: { done: 2 } });
  expect(early).toEqual([]);
});

test('items that wait for approval are approved together', async () => {
  const job = { isolation: 'none', items: numbered(2), concurrency: 1, allowedTools: [], maxBudgetUsd: 10 };
  const batch = await start(job, running(), { flags: ['--approval-timeout', '1h'] });
  await batch.when('two questions', ({ pendingApprovals }) => pendingApprovals.length === 2);

  expect((await batch.cli('approve', batch.id, '--all')).stdout).toMatch(/^Approved: .*n0.*\nApproved: .*n1.*\n$/);
  expect(await batch.ended).toMatchObject({ code: 0, counts: { done: 2 } });
  expect(batch.sh('cat n0.txt n1.txt')).toBe('n0\nn1');
});

test('a batch that is cancelled while its commands are tried ends them, and leaves no branch', async () => {
  const batch = await submit({ items: ['one'], verify: `echo $$ > $OUTER/pid; ${awaitFile('never')}`, sandbox: true });
  const pid = await until('the trial', () => batch.outer.lines('pid')[0], 60_000);
  const trial = await processIn(runtime.rig.checkouts, pid);

  await batch.workflow.cancel();

  await expect(batch.ended).rejects.toThrow(/cancel/i);
  expect(await isRunning(trial!)).toBe(false);
  expect([batch.sh('git branch'), batch.worktrees()]).toEqual(['* main', []]);
});

test('a branch that the user has checked out is not moved, and the merge goes on once they have left it', async () => {
  const batch = await submit({
    prompt: undefined,
    items: ['one'],
    codemod: 'git -C $OUTER/repo switch result; touch x',
  });

  expect((await batch.when('the pause', ({ why }) => why)).why).toContain('result is checked out');
  expect(batch.subjects()).toEqual([]);

  batch.sh('git switch main');
  await batch.workflow.signal('resume');
  expect(await batch.workflow.result()).toMatchObject({ isSuccess: true });
  expect(batch.subjects()).toEqual(['one']);
});

test('a cancelled batch keeps the work of an item in mid-command, and of one that waits to be merged', async () => {
  const paused = latch();
  const agent = running({ busy: [`touch draft; ${awaitFile('never')}`] });
  const batch = await submit({ items: ['ready', 'busy', 'unbegun'], concurrency: 2 }, (item, asked) =>
    paused.opened.then(() => agent(item, asked)),
  );
  await batch.when('two items', ({ working }) => working === 2);
  await batch.workflow.signal('pause');
  paused.open();
  await batch.when('a finished item', ({ merging }) => merging === 1);
  await until('the draft', () => batch.sh(`find ${runtime.rig.checkouts}/worktrees -name draft`));

  await batch.cli('cancel', batch.id);
  const result = await batch.ended;

  expect(result).toMatchObject({ isSuccess: false, problem: 'The batch was cancelled.' });
  expect(outcomes(result)).toEqual({
    ready: 'skipped: It was stopped before it was done.',
    busy: 'skipped: It was stopped before it was done.',
    unbegun: 'skipped: The batch did not get to it.',
  });
  expect(batch.keptRefs().map((ref) => batch.sh(`git diff --name-only main ${ref}`))).toEqual(['ready.txt', 'draft']);
  expect(batch.worktrees()).toEqual([]);
});

test('a worker that is killed during a command and during a merge repeats neither', async () => {
  const batch = await submit(
    {
      items: ['one'],
      sandbox: true,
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

  expect(await batch.ended).toMatchObject({ isSuccess: true, counts: { merged: 1 } });
  expect(batch.outer.lines('ran')).toEqual(['work', 'check']);
  expect(batch.asked('one')).toHaveLength(2);
  expect(batch.subjects()).toEqual(['Theirs', 'one']);
});

test('a setup or a check that dies with the machine runs again on a clean tree, and uses up no attempt', async () => {
  const dies = (step: string) =>
    `mkdir ${step} && if [ -e $OUTER/armed-${step} ]; then rm $OUTER/armed-${step}; echo $PPID > $OUTER/${step}; ${awaitFile('never')}; fi`;
  const batch = await submit(
    { items: ['a'], setup: dies('setup'), verify: `[ ! -e a.txt ] || { ${dies('check')}; }` },
    (item, asked) => {
      for (const step of ['setup', 'check']) if (asked.round === 0) batch.outer.write(`armed-${step}`, '');
      return running()(item, asked);
    },
  );
  for (const step of ['setup', 'check']) {
    const supervisor = await until(step, () => batch.outer.lines(step)[0], 60_000);
    await runtime.rig.worker.kill();
    process.kill(Number(supervisor), 'SIGKILL');
    await runtime.rig.startWorker();
  }

  expect(await batch.ended).toMatchObject({ isSuccess: true, counts: { merged: 1 }, warnings: [] });
  expect(batch.asked('a')).toHaveLength(2);
});
