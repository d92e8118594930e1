import { setTimeout as sleep } from 'node:timers/promises';
import { mayStartAhead } from '../../src/core/batch-actions';
import { NO_ITEMS } from '../../src/core/batch-progress';
import { NEW_BATCH } from '../../src/core/batch-state';
import { afterItem } from '../../src/core/batch-transitions';
import { latch } from '../support/runtime';
import { until } from '../support/scratch';
import { costing, finished, heldUntil, inSessions, spendOf, useFakeBatches } from './batches';

const { start, workflows } = useFakeBatches();

/** A session that is over sooner keeps its slot. */
const LONG_SESSION_MS = 3100;
const OBJECTION = { kind: 'checked', head: 'h', spend: spendOf(0), objection: { by: 'check', why: 'It fails.' } };

/** Two slots for four items. The first is checked until `verdict` opens, and is then sent back. */
async function withFirstInItsCheck(answer: (index: number, turn: number) => unknown, facts = {}) {
  const verdict = latch();
  const batch = await start(
    { total: 4, concurrency: 2, checksBranch: true, ...facts },
    {
      ...inSessions((index, turn) =>
        index + turn === 0
          ? heldUntil(sleep(LONG_SESSION_MS, { ...finished(), needsCheck: true }))
          : answer(index, turn),
      ),
      checkWork: () => heldUntil(verdict.opened).then(() => OBJECTION),
      checkBranch: () => ({ counts: { ...NO_ITEMS, done: 4 }, repairs: [] }),
    },
  );
  const requestsOf = (index: number) =>
    batch.calls('callModel').filter(({ sessionId }) => sessionId === `${batch.id}/${index}/1`).length;
  await until('the third item', () => requestsOf(2) > 0);
  return { batch, verdict, requestsOf };
}

test('the next item starts during a check, and an agent that is sent back waits for a slot, ahead of new items', async () => {
  const gates = [latch(), latch(), latch()];
  const { batch, verdict, requestsOf } = await withFirstInItsCheck((index) =>
    heldUntil(gates[Math.min(index, 2)].opened).then(() => finished()),
  );
  expect(await batch.status()).toMatchObject({ working: 2, merging: 1 });

  verdict.open();
  await until('the request for a slot', async () => {
    const { events } = await batch.workflow.fetchHistory();
    const sent = events.flatMap((event) => event.workflowExecutionSignaledEventAttributes?.input.payloads ?? []);
    return sent.some(({ data }) => Buffer.from(data).includes(`${batch.id}/0/1`));
  });
  const session = workflows.client.workflow.getHandle(`${batch.id}/0/1`);
  expect(await session.query('status')).toMatchObject({ phase: 'waiting' });
  expect(requestsOf(0)).toBe(1);

  gates[1].open();
  await until('its next request', () => requestsOf(0) === 2);
  expect(await batch.status()).toMatchObject({ working: 2, merging: 0 });
  expect(requestsOf(3)).toBe(0);

  for (const gate of gates) gate.open();
  expect(await batch.workflow.result()).toMatchObject({ isSuccess: true });
});

test('an item that starts another session after its check waits for a slot', async () => {
  const gates = [latch(), latch(), latch()];
  const verdict = latch();
  const sessions = inSessions((index, turn) =>
    index + turn === 0
      ? heldUntil(sleep(LONG_SESSION_MS, { ...finished(), needsCheck: true }))
      : heldUntil(gates[index].opened).then(() => finished()),
  );
  const batch = await start(
    { total: 3, concurrency: 2, checksBranch: true },
    {
      ...sessions,
      // As when its files are lost.
      advanceItem: (step) =>
        step.index === 0 && step.seq === 1
          ? { sessionId: `${step.batchId}/0/2`, seq: 2, limits: {}, isLastStage: true }
          : sessions.advanceItem(step),
      checkWork: () => heldUntil(verdict.opened).then(() => ({ ...OBJECTION, objection: undefined })),
      checkBranch: () => ({ counts: { ...NO_ITEMS, done: 3 }, repairs: [] }),
    },
  );
  await batch.called('callModel', 3);

  verdict.open();
  await batch.called('openSession', 4);
  const second = workflows.client.workflow.getHandle(`${batch.id}/0/2`);
  await until('its first turn', async () => (await second.query('status')).phase !== 'starting');
  expect(await second.query('status')).toMatchObject({ phase: 'waiting' });
  expect(batch.calls('callModel')).toHaveLength(3);

  gates[1].open();
  await batch.called('callModel', 4);
  for (const gate of gates) gate.open();
  expect(await batch.workflow.result()).toMatchObject({ isSuccess: true });
});

