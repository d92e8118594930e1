import { ApplicationFailure } from '@temporalio/common';
import { NEW_BATCH } from '../../src/core/batch-state';
import { latch } from '../support/runtime';
import { until } from '../support/scratch';
import { TEST_QUEUE } from '../support/workflows';
import { calling, costing, finished, heldUntil, inSessions, JOB, next, spendOf, useFakeBatches } from './batches';

const LONG_HISTORY_BYTES = 300_000;
const { start, workflows } = useFakeBatches([`limit.historySize.suggestContinueAsNew=${LONG_HISTORY_BYTES}`]);

const indexesOf = (items) => items.map(({ index }) => index);

test('items start in their order, within the concurrency, and only after what they depend on', async () => {
  const gates = [latch(), latch()];
  const batch = await start(
    { total: 4, concurrency: 2, gathers: true },
    { advanceItem: (step) => heldUntil(gates[step.index]?.opened ?? Promise.resolve()).then(() => next(step, 'done')) },
    { after: { 2: [0], 3: [2], 4: 'all' } },
  );
  await batch.called('advanceItem', 2);
  expect(await batch.status()).toMatchObject({ phase: 'running', total: 4, working: 2 });

  gates[1].open();
  expect(await batch.when('an end', ({ counts }) => counts.done)).toMatchObject({ working: 1, projection: {} });
  gates[0].open();

  expect(await batch.workflow.result()).toMatchObject({ isSuccess: true });
  expect(batch.started().slice(2)).toEqual([2, 3, 4]);
  expect(batch.calls('listItems').map(({ from }) => from)).toEqual([0, 3]);
  expect(await batch.status()).toMatchObject({ counts: { done: 4 }, working: 0 });
});

test('a job that is not valid, or that cannot be planned, fails with its cause', async () => {
  const planBatch = () => Promise.reject(ApplicationFailure.nonRetryable('The branch main exists.'));

  for (const [job, cause] of [
    [{ ...JOB, concurrency: 0 }, /not valid.*concurrency/s],
    [JOB, /^The branch main exists/],
  ]) {
    const { workflow } = await start({}, { planBatch }, { args: () => [job] });
    await expect(workflow.result()).rejects.toMatchObject({ cause: { message: expect.stringMatching(cause) } });
  }
});

describe('the merge queue', () => {
  test('takes together the items that became ready during a merge, and tries a group again as it was', async () => {
    const [merging, failing] = [latch(), latch()];
    const batch = await start(
      { total: 4 },
      {
        advanceItem: (step) =>
          heldUntil(step.index === 0 ? Promise.resolve() : merging.opened).then(() => next(step, 'ready')),
        async mergeItems({ items }) {
          if (batch.calls('mergeItems').length > 1) return items.map((item) => next(item, 'merged'));
          merging.open();
          await heldUntil(failing.opened);
          throw ApplicationFailure.nonRetryable('The branch is checked out.');
        },
      },
    );
    await batch.when('a full queue', ({ merging: count }) => count === 4);
    failing.open();
    expect(await batch.when('the pause', ({ why }) => why)).toMatchObject({ why: 'The branch is checked out.' });

    await batch.workflow.signal('resume');
    await batch.workflow.result();

    expect(batch.calls('mergeItems').map(({ number, items }) => [number, indexesOf(items).sort()])).toEqual([
      [0, [0]],
      [0, [0]],
      [1, [1, 2, 3]],
    ]);
  });

  test('sends items back, and those that conflicted in one file are repaired one after the other', async () => {
    const batch = await start(
      { total: 3 },
      {
        advanceItem: (step) => next(step, 'ready'),
        mergeItems: ({ items }) =>
          items.map((item) => (item.seq === 1 ? next(item, 'repair', { contends: ['log'] }) : next(item, 'merged'))),
      },
    );
    await batch.workflow.result();

    const repairs = batch.log.flatMap(({ name, seq, items = [] }) =>
      seq === 2 || items.some((item) => item.seq === 3) ? name : [],
    );
    expect(repairs).toEqual(Array(3).fill(['advanceItem', 'mergeItems']).flat());
    expect(await batch.status()).toMatchObject({ counts: { merged: 3 } });
  });

  test('is followed by a check of the branch, again after each repair, and then by the gathering stage', async () => {
    const batch = await start(
      { checksBranch: true, gathers: true },
      {
        advanceItem: (step) => next(step, step.index === 0 ? 'ready' : 'done'),
        checkBranch: () =>
          batch.calls('checkBranch').length === 1
            ? { counts: NEW_BATCH.counts, repairs: [{ index: 0, seq: 3, standing: 'repair' }] }
            : { counts: { ...NEW_BATCH.counts, merged: 1 }, repairs: [] },
      },
      { after: { 1: 'all' } },
    );
    await batch.workflow.result();

    const round = ['advanceItem', 'mergeItems', 'checkBranch'];
    expect(batch.log.map(({ name }) => name).slice(2)).toEqual([...round, ...round, 'advanceItem', 'finishBatch']);
    expect(await batch.status()).toMatchObject({ counts: { merged: 1, done: 0 } });
  });
});

