import { setTimeout as sleep } from 'node:timers/promises';
import { NO_ITEMS } from '../../src/core/batch-state';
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
    heldUntil(gates[index]?.opened ?? Promise.resolve()).then(() => finished()),
  );
  expect(await batch.status()).toMatchObject({ working: 2, merging: 1 });

  verdict.open();
  await until('the request for a slot', async () => {
    const { events } = await batch.workflow.fetchHistory();
    return events.filter((event) => event.workflowExecutionSignaledEventAttributes).length === 2;
  });
  const session = workflows.client.workflow.getHandle(`${batch.id}/0/1`);
  expect(await session.query('status')).toMatchObject({ phase: 'waiting' });
  expect(requestsOf(0)).toBe(1);

  gates[1].open();
  await until('its next request', () => requestsOf(0) === 2);
  expect(await batch.status()).toMatchObject({ working: 2, merging: 0 });
  expect(new Set(batch.started())).toEqual(new Set([0, 1, 2]));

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