test('items that wait for money do not keep their slots from one that holds the last of it', async () => {
  const spending = latch();
  const { batch, verdict, requestsOf } = await withFirstInItsCheck(
    (_, turn) => heldUntil(spending.opened).then(() => costing(0.6, turn)),
    { maxBudgetUsd: 1 },
  );

  spending.open();
  verdict.open();

  expect(await batch.when('the pause', ({ why }) => why)).toMatchObject({
    why: expect.stringMatching(/budget of \$1/),
  });
  expect(requestsOf(0)).toBe(2);
});

describe('once an agent has shown how long one takes', () => {
  /** Two slots for five items. The first has ended, the next two are at work until their gates open, and the rest are ready. */
  async function withTwoAhead() {
    const gates = [latch(), latch(), latch(), latch(), latch()];
    const batch = await start(
      { total: 5, concurrency: 2, checksBranch: true },
      {
        ...inSessions((index) =>
          index === 0
            ? heldUntil(sleep(LONG_SESSION_MS, { ...finished(), needsCheck: true }))
            : heldUntil(gates[index].opened).then(() => finished()),
        ),
        checkWork: () => ({ ...OBJECTION, objection: undefined }),
        checkBranch: () => ({ counts: { ...NO_ITEMS, done: 5 }, repairs: [] }),
      },
    );
    const sessionOf = (index: number) => workflows.client.workflow.getHandle(`${batch.id}/${index}/1`);
    await batch.called('openSession', 5);
    for (const index of [3, 4])
      await until('the wait', async () => (await sessionOf(index).query('status')).phase === 'waiting');
    const asked = () => batch.calls('callModel').map(({ sessionId }) => Number(sessionId.split('/')[1]));
    return { batch, gates, sessionOf, asked: () => asked().sort((a, b) => a - b) };
  }

  test('the next items get ready, and each asks the model only when a slot is free', async () => {
    const { batch, gates, sessionOf, asked } = await withTwoAhead();
    expect(await batch.when('an end', ({ counts }) => counts.done)).toMatchObject({ working: 2, merging: 0 });
    expect(asked()).toEqual([0, 1, 2]);

    gates[1].open();
    await batch.called('callModel', 4);
    await batch.when('the second end', ({ counts }) => counts.done === 2);
    expect(asked()).toEqual([0, 1, 2, 3]);
    expect(await sessionOf(4).query('status')).toMatchObject({ phase: 'waiting' });

    for (const gate of gates) gate.open();
    expect(await batch.workflow.result()).toMatchObject({ isSuccess: true });
    expect(asked()).toEqual([0, 1, 2, 3, 4]);
  });

  test('a pause lets only the items finish that have asked the model', async () => {
    const { batch, gates, asked } = await withTwoAhead();

    await batch.workflow.signal('pause');
    for (const gate of gates) gate.open();

    expect(await batch.when('the pause', ({ why }) => why)).toMatchObject({ working: 0, counts: { done: 3 } });
    expect(asked()).toEqual([0, 1, 2]);
    await batch.workflow.signal('resume');
    expect(await batch.workflow.result()).toMatchObject({ isSuccess: true });
    expect(asked()).toEqual([0, 1, 2, 3, 4]);
  });
});

test.each([
  ['no trouble', { standing: 'ready' }, 1, true],
  ['a conflict', { standing: 'repair' }, 19, false],
  ['a failure', { standing: 'failed' }, 19, false],
  ['a lesson', { standing: 'merged', hasLesson: true }, 19, false],
  ['a failure', { standing: 'failed' }, 20, true],
])('after %s (%j) and %i more items, whether one may start ahead is %s', (_, end, later, expected) => {
  const plan = { total: 100, concurrency: 2, canary: 0, checksBranch: true };
  const state = afterItem({ ...NEW_BATCH, cursor: 5 }, { index: 0, seq: 1, ...end }, plan);

  expect(mayStartAhead({ plan, running: [], state: { ...state, again: [], cursor: 5 + later } })).toBe(expected);
  expect(mayStartAhead({ plan: { ...plan, concurrency: 1 }, running: [], state: NEW_BATCH })).toBe(false);
});