describe('a batch pauses', () => {
  const failing = { advanceItem: (step) => next(step, 'failed') };

  test('after a failed canary, until it is resumed', async () => {
    const batch = await start({ total: 3, canary: 2 }, failing);

    expect(await batch.when('the pause', ({ why }) => why)).toMatchObject({
      phase: 'paused',
      why: "2 of the canary's 2 items failed.",
    });
    expect(batch.started().sort((a, b) => a - b)).toEqual([0, 1]);

    await batch.workflow.signal('resume');
    await batch.workflow.result();
    expect(batch.started().sort((a, b) => a - b)).toEqual([0, 1, 2]);
  });

  test('after a spike of failures, of which it may have seen most in an earlier run', async () => {
    const state = {
      ...NEW_BATCH,
      cursor: 19,
      counts: { ...NEW_BATCH.counts, failed: 19 },
      recent: Array(19).fill(true),
    };
    const fleet = { hosts: [TEST_QUEUE], term: 0, dismissed: {} };
    const batch = await start({ total: 22, concurrency: 1 }, failing, {
      args: (plan) => [null, { limits: {}, plan, state, fleet }],
    });

    expect(await batch.when('the pause', ({ why }) => why)).toMatchObject({ why: '20 of the last 20 items failed.' });
    expect(batch.started()).toEqual([19]);

    await batch.workflow.signal('resume');
    await batch.workflow.result();
    expect([batch.started(), (await batch.status()).counts.failed]).toEqual([[19, 20, 21], 22]);
  });

  test('on a signal, once its running items have ended, and remembers the signals that it refused', async () => {
    const paused = latch();
    const batch = await start(
      { total: 2, concurrency: 1 },
      { advanceItem: (step) => heldUntil(paused.opened).then(() => next(step, 'ready')) },
    );
    await batch.called('advanceItem');
    await batch.workflow.signal('pause');
    await batch.workflow.signal('decide', { toolUseId: 'absent', decision: 'allow' });
    await batch.workflow.signal('setLimits', { maxBudgetUsd: -1 });
    await batch.workflow.signal('interrupt');
    expect(await batch.status()).toMatchObject({ phase: 'running', pausing: 'It was paused.' });
    expect((await batch.workflow.query('__temporal_workflow_metadata')).currentDetails).toMatch(
      /pausing.*It was paused/s,
    );
    paused.open();

    expect(await batch.when('the pause', ({ why }) => why)).toMatchObject({
      why: 'It was paused.',
      merging: 1,
      refusedSignals: [
        'decide: absent is not waiting',
        expect.stringMatching(/^setLimits/),
        'interrupt: there is no such signal',
      ],
    });
    expect([batch.started(), batch.calls('mergeItems')]).toEqual([[0], []]);

    await batch.workflow.signal('resume');
    expect(await batch.workflow.result()).toMatchObject({ isSuccess: true });
  });

  test("at its plan's budget, and the item that was held goes on once that is lifted", async () => {
    const fakes = inSessions((index, turn) => (index === 0 && turn < 3 ? costing(35, turn) : finished()));
    const batch = await start({ total: 2, concurrency: 1, maxBudgetUsd: 50 }, fakes);

    expect(await batch.when('the pause', ({ why }) => why)).toMatchObject({
      why: 'It has spent $70.00 of a budget of $50.',
      counts: { done: 0 },
    });

    await batch.workflow.signal('setLimits', { maxBudgetUsd: 'none' });
    expect(await batch.workflow.result()).toMatchObject({ isSuccess: true, costUsd: 105 });
    expect(batch.calls('advanceItem').filter(({ spentUsd }) => spentUsd)).toMatchObject([
      { spentUsd: 70 },
      { spentUsd: 35 },
    ]);
  });

  test('at a deadline that was set while an item ran, and stops that item', async () => {
    const batch = await start(
      {},
      inSessions((_, turn) => (turn === 0 ? heldUntil() : finished())),
    );
    await batch.called('callModel');

    await batch.workflow.signal('setLimits', { deadline: new Date().toISOString() });
    expect(await batch.when('the pause', ({ why }) => why)).toMatchObject({ why: 'The deadline has passed.' });

    await batch.workflow.signal('setLimits', { deadline: '1h' });
    expect(await batch.workflow.result()).toMatchObject({ isSuccess: true });
    expect(batch.calls('closeSession').map(({ transition }) => transition.reason)).toEqual(['deadline', 'completed']);
  });

  test('never if a session started it, since nobody could resume it', async () => {
    const parent = { workflowId: 'session', firstRunId: 'run', isDetached: false };
    const batch = await start({ total: 2, canary: 1 }, failing, { args: () => [null, { limits: {}, parent }] });

    expect(await batch.workflow.result()).toMatchObject({ problem: "1 of the canary's 1 item failed." });
  });
});

test('an item may use what the others leave of the budget, in one session', async () => {
  const fakes = inSessions((index, turn) => (index === 0 && turn < 3 ? costing(15, turn) : finished()));
  const batch = await start({ total: 3, maxBudgetUsd: 50 }, fakes);

  expect(await batch.workflow.result()).toMatchObject({ isSuccess: true, costUsd: 45 });
  expect(batch.calls('openSession')).toHaveLength(3);
});

test('items that wait for approval free their slots, and outlast the worker', async () => {
  const batch = await start(
    { total: 3, concurrency: 1 },
    {
      ...inSessions((index, turn) => (index < 2 && turn === 0 ? calling({}) : finished())),
      runTool: ({ sessionId, toolUseId }, { reply }) =>
        reply
          ? { status: 'ok', preview: '', fingerprint: '' }
          : { sessionId, toolUseId, tool: 'Bash', summary: 'A call', why: 'No rule allows it.', detail: 'make' },
    },
  );
  const { pendingApprovals } = await batch.when('the last item', ({ counts }) => counts.done);
  expect(pendingApprovals).toHaveLength(2);
  await workflows.stopWorker(TEST_QUEUE);
  await batch.serve();

  for (const { sessionId, toolUseId } of pendingApprovals)
    await batch.workflow.signal('decide', { sessionId, toolUseId, decision: 'allow' });

  await batch.workflow.result();
  expect(await batch.status()).toMatchObject({ counts: { done: 3 }, pendingApprovals: [], refusedSignals: [] });
});

test('a decision that comes just as the batch continues as new reaches its item', async () => {
  const batch = await start(
    {},
    {
      ...inSessions((_, turn) => (turn === 0 ? calling({}) : finished())),
      runTool: ({ sessionId, toolUseId }, { reply }) =>
        reply
          ? { status: 'ok', preview: '', fingerprint: '' }
          : { sessionId, toolUseId, tool: 'Bash', summary: 'A call', why: 'No rule allows it.', detail: 'make' },
    },
  );
  const { pendingApprovals } = await batch.when('the question', (now) => now.pendingApprovals.length);
  const [{ sessionId, toolUseId }] = pendingApprovals;
  await workflows.stopWorker(TEST_QUEUE);

  await batch.workflow.signal('resume', 'x'.repeat(LONG_HISTORY_BYTES));
  await batch.workflow.signal('decide', { sessionId, toolUseId, decision: 'allow' });
  await batch.serve();

  expect(await batch.workflow.result()).toMatchObject({ isSuccess: true });
  expect((await batch.workflow.describe()).runId).not.toBe(batch.workflow.firstExecutionRunId);
});

test('a cancelled batch has its running item secured, sees its merge through, and starts nothing more', async () => {
  const merged = latch();
  const batch = await start(
    { total: 3 },
    {
      advanceItem: (step) =>
        step.isCancelled ? next(step, 'skipped') : step.index === 0 ? next(step, 'ready') : heldUntil(),
      mergeItems: ({ items }) => heldUntil(merged.opened).then(() => items.map((item) => next(item, 'merged'))),
    },
    { after: { 2: [0] } },
  );
  await Promise.all([batch.called('mergeItems'), batch.called('advanceItem', 2)]);

  await batch.workflow.cancel();
  expect(await batch.when('the stop', ({ counts }) => counts.skipped)).toMatchObject({
    phase: 'finishing',
    merging: 1,
  });
  expect(batch.calls('finishBatch')).toEqual([]);
  merged.open();

  expect(await batch.workflow.result()).toMatchObject({ problem: 'The batch was cancelled.' });
  expect([batch.started().sort((a, b) => a - b), (await batch.status()).counts.merged]).toEqual([[0, 1], 1]);
});

test('an item that is terminated counts as failed, with what it had spent', async () => {
  const batch = await start({}, { advanceItem: () => heldUntil(), abandonChild: () => spendOf(2) });
  await batch.called('advanceItem');

  await workflows.client.workflow.getHandle(`${batch.id}-item-1`).terminate();

  expect(await batch.workflow.result()).toMatchObject({ costUsd: 2 });
  expect(await batch.status()).toMatchObject({ counts: { failed: 1 } });
});

test('a batch continues as new while items run, and hears from them of their ends and their cost', async () => {
  const released = latch();
  const fakes = inSessions(() => heldUntil(released.opened).then(() => finished(0.25)));
  const batch = await start({ total: 3, concurrency: 2, maxBudgetUsd: 50 }, fakes);
  await batch.called('callModel', 2);

  // Temporal asks for a new run once a history is large, which is quicker to bring about than a long one.
  await batch.workflow.signal('resume', 'x'.repeat(LONG_HISTORY_BYTES));
  await until('a new run', async () => (await batch.workflow.describe()).runId !== batch.workflow.firstExecutionRunId);
  released.open();

  expect(await batch.workflow.result()).toMatchObject({ isSuccess: true, costUsd: 0.75 });
  expect([batch.calls('planBatch').length, batch.calls('callModel').length]).toEqual([1, 3]);
  expect(await batch.status()).toMatchObject({ counts: { done: 3 } });
});
